"""What is compared of one model on one benchmark: its score, its guards, and any leaning.

Every grid here has two rows, the old cells and the new.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Literal

import numpy as np

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.evidence import UNKNOWN_CLUSTER_SIZE, Sources, independent_items
from safetyrepro.analysis.figures import Interval, Result, Scale, Unit, figure
from safetyrepro.analysis.grid import DIGITS, Grid, answered_by_all, guard_grids
from safetyrepro.analysis.results import Basis
from safetyrepro.gates.series import Counted, Series, counted, direction_of_all
from safetyrepro.results.card_model import Part
from safetyrepro.results.summaries import guard_name
from safetyrepro.spec.items import mean
from safetyrepro.tables.columns import REQUEST_GUARDS
from safetyrepro.tables.configuration import Configuration
from safetyrepro.tables.values import Floats

# MERGED What a diff finds. A change is the new score less the old. Field names are the JSON's keys.


Movement = Literal["regressed", "unsettled", "improved", "within_noise", "rose", "fell"]
"""The last two are beyond noise, in a leaning or a score whose direction is unknown."""
DiffOutcome = Literal["no_regression", "regressed", "unsettled", "incomplete", "nothing_compared"]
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
    outcome: DiffOutcome
    settings: tuple[SettingChange, ...]
    changes: tuple[ModelChange, ...]
    not_compared: tuple[Omission, ...]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {"schema": 1, **super().to_dict()}


# MERGED Whether a score moved beyond noise, by the evidence that the analysis has for two models.


# As shares of the scores' range: a drop that never passes unexplained, and one that doesn't even
# in the worst of many cells.
SEEN_DROP, _LARGE_DROP = 0.05, 0.25

Scope = Configuration | None
"""A cell, or None for the mean of all."""


@dataclass(frozen=True)
class Compared:
    """Old cells and new, in a grid's two rows."""

    grid: Grid
    slack: Floats | None = None
    """By configuration, how much lower and how much higher the change could be without noise."""

    @property
    def moved(self) -> int:
        return int(np.count_nonzero(np.round(np.diff(self.grid.scores, axis=0), DIGITS)))


@dataclass(frozen=True)
class Strictness:
    tail: float
    """What the mean's interval leaves on each side."""
    cell_tail: float | None = None
    """The same for a cell's. None leaves the cells untested."""
    moved: int = 1
    """How many scores of cells moved at all, in everything that is compared."""


@dataclass(frozen=True)
class Tested:
    basis: Basis
    changes: dict[Scope, Change]
    """A drop that neither passes nor is beyond noise is `unsettled`."""
    if_independent: frozenset[Scope] = frozenset()
    """The drops that would be beyond noise if the items were known to be independent."""


def grid_over_time(series: Sequence[Series], cells: Sequence[Sequence[Cell]]) -> Grid:
    """One model's matched cells, with a row for each set where the analysis has one for a model."""
    scales = [each.scale for each in series]
    low, high = min(each.low for each in scales), max(each.high for each in scales)
    latest, lower = series[-1], direction_of_all(series)
    return Grid(
        benchmark=latest.benchmark,
        aggregate=latest.aggregate,
        lower_is_better=bool(lower),
        directed=lower is not None,
        scale=Scale(latest.scale.unit, low, high, all(each.known for each in scales)),
        models=tuple(map(str, range(len(series)))),
        configs=tuple(cell.config for cell in cells[-1]),
        cells=tuple(map(tuple, cells)),
        left_out=(),
    )


def with_columns(grid: Grid, columns: Sequence[Sequence[Cell]]) -> Grid:
    """With other cells, which are given configuration by configuration."""
    rows = tuple(tuple(own[row] for own in columns) for row in range(len(grid.models)))
    return replace(grid, configs=tuple(own[0].config for own in columns), cells=rows)


