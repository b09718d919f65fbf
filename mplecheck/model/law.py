"""A single probability distribution, the input of exact engines and samplers."""

from scipy import sparse

from mplecheck.model.formula import Formula
from mplecheck.model.network import Network
from mplecheck.model.values import Array


class Law(Network):
    """p(s) ∝ exp(sᵀJs/2 + Σ fields_i·s_i) · 1{s satisfies the formula}, with β absorbed in J."""

    fields: Array

    def __init__(self, couplings: sparse.csr_array, fields: Array, formula: Formula) -> None:
        super().__init__(couplings, formula)
        self.fields = fields

    def __repr__(self) -> str:
        return f"Law(n={self.n}, edges={self.edge_count}, clauses={len(self.formula)})"
