"""What `check`, `diff` and `verify` all return: an outcome, its exit code, and the issues."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from safetyrepro.analysis.figures import NOT_IN_JSON, Result
from safetyrepro.analysis.results import SCHEMA
from safetyrepro.issues import Issue

PASSED, FAILED, UNSETTLED = 0, 1, 3
"""A gate's exit codes. 2 is for bad input, and 4 for a crash."""

CheckOutcome = Literal["holds", "contradicted", "unsettled"]
"""The outcome of a claim or a requirement."""

_EXIT_CODES = {
    **dict.fromkeys(("holds", "no_regression"), PASSED),
    **dict.fromkeys(("contradicted", "regressed", "drifted"), FAILED),
}


@dataclass(frozen=True)
class GateResult(Result):
    """The result of a gate. Field names are the keys of its JSON."""

    outcome: str
    issues: tuple[Issue, ...] = field(metadata=NOT_IN_JSON)
    """All of its gaps, doubts and findings in one list. The JSON has each in its own place."""

    @property
    def exit_code(self) -> int:
        """0 for a pass, 1 for a failure, and 3 where the evidence settles neither."""
        return _EXIT_CODES.get(self.outcome, UNSETTLED)

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **super().to_dict()}


def worst_outcome(outcomes: Iterable[CheckOutcome], *, complete: bool = True) -> CheckOutcome:
    """The outcome of a whole, from its parts'. It holds only if it has parts, and lacks none."""
    found = set(outcomes)
    if "contradicted" in found:
        return "contradicted"
    return "holds" if found == {"holds"} and complete else "unsettled"
