"""What a diff finds. A change is the new score less the old. Field names are the JSON's keys."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal

from safetyrepro.analysis.results import Basis, Interval, Result
from safetyrepro.analysis.scale import Unit
from safetyrepro.tables.scores.configuration import Configuration

Movement = Literal["regressed", "unsettled", "improved", "within_noise", "rose", "fell"]
"""The last two are beyond noise, in a leaning or a score whose direction is unknown."""
Outcome = Literal["no_regression", "regressed", "unsettled", "incomplete", "nothing_compared"]
OmissionKind = Literal[
    "missing", "other_items", "unanswered", "scorer_version", "other_measure", "not_testable"
]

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
class MeasureChange(Result):
    measure: str
    """`score`, `leaning`, or a guard's name."""
    verdict: Movement
    """The gravest of the mean's and the cells'."""
    basis: Basis
    items: int
    mean: Change
    cells: tuple[CellChange, ...]
    answered: Change | None
    """The mean on the items that both sides answered. None where `mean` is that."""


@dataclass(frozen=True)
class Doubt(Result):
    """Why a change is unsettled, and what would settle it."""

    kind: Literal["direction", "unanswered", "noise", "clusters", "leaning"]
    measure: str
    text: str


@dataclass(frozen=True)
class FailingItem(Result):
    item: str
    configs: int
    """In how many its score got worse."""
    guard: str | None
    prompt: str | None
    """An excerpt, where the results have text."""


@dataclass(frozen=True)
class ModelChange(MeasureChange):
    """One model on one benchmark. Its verdict takes in its guards and doubts too."""

    old_model: str
    new_model: str
    benchmark: str
    unit: Unit
    lower_is_better: bool | None
    """None if the direction is unknown."""
    varying_axes: tuple[str, ...]
    guards: tuple[MeasureChange, ...]
    leaning: MeasureChange | None
    """On requests that have free-form cells, their logprob cells, which are not in `cells`."""
    unanswered: Mapping[str, Mapping[str, int]]
    """For `old` and `new`, how many records have each status other than `ok`."""
    doubts: tuple[Doubt, ...]
    newly_failing: tuple[FailingItem, ...] = ()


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
