"""Each model's mean score over several dated sets of results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

from threadpoolctl import threadpool_limits

from safetyrepro.analysis.options import Options
from safetyrepro.analysis.scale import Unit
from safetyrepro.analysis.variation.spreads import harness_of, partial_repeats, without_stock
from safetyrepro.errors import InputError
from safetyrepro.gates.changes.dates import date_of
from safetyrepro.gates.changes.lines import Line, Point, lines_of
from safetyrepro.gates.changes.series import Series, benchmarks_of, models_of, other_measure
from safetyrepro.gates.changes.settings import differing_settings
from safetyrepro.gates.changes.snapshot import Snapshot, snapshot_of
from safetyrepro.importing.opening import Results
from safetyrepro.redaction import public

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
