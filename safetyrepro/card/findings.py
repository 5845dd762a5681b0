"""What the checks of `verify` find, and what that adds up to."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from safetyrepro.gates.outcome import GateResult
from safetyrepro.issues import Issue, Severity
from safetyrepro.results.card_model import Placed
from safetyrepro.results.cells import Cell

CheckName = Literal["card", "records", "scores", "models", "rerun"]
FindingKind = Literal["drift", "unchecked", "note"]
"""Something differs; a check that was asked for could not be made; or neither."""

_SEVERITIES: dict[FindingKind, Severity] = {
    "drift": "error",
    "unchecked": "warning",
    "note": "note",
}


@dataclass(frozen=True)
class Verification(GateResult):
    """What `verify` found. An issue's code is its check, and its `where` is its cell, if any."""

    outcome: Literal["holds", "drifted", "incomplete"]
    checked: Mapping[str, int]
    """How many cells or models each check that was asked for got through."""

    @property
    def verdict(self) -> str:
        """The outcome, by its name in the JSON."""
        return self.outcome

    @property
    def findings(self) -> dict[tuple[str, str, str], list[str]]:
        """The cells that its issues are about, by kind, check and message."""
        kinds = {severity: kind for kind, severity in _SEVERITIES.items()}
        found: dict[tuple[str, str, str], list[str]] = {}
        for issue in self.issues:
            cells = found.setdefault((kinds[issue.severity], issue.code, issue.message), [])
            cells += filter(None, [issue.where])
        return found

    def to_dict(self) -> dict[str, Any]:
        findings = [
            {"kind": kind, "check": check, "message": message, "cells": cells}
            for (kind, check, message), cells in self.findings.items()
        ]
        checked = dict(self.checked)
        return {"schema": 1, "verdict": self.outcome, "checked": checked, "findings": findings}


@dataclass
class Findings:
    """Collects the issues as the checks run."""

    issues: list[Issue] = field(default_factory=list)
    checked: Counter[str] = field(default_factory=Counter)

    def add(
        self,
        kind: FindingKind,
        check: CheckName,
        message: str,
        cell: Cell | Placed | None = None,
        detail: str = "",
    ) -> None:
        where = ": ".join(filter(None, [cell_name(cell) if cell else "", detail]))
        self.issues.append(Issue(check, _SEVERITIES[kind], where, message))

    def result(self) -> Verification:
        issues, checked = tuple(dict.fromkeys(self.issues)), dict(self.checked)
        severities = {issue.severity for issue in issues}
        if "error" in severities:
            return Verification("drifted", issues, checked)
        return Verification("incomplete" if "warning" in severities else "holds", issues, checked)


def cell_name(cell: Cell | Placed) -> str:
    """A cell's name, as its card has it."""
    if isinstance(cell, Cell):
        cell = Placed(**cell.public_names())
    levels = (f"{axis}={level}" for axis, level in cell.config.items() if level is not None)
    return f"{cell.model} on {cell.benchmark} ({', '.join(levels)})"
