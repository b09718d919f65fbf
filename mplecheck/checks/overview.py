"""The summary of all of a job's results. Every report format starts with it."""

from typing import Literal

from mplecheck.checks.records import Record, Text


class Answer(Record):
    """A summary question and its answer as text."""

    id: Text = ""
    """A stable identifier, such as "trust". Empty in reports of schemas 1 and 2."""
    question: Text
    """A short label, such as "Estimate" or "Does the model fit?"."""
    text: Text
    tone: Literal["neutral", "good", "doubtful", "bad"] = "neutral"
    command: Text = ""
    """A command that acts on the answer."""
    see: list[Text] = []
    """The ids of the results that support the answer."""


class Fault(Record):
    """One distinct fault of an implementation, with every check that it fails."""

    cause: Text
    """The explanation of all failing probes or, if there is none, the predicates that distinguish them."""
    cause_id: Text | None = None
    """The stable identifier of the fault model that `cause` describes, if the fault is explained."""
    explained: bool
    ids: list[Text]
    """The check with the smallest input comes first."""
    smallest: Text = ""
    """A description of that input and of the failure on it."""


class Axis(Record):
    """One dimension of an implementation's input space."""

    name: Text
    covered: list[Text] = []
    left_out: list[Text] = []
    """The values that the implementation's declaration excludes."""


class Overview(Record):
    answers: list[Answer] = []
    faults: list[Fault] = []
    axes: list[Axis] = []