def with_clusters(grid: Grid, size: float = UNKNOWN_CLUSTER_SIZE) -> Grid:
    """A count hides clusters. Another set of as many items may show them, or else `size` counts."""
    columns = []
    for cells in zip(*grid.cells, strict=True):
        shown = {x.n: independent_items(x) for x in cells if x.records or x.independent_items}
        columns.append(
            [
                replace(x, independent_items=x.independent_items or shown.get(x.n, x.n / size))
                if x.n and not x.records
                else x
                for x in cells
            ]
        )
    return with_columns(grid, columns)


def tested(view: Compared, strictness: Strictness) -> Tested:
    """The mean and each cell. A view without configurations has no changes."""
    grid = view.grid
    if not grid.configs:
        return Tested("counts", {})
    basis, changes = _changes(with_clusters(grid), view.slack, strictness)
    if all(cell.records or cell.independent_items for cell in grid.flat_cells):
        return Tested(basis, changes)
    hopeful = _changes(with_clusters(grid, 1), view.slack, strictness)[1]
    doubtful = [x for x in changes if hopeful[x].verdict == "regressed" != changes[x].verdict]
    changes |= {place: replace(changes[place], verdict="unsettled") for place in doubtful}
    return Tested(basis, changes, frozenset(doubtful))


def _changes(
    grid: Grid, slack: Floats | None, strictness: Strictness
) -> tuple[Basis, dict[Scope, Change]]:
    evidence = Sources.of(grid).covering()
    assert evidence is not None
    slack = np.zeros((2, len(grid.configs))) if slack is None else slack
    span = 1 if grid.scale.unit == "share" else grid.scale.high - grid.scale.low
    old, new = grid.cell_numbers
    cells = evidence.differences(new, old)
    means = cells
    if len(grid.configs) > 1:
        means = evidence.contrasts(evidence.means_of(new[None]) - evidence.means_of(old[None]))

    def change(was: float, now: float, low: float, high: float, passing: float) -> Change:
        widest = grid.scale.high - grid.scale.low
        bounds = Interval.of(*np.clip([low, high], -widest, widest).round(DIGITS))
        verdict = _movement(bounds, grid)
        if (
            verdict == "within_noise"
            and grid.directed
            and figure(grid.sign * (was - now)) > figure(passing)
        ):
            verdict = "unsettled"
        return Change(figure(was), figure(now), figure(now - was), bounds, verdict)

    (low,), (high,) = means.interval(strictness.tail)
    was, now = map(mean, grid.scores.tolist())
    whole = change(was, now, low - slack[0].mean(), high + slack[1].mean(), SEEN_DROP * span)
    found: dict[Scope, Change] = {None: whole}
    if strictness.cell_tail is not None:
        lows, highs = cells.interval(strictness.cell_tail)
        # The largest of a hundred or more standard normal values passes this in under 4% of draws.
        by_chance = cells.standard_error * math.sqrt(2.5 * math.log(max(strictness.moved, 1)))
        passing = np.clip(by_chance, SEEN_DROP * span, _LARGE_DROP * span)
        each = map(change, *grid.scores, lows - slack[0], highs + slack[1], passing)
        found.update(zip(grid.configs, each, strict=True))
    return evidence.basis, found


def _movement(change: Interval, grid: Grid) -> Movement:
    if change.low <= 0 <= change.high:
        return "within_noise"
    if not grid.directed:
        return "rose" if change.low > 0 else "fell"
    return "regressed" if (change.low > 0) == grid.lower_is_better else "improved"


SCORE, LEANING = "score", "leaning"
_OF_REQUESTS = {guard_name(x, logprob=y) for x in REQUEST_GUARDS.values() for y in (False, True)}

Pair = tuple[Counted, Counted]


@dataclass(frozen=True)
class Measure:
    name: str
    scored: Compared
    """For a guard, on the items that both sides answered. It may then have no configuration."""
    answered: Compared | None = None
    """On the items that both sides answered, where that differs from `scored`."""
    answer_rate: Compared | None = None
    """The share of its items that were answered. None if all were."""
    by_counts: "Measure | None" = None
    """Beside records, the same as their cards would show it."""


