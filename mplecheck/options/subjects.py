"""The registry of subjects. Each has a package of the same name in ``conformance.subjects``."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class SubjectEntry:
    """A subject's help text, and the inputs and outputs that decide which declarations apply to it."""

    help: str
    takes_couplings: bool = False
    takes_parameters: bool = False
    """Whether it is given β and h."""
    takes_spins: bool = False
    returns_spins: bool = False


SUBJECTS = {
    "estimator": SubjectEntry(
        "Check estimator(J, spins[, clauses]) against the exact MPLE, and say what is wrong with it.",
        takes_couplings=True,
        takes_spins=True,
    ),
    "sampler": SubjectEntry(
        "Check sampler(J, beta, h, size, seed[, clauses]) against the exact law, and say what is wrong with it.",
        takes_couplings=True,
        takes_parameters=True,
        returns_spins=True,
    ),
    "solver": SubjectEntry(
        "Check solver(J, beta, h[, clauses]) against the exact log Z and means, and say what is wrong with it.",
        takes_couplings=True,
        takes_parameters=True,
    ),
    "learner": SubjectEntry(
        "Check learner(spins) against the true couplings and fields, and say what is wrong with it.", takes_spins=True
    ),
}


def select_subjects(predicate: Callable[[SubjectEntry], bool]) -> tuple[str, ...]:
    return tuple(name for name, entry in SUBJECTS.items() if predicate(entry))
