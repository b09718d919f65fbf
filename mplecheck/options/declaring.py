"""The options that declare an implementation's conventions, input domain and algorithm."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mplecheck.options.definition import OptionGroup, define_option
from mplecheck.options.subjects import select_subjects

# An option is valid for the subjects that it lists, and is an error for the others.
_ESTIMATOR = ("estimator",)
_SAMPLER = ("sampler",)
_LEARNER = ("learner",)
_SUBJECTS_WITH_COUPLING_INPUT = select_subjects(lambda subject: subject.takes_couplings)
_SUBJECTS_WITH_LAW_INPUT = select_subjects(lambda subject: subject.takes_parameters)
_SUBJECTS_WITH_SPIN_INPUT = select_subjects(lambda subject: subject.takes_spins)
_SUBJECTS_WITH_SPIN_CODING = select_subjects(lambda subject: subject.takes_spins or subject.returns_spins)


@dataclass(frozen=True, kw_only=True)
class DeclarationOptions(OptionGroup):
    coding: Literal["pm1", "01"] = define_option(
        "pm1", "Whether spins are passed and returned as ±1, or as 0 and 1.", subjects=_SUBJECTS_WITH_SPIN_CODING
    )
    sign: Literal[1, -1] = define_option(1, "-1 if its law is exp(-energy).")
    factor: float = define_option(1.0, "Its exponent has this times beta·sJs/2; 2 if each edge counts twice.")
    field_factor: float = define_option(1.0, "Its exponent has this times h·sum(s).")
    field_inside_beta: bool = define_option(False, "Its field is beta·h.", subjects=_SUBJECTS_WITH_COUPLING_INPUT)
    sparse: bool = define_option(False, "Pass J as a SciPy sparse array.", subjects=_SUBJECTS_WITH_COUPLING_INPUT)
    site_fields: bool = define_option(
        False, "Pass h as an array, with a field for each spin.", subjects=_SUBJECTS_WITH_LAW_INPUT
    )

    max_n: int | None = define_option(None, "The most spins it takes.")
    max_degree: int | None = define_option(None, "The largest degree it takes.")
    max_row_sum: float | None = define_option(
        None, "The largest row sum of |J| it takes; inputs are rescaled.", subjects=_SUBJECTS_WITH_COUPLING_INPUT
    )
    graphs: Literal["any", "unweighted", "regular", "lattice", "torus"] = define_option(
        "any",
        "The graphs it takes. All but any have unit couplings. A lattice has open edges and a torus has none; both "
        "are square, with a side of at least 3, and numbered row by row.",
        subjects=_SUBJECTS_WITH_COUPLING_INPUT,
    )
    nonnegative_beta: bool = define_option(False, "It takes only beta >= 0.", subjects=_SUBJECTS_WITH_COUPLING_INPUT)
    zero_field: bool = define_option(False, "It takes only h = 0.", subjects=(*_SUBJECTS_WITH_LAW_INPUT, "learner"))
    one_sample: bool = define_option(False, "It takes only one sample.", subjects=_ESTIMATOR)
    uniform_only: bool = define_option(False, "It takes only beta = h = 0.", subjects=_SUBJECTS_WITH_LAW_INPUT)
    takes_clauses: bool | None = define_option(None, "It takes a formula; read off a function's parameters by default.")
    takes_covariates: bool | None = define_option(
        None, "It takes covariates; read off a function's parameters by default.", subjects=_ESTIMATOR
    )
    ignores_diagonal: bool = define_option(
        False, "It promises to ignore a diagonal in J.", subjects=_SUBJECTS_WITH_COUPLING_INPUT
    )
    seeded: bool = define_option(True, "Whether it honours its seed.", subjects=_SAMPLER)
    time_budget: float = define_option(120.0, "Seconds allowed for one batch.")
    max_calls: int | None = define_option(None, "The most calls that a run may make of it; the checks share them.")

    bound: float | None = define_option(None, "It confines beta to [-bound, bound].", subjects=_ESTIMATOR)
    tolerance: float | None = define_option(
        None,
        "Its accuracy: relative, and 0.0001 by default, for what it computes; in total variation, and exact by "
        "default, for a sampler.",
    )
    gradient_tolerance: float | None = define_option(
        None, "c, if it stops at a projected gradient of c/sqrt(n).", subjects=_ESTIMATOR
    )
    mple: bool = define_option(
        True, "Whether it is the MPLE. Any other estimator is judged on consistency.", subjects=_ESTIMATOR
    )
    objective: Literal["joint", "nodewise", "likelihood"] | None = define_option(
        None, "What it maximises, if it should be compared with the exact optimum.", subjects=_LEARNER
    )
    refuses_with: Sequence[str] = define_option(
        (), "An exception that means there is no estimate.", subjects=_SUBJECTS_WITH_SPIN_INPUT
    )
    nonterminating_on_unsatisfiable: bool = define_option(
        False, "It never returns if the formula has no solution, as with rejection sampling.", subjects=_SAMPLER
    )
    mcmc: bool = define_option(False, "It runs Markov chains, so slow mixing is noted, not failed.", subjects=_SAMPLER)
    chain: bool = define_option(False, "Its rows are one Markov chain.", subjects=_SAMPLER)
    burn_in: int | None = define_option(
        None,
        "The rows to drop from the start of a chain: by default 100, or more if a row is less than a sweep.",
        subjects=_SAMPLER,
    )
