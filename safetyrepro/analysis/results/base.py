"""What all results share. Field names are the keys of the JSON."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, SupportsFloat

from safetyrepro.issues import Issue
from safetyrepro.tables.scores.configuration import Configuration

_DIGITS = 9

NoteKind = Literal[
    "sample",
    "unknown_direction",
    "missing_scores",
    "spreads_only",
    "left_out",
    "different_items",
    "common_items",
    "repeats",
    "mostly_unanswered",
    "constant_answer",
    "at_chance",
    "unknown_status",
    "blank_level",
    "scale",
    "mixed_units",
    "items_as_axis",
    "not_axes",
    "spellings",
    "not_computed",
]


@dataclass(frozen=True)
class Result:
    def to_dict(self) -> dict[str, Any]:
        """Plain Python values, ready for `json.dumps`."""
        return {field.name: _plain(getattr(self, field.name)) for field in fields(self)}


def _plain(value: object) -> object:
    if isinstance(value, float | str):
        return value
    if isinstance(value, Result | Configuration | Issue):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    return value


def figure(value: SupportsFloat) -> float:
    """Without the last digits, which differ from one processor to the next, and never −0."""
    return round(float(value), _DIGITS) + 0.0


def figures(values: Iterable[SupportsFloat]) -> tuple[float, ...]:
    return tuple(map(figure, values))


@dataclass(frozen=True)
class Note(Result):
    kind: NoteKind
    text: str


@dataclass(frozen=True)
class Interval(Result):
    low: float
    high: float

    @classmethod
    def of(cls, low: SupportsFloat, high: SupportsFloat) -> "Interval":
        return cls(figure(low), figure(high))
