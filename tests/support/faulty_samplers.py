"""Samplers with one deliberate fault each, with a check that must refute it and the expected diagnosis."""

from functools import partial
from typing import NamedTuple

import numpy as np

import mplecheck as mc

from support import sampler_faults as faults
from support.correct_samplers import (
    WOLFF_OPTIONS,
    compute_statistics,
    run_chain,
    sample_exactly,
    sample_heat_bath,
    sample_wolff,
)
from support.sampler_faults import (
    build_scaled_chain,
    build_sweep_sampler,
    transform_clauses,
    transform_parameters,
    transform_rows,
    transform_seed,
)

ANY_CAUSE = "any"
OVERFLOW_PREDICATES = ("law.local-field>", "law.log-weight>")


class FaultySampler(NamedTuple):
    name: str
    function: object
    check_id: str
    cause_id: str | None
    """None if the fault must stay unexplained, and ANY_CAUSE if the test does not constrain it."""
    constant: str
    """A value that the cause's message must contain."""
    predicate_prefix: str | tuple[str, ...] | None
    """The prefix of the id of a predicate that localization must find."""
    profile: str


SAMPLERS = {}


def register_fault(
    name, function, check_name, cause_id=ANY_CAUSE, constant="", *, predicate=None, profile="quick", **options
):
    function = mc.declare(function, **options)
    SAMPLERS[name] = FaultySampler(name, function, f"sampler.{check_name}", cause_id, constant, predicate, profile)


register_standard_fault = partial(register_fault, profile="standard")


def scale_parameters(beta_factor, field_factor=1):
    return transform_parameters(lambda J, beta, h: (J, beta_factor * beta, field_factor * h))


def transform_couplings(transform):
    return transform_parameters(lambda J, beta, h: (transform(J), beta, h))


def transform_field(transform):
    return transform_parameters(lambda J, beta, h: (J, beta, transform(h)))


# Conventions and parameters.
register_fault("couplings doubled", transform_couplings(lambda J: 2 * J), "law.ring-4", "convention.couplings-doubled")
register_fault("energy halved", scale_parameters(0.5, 0.5), "law.glass", "convention.energy-halved")
register_fault("energy doubled", scale_parameters(2, 2), "law.negative-beta", "convention.energy-doubled")
register_fault("sign of J", transform_couplings(np.negative), "law.glass", "convention.couplings-negated")
register_fault("sign of h", scale_parameters(1, -1), "law.glass", "convention.field-negated")
register_fault("energy convention", scale_parameters(-1, -1), "law.ring-3", "convention.energy-negated")
register_fault("size of J", transform_couplings(abs), "law.glass", "couplings.signs-dropped")
register_fault(
    "field inside beta",
    transform_parameters(lambda J, beta, h: (J, beta, beta * h)),
    "law.glass",
    "convention.field-inside-beta",
)
register_fault("field lost", scale_parameters(1, 0), "law.glass", "field.dropped")
register_fault("0/1 model", faults.sample_zero_one_model, "law.glass", "coding.zero-one-model")
register_fault("QUBO", faults.sample_qubo_without_linear_terms, "law.small", "field.qubo-term-dropped")
register_fault(
    "missing edge", transform_parameters(faults.drop_first_edge), "law.glass", "couplings.edge-dropped", "0 and 1"
)
register_fault(
    "temperature", transform_parameters(lambda J, beta, h: (J, beta and 1 / beta, h)), "law.ring-8", "beta.inverted"
)
register_fault("negative field", transform_field(lambda h: max(h, 0)), "law.small", "field.negative-dropped")
register_fault("rounded J", transform_couplings(lambda J: J.round(2)), "law.small", "couplings.rounded", " 2 ")
register_fault("fields reversed", transform_field(np.flip), "law.small", "field.reversed", site_fields=True)
register_fault(
    "balanced fields", transform_field(lambda h: h * (h.sum() != 0)), "law.small", "field.dropped", site_fields=True
)
register_standard_fault(
    "integer h", faults.store_fields_in_dtype_of_h, "law.small", predicate="call.integers", max_n=12
)
register_fault(
    "totals too hot",
    lambda J, beta, h, size, seed: compute_statistics(J, sample_exactly(J, beta / 2, h, size, seed)),
    "law.small",
    "convention.couplings-halved",
)
register_fault("beyond its tolerance", scale_parameters(2), "law.glass", "convention.couplings-doubled", tolerance=0.05)
register_fault("wrong chain", build_scaled_chain(2), "law.glass", "convention.couplings-doubled", chain=True)

