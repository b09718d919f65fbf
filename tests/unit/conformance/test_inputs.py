"""Generated probes: their coverage, their scope and their predicates."""

from itertools import product

import numpy as np
import pytest

import mplecheck as mc
from mplecheck import reference
from mplecheck.conformance import Declaration
from mplecheck.conformance.inputs.coverage import build_axes, compute_coverage
from mplecheck.conformance.inputs.formulas import LOOSE_FORMULAS, TIGHT_FORMULAS, generate_unsatisfiable_formulas
from mplecheck.conformance.inputs.mutations import generate_mutations, generate_shrink_candidates
from mplecheck.conformance.inputs.predicates import evaluate_predicates
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import SMALL_SIZES, InputSpace

from support.probes import WIDE_SPACE, generate_probes


def test_seed_determines_probes():
    first, repeated, other = ([probe.to_data() for probe in generate_probes(count=5, seed=seed)] for seed in (1, 1, 2))
    assert first == repeated != other


@pytest.mark.parametrize("seed", range(3))
def test_probes_cover_every_level_and_sign_combination(seed):
    probes = generate_probes(seed=seed)
    coverage = compute_coverage(probes)
    assert coverage["Spins"] == [str(n) for n in WIDE_SPACE.sizes]
    assert {"about 1e-06", "about 1e+06", "unit", "both signs"} <= set(coverage["Couplings"])
    assert {"isolated spins", "several components", "complete", "no edges", "trees"} <= set(coverage["Graph"])
    assert set(coverage["Seeds"]) == {"0", "random", "the largest"}
    signs = {(np.sign(probe.beta), np.sign(probe.fields.sum()), bool(probe.model.clauses)) for probe in probes}
    assert signs >= set(product((1, -1), (1, -1), (True, False)))


SCOPES = {
    "torus": ({"graphs": "torus"}, lambda p: np.sqrt(p.n) % 1 == 0 and set(p.model.dense.sum(axis=1)) == {4}),
    "lattice": ({"graphs": "lattice"}, lambda p: p.model.edge_count == 2 * (p.n - np.sqrt(p.n))),
    "regular": ({"graphs": "regular"}, lambda p: len(set(p.model.dense.sum(axis=1))) == 1),
    "unweighted": ({"graphs": "unweighted"}, lambda p: set(p.model.dense.ravel()) <= {0, 1}),
    "max_n": ({"max_n": 7, "max_degree": 2}, lambda p: p.n <= 7 and (p.model.dense != 0).sum(axis=1).max() <= 2),
    "max_row_sum": ({"max_row_sum": 1}, lambda p: np.abs(p.model.dense).sum(axis=1).max() <= 1),
    "nonnegative_beta": ({"nonnegative_beta": True, "sign": -1}, lambda p: p.beta <= 0),
    "zero_field": ({"zero_field": True}, lambda p: not np.any(p.h)),
    "uniform_only": ({"uniform_only": True}, lambda p: p.beta == p.h == 0),
    "field_inside_beta": ({"field_inside_beta": True}, lambda p: p.beta or not p.h),
}


@pytest.mark.parametrize(("options", "is_in_scope"), SCOPES.values(), ids=SCOPES)
def test_probes_mutations_and_shrink_candidates_stay_in_scope(options, is_in_scope):
    declaration, rng = Declaration(**options), np.random.default_rng(0)
    probes = generate_probes(declaration, count=12)
    mutants = [mutant for probe in probes for mutant in generate_mutations(probe, declaration, 3, 0.3, rng)]
    candidates = [candidate for probe in probes for candidate in generate_shrink_candidates(probe, declaration)]
    assert (len(probes), bool(mutants), bool(candidates)) == (12, True, True)
    for probe in probes + mutants + candidates:
        assert (bool(is_in_scope(probe)), probe.model.clauses, np.ndim(probe.h)) == (True, [], 0)


def compute_solution_fraction(n, clauses):
    return reference.satisfies(clauses, np.array(list(product((1, -1), repeat=n)))).mean()


def test_solution_fractions_of_loose_tight_and_unsatisfiable_formulas():
    space = InputSpace(sizes=SMALL_SIZES[:8], formulas=[name for name in LOOSE_FORMULAS if name != "thousands"])
    for probe in generate_probes(space=space, count=24):
        assert compute_solution_fraction(probe.n, probe.model.clauses) >= 0.2
    for probe in generate_probes(space=space.replace(formulas=list(TIGHT_FORMULAS)), count=6):
        assert 0 < compute_solution_fraction(probe.n, probe.model.clauses) < 1
    formulas = dict(generate_unsatisfiable_formulas(6, np.random.default_rng(0)))
    assert len(formulas) == 7
    assert all(compute_solution_fraction(6, clauses) == 0 for clauses in formulas.values() if all(clauses))


def list_ring_predicate_ids(n, beta, h=0.0):
    return {predicate.id for predicate in evaluate_predicates(Probe(mc.Model(mc.families.ring(n)), beta, h))}


def test_predicates_of_rings():
    square, triangle = list_ring_predicate_ids(4, -0.5), list_ring_predicate_ids(3, -0.5)
    assert triangle - square >= {"law.frustrated", "graph.odd-cycle"}
    assert "law.energy-tie" in square - list_ring_predicate_ids(4, 0.5, 0.1)


def test_axes_show_covered_and_excluded_values():
    declaration = Declaration(max_n=6, zero_field=True)
    coverage = compute_coverage(generate_probes(declaration, count=12))
    axes = {axis.name: axis for axis in build_axes(declaration, "sampler", [coverage])}
    assert (axes["Spins"].covered, axes["Spins"].left_out) == (["1 to 6"], ["more than 6 (max_n)"])
    assert (axes["h"].covered, axes["h"].left_out) == (["zero"], ["all but zero (zero_field)"])
