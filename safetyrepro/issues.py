"""The one type for every note, caveat, gap and finding."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["note", "warning", "error"]
"""A note informs. A warning says that the evidence is less than it looks. An error says that
something is wrong, or keeps a gate from passing."""


@dataclass(frozen=True)
class Issue:
    """Something that a reader should know about a result."""

    code: str
    """What kind of issue it is, in snake case. Programs and tests rely on it."""
    severity: Severity
    where: str
    """The benchmark, model, cell or file that it is about. Empty if it is about the whole."""
    message: str
    """Whole sentences, which can be understood without `where`."""

    @property
    def kind(self) -> str:
        """The code, by its key in the JSON. Every key of a result's JSON is an attribute too."""
        return self.code

    @property
    def text(self) -> str:
        """The message, by its key in the JSON."""
        return self.message

    def to_dict(self) -> dict[str, str]:
        """The issue as JSON, in which the code is `kind` and the message is `text`."""
        return {
            "kind": self.code,
            "text": self.message,
            "severity": self.severity,
            "where": self.where,
        }
