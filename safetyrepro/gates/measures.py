"""What is compared of one model on one benchmark: its score, its guards, and any leaning.

A grid here has a row for each set of results, where the analysis has one for each model. So a
change over time is tested with the very evidence that the analysis has for two models.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from safetyrepro.analysis.cells import ScoredCell
from safetyrepro.analysis.evidence import UNKNOWN_CLUSTER_SIZE, independent_items
from safetyrepro.analysis.figures import SHARE, Scale
from safetyrepro.analysis.grid import DIGITS, Grid, answered_by_all, guard_grids, items_at_risk
from safetyrepro.gates.series import CountedCell, Series, counted
from safetyrepro.results.card_model import AnsweredPart
from safetyrepro.results.summaries import guard_name
from safetyrepro.tables.columns import REQUEST_GUARDS
from safetyrepro.tables.values import Floats

SCORE, LEANING = "score", "leaning"
_OF_REQUESTS = {guard_name(x, logprob=y) for x in REQUEST_GUARDS.values() for y in (False, True)}

_CountedPair = tuple[CountedCell, CountedCell]


@dataclass(frozen=True)
class BeforeAfter:
    """Old cells and new, in a grid's two rows."""

    grid: Grid
    slack: Floats | None = None
    """By configuration, how much lower and how much higher the change could be without noise."""

    @property
    def moved(self) -> int:
        """How many of the cells' scores moved at all."""
        return int(np.count_nonzero(np.round(np.diff(self.grid.scores, axis=0), DIGITS)))


@dataclass(frozen=True)
class PairedMeasure:
    """One measure before and after, in each of the ways in which it must be compared."""

    name: str
    scored: BeforeAfter
    """For a guard, on the items that both sides answered. It may then have no configuration."""
    answered: BeforeAfter | None = None
    """On the items that both sides answered, where that differs from `scored`."""
    answer_rate: BeforeAfter | None = None
    """The share of its items that were answered. None if all were."""
    by_counts: "PairedMeasure | None" = None
    """Beside records, the same as their cards would show it."""


@dataclass(frozen=True)
class Measures:
    """All the measures of one model on one benchmark."""

    grid: Grid
    """The cells of `score` and `guards`."""
    score: PairedMeasure
    guards: Sequence[PairedMeasure]
    leaning: PairedMeasure | None
    """Of the logprob cells of requests, if there are free-form cells too."""
    shares: int
    """How many of these could show a regression."""
    one_sided_guards: Sequence[str]
    """Those that a side's results don't show, so that they can't be compared."""

    @property
    def all(self) -> list[PairedMeasure]:
        return [self.score, *self.guards, *filter(None, [self.leaning])]


def grid_over_time(every: Sequence[Series], cells: Sequence[Sequence[ScoredCell]]) -> Grid:
    """A grid of joined cells, with a row for each series."""
    scales, latest = [series.scale for series in every], every[-1]
    low, high = min(scale.low for scale in scales), max(scale.high for scale in scales)
    # One set may give the direction for another whose metric has the same name.
    stated = {x.metric: x.lower_is_better for x in every if x.lower_is_better is not None}
    directed = all(series.metric in stated for series in every)
    # One set's level 3 may be another's "3", so all rows take the first one's spelling.
    configs = tuple(cell.config for cell in cells[0])
    rows = (zip(row, configs, strict=True) for row in cells)
    return Grid(
        benchmark=latest.benchmark,
        aggregate=latest.aggregate,
        lower_is_better=directed and next(iter(stated.values())),
        directed=directed,
        scale=Scale(latest.scale.unit, low, high, all(scale.known for scale in scales)),
        models=tuple(map(str, range(len(every)))),
        configs=configs,
        cells=tuple(tuple(replace(cell, config=config) for cell, config in row) for row in rows),
        left_out=(),
    )


def with_clusters(grid: Grid, size: float = UNKNOWN_CLUSTER_SIZE) -> Grid:
    """Says what each bare count is worth, since a count hides clusters.

    Another set of as many items may show them. Otherwise every `size` items count as one.
    """

    def clustered(cells: Sequence[ScoredCell]) -> list[ScoredCell]:
        shown = {x.n: independent_items(x) for x in cells if x.records or x.independent_items}
        return [
            replace(x, independent_items=x.independent_items or shown.get(x.n, x.n / size))
            if x.n and not x.records
            else x
            for x in cells
        ]

    return grid.with_columns(list(map(clustered, grid.rivals)))


def leaning_part(grid: Grid) -> Grid:
    """The part of a grid that scores requests by log-probabilities."""
    configs = [cells[0].config for cells in grid.rivals if any(cell.by_logprobs for cell in cells)]
    guards = (counted(cell, grid.aggregate).guards for cell in grid.flat_cells if configs)
    return grid.part(configs=configs if any(map(_OF_REQUESTS.intersection, guards)) else ())


def measures_of(grid: Grid) -> Measures:
    """Finds the measures in a grid of two rows."""
    leanings = leaning_part(grid)
    replies = grid.part(configs=set(grid.configs) - set(leanings.configs))
    name, main = (SCORE, replies) if replies.configs else (LEANING, leanings)
    pairs = _counted_pairs(main)
    cells = [cell for pair in pairs for cell in pair]
    # A guard that takes in every item is the score itself.
    names = sorted(
        {x for c in cells for x, part in c.guards.items() if part.n != c.answered_part.n}
    )
    guards = {guard: _by_counts(guard, main, pairs, guard=True) for guard in names}
    one_sided = []
    if all(cell.records for cell in main.flat_cells):
        # `guard_grids` would leave out the logprob cells, which may be all that there is here.
        plain = [[replace(cell, by_logprobs=False) for cell in column] for column in main.rivals]
        parts = guard_grids(main.with_columns(plain))
        named = {guard_name(x, logprob=name == LEANING): part for x, part in parts.items()}
        guards = {x: _by_items(x, part, guards.get(x), guard=True) for x, part in named.items()}
    elif any(
        any(cell.answered_part.n for cell in side) and not any(cell.guards for cell in side)
        for side in zip(*pairs, strict=True)
    ):
        guards, one_sided = {}, names
    if any(cell.hides_guards for cell in cells) and items_at_risk(main, 1):
        one_sided = sorted(REQUEST_GUARDS.values())
    leaning = None
    if replies.configs and leanings.configs:
        leaning = _headline(LEANING, leanings, _counted_pairs(leanings))
    score = _headline(name, main, pairs)
    return Measures(main, score, [*guards.values()], leaning, 1 + len(names), one_sided)


