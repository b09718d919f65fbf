"""The papers' claims, and the framework for declaring further claims."""

from mplecheck.claims.framework.cases import Case, cases
from mplecheck.claims.framework.declaration import Claim, claim
from mplecheck.claims.framework.registry import collect_claims, list_built_in_claims
from mplecheck.claims.papers import SOURCES_NOTE

__all__ = ["SOURCES_NOTE", "Case", "Claim", "cases", "claim", "collect_claims", "list_built_in_claims"]