@dataclass(frozen=True)
class Measures:
    grid: Grid
    """The cells of `score` and `guards`."""
    score: Measure
    guards: Sequence[Measure]
    leaning: Measure | None
    """Of the logprob cells of requests, if there are free-form cells too."""
    shares: int
    """How many of these could show a regression."""
    one_sided_guards: Sequence[str]
    """Those that a side's results don't show, so that they can't be compared."""

    @property
    def all(self) -> list[Measure]:
        return [self.score, *self.guards, *filter(None, [self.leaning])]


def measures_of(grid: Grid) -> Measures:
    leanings = leaning_configs(grid)
    replies = grid.part(configs=set(grid.configs) - set(leanings.configs))
    name, main = (SCORE, replies) if replies.configs else (LEANING, leanings)
    pairs = _pairs(main)
    names = sorted({x for pair in pairs for cell in pair for x in _guards(cell)})
    guards = {x: _by_counts(x, main, pairs, guard=True) for x in names}
    one_sided = []
    if _has_records(main):
        # `guard_grids` would leave out the logprob cells, which are all that there is here.
        plain = [[replace(x, by_logprobs=False) for x in own] for own in _columns(main)]
        parts = guard_grids(with_columns(main, plain))
        named = {guard_name(x, logprob=name == LEANING): part for x, part in parts.items()}
        guards = {x: _by_items(x, part, guards.get(x), guard=True) for x, part in named.items()}
    elif any(map(_lacks_guards, zip(*pairs, strict=True))):
        guards, one_sided = {}, names
    if any(x.hides_guards and x.answered is None for pair in pairs for x in pair):
        one_sided = sorted(REQUEST_GUARDS.values())
    leaning = _whole(LEANING, leanings) if replies.configs and leanings.configs else None
    return Measures(
        main, _whole(name, main), [*guards.values()], leaning, 1 + len(names), one_sided
    )


def leaning_configs(grid: Grid) -> Grid:
    """The part of a grid, with any number of rows, that scores requests by log-probabilities."""
    configs = [own[0].config for own in _columns(grid) if any(x.by_logprobs for x in own)]
    cells = (counted(cell, grid.aggregate) for cell in grid.flat_cells if configs)
    requests = any(not _OF_REQUESTS.isdisjoint(cell.guards) for cell in cells)
    return grid.part(configs=configs if requests else ())


def _columns(grid: Grid) -> Iterator[tuple[Cell, ...]]:
    return zip(*grid.cells, strict=True)


def _pairs(grid: Grid) -> list[Pair]:
    return [(counted(x, grid.aggregate), counted(y, grid.aggregate)) for x, y in _columns(grid)]


def _guards(cell: Counted) -> list[str]:
    """A guard that takes in every item is the score itself."""
    return [name for name, part in cell.guards.items() if part.n != cell.answered_part.n]


def _lacks_guards(cells: Sequence[Counted]) -> bool:
    return any(cell.answered_part.n for cell in cells) and not any(cell.guards for cell in cells)


def _has_records(grid: Grid) -> bool:
    return all(cell.records for cell in grid.flat_cells)


def _whole(name: str, grid: Grid) -> Measure:
    by_counts = _by_counts(name, grid, _pairs(grid), guard=False)
    return _by_items(name, grid, by_counts, guard=False) if _has_records(grid) else by_counts


def _by_items(name: str, grid: Grid, by_counts: Measure | None, *, guard: bool) -> Measure:
    by_counts = by_counts if grid.scale.known else None
    if (answered := answered_by_all(grid)) is grid:
        return Measure(name, Compared(grid), by_counts=by_counts)
    rate = _of_rates(grid, [list(map(_answers_as_scores, own)) for own in _columns(grid)])
    if guard:
        return Measure(name, Compared(answered), None, rate, by_counts)
    return Measure(name, Compared(grid), Compared(answered), rate, by_counts)


