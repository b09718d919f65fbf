"""Ising model families, their laws, and functions of spin configurations."""

from mplecheck.model import families
from mplecheck.model.configurations import can_flip, compute_local_fields, satisfies_formula
from mplecheck.model.formula import Clauses, Formula
from mplecheck.model.law import Law
from mplecheck.model.matrices import MAX_SPIN_COUNT, build_symmetric_matrix
from mplecheck.model.model import COUPLING, FIELD, LOCAL_FIELD, Model, require_model
from mplecheck.model.network import Network
from mplecheck.model.observations import UNOBSERVED, Observations
from mplecheck.model.unknown_couplings import observe_without_model
from mplecheck.model.values import Array, Seed, require_finite, require_positive_integer

__all__ = [
    "COUPLING",
    "FIELD",
    "LOCAL_FIELD",
    "MAX_SPIN_COUNT",
    "UNOBSERVED",
    "Array",
    "Clauses",
    "Formula",
    "Law",
    "Model",
    "Network",
    "Observations",
    "Seed",
    "build_symmetric_matrix",
    "can_flip",
    "compute_local_fields",
    "families",
    "observe_without_model",
    "require_finite",
    "require_model",
    "require_positive_integer",
    "satisfies_formula",
]
