"""The record of a run's comparison with a stored report."""

from collections import Counter
from typing import Literal

from mplecheck.checks.records import Record, Text


class Difference(Record):
    """A difference from the baseline."""

    id: Text
    change: Literal["verdict", "exact figure", "statistical figure", "vanished"]
    detail: Text


class Baseline(Record):
    """The comparison with a baseline. Each check that ran or vanished is in exactly one category."""

    name: Text
    """The path of the baseline, as it was passed."""
    unchanged: list[Text] = []
    changed: list[Text] = []
    """The report's ``differences`` give the details."""
    new: list[Text] = []
    same_verdict: dict[Text, Text] = {}
    """Checks that kept their verdict but have figures that are not comparable, each with the reason."""
    not_comparable: dict[Text, Text] = {}
    """Checks of which nothing was compared, each with the reason."""
    versions: dict[Text, tuple[Text, Text]] = {}
    """For each package whose version differs, the baseline's version and the current one."""

    @property
    def compared(self) -> int:
        return len(self.unchanged) + len(self.changed) + len(self.same_verdict)

    @property
    def sentence(self) -> str:
        """A summary of the comparison.

        >>> Baseline(name="old.json", unchanged=["a", "b"], new=["c"]).sentence
        'Against the baseline old.json: 2 compared. 0 changed, 1 new, 2 unchanged, 0 not comparable.'
        """
        counts = [f"{len(self.changed)} changed", f"{len(self.new)} new", f"{len(self.unchanged)} unchanged"]
        if self.same_verdict:
            counts.append(f"{len(self.same_verdict)} compared in part")
        counts.append(f"{len(self.not_comparable)} not comparable")
        sentences = [f"Against the baseline {self.name}: {self.compared} compared.", f"{', '.join(counts)}."]
        for reason, count in Counter(self.same_verdict.values()).items():
            sentences.append(f"{count} kept the verdict, with figures that are not comparable: {reason}.")
        for reason, count in Counter(self.not_comparable.values()).items():
            sentences.append(f"{count} not comparable: {reason}.")
        if self.versions:
            version_changes = [f"{name} {old} (now {new})" for name, (old, new) in self.versions.items()]
            sentences.append(f"The baseline was made with {', '.join(version_changes)}.")
        return " ".join(sentences)
