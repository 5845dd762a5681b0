"""What the checks found, and what they add up to."""

from dataclasses import dataclass, field
from typing import Any, Literal

from safetyrepro.card.layout import described
from safetyrepro.redaction import public, public_values
from safetyrepro.results.card_model import Placed
from safetyrepro.results.view import StoredCell

CheckName = Literal["card", "scores", "models", "rerun"]
Kind = Literal["drift", "unchecked", "note"]
"""Something differs; a check that was asked for could not be made; or neither."""
VerifyOutcome = Literal["holds", "drifted", "incomplete"]

EXIT_STATUS: dict[VerifyOutcome, int] = {"holds": 0, "drifted": 1, "incomplete": 3}


@dataclass
class Findings:
    checked: dict[CheckName, int] = field(default_factory=dict)
    """How many cells or models each check that was asked for got through."""
    found: dict[tuple[Kind, CheckName, str], list[str]] = field(default_factory=dict)
    """By message, the cells that it is about."""

    def add(self, kind: Kind, check: CheckName, message: str, where: str | None = None) -> None:
        cells = self.found.setdefault((kind, check, message), [])
        cells += [where] if where else []

    def count(self, check: CheckName, more: int = 1) -> None:
        self.checked[check] = self.checked.get(check, 0) + more

    @property
    def verdict(self) -> VerifyOutcome:
        kinds = {kind for kind, _, _ in self.found}
        return "drifted" if "drift" in kinds else "incomplete" if "unchecked" in kinds else "holds"

    def to_dict(self) -> dict[str, Any]:
        found = [
            {"kind": kind, "check": check, "message": message, "cells": cells}
            for (kind, check, message), cells in self.found.items()
        ]
        return {"schema": 1, "verdict": self.verdict, "checked": self.checked, "findings": found}


def label(cell: Placed | StoredCell) -> str:
    """As the card names it."""
    if isinstance(cell, StoredCell):
        declared, config = cell.declared, public_values(cell.axes)
        cell = Placed(model=public(declared.model), benchmark=declared.benchmark, config=config)
    return f"{cell.model} on {cell.benchmark} ({described(cell.config)})"
