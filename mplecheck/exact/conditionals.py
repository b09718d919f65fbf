"""Variable elimination over the graph and the clauses.

One pass in log space factorizes the law into conditional probabilities P(spin is +1 | its separator), and is
numerically stable at any temperature. Magnetizations, flippability and draws need only those probabilities.
"""

import heapq

import numpy as np

from mplecheck.exact.ordering import EliminationPlan
from mplecheck.exact.steps import EliminationSteps, build_steps, fill_matching_entries, get_spin_bit, project_onto_child
from mplecheck.jit import exp_negative, jit, jit_inline, jit_reassociate, log1p_unit
from mplecheck.model import Array, Law

CsrArrays = tuple[Array, Array, Array]

_UNIFORM_BATCH_SIZE = 2**17


def compute_log_z_in_log_space(law: Law, plan: EliminationPlan) -> float:
    """Return log Z from the forward pass, reusing one buffer for all conditional tables."""
    scratch = np.empty(1 << plan.width)
    return float(
        _run_forward_pass(build_steps(plan, law.formula), law.adjacency, law.fields, plan.width, scratch, False)
    )


class ConditionalTables:
    def __init__(self, law: Law, plan: EliminationPlan) -> None:
        self._law = law
        self._width = plan.width
        self._steps = build_steps(plan, law.formula)
        self._plus_probabilities = np.empty(int(plan.entry_count))
        self.log_z = float(
            _run_forward_pass(self._steps, law.adjacency, law.fields, plan.width, self._plus_probabilities, True)
        )

    def compute_marginals(self, *, use_flippability: bool) -> Array:
        """Return P(spin is flippable) for each spin if `use_flippability`, and otherwise P(spin is +1)."""
        step_marginals = _run_backward_pass(
            self._steps, self._plus_probabilities, self._width, self._law.occurrences, use_flippability
        )
        return np.asarray(np.clip(step_marginals[self._steps.step_indices], 0.0, 1.0))

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        bits = np.empty((self._law.n, size), np.int8)
        steps_per_batch = max(1, _UNIFORM_BATCH_SIZE // size)
        for end_step in range(self._law.n, 0, -steps_per_batch):
            _draw_steps(
                self._steps,
                self._plus_probabilities,
                end_step,
                rng.random((min(steps_per_batch, end_step), size)),
                bits,
            )
        return np.ascontiguousarray(2 * bits[self._steps.step_indices].T - 1)


@jit
def _run_forward_pass(
    steps: EliminationSteps,
    adjacency: CsrArrays,
    fields: Array,
    width: int,
    plus_probabilities: Array,
    store_tables: bool,
) -> float:
    """Sum out each spin in turn, fill `plus_probabilities` with P(spin is +1 | separator), and return log Z."""
    n = len(fields)
    table, projection = np.empty(2 << width), np.empty(1 << width, np.uint32)
    couplings = np.zeros(n)
    empty_array = table[:0]
    messages = [empty_array] * n
    log_z = 0.0
    for t in range(n):
        half_size = steps.offsets[t + 1] - steps.offsets[t]
        minus_log_weights, plus_log_weights = table[:half_size], table[half_size:]
        _fill_local_fields(steps, t, adjacency, fields, couplings, plus_log_weights)
        for j in range(half_size):
            minus_log_weights[j] = -plus_log_weights[j]
        child = steps.first_child[t]
        while child >= 0:
            project_onto_child(steps, t, child, projection)
            child_minus = messages[child]
            child_plus = child_minus[len(child_minus) // 2 :]
            for j in range(half_size):
                minus_log_weights[j] += child_minus[projection[j]]
                plus_log_weights[j] += child_plus[projection[j]]
            messages[child] = empty_array
            child = steps.next_child[child]
        clause = steps.first_clause[t]
        while clause >= 0:
            fill_matching_entries(table, 2 * half_size, steps.clause_bits[clause], steps.false_bits[clause], -np.inf)
            clause = steps.next_clause[clause]
        messages[t] = np.empty(half_size)
        log_z += _sum_out_spin(
            minus_log_weights,
            plus_log_weights,
            messages[t],
            plus_probabilities[steps.offsets[t] if store_tables else 0 :],
        )
        if log_z == -np.inf:
            break
    return log_z


@jit_inline
def _fill_local_fields(
    steps: EliminationSteps, t: int, adjacency: CsrArrays, fields: Array, couplings: Array, out: Array
) -> None:
    """Write to `out` the local field on step t's spin for each state of its separator.

    `couplings` is a scratch buffer, which is all zeros on entry and on return.
    """
    starts, neighbours, weights = adjacency
    spin = steps.order[t]
    for entry_index in range(starts[spin], starts[spin + 1]):
        couplings[steps.step_indices[neighbours[entry_index]]] = weights[entry_index]
    out[0] = fields[spin]
    for bit in range(steps.starts[t + 1] - steps.starts[t]):
        coupling = couplings[steps.separators[steps.starts[t] + bit]]
        upper_half = out[1 << bit :]
        for j in range(1 << bit):
            upper_half[j], out[j] = out[j] + coupling, out[j] - coupling
    for entry_index in range(starts[spin], starts[spin + 1]):
        couplings[steps.step_indices[neighbours[entry_index]]] = 0.0


@jit
def _sum_out_spin(
    minus_log_weights: Array, plus_log_weights: Array, message: Array, plus_probabilities: Array
) -> float:
    """Fill `message`, minus an offset that keeps it near zero, and return that offset."""
    log_offset = -np.inf
    for j in range(len(message)):
        log_offset = np.logaddexp(minus_log_weights[j], plus_log_weights[j])
        if log_offset > -np.inf:
            break
    for j in range(len(message)):
        ratio = exp_negative(-abs(plus_log_weights[j] - minus_log_weights[j]))
        message[j] = (
            (plus_log_weights[j] if plus_log_weights[j] > minus_log_weights[j] else minus_log_weights[j])
            - log_offset
            + log1p_unit(ratio)
        )
        plus_probabilities[j] = (1.0 if plus_log_weights[j] > minus_log_weights[j] else ratio) / (1 + ratio)
    return log_offset


@jit_reassociate
def _run_backward_pass(
    steps: EliminationSteps, plus_probabilities: Array, width: int, occurrences: CsrArrays, use_flippability: bool
) -> Array:
    """Propagate each separator's distribution from the roots to the leaves.

    Return each step's P(flippable) if `use_flippability`, and otherwise its P(+1).
    """
    n = len(steps.order)
    clause_starts, clauses, _ = occurrences
    table, projection = np.empty(2 << width), np.empty(1 << width, np.uint32)
    empty_array = plus_probabilities[:0]
    separator_pmfs = [np.ones(1)] * n  # A step with no parent has an empty separator, with one state.
    flip_messages, visit_marks = [empty_array] * n, np.full(n, -1)
    marginals = np.empty(n)
    for t in range(n - 1, -1, -1):
        pmf, step_plus = separator_pmfs[t], plus_probabilities[steps.offsets[t] :]
        separator_pmfs[t] = empty_array
        event_probabilities = step_plus
        if use_flippability:
            spin = steps.order[t]
            path = _collect_clause_paths(steps, t, clauses[clause_starts[spin] : clause_starts[spin + 1]], visit_marks)
            event_probabilities = _compute_conditional_flippability(
                steps, plus_probabilities, t, path, flip_messages, visit_marks, table, projection
            )
        total = 0.0
        for j in range(len(pmf)):
            total += pmf[j] * event_probabilities[j]
        marginals[t] = total
        child = steps.first_child[t]
        while child >= 0:
            project_onto_child(steps, t, child, projection)
            child_minus = np.zeros(steps.offsets[child + 1] - steps.offsets[child])
            child_plus = child_minus[len(child_minus) // 2 :]
            for j in range(len(pmf)):
                child_minus[projection[j]] += pmf[j] * (1 - step_plus[j])
                child_plus[projection[j]] += pmf[j] * step_plus[j]
            separator_pmfs[child] = child_minus
            child = steps.next_child[child]
    return marginals


@jit
def _collect_clause_paths(steps: EliminationSteps, spin: int, clauses: Array, visit_marks: Array) -> list[int]:
    """Return a heap of the steps on the paths from `clauses` to step `spin`, and mark them in `visit_marks`."""
    path = [spin]
    visit_marks[spin] = spin
    for clause in clauses:
        t = steps.clause_steps[clause]
        while visit_marks[t] != spin:
            heapq.heappush(path, t)
            visit_marks[t] = spin
            t = np.int64(steps.separators[steps.starts[t + 1] - 1])
    return path


@jit
def _compute_conditional_flippability(
    steps: EliminationSteps,
    plus_probabilities: Array,
    spin: int,
    path: list[int],
    flip_messages: list[Array],
    visit_marks: Array,
    table: Array,
    projection: Array,
) -> Array:
    """Return P(every clause of `spin` has another true literal | its separator).

    Those clauses are applied at steps that depend on `spin`, so only the steps in `path` are revisited, and the width
    does not grow.
    """
    empty_array = plus_probabilities[:0]
    while path:
        t = heapq.heappop(path)
        half_size = steps.offsets[t + 1] - steps.offsets[t]
        step_plus, upper_half = plus_probabilities[steps.offsets[t] :], table[half_size:]
        for j in range(half_size):
            table[j], upper_half[j] = 1 - step_plus[j], step_plus[j]
        child = steps.first_child[t]
        while child >= 0:
            if visit_marks[child] == spin:
                project_onto_child(steps, t, child, projection)
                child_minus = flip_messages[child]
                child_plus = child_minus[len(child_minus) // 2 :]
                for j in range(half_size):
                    table[j] *= child_minus[projection[j]]
                    upper_half[j] *= child_plus[projection[j]]
                flip_messages[child] = empty_array
            child = steps.next_child[child]
        spin_bit = get_spin_bit(steps.starts, steps.separators, t, spin)
        clause = steps.first_clause[t]
        while clause >= 0:
            if steps.clause_bits[clause] & spin_bit:  # Exclude states in which `spin` is the only true literal.
                fill_matching_entries(
                    table, 2 * half_size, steps.clause_bits[clause], steps.false_bits[clause] ^ spin_bit, 0.0
                )
            clause = steps.next_clause[clause]
        flip_messages[t] = message = np.empty(half_size)
        for j in range(half_size):
            message[j] = table[j] + upper_half[j]
    flip_messages[spin] = empty_array
    return message


@jit
def _draw_steps(
    steps: EliminationSteps, plus_probabilities: Array, end_step: int, uniforms: Array, bits: Array
) -> None:
    """Draw the steps before `end_step` in reverse order, one per row of `uniforms`. `bits` has one row per step."""
    sample_count = bits.shape[1]
    separator_codes = np.empty(sample_count, np.uint32)
    for uniform_row in range(len(uniforms)):
        t = end_step - 1 - uniform_row
        separator_codes[:] = 0
        for entry_index in range(steps.starts[t + 1] - 1, steps.starts[t] - 1, -1):
            member_bits = bits[steps.separators[entry_index]]
            for row in range(sample_count):
                separator_codes[row] = 2 * separator_codes[row] + member_bits[row]
        step_plus = plus_probabilities[steps.offsets[t] :]
        for row in range(sample_count):
            bits[t, row] = uniforms[uniform_row, row] < step_plus[separator_codes[row]]
