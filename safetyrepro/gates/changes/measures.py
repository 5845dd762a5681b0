"""What is compared of one model on one benchmark: its score, its guards, and any leaning.

Every grid here has two rows, the old cells and the new.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from safetyrepro.analysis.cells import REQUEST_GUARDS, Cell
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.scale import Scale
from safetyrepro.analysis.subsets import answered_by_all, guard_grids
from safetyrepro.gates.changes.counted import Counted, counted
from safetyrepro.gates.changes.testing import View, with_columns
from safetyrepro.results.card_model import Part
from safetyrepro.results.card_records import guard_name

SCORE, LEANING = "score", "leaning"
_OF_REQUESTS = {guard_name(x, logprob=y) for x in REQUEST_GUARDS.values() for y in (False, True)}

Pair = tuple[Counted, Counted]


@dataclass(frozen=True)
class Measure:
    name: str
    scored: View
    """For a guard, on the items that both sides answered. It may then have no configuration."""
    answered: View | None = None
    """On the items that both sides answered, where that differs from `scored`."""
    answer_rate: View | None = None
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
        return Measure(name, View(grid), by_counts=by_counts)
    rate = _of_rates(grid, [list(map(_answers_as_scores, own)) for own in _columns(grid)])
    if guard:
        return Measure(name, View(answered), None, rate, by_counts)
    return Measure(name, View(grid), View(answered), rate, by_counts)


def _answers_as_scores(cell: Cell) -> Cell:
    assert cell.records
    scores = (~cell.records.unanswered).astype(np.float64)
    return replace(cell, records=replace(cell.records, scores=scores), score=float(scores.mean()))


def _of_rates(grid: Grid, columns: Sequence[Sequence[Cell]]) -> View:
    scale = Scale("share", 0, 1)
    rates = replace(grid, aggregate="mean", lower_is_better=False, directed=True, scale=scale)
    return View(with_columns(rates, columns))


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
    answered = View(with_columns(grid, columns), np.reshape(slack, (-1, 2)).T)
    silent = any(x.answered_part.n != x.n for pair in pairs for x in pair)
    rate = _of_rates(grid, rates) if silent and rates else None
    if guard:
        return Measure(name, answered, None, rate)
    whole = [[_as(x, x.score, x.n, _worth([], pair)) for x in pair] for pair in pairs]
    return Measure(name, View(with_columns(grid, whole)), answered if silent else None, rate)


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
