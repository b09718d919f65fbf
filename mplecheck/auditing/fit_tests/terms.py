"""The candidate terms of the goodness-of-fit tests, their descriptions, and the models extended by them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mplecheck.auditing.fit_tests import candidate_terms
from mplecheck.auditing.fit_tests.candidate_terms import CandidateTerms, TermNotApplicable
from mplecheck.auditing.fit_tests.patch_scan import PATCH_TERM_NAME, Patch
from mplecheck.auditing.geometry import NodeCoordinates
from mplecheck.errors import InputError
from mplecheck.model import Model, require_model


@dataclass(frozen=True)
class FitTerm:
    """One alternative against which the model is tested."""

    name: str
    question: str
    """A question whose answer is yes if the model fits."""
    relevance: str
    alternative: str
    """The alternative hypothesis, as a clause."""
    effect_template: str
    """A description of an effect, with a placeholder for the coefficient."""
    builder: Callable[[Model, NodeCoordinates], CandidateTerms] | None = None
    """None if the term depends on more than the model."""
    is_graph_term: bool = False


DIRECTION = FitTerm(
    "direction",
    "Is the coupling the same in every direction?",
    "Disease often spreads more readily along rows than across them. One β then describes neither direction.",
    "the coupling depends on direction",
    "a difference of ±{} in β between directions",
    candidate_terms.build_direction_terms,
    is_graph_term=True,
)
DIAGONALS = FitTerm(
    "diagonals",
    "Can diagonal neighbours be left out?",
    "If sites that touch at a corner also act on each other, β takes some of the credit for them.",
    "diagonal neighbours matter too",
    "a coupling of {} on the diagonals",
    candidate_terms.build_diagonal_term,
    is_graph_term=True,
)
SECOND_NEIGHBOURS = FitTerm(
    "second-neighbours",
    "Can the neighbours of neighbours be left out?",
    "In the model, spins two steps apart act on each other only through those between them. If they still agree "
    "beyond that, the graph lacks edges or a shared cause is missing.",
    "spins two steps apart matter too",
    "a coupling of {} between spins two steps apart",
    candidate_terms.build_second_neighbor_term,
    is_graph_term=True,
)
DEGREE = FitTerm(
    "degree",
    "Do spins lean alike whatever their number of neighbours?",
    "Well-connected nodes, or plants at the edge of a field, may lean one way for reasons of their own.",
    "spins with many neighbours lean differently from those with few",
    "a change of {} in h when the number of neighbours doubles",
    candidate_terms.build_degree_term,
    is_graph_term=True,
)
HUBS = FitTerm(
    "hubs",
    "Is the coupling the same whatever the number of neighbours?",
    "In many networks each tie of a hub counts for less than a tie between two nodes that have few.",
    "the coupling depends on how many neighbours its ends have",
    "a change of {} in β when the number of neighbours doubles",
    candidate_terms.build_hub_term,
    is_graph_term=True,
)
WEIGHTS = FitTerm(
    "weights",
    "Do the edges act in proportion to their weights?",
    "Weights are often a guess, such as a count of contacts. An edge of twice the weight may not pull twice as hard.",
    "the edges do not act in proportion to their weights",
    "a coupling of {} on every edge, beside its weight",
    candidate_terms.build_unweighted_term,
    is_graph_term=True,
)
TREND = FitTerm(
    "trend",
    "Are the spins free of a smooth trend?",
    "A slope in soil, light or exposure makes neighbours alike although neither acts on the other, and β mistakes "
    "that for contagion.",
    "the spins' own lean changes smoothly from place to place",
    "a change of {} in h from the middle to the edge",
    candidate_terms.build_trend_terms,
)
LOCAL_PATCH = FitTerm(
    PATCH_TERM_NAME,
    "Are the spins free of patches and steps?",
    "A wet corner, a second variety or a community makes neighbours alike although neither acts on the other, and β "
    "mistakes that for contagion.",
    "one patch leans differently from the rest",
    "a change of {} in h on a patch",
)
FIELDS = FitTerm(
    "fields",
    "Does one h serve for every spin?",
    "Many samples show whether each spin has a lean of its own, as the items of a questionnaire usually do.",
    "each spin has a lean of its own",
    "an h that varies from spin to spin with a standard deviation of {}",
    candidate_terms.build_spin_field_terms,
)
COUPLINGS = FitTerm(
    "couplings",
    "Does one β serve for every edge?",
    "Many samples show whether some pairs are tied more strongly than the model says. β is then only an average.",
    "the edges have unequal couplings",
    "a β that varies from edge to edge with a standard deviation of {}",
    is_graph_term=True,
)
FIXED = FitTerm(
    "fixed",
    "Do the fixed parameters suit the data?",
    "A parameter that is held at a wrong value pushes its error into the others.",
    "a fixed parameter is at the wrong value",
    "an error of {} in a fixed value",
)

TERMS = (DIRECTION, DIAGONALS, SECOND_NEIGHBOURS, DEGREE, HUBS, WEIGHTS, TREND, LOCAL_PATCH, FIELDS, COUPLINGS, FIXED)
_BUILDERS = {term.name: term.builder for term in TERMS if term.builder}
_ADDABLE_TERM_NAMES = (*_BUILDERS, f"{PATCH_TERM_NAME}:X1,X2,Y1,Y2")


def widen(model: Model, terms: str | Sequence[str]) -> Model:
    """Return `model` extended by `terms`, such as those that an audit found significant.

    Parameters
    ----------
    model : Model
        The base model. It is not modified.
    terms : str or sequence of str
        Each is "direction", "diagonals", "second-neighbours", "degree", "hubs", "weights", "trend", "fields" or
        "patch:X1,X2,Y1,Y2". They are added in order, so "second-neighbours" after "diagonals" uses the extended graph.

    Returns
    -------
    Model
        It has one more parameter for each matrix or covariate that was added.

    Examples
    --------
    >>> from mplecheck import families
    >>> widen(Model(families.lattice(10, 10)), ["diagonals", "patch:1,5,1,10"]).parameters
    ('beta', 'diagonal', 'h', 'patch:1,5,1,10')
    """
    model = require_model(model, "widen")
    for name in [terms] if isinstance(terms, str) else terms:
        coordinates = NodeCoordinates.from_model(model)
        try:
            model = extend_model(model, _build_named_term(name, model, coordinates).drop_collinear(model), coordinates)
        except TermNotApplicable as reason:
            raise InputError(f"cannot add {name}: {reason}") from None
    return model


def _build_named_term(name: str, model: Model, coordinates: NodeCoordinates) -> CandidateTerms:
    if name in _BUILDERS:
        return _BUILDERS[name](model, coordinates)
    if str(name).startswith(PATCH_TERM_NAME):
        return Patch.from_text(name).build_term(coordinates)
    raise InputError(f"there is no term {name!r} to add; the terms are {', '.join(_ADDABLE_TERM_NAMES)}")


def extend_model(model: Model, added_terms: CandidateTerms, coordinates: NodeCoordinates) -> Model:
    if duplicate_names := [name for name in added_terms.names if name in model.parameters]:
        raise TermNotApplicable(f"the model already has a parameter called {duplicate_names[0]!r}")
    extended_model = model.with_extra_terms(terms=added_terms.couplings, covariates=added_terms.covariates)
    if coordinates.is_spatial:
        # With the added edges, a lattice without explicit coordinates would no longer be detected.
        extended_model.coordinates = coordinates.positions
    return extended_model
