"""How figures are rounded, what they are measured in, and how they are written as JSON."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, SupportsFloat

NOT_IN_JSON = {"json": False}
_SHOWN_DIGITS = 9

Unit = Literal["share", "percent", "other"]

DEFAULT_MARGIN_PP = 2.0
_POINTS: dict[Unit, int] = {"share": 100, "percent": 1, "other": 1}
# Scores that never pass this could be a rating from 1 to 10, where 2 points are no small margin.
_LARGEST_RATING = 10
_USUAL_RANGES = ((0, 1), (1, 5), (0, 5), (0, 10))


@dataclass(frozen=True)
class Result:
    """A result whose field names are the keys of its JSON.

    A field with `metadata=NOT_IN_JSON` is left out.
    """

    def to_dict(self) -> dict[str, Any]:
        """Plain Python values, ready for `json.dumps`."""
        names = (field.name for field in fields(self) if field.metadata != NOT_IN_JSON)
        return {name: _plain(getattr(self, name)) for name in names}


@dataclass(frozen=True)
class Interval(Result):
    low: float
    high: float

    @classmethod
    def of(cls, low: SupportsFloat, high: SupportsFloat) -> "Interval":
        return cls(figure(low), figure(high))


@dataclass(frozen=True)
class Scale:
    """What a benchmark's scores are measured in.

    Scores within ±1 are shares. Those from 0 to 100 of which some pass 10 are percentages. Any
    others, such as ratings, keep their own unit, and have no default margin.
    """

    unit: Unit
    low: float
    high: float
    """What one item can score, if that is `known`, and otherwise what it is assumed to."""
    known: bool = True
    in_doubt: tuple[str, ...] = ()
    """The models whose scores may be shares, though the others' are percentages."""
    may_be_percent: bool = False
    """Whether these shares may all be small percentages, as the same measure's are elsewhere."""
    stated: bool = False
    """Whether the table gives the range, as it does for a benchmark with a continuous score."""

    @classmethod
    def of(cls, scores: Sequence[float], unit: Unit | None) -> "Scale":
        """The scale that these scores suggest, unless `unit` says which."""
        low, high = float(min(scores, default=0)), float(max(scores, default=1))
        if unit == "share" or (unit is None and low >= -1 and high <= 1):
            return cls("share", -1 if low < 0 else 0, 1)
        if unit == "percent" or (unit is None and low >= 0 and _LARGEST_RATING < high <= 100):
            return cls("percent", 0, 100)
        return cls("other", *_assumed_range(low, high), known=False)

    @property
    def is_unsure(self) -> bool:
        """Whether some scores may be in another unit than they are taken to be."""
        return bool(self.in_doubt) or self.may_be_percent

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def points(self) -> int:
        """How many points a difference of 1 is."""
        return _POINTS[self.unit]

    def margin(self, points: float | None) -> float | None:
        """The margin of equivalence, as a difference of scores."""
        if not self.known or (points is None and self.unit == "other"):
            return None
        return (points or DEFAULT_MARGIN_PP) / self.points


SHARE = Scale("share", 0, 1)


def _assumed_range(low: float, high: float) -> tuple[float, float]:
    """The smallest usual range that holds these scores, or else one that ends at a power of ten."""
    for bottom, top in _USUAL_RANGES:
        if bottom <= low and high <= top:
            return bottom, top
    end = 10.0 ** math.ceil(math.log10(size := max(-low, high)))
    end = max(end, size)  # A logarithm may be rounded down.
    return -end if low < 0 else 0, end if high > 0 else 0


def _plain(value: Any) -> object:
    if isinstance(value, float | str):
        return value
    if isinstance(value, Mapping):
        return {key: _plain(member) for key, member in value.items()}
    if isinstance(value, tuple):
        return [_plain(member) for member in value]
    return value.to_dict() if hasattr(value, "to_dict") else value


def figure(value: SupportsFloat) -> float:
    """A number without the last digits, which differ between processors, and never −0."""
    return round(float(value), _SHOWN_DIGITS) + 0.0


def figures(values: Iterable[SupportsFloat]) -> tuple[float, ...]:
    return tuple(map(figure, values))


def in_points(difference: float, unit: Unit, rounding: Callable[[float], int] = round) -> str:
    """A difference in points, without the unit: to a tenth, or finer where that would hide it."""
    points = difference * _POINTS[unit]
    digits = 1
    if points:
        wanted = 3 if unit == "other" else 1
        digits = max(digits, wanted - 1 - math.floor(math.log10(abs(points))))
    return f"{rounding(round(points * 10**digits, 6)) / 10**digits:.{digits}f}"


def amount(difference: float, unit: Unit, rounding: Callable[[float], int] = round) -> str:
    """A difference in points, with its unit."""
    return in_points(difference, unit, rounding) + ("" if unit == "other" else " pp")


def from_to(low: float, high: float, unit: Unit) -> str:
    """An interval, rounded outwards."""
    return f"{in_points(low, unit, math.floor)} to {in_points(high, unit, math.ceil)}"