# Fitted constants.
register_fault("annealed", scale_parameters(30, 30), "law.glass", "energy.scaled", "30")
register_standard_fault("1% too cold", scale_parameters(1.01), "law.temperature", "beta.scaled", "1.01")
register_standard_fault("1% too hot", scale_parameters(0.99), "law.temperature", "beta.scaled", "0.99")
register_standard_fault("0.5% too cold", scale_parameters(1.005), "law.temperature", "beta.scaled")
register_standard_fault("0.01 added to h", transform_field(lambda h: h + 0.01), "law.field", "field.shifted", "0.01")
register_standard_fault("0.005 added to h", transform_field(lambda h: h + 0.005), "law.field", "field.shifted")
register_fault("chain 15% too cold", build_scaled_chain(1.15), "law.temperature", "beta.scaled", "1.15", chain=True)
register_standard_fault(
    "chain 5% too cold", build_scaled_chain(1.05), "law.temperature", "beta.scaled", "1.05", chain=True
)
register_standard_fault("chain 1% too cold", build_scaled_chain(1.01), "law.temperature", "beta.scaled", chain=True)

# The order and signs of columns.
register_fault("reversed", transform_rows(np.fliplr), "law.twelve-spins", "order.reversed")
register_fault(
    "sorted as text",
    transform_rows(lambda rows: rows[:, sorted(range(rows.shape[1]), key=str)]),
    "law.twelve-spins",
    "order.lexicographic",
)
register_fault("first appearance", faults.order_columns_by_first_edge, "law.small", "order.first-appearance")
register_fault("gauge", faults.apply_gauge_transform, "law.small", "output.gauge-transformed")
register_fault(
    "isolated spin", faults.fix_isolated_spins, "law.isolated-spin", "constant-spin.isolated-zero-field", "-1"
)

# Markov chains.
build_metropolis_sampler = partial(build_sweep_sampler, compute_acceptance=faults.compute_metropolis_acceptance)
register_fault("one triangle", build_sweep_sampler(np.triu), "law.glass", "chain.upper-triangle")
register_fault("diagonal", build_sweep_sampler(), "law.diagonal", "chain.diagonal-field", ignores_diagonal=True)
register_fault(
    "last spin", build_sweep_sampler(list_sites=lambda n: range(n - 1)), "law.glass", "chain.last-spin-skipped"
)
register_fault(
    "dropped neighbour", build_sweep_sampler(faults.drop_last_neighbours), "law.small", "chain.last-neighbour-dropped"
)
register_fault("simultaneous", faults.update_simultaneously, "law.glass", "chain.simultaneous-updates")
register_fault("fixed-order Metropolis", build_metropolis_sampler(), "law.ring-4", "chain.metropolis-ties")
register_fault(
    "ties in colour order",
    build_metropolis_sampler(list_sites=lambda n: [*range(0, n, 2), *range(1, n, 2)]),
    "law.ring-4",
    "chain.metropolis-ties",
)
register_fault("periodic chain", partial(run_chain, metropolis=True), "law.zero", "chain.metropolis-ties", chain=True)
register_fault("a conserved parity", faults.run_even_metropolis_steps, "law.zero", "chain.conserved-parity")
register_fault(
    "accepted moves",
    partial(faults.propose_legal_flips, drop_rejections=True),
    "law.glass",
    "chain.rejections-dropped",
    takes_clauses=False,
)
register_fault("0/1 start", faults.initialize_with_bits, "law.glass", "chain.zero-one-start")
register_fault("one sweep", build_sweep_sampler(sweep_count=1), "law.glass", "chain.not-mixed", " 1 ")
register_fault("one well", build_sweep_sampler(), "mixing.two-wells", "chain.not-mixed")
register_fault("cold glass", build_sweep_sampler(sweep_count=5), "mixing.cold-glass", "chain.not-mixed", " 5 ")
register_standard_fault("one well, generated", faults.run_short_chains, "mixing.generated", max_n=12)
register_fault("not monotone", faults.run_monotone_cftp, "law.negative-beta")
register_fault("Wolff stops by count", faults.stop_wolff_by_flip_count, "law.small", None, **WOLFF_OPTIONS)
register_fault("swaps per spin", faults.swap_replicas_by_energy_per_spin, "law.glass", None)

# Overflow, size thresholds and caches.
register_fault(
    "overflow",
    build_sweep_sampler(compute_acceptance=faults.compute_overflowing_acceptance),
    "law.strong-field",
    predicate=OVERFLOW_PREDICATES,
)
register_fault(
    "overflowing weights", faults.exponentiate_log_weights, "law.extreme-couplings", predicate=OVERFLOW_PREDICATES
)
register_fault(
    "overflowing field", faults.exponentiate_log_weights, "law.extreme-fields", predicate=OVERFLOW_PREDICATES, max_n=12
)
register_fault("above 100 spins", faults.double_beta_above_100_spins, "law.large", "convention.couplings-doubled")
register_fault(
    "above 100 spins, dense", faults.double_beta_above_100_spins, "law.planted", "convention.couplings-doubled"
)
register_standard_fault("64 neighbours", faults.truncate_to_64_neighbours, "law.sizes", predicate="")
register_fault("stale J", faults.build_stale_couplings_sampler(), "law.small", "state.stale-result", " J")
register_fault("stale beta", faults.build_stale_beta_sampler(), "law.small", "state.stale-result", " beta")

