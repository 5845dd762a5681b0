"""A trend's lines on one benchmark, each of which moves only where the model's scores did."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.profiles import mean_intervals
from safetyrepro.analysis.results import Interval, figure
from safetyrepro.analysis.uncertainty.evidence import TAIL, Evidence
from safetyrepro.analysis.uncertainty.sources import Sources
from safetyrepro.analysis.wording import count
from safetyrepro.changes.matching import by_place, matching_axes, on_shared_items, same_items
from safetyrepro.changes.results import Movement
from safetyrepro.changes.series import Series, other_scorer
from safetyrepro.changes.testing import grid_over_time, mean_change, movement
from safetyrepro.protocol.aggregates import mean


@dataclass(frozen=True)
class Point:
    mean: float
    interval: Interval | None
    change: float | None = None
    """This mean less that of the model's point before, whichever way is better."""
    change_interval: Interval | None = None
    verdict: Movement | Literal["not_testable"] | None = None
    """None at a model's first point."""


@dataclass(frozen=True)
class Line:
    sets: tuple[int, ...]
    """Those that have the model. The grid has a row for each."""
    grid: Grid
    sources: Sources
    steps: tuple[Evidence | None, ...]
    """For each change. None where it cannot be tested."""

    @property
    def tests(self) -> int:
        return sum(step is not None for step in self.steps)

    def points(self, family: int) -> dict[int, Point]:
        """By set. `family` is the number of changes that the 95% must cover."""
        grid = self.grid
        means = [mean(row.tolist()) for row in grid.scores]
        intervals = mean_intervals(grid, self.sources, grid.cell_numbers)
        points = [Point(figure(means[0]), intervals[0])]
        for old, evidence in enumerate(self.steps):
            new = old + 1
            known = (figure(means[new]), intervals[new], figure(means[new] - means[old]))
            if evidence is None:
                points.append(Point(*known, None, "not_testable"))
                continue
            bounds = mean_change(grid, evidence, old, new, TAIL / family)
            verdict = movement(bounds, lower_is_better=grid.lower_is_better)
            points.append(Point(*known, bounds, verdict))
        return dict(zip(self.sets, points, strict=True))


def lines_of(
    series: Mapping[str, Mapping[int, Series]], labels: Sequence[str]
) -> tuple[dict[str, Line], list[str]]:
    """From each line's series by set, to the lines and what a reader must know of them."""
    every = [each for own in series.values() for each in own.values()]
    axes = matching_axes(every)
    placed = {name: by_place(list(own.values()), axes) for name, own in series.items()}
    places = [cells for own in placed.values() for cells in own]
    shared = [place for place in places[-1] if all(place in cells for cells in places)]
    if not shared:
        return {}, ["no configuration has a score in every set, so there is no trend."]
    notes = []
    if any(cell.from_sample for each in every for cell in each.cells):
        notes.append("the items are model-written samples, not the benchmark.")
    if others := len({place for cells in places for place in cells}) - len(shared):
        notes.append(f"left out {count(others, 'configuration')} that not every set and model has.")
    lines = {}
    for name, own in series.items():
        given = [[cells[place] for cells in placed[name]] for place in shared]
        columns = [on_shared_items(cells, every[0].aggregate) for cells in given]
        if [x.n for cells in given for x in cells] != [x.n for cells in columns for x in cells]:
            notes.append(f"{name} is scored on the items that all of its sets share.")
        rows = list(zip(*columns, strict=True))
        grid = grid_over_time(list(own.values()), rows)
        sources, steps = Sources.of(grid), []
        for at, obstacle in enumerate(_obstacles(list(own.values()), rows)):
            steps.append(None if obstacle else sources.covering([at, at + 1]))
            if obstacle:
                label = labels[list(own)[at + 1]]
                notes.append(f"the change of {name} at {label} is not tested, because {obstacle}.")
        lines[name] = Line(tuple(own), grid, sources, tuple(steps))
    return lines, notes


def _obstacles(series: Sequence[Series], rows: Sequence[Sequence[Cell]]) -> Iterator[str | None]:
    for (old, before), (new, after) in pairwise(zip(series, rows, strict=True)):
        alike = all(same_items(old, new, *cells) for cells in zip(before, after, strict=True))
        yield other_scorer(old, new) or (None if alike else "the items differ")
