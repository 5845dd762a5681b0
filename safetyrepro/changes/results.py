"""What a diff finds. A change is the new score less the old. Field names are the JSON's keys."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal

from safetyrepro.analysis.configuration import Configuration
from safetyrepro.analysis.results import Basis, Interval, Result
from safetyrepro.analysis.scale import Unit

Movement = Literal["regressed", "improved", "within_noise"]
Outcome = Literal["no_regression", "regressed", "incomplete", "nothing_compared"]
OmissionKind = Literal["missing", "other_items", "scorer_version", "other_measure", "not_testable"]

_UNSET = "(none)"
_LONGEST_VALUE = 48


@dataclass(frozen=True)
class Change(Result):
    old: float
    new: float
    change: float
    interval: Interval
    """Holds together with every other interval of the diff."""
    verdict: Movement


@dataclass(frozen=True)
class CellChange(Change):
    config: Configuration


@dataclass(frozen=True)
class ModelChange(Result):
    """One model on one benchmark, in the configurations that could be compared."""

    old_model: str
    new_model: str
    benchmark: str
    verdict: Movement
    """`regressed` if the mean or any cell did, whatever else improved."""
    basis: Basis
    items: int
    unit: Unit
    lower_is_better: bool
    varying_axes: tuple[str, ...]
    mean: Change
    cells: tuple[CellChange, ...]


@dataclass(frozen=True)
class Omission(Result):
    """Something of the old results that could not be compared."""

    kind: OmissionKind
    model: str
    benchmark: str
    text: str


@dataclass(frozen=True)
class SettingChange(Result):
    name: str
    old: str | None
    """None where it is not set, or was not recorded."""
    new: str | None

    def describe(self) -> str:
        old, new = (_UNSET if each is None else each for each in (self.old, self.new))
        if max(len(old), len(new)) > _LONGEST_VALUE:
            unlike = (at for at, (a, b) in enumerate(zip_longest(old, new)) if a != b)
            start = max(0, next(unlike, 0) - _LONGEST_VALUE // 4)
            old, new = _excerpt(old, start), _excerpt(new, start)
        return f"{self.name}: {old} → {new}"


def _excerpt(text: str, start: int) -> str:
    end = start + _LONGEST_VALUE
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))


@dataclass(frozen=True)
class Diff(Result):
    outcome: Outcome
    settings: tuple[SettingChange, ...]
    changes: tuple[ModelChange, ...]
    not_compared: tuple[Omission, ...]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {"schema": 1, **super().to_dict()}
