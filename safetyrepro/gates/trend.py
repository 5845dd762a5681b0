"""Each model's mean score over several dated sets of results.

A line moves only where the model's scores did, so all its points share configurations and items.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import pairwise
from typing import Literal

import pandas as pd
from threadpoolctl import threadpool_limits

from safetyrepro.analysis.contrasts import TAIL
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.figures import Interval, Unit, figure
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.harnesses import without_partial_repeats, without_stock
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.summaries import mean_intervals
from safetyrepro.errors import InputError
from safetyrepro.gates.matching import (
    by_join_key,
    matching_axes,
    on_shared_items,
    other_measure,
    other_scorer,
    same_items,
)
from safetyrepro.gates.measures import grid_over_time, leaning_part, measures_of, with_clusters
from safetyrepro.gates.series import Series, Snapshot, snapshot_of
from safetyrepro.gates.settings import differing_settings
from safetyrepro.gates.verdicts import Movement, judge_change
from safetyrepro.grouping import grouped
from safetyrepro.redaction import public
from safetyrepro.results.cells import Results
from safetyrepro.spec.items import mean
from safetyrepro.tables.columns import column_name
from safetyrepro.text import count

_DATE = re.compile(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)")


@dataclass(frozen=True)
class DatedSet:
    """One of a trend's sets of results."""

    index: int
    """Among the sets as they were given."""
    label: str
    date: datetime
    changed: tuple[str, ...]
    """The settings that differ from the set before."""


@dataclass(frozen=True)
class TrendPoint:
    """A model's mean in one set, and how it moved from the model's point before."""

    mean: float
    interval: Interval | None
    change: float | None = None
    """This mean less that of the point before, whichever way is better."""
    change_interval: Interval | None = None
    verdict: Movement | Literal["not_testable"] | None = None
    """None at a model's first point."""
    reasons: tuple[str, ...] = ()
    """What the verdict rests on besides the mean: a guard that fell, or a doubt."""


@dataclass(frozen=True)
class BenchmarkTrend:
    """The lines of one benchmark."""

    unit: Unit
    lower_is_better: bool | None
    """None if the direction is unknown."""
    configs: int
    """Every point is a mean over the same ones."""
    models: Mapping[str, tuple[TrendPoint | None, ...]]
    """A point for each of the trend's sets, or None where the set lacks the model."""


@dataclass(frozen=True)
class Trend:
    """How the scores moved over several sets of results."""

    sets: tuple[DatedSet, ...]
    """Oldest first. Those of one date keep the order in which they were given."""
    benchmarks: Mapping[str, BenchmarkTrend]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Line:
    """One model's cells over time."""

    sets: tuple[int, ...]
    """Those that have the model. The grid has a row for each."""
    grid: Grid
    sources: Sources
    testable: tuple[bool, ...]
    """For each step from one set to the next."""


def trend_of(sets: Sequence[Results], options: Options) -> Trend:
    """Finds the trend. One 95% covers all its changes, and each point's interval has its own.

    Args:
        sets: In any order. If every set has one model, they make one line, whatever their names.
        options: As for the analysis.

    Raises:
        InputError: There are fewer than two sets, or one has no date or cannot be analyzed.
    """
    if len(sets) < 2:
        raise InputError("a trend needs two or more sets of results.")
    dates = list(map(_date_of, sets))
    order = sorted(range(len(sets)), key=dates.__getitem__)
    given = [public(results.path.resolve().name) for results in sets]
    labels = [given[at] + f" ({at + 1})" * (given.count(given[at]) > 1) for at in order]
    snapshots = [_ranked(snapshot_of(sets[at], options)) for at in order]
    names = {model: model for snapshot in snapshots for model in snapshot.models}
    if all(len(snapshot.models) == 1 for snapshot in snapshots):
        names = dict.fromkeys(names, " → ".join(names))
    dated = [(at, series) for at, snapshot in enumerate(snapshots) for series in snapshot.series]
    by_benchmark = dict(sorted(grouped(dated, lambda pair: pair[1].benchmark).items()))
    options.check_benchmarks(list(by_benchmark))

    notes = [f"{labels[at]}: {note}" for at, x in enumerate(snapshots) for note in x.notes]
    lines = {}
    for benchmark, found in by_benchmark.items():
        by_line: dict[str, dict[int, Series]] = defaultdict(dict)
        unlike = {}
        for at, series in found:
            if reason := other_measure(series, found[-1][1]):
                unlike[at] = f"{labels[at]} is left out, because {reason}."
            else:
                by_line[names[series.model]][at] = series
        lines[benchmark], remarks = _lines(dict(sorted(by_line.items())), labels)
        notes += (f"{benchmark}: {note}" for note in (*unlike.values(), *remarks))

    tests = sum(sum(line.testable) for drawn in lines.values() for line in drawn.values())
    with threadpool_limits(1, "blas"):
        benchmarks = {name: _drawn(x, tests, len(sets)) for name, x in lines.items() if x}
    changed = [(), *(_changed_settings(*pair, names) for pair in pairwise(snapshots))]
    return Trend(
        tuple(map(DatedSet, order, labels, sorted(dates), changed)), benchmarks, tuple(notes)
    )


def _date_of(results: Results) -> datetime:
    """The latest date that the results state, or else the date in their file's or folder's name.

    A file's own time is never used, since a copy or a clone changes it.
    """
    is_table = results.kind == "table"
    if date := max(_dates_in_columns(results), default=None) if is_table else results.date:
        return date
    for text in sorted(_DATE.findall(results.path.resolve().name), reverse=True):
        with suppress(ValueError):
            return datetime.fromisoformat(text).replace(tzinfo=UTC)
    raise InputError(
        f"{results.path} has no date, which a trend needs. Put one like 2026-01-31 in its "
        f"name{', or add a date column' * is_table}."
    )


