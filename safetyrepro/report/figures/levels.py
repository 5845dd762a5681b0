"""The matrix under a figure whose columns are configurations: a dot for each one's levels."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from safetyrepro.report.figures.style import INK, PALE, labels, name_row, shorten
from safetyrepro.tables.scores.configuration import (
    Configuration,
    Level,
    describe_level,
    level_order,
    varying_axes,
)

_ROW = 0.14
_MOST_ROWS = 12
# An axis with more levels than that is squeezed into this many rows, and only those are named.
_SQUEEZED_ROWS = 5


class LevelMatrix:
    def __init__(self, columns: Sequence[Configuration]) -> None:
        self._columns = len(columns)
        self._names: list[tuple[float, str, bool]] = []
        self._dots: list[tuple[int, float]] = []
        self._rows = 0.0
        for axis in varying_axes(columns):
            self._add(axis, [each.to_dict()[axis] for each in columns])

    @property
    def height(self) -> float:
        return _ROW * max(self._rows, 1)

    @property
    def names(self) -> list[str]:
        return [name for _, name, _ in self._names]

    def draw(self, axes: Axes) -> None:
        axes.set(xlim=(-0.5, self._columns - 0.5), ylim=(max(self._rows, 1) - 0.5, -0.5))
        axes.set_axis_off()
        for y, name, is_axis in self._names:
            name_row(axes, y, name, bold=is_axis)
        rows = [y for y, _, is_axis in self._names if not is_axis]
        axes.hlines(rows, -0.5, self._columns - 0.5, color=PALE, linewidth=0.5)
        size = float(np.clip(180 / self._columns, 1.8, 5))
        axes.plot(*zip(*self._dots, strict=True), "o", color=INK, markersize=size, mew=0)

    def _add(self, axis: str, own: Sequence[Level]) -> None:
        levels = sorted(set(own), key=level_order)
        rows = len(levels) if len(levels) <= _MOST_ROWS else _SQUEEZED_ROWS
        places = self._rows + 1 + np.linspace(0, rows - 1, len(levels))
        named = np.linspace(0, len(levels) - 1, rows).round().astype(int)
        names = labels((describe_level(levels[at]) for at in named), 20)
        self._names.append((self._rows, shorten(axis, 20), True))
        self._names += [(places[at], name, False) for at, name in zip(named, names, strict=True)]
        place_of = dict(zip(levels, places, strict=True))
        self._dots += [(column, place_of[level]) for column, level in enumerate(own)]
        self._rows += rows + 1.3
