"""Hypothesis strategies for instances. Values are valid by construction and shrink toward few spins,
few edges, unit weights and no clauses.

>>> from hypothesis import given
>>> from mplecheck import flippable
>>> @given(samples(max_n=5))
... def test_only_a_formula_freezes_spins(sample):
...     model, spins = sample
...     assert model.clauses or flippable(model, spins).all()
>>> test_only_a_formula_freezes_spins()
"""

from mplecheck.strategies.public import couplings, formulas, graphs, models, samples

__all__ = ["couplings", "formulas", "graphs", "models", "samples"]