# Formulas.
drop_last_clause = transform_clauses(lambda clauses: clauses[:-1])
register_fault("formula ignored", transform_clauses(lambda _: []), "truncation.glass", "formula.ignored")
register_fault("formula ignored, large", faults.ignore_formula_above(0), "truncation.large", "formula.ignored")
register_fault(
    "formula ignored above 20 spins",
    faults.ignore_formula_above(20),
    "truncation.sizes",
    "formula.ignored",
    predicate="size.n>",
)
register_fault(
    "polarity",
    transform_clauses(lambda clauses: [[-literal for literal in clause] for clause in clauses]),
    "truncation.glass",
    "formula.negated",
)
register_fault("last clause", drop_last_clause, "truncation.mixed-widths", "formula.last-clause-dropped")
register_standard_fault(
    "clauses cut",
    transform_clauses(lambda clauses: [clause[:8] for clause in clauses]),
    "truncation.small",
    "formula.clauses-truncated",
    " 8 ",
)
register_fault(
    "100 clauses", transform_clauses(lambda clauses: clauses[:100]), "truncation.small", predicate="formula.clauses>"
)
register_fault("single flips", sample_heat_bath.function, "mixing.disconnected", "chain.reducible")
register_fault("solver bias", faults.repair_random_assignments, "truncation.one-clause")
register_fault("legal flips", faults.propose_legal_flips, "truncation.glass", "chain.legal-proposals")
register_fault(
    "free variables", faults.set_free_variables_false, "truncation.small", "constant-spin.free-variable-under-formula"
)
register_standard_fault("10% under a formula", faults.scale_beta_under_formula, "truncation.small")
register_fault("unsatisfiable", drop_last_clause, "contract.unsatisfiable", "formula.unsatisfiable-accepted")
register_fault(
    "(1)(-1)",
    transform_clauses(faults.keep_last_unit_clauses),
    "contract.unsatisfiable",
    "formula.unsatisfiable-accepted",
)

# Output and inputs.
register_fault("short rows", transform_rows(lambda rows: rows[:, 1:]), "contract.shape", "output.malformed")
register_fault("missing values", transform_rows(lambda rows: rows * np.nan), "contract.shape", "output.malformed")
register_fault("0/1 output", transform_rows(lambda rows: (rows + 1) // 2), "contract.shape", "coding.zero-one")
register_fault("J scaled in place", faults.scale_couplings_in_place, "contract.inputs", "state.inputs-modified", " J")
register_fault(
    "diagonal cleared in place",
    faults.clear_diagonal_in_place,
    "contract.inputs",
    "state.inputs-modified",
    " J",
    ignores_diagonal=True,
)

# Seeds and dependence between rows.
register_fault("seed constant", transform_seed(lambda _: 0), "contract.seed", "seed.constant", max_n=8)
register_fault("seed unused", transform_seed(lambda _: None), "contract.seed", "seed.not-honoured", max_n=8)
register_fault("seed 0", transform_seed(lambda seed: seed or None), "contract.seed", "seed.zero-as-none")
register_fault("seed 0 is 1", transform_seed(lambda seed: seed or 1), "contract.seed", "seed.zero-as-one")
register_fault("16-bit seed", transform_seed(lambda seed: seed % 2**16), "contract.seed", "seed.truncated")
register_fault("decimal seed", transform_seed(lambda seed: seed % 10**6), "contract.seed", "seed.truncated")
register_fault("seed + r", faults.seed_each_row, "contract.streams", "seed.per-row")
register_fault("seed reused", faults.repeat_first_half, "contract.independence", "rows.repeated")
register_fault("correlated rows", run_chain, "contract.independence", "rows.correlated", max_n=12)
register_fault("one row", faults.repeat_one_chain_row, "contract.independence", "rows.repeated")
register_fault(
    "one row, small", transform_rows(lambda rows: np.resize(rows[:1], rows.shape)), "law.glass", "rows.repeated"
)
register_fault(
    "blocks of 4,096", transform_rows(lambda rows: np.resize(rows[:4096], rows.shape)), "contract.rows", "rows.repeated"
)
register_fault("sorted", faults.sort_rows_by_energy, "contract.order", "rows.sorted")
register_fault("best first", faults.rotate_best_row_first, "contract.order")
register_fault("systematic", faults.sample_systematically, "contract.counts", "rows.underdispersed")
register_branch_fault = partial(register_standard_fault, check_name="contract.randomness", max_n=12)
register_branch_fault("last row kept", faults.repeat_row_on_rejection, predicate="formula.present")
register_branch_fault("antithetic", faults.append_antithetic_rows, predicate="field.zero")
register_branch_fault("unseeded branch", faults.build_isolated_spin_sampler(None), cause_id="seed.not-honoured")
register_branch_fault("fixed branch", faults.build_isolated_spin_sampler(0), predicate="graph.isolated-spin")
register_fault("recycled", faults.reuse_random_numbers, "contract.period", "chain.random-numbers-reused", chain=True)
register_fault(
    "R250",
    partial(sample_wolff.function, use_r250=True),
    "law.critical",
    predicate="law.critical",
    profile="deep",
    **WOLFF_OPTIONS,
)