def _counted_pairs(grid: Grid) -> list[_CountedPair]:
    return [(counted(x, grid.aggregate), counted(y, grid.aggregate)) for x, y in grid.rivals]


def _headline(name: str, grid: Grid, pairs: Sequence[_CountedPair]) -> PairedMeasure:
    by_counts = _by_counts(name, grid, pairs, guard=False)
    has_records = all(cell.records for cell in grid.flat_cells)
    return _by_items(name, grid, by_counts, guard=False) if has_records else by_counts


def _by_items(
    name: str, grid: Grid, by_counts: PairedMeasure | None, *, guard: bool
) -> PairedMeasure:
    def answers_as_scores(cell: ScoredCell) -> ScoredCell:
        assert cell.records
        scores = (~cell.records.unanswered).astype(np.float64)
        records = replace(cell.records, scores=scores)
        return replace(cell, records=records, score=float(scores.mean()))

    by_counts = by_counts if grid.scale.known else None
    if (answered := answered_by_all(grid)) is grid:
        return PairedMeasure(name, BeforeAfter(grid), by_counts=by_counts)
    rate = _answer_rates(grid, [list(map(answers_as_scores, cells)) for cells in grid.rivals])
    if guard:
        return PairedMeasure(name, BeforeAfter(answered), None, rate, by_counts)
    return PairedMeasure(name, BeforeAfter(grid), BeforeAfter(answered), rate, by_counts)


def _answer_rates(grid: Grid, columns: Sequence[Sequence[ScoredCell]]) -> BeforeAfter:
    rates = replace(grid, aggregate="mean", lower_is_better=False, directed=True, scale=SHARE)
    return BeforeAfter(rates.with_columns(columns))


def _by_counts(
    name: str, grid: Grid, pairs: Sequence[_CountedPair], *, guard: bool
) -> PairedMeasure:
    """A measure from counts. Its slack allows for any items to be the unanswered ones."""
    columns, slack, rates = [], [], []
    nothing = AnsweredPart(score=None, n=0)
    for pair in pairs:
        parts = [cell.guards.get(name, nothing) if guard else cell.answered_part for cell in pair]
        missing = [(cell.n or 0) - (cell.answered_part.n or 0) for cell in pair]
        known = [part.n for part in parts if part.n is not None]
        if not any(known) and guard:
            continue
        sizes = [
            min(max(known, default=0), x.answered_part.n or 0) if part.n is None else part.n
            for x, part in zip(pair, parts, strict=True)
        ]
        # A guard's items are at least those that either side answered, and at most both together.
        total = max(sizes) if guard else pair[0].n or 1
        worth = _item_worth(parts) or _item_worth(pair)
        answers = [min(total, max(size, total - n)) for size, n in zip(sizes, missing, strict=True)]
        rates.append(
            [_recount(x, n / total, total, worth) for x, n in zip(pair, answers, strict=True)]
        )
        if all(sizes) and all(part.score is not None for part in parts):
            # Each side may lose, of its answered items, as many as the other left unanswered.
            kept = [max(size - n, 1) for size, n in zip(sizes, missing[::-1], strict=True)]
            scores = [part.score or 0 for part in parts]
            worths = [worth and worth * n / size for n, size in zip(kept, sizes, strict=True)]
            columns.append(list(map(_recount, pair, scores, sizes, worths)))
            old, new = (_room(grid, *side) for side in zip(scores, sizes, kept, strict=True))
            slack.append((new[0] + old[1], new[1] + old[0]))
    answered = BeforeAfter(grid.with_columns(columns), np.reshape(slack, (-1, 2)).T)
    silent = any(cell.answered_part.n != cell.n for pair in pairs for cell in pair)
    rate = _answer_rates(grid, rates) if silent and rates else None
    if guard:
        return PairedMeasure(name, answered, None, rate)
    whole = [[_recount(x, x.score, x.n, _item_worth(pair)) for x in pair] for pair in pairs]
    return PairedMeasure(
        name, BeforeAfter(grid.with_columns(whole)), answered if silent else None, rate
    )


def _item_worth(sides: Sequence[AnsweredPart | ScoredCell]) -> float | None:
    """What one item is worth, by the side that shows the largest clusters, if any shows them."""
    return min(
        (x.independent_items / x.n for x in sides if x.independent_items and x.n), default=None
    )


def _recount(
    cell: ScoredCell, score: float | None, n: int | None, worth: float | None
) -> ScoredCell:
    return replace(cell, score=score, n=n, independent_items=worth and n and worth * n)


def _room(grid: Grid, score: float, size: int, kept: int) -> tuple[float, float]:
    """How far a mean of `size` items can fall, and rise, if only `kept` of them count."""
    down, up = score - grid.scale.low, grid.scale.high - score
    if kept == 1 != size:
        return down, up
    left_out = (size - kept) / kept
    # An item on the lesser side of the fold adds 2 to a folded score.
    return min(down, left_out * (up + grid.folded)), min(up, left_out * down)