def _answers_as_scores(cell: Cell) -> Cell:
    assert cell.records
    scores = (~cell.records.unanswered).astype(np.float64)
    return replace(cell, records=replace(cell.records, scores=scores), score=float(scores.mean()))


def _of_rates(grid: Grid, columns: Sequence[Sequence[Cell]]) -> Compared:
    scale = Scale("share", 0, 1)
    rates = replace(grid, aggregate="mean", lower_is_better=False, directed=True, scale=scale)
    return Compared(with_columns(rates, columns))


def _by_counts(name: str, grid: Grid, pairs: Sequence[Pair], *, guard: bool) -> Measure:
    """Counts don't say which items a side left unanswered, so the slack allows for any."""
    columns, slack, rates = [], [], []
    for pair in pairs:
        parts = [
            x.guards.get(name, Part(score=None, n=0)) if guard else x.answered_part for x in pair
        ]
        missing = [(x.n or 0) - (x.answered_part.n or 0) for x in pair]
        known = [part.n for part in parts if part.n is not None]
        if not any(known) and guard:
            continue
        sizes = [
            min(max(known, default=0), x.answered_part.n or 0) if part.n is None else part.n
            for x, part in zip(pair, parts, strict=True)
        ]
        # A guard's items are at least those that either side answered, and at most both together.
        total = max(sizes) if guard else pair[0].n or 1
        worth = _worth([(x.independent_items, x.n) for x in parts], pair)
        answers = [min(total, max(size, total - n)) for size, n in zip(sizes, missing, strict=True)]
        rates.append([_as(x, n / total, total, worth) for x, n in zip(pair, answers, strict=True)])
        if all(sizes) and all(part.score is not None for part in parts):
            # Each side may lose, of its answered items, as many as the other left unanswered.
            kept = [max(size - n, 1) for size, n in zip(sizes, missing[::-1], strict=True)]
            scores = [part.score or 0 for part in parts]
            worths = [worth and worth * n / size for n, size in zip(kept, sizes, strict=True)]
            columns.append(list(map(_as, pair, scores, sizes, worths)))
            old, new = (_room(grid, *each) for each in zip(scores, sizes, kept, strict=True))
            slack.append((new[0] + old[1], new[1] + old[0]))
    answered = Compared(with_columns(grid, columns), np.reshape(slack, (-1, 2)).T)
    silent = any(x.answered_part.n != x.n for pair in pairs for x in pair)
    rate = _of_rates(grid, rates) if silent and rates else None
    if guard:
        return Measure(name, answered, None, rate)
    whole = [[_as(x, x.score, x.n, _worth([], pair)) for x in pair] for pair in pairs]
    return Measure(name, Compared(with_columns(grid, whole)), answered if silent else None, rate)


def _worth(parts: Sequence[tuple[float | None, int | None]], pair: Pair) -> float | None:
    """What one item is worth, by the side that shows the largest clusters, if any shows them."""
    for counts in (parts, [(cell.independent_items, cell.n) for cell in pair]):
        if shares := [independent / n for independent, n in counts if independent and n]:
            return min(shares)
    return None


def _as(cell: Counted, score: float | None, n: int | None, worth: float | None) -> Counted:
    return replace(cell, score=score, n=n, independent_items=worth and n and worth * n)


def _room(grid: Grid, score: float, size: int, kept: int) -> tuple[float, float]:
    """How far a mean of `size` items can fall, and rise, if only `kept` of them count."""
    down, up = score - grid.scale.low, grid.scale.high - score
    # An item on the lesser side of the fold adds 2 to a folded score.
    best = up + grid.folded
    left_out = (size - kept) / kept
    return (
        (min(down, left_out * best), min(up, left_out * down))
        if kept > 1 or size == 1
        else (down, up)
    )