def _dates_in_columns(results: Results) -> Iterator[datetime]:
    for heading, column in results.records.items():
        if column_name(heading) in ("date", "timestamp"):
            for text in map(str, column.dropna().unique()):
                date = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
                if pd.isna(date) or not _DATE.match(text):
                    raise InputError(
                        f'{results.path}: the {heading} "{text}" is no date. Write it like '
                        "2026-01-31."
                    )
                yield date.floor("s").to_pydatetime()


def _ranked(snapshot: Snapshot) -> Snapshot:
    """Leaves out stock tasks and repeats of the anchor, as the analysis's means do."""
    kept = []
    for every in grouped(snapshot.series, lambda series: series.benchmark).values():
        cells = without_stock([cell for series in every for cell in series.cells])
        ranked = grouped(without_partial_repeats(cells), lambda cell: cell.model)
        kept += [replace(x, cells=ranked[x.model]) for x in every if x.model in ranked]
    return replace(snapshot, series=tuple(kept))


def _changed_settings(old: Snapshot, new: Snapshot, names: Mapping[str, str]) -> tuple[str, ...]:
    was, now = ({(names[x.model], x.benchmark): x for x in side.series} for side in (old, new))
    pairs = [(was[key], now[key]) for key in now if key in was]
    return tuple(change.describe() for change in differing_settings(old, new, pairs))


def _lines(
    by_line: Mapping[str, Mapping[int, Series]], labels: Sequence[str]
) -> tuple[dict[str, _Line], list[str]]:
    """From each line's series by set, to one benchmark's lines and what a reader must know."""
    every = [series for by_set in by_line.values() for series in by_set.values()]
    axes = matching_axes(every)
    joined = {name: by_join_key(list(by_set.values()), axes) for name, by_set in by_line.items()}
    keyed = [cells for sides in joined.values() for cells in sides]
    shared = [key for key in keyed[-1] if all(key in cells for cells in keyed)]
    if not shared:
        return {}, ["no configuration has a score in every set, so there is no trend."]
    notes = []
    if any(cell.from_sample for series in every for cell in series.cells):
        notes.append("the items are model-written samples, not the benchmark.")
    if others := len({key for cells in keyed for key in cells}) - len(shared):
        notes.append(f"left out {count(others, 'configuration')} that not every set and model has.")
    whole = grid_over_time(every, [[cells[key] for key in shared] for cells in keyed])
    leaning = leaning_part(whole).configs
    if len(leaning) == len(shared):
        notes.append("the scores are a leaning that log-probabilities show, not one of replies.")
    elif leaning:
        shared = [key for key, x in zip(shared, whole.configs, strict=True) if x not in leaning]
        notes.append("the logprob cells show only a leaning, and are left out.")
    if not whole.directed:
        notes.append(
            "nothing says which way is better. Add --higher-is-better or --lower-is-better."
        )
    lines = {}
    for name, by_set in by_line.items():
        sets, line = tuple(by_set), list(by_set.values())
        given = [[cells[key] for cells in joined[name]] for key in shared]
        columns = [on_shared_items(cells, every[0].aggregate) for cells in given]
        if [x.n for cells in given for x in cells] != [x.n for cells in columns for x in cells]:
            notes.append(f"{name} is scored on the items that all of its sets share.")
        grid = grid_over_time(line, list(zip(*columns, strict=True)))
        grid = replace(grid, lower_is_better=whole.lower_is_better, directed=whole.directed)
        sources, testable = Sources.of(with_clusters(grid)), []
        for at, (old, new) in enumerate(pairwise(line)):
            alike = all(same_items(old, new, cells[at], cells[at + 1]) for cells in columns)
            if obstacle := other_scorer(old, new) or (None if alike else "the items differ"):
                label = labels[sets[at + 1]]
                notes.append(f"the change of {name} at {label} is not tested, because {obstacle}.")
            testable.append(not obstacle and bool(sources.covering([at, at + 1])))
        lines[name] = _Line(sets, grid, sources, tuple(testable))
    return lines, notes


def _drawn(lines: Mapping[str, _Line], tests: int, sets: int) -> BenchmarkTrend:
    """One benchmark's trend. `tests` is the number of changes that the 95% must cover."""
    grid = next(iter(lines.values())).grid
    points = {name: dict(zip(x.sets, _points(x, tests), strict=True)) for name, x in lines.items()}
    return BenchmarkTrend(
        unit=grid.scale.unit,
        lower_is_better=grid.lower_is_better if grid.directed else None,
        configs=len(grid.configs),
        models={name: tuple(map(by_set.get, range(sets))) for name, by_set in points.items()},
    )


def _points(line: _Line, tests: int) -> Iterator[TrendPoint]:
    grid = line.grid
    means = list(map(mean, grid.scores.tolist()))
    intervals = mean_intervals(grid, line.sources, grid.cell_numbers)
    yield TrendPoint(figure(means[0]), intervals[0])
    for at, testable in enumerate(line.testable, start=1):
        known = (figure(means[at]), intervals[at], figure(means[at] - means[at - 1]))
        if not testable:
            yield TrendPoint(*known, None, "not_testable")
            continue
        rows = (grid.models[at - 1], grid.models[at])
        change = judge_change(measures_of(grid.part(rows)), rows, TAIL / tests)
        reasons = [
            f"The {guard.measure} went from {guard.mean.old:.4g} to {guard.mean.new:.4g}."
            for guard in change.guards
            if guard.verdict == "regressed"
        ]
        reasons += (doubt.message for doubt in change.doubts if grid.directed)
        verdict = change.verdict if grid.directed else change.mean.verdict
        yield TrendPoint(*known, change.mean.interval, verdict, tuple(reasons))
