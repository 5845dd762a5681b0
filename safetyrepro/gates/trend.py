"""Each model's mean score over several dated sets of results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import Literal

from threadpoolctl import threadpool_limits

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.contrasts import TAIL
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.figures import Interval, Unit, figure
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.harnesses import harness_of, partial_repeats, without_stock
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.summaries import mean_intervals
from safetyrepro.errors import InputError
from safetyrepro.gates.changes.dates import date_of
from safetyrepro.gates.matching import by_place, matching_axes, on_shared_items, same_items
from safetyrepro.gates.measures import (
    Measures,
    Movement,
    grid_over_time,
    leaning_configs,
    measures_of,
    with_clusters,
)
from safetyrepro.gates.series import (
    Series,
    Snapshot,
    benchmarks_of,
    models_of,
    other_measure,
    other_scorer,
    snapshot_of,
)
from safetyrepro.gates.settings import differing_settings
from safetyrepro.gates.verdicts import judge_change
from safetyrepro.redaction import public
from safetyrepro.results.cells import Results
from safetyrepro.spec.items import mean
from safetyrepro.text import count

# MERGED A trend's lines on one benchmark, each of which moves only where the model's scores did.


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
            change = judge_change(measures, (grid.models[old], grid.models[new]), TAIL / family)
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


__all__ = ["BenchmarkTrend", "DatedSet", "Point", "Trend", "trend_of"]


@dataclass(frozen=True)
class DatedSet:
    index: int
    """Among the sets as they were given."""
    label: str
    date: datetime
    changed: tuple[str, ...]
    """The settings that differ from the set before."""


@dataclass(frozen=True)
class BenchmarkTrend:
    unit: Unit
    lower_is_better: bool | None
    """None if the direction is unknown."""
    configs: int
    """Every point is a mean over the same ones."""
    models: Mapping[str, tuple[Point | None, ...]]
    """A point for each of the trend's sets, or None where the set lacks the model."""


@dataclass(frozen=True)
class Trend:
    sets: tuple[DatedSet, ...]
    """Oldest first. Those of one date keep the order in which they were given."""
    benchmarks: Mapping[str, BenchmarkTrend]
    notes: tuple[str, ...]


def trend_of(sets: Sequence[Results], options: Options) -> Trend:
    """The 95% covers all of the trend's changes at once. Each point's interval has its own.

    If every set has one model, they make one line, whatever their names.

    Raises:
        InputError: There are fewer than two sets, or one has no date or cannot be analyzed.
    """
    if len(sets) < 2:
        raise InputError("a trend needs two or more sets of results.")
    dates, labels = [date_of(each) for each in sets], _labels(sets)
    order = sorted(range(len(sets)), key=dates.__getitem__)
    labels = [labels[at] for at in order]
    snapshots = [_ranked(snapshot_of(sets[at], options)) for at in order]
    names = _line_names(snapshots)
    everything = [each for snapshot in snapshots for each in snapshot.series]
    options.check_benchmarks(benchmarks_of(everything))

    notes = [
        f"{label}: {caveat}"
        for label, snapshot in zip(labels, snapshots, strict=True)
        for caveat in snapshot.caveats
    ]
    lines = {
        name: _benchmark_lines(name, snapshots, names, labels, notes)
        for name in benchmarks_of(everything)
    }
    with threadpool_limits(1, "blas"):
        benchmarks = _drawn({name: own for name, own in lines.items() if own}, len(sets))
    changed = [(), *(tuple(_changed(*pair, names)) for pair in pairwise(snapshots))]
    dated = map(DatedSet, order, labels, sorted(dates), changed)
    return Trend(tuple(dated), benchmarks, tuple(notes))


def _labels(sets: Sequence[Results]) -> list[str]:
    """The last part of each path, and its place among the given sets where that is not enough."""
    names = [public(each.path.resolve().name) for each in sets]
    return [f"{x} ({at + 1})" if names.count(x) > 1 else x for at, x in enumerate(names)]


def _ranked(snapshot: Snapshot) -> Snapshot:
    """Without stock tasks and repeats of the anchor, as in the analysis's means."""
    kept = []
    for name in benchmarks_of(snapshot.series):
        own = [each for each in snapshot.series if each.benchmark == name]
        cells = without_stock([cell for each in own for cell in each.cells])
        repeats = partial_repeats(cells)
        cells = [cell for cell in cells if harness_of(cell) not in repeats]
        kept += [replace(x, cells=[cell for cell in cells if cell.model == x.model]) for x in own]
    return replace(snapshot, series=tuple(each for each in kept if each.cells))


def _line_names(snapshots: Sequence[Snapshot]) -> dict[str, str]:
    """By model."""
    models = [models_of(each.series) for each in snapshots]
    every = list(dict.fromkeys(model for own in models for model in own))
    if all(len(own) == 1 for own in models):
        return dict.fromkeys(every, " → ".join(every))
    return {model: model for model in every}


def _benchmark_lines(
    benchmark: str,
    snapshots: Sequence[Snapshot],
    names: Mapping[str, str],
    labels: Sequence[str],
    notes: list[str],
) -> dict[str, Line]:
    found = [
        (at, x) for at, own in enumerate(snapshots) for x in own.series if x.benchmark == benchmark
    ]
    by_line: dict[str, dict[int, Series]] = {}
    unlike = {}
    for at, series in found:
        if reason := other_measure(series, found[-1][1]):
            unlike[at] = f"{labels[at]} is left out, because {reason}."
        else:
            by_line.setdefault(names[series.model], {})[at] = series
    lines, remarks = lines_of(dict(sorted(by_line.items())), labels)
    notes += (f"{benchmark}: {each}" for each in (*unlike.values(), *remarks))
    return lines


def _drawn(lines: Mapping[str, Mapping[str, Line]], sets: int) -> dict[str, BenchmarkTrend]:
    tests = sum(line.tests for own in lines.values() for line in own.values())
    drawn = {}
    for name, own in lines.items():
        grid = next(iter(own.values())).grid
        points = {model: line.points(tests) for model, line in own.items()}
        drawn[name] = BenchmarkTrend(
            unit=grid.scale.unit,
            lower_is_better=grid.lower_is_better if grid.directed else None,
            configs=len(grid.configs),
            models={model: tuple(map(own.get, range(sets))) for model, own in points.items()},
        )
    return drawn


def _changed(old: Snapshot, new: Snapshot, names: Mapping[str, str]) -> Iterator[str]:
    before = {(names[each.model], each.benchmark): each for each in old.series}
    after = {(names[each.model], each.benchmark): each for each in new.series}
    pairs = [(before[key], after[key]) for key in after if key in before]
    return (each.describe() for each in differing_settings(old, new, pairs))
