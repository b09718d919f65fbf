"""The two papers, and their citations in claims."""

from dataclasses import dataclass
from typing import TypedDict


class Citation(TypedDict):
    source: str
    place: str


@dataclass(frozen=True)
class Paper:
    title: str
    identifier: str

    def build_citation(self, location: str) -> Citation:
        """Return keywords for ``@claim``. `location` must state any difference from the printed statement."""
        return {"source": f"{self.title} ({self.identifier}), {location}", "place": location}


TRUNCATED_PAPER = Paper("Learning Ising Models under Hard Constraints using One Sample", "arXiv:2509.20993v1")
GLASS_PAPER = Paper("Joint parameter estimations for spin glasses", "arXiv:2406.10760v1")

SOURCES_NOTE = (
    f"The papers are “{TRUNCATED_PAPER.title}” ({TRUNCATED_PAPER.identifier}; of its later version we have "
    f"read only the abstract) and “{GLASS_PAPER.title}” ({GLASS_PAPER.identifier}). "
    "Repairs are model-derived: by a language model, and not peer-reviewed."
)
LATER_VERSION_NOTE = (
    "That later version is “Learning the Inverse Temperature of Ising Models under Hard Constraints using One Sample” "
    "(Chauhan and Panageas, ICLR 2026). Its abstract gives the same rate, and it may already mend what is listed here."
)
