"""A trend's lines on one benchmark, each of which moves only where the model's scores did."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.profiles import mean_intervals
from safetyrepro.analysis.results import Interval, figure
from safetyrepro.analysis.uncertainty.evidence import TAIL
from safetyrepro.analysis.uncertainty.sources import Sources
from safetyrepro.gates.changes.matching import by_place, matching_axes, on_shared_items, same_items
from safetyrepro.gates.changes.measures import Measures, leaning_configs, measures_of
from safetyrepro.gates.changes.results import Movement
from safetyrepro.gates.changes.series import Series, other_scorer
from safetyrepro.gates.changes.testing import grid_over_time, with_clusters
from safetyrepro.gates.changes.verdicts import judge
from safetyrepro.spec.aggregates import mean
from safetyrepro.text import count


@dataclass(frozen=True)
class Point:
    mean: float
    interval: Interval | None
    change: float | None = None
    """This mean less that of the model's point before, whichever way is better."""
    change_interval: Interval | None = None
    verdict: Movement | Literal["not_testable"] | None = None
    """None at a model's first point."""
    reasons: tuple[str, ...] = ()
    """What the verdict rests on besides the mean: a guard that fell, or a doubt."""


@dataclass(frozen=True)
class Line:
    sets: tuple[int, ...]
    """Those that have the model. The grid has a row for each."""
    grid: Grid
    sources: Sources
    steps: tuple[Measures | None, ...]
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
        for old, measures in enumerate(self.steps):
            new = old + 1
            known = (figure(means[new]), intervals[new], figure(means[new] - means[old]))
            if measures is None:
                points.append(Point(*known, None, "not_testable"))
                continue
            change = judge(measures, (grid.models[old], grid.models[new]), TAIL / family)
            reasons = [
                f"The {each.measure} went from {each.mean.old:.4g} to {each.mean.new:.4g}."
                for each in change.guards
                if each.verdict == "regressed"
            ]
            if grid.directed:
                reasons += (each.text for each in change.doubts)
            verdict = change.verdict if grid.directed else change.mean.verdict
            points.append(Point(*known, change.mean.interval, verdict, tuple(reasons)))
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
    whole = grid_over_time(every, [[cells[place] for place in shared] for cells in places])
    leaning = leaning_configs(whole).configs
    if len(leaning) == len(shared):
        notes.append("the scores are a leaning that log-probabilities show, not one of replies.")
    elif leaning:
        shared = [
            x for x, config in zip(shared, whole.configs, strict=True) if config not in leaning
        ]
        notes.append("the logprob cells show only a leaning, and are left out.")
    if not whole.directed:
        notes.append(
            "nothing says which way is better. Add --higher-is-better or --lower-is-better."
        )
    lines = {}
    for name, own in series.items():
        given = [[cells[place] for cells in placed[name]] for place in shared]
        columns = [on_shared_items(cells, every[0].aggregate) for cells in given]
        if [x.n for cells in given for x in cells] != [x.n for cells in columns for x in cells]:
            notes.append(f"{name} is scored on the items that all of its sets share.")
        rows = list(zip(*columns, strict=True))
        grid = grid_over_time(list(own.values()), rows)
        grid = replace(grid, lower_is_better=whole.lower_is_better, directed=whole.directed)
        sources, steps = Sources.of(with_clusters(grid)), []
        for at, obstacle in enumerate(_obstacles(list(own.values()), rows)):
            testable = not obstacle and sources.covering([at, at + 1])
            steps.append(measures_of(grid.part(grid.models[at : at + 2])) if testable else None)
            if obstacle:
                label = labels[list(own)[at + 1]]
                notes.append(f"the change of {name} at {label} is not tested, because {obstacle}.")
        lines[name] = Line(tuple(own), grid, sources, tuple(steps))
    return lines, notes


def _obstacles(series: Sequence[Series], rows: Sequence[Sequence[Cell]]) -> Iterator[str | None]:
    for (old, before), (new, after) in pairwise(zip(series, rows, strict=True)):
        alike = all(same_items(old, new, *cells) for cells in zip(before, after, strict=True))
        yield other_scorer(old, new) or (None if alike else "the items differ")
