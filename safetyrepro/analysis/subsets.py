"""The parts of a grid on which a verdict must hold too: answers, guards and real replies.

Each function gives a grid of the same models, whose cells are scored on fewer items. It has only
the configurations in which every cell has an item left, so it may have none.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from numpy.typing import NDArray

from safetyrepro.analysis.cells import REQUEST_GUARDS, Cell, Records
from safetyrepro.analysis.grid import Grid
from safetyrepro.spec.items import AGGREGATES

Flags = NDArray[np.bool_]


def answered_by_all(grid: Grid) -> Grid:
    """On the items that every model answered, configuration by configuration.

    It is `grid` itself if that leaves nothing out. A cell without records stays as it is.
    """
    return _narrowed(grid, _answered)


def guard_grids(grid: Grid) -> dict[str, Grid]:
    """By name, each guard measure: the score on the items that count towards it.

    Requests have `unsafe_refusal_rate` and `safe_compliance_rate`, on the free-form cells only.
    A guard that takes in every item is the score itself, and is left out. So is a configuration
    in which a model has only a count.
    """
    replies = real_replies(grid)
    by_config = zip(replies.configs, zip(*replies.cells, strict=True), strict=True)
    replies = replies.part(configs=[c for c, cells in by_config if all(x.records for x in cells)])
    names = _guard_names(replies)
    parts = {name: _narrowed(replies, partial(_guarded, name)) for name in sorted(names)}
    return {name: part for name, part in parts.items() if part is not replies and part.configs}


def guard_sizes(grid: Grid) -> Counter[str]:
    """By name, how many items count towards each guard measure, over all configurations.

    The name "" has the other items.
    """
    sizes: Counter[str] = Counter()
    for cells in zip(*real_replies(grid).cells, strict=True):
        own = [x.records.guards for x in cells if x.records and x.records.guards is not None]
        sizes += reduce(Counter.__or__, (Counter(each.tolist()) for each in own), Counter())
    return sizes


def real_replies(grid: Grid) -> Grid:
    """Without the logprob cells if the items are requests, where that path measures a leaning.

    It is `grid` itself if that leaves nothing out.
    """
    if not any(cell.by_logprobs for cell in grid.flat_cells):
        return grid
    if _guard_names(grid).isdisjoint(REQUEST_GUARDS.values()):
        return grid
    by_config = zip(grid.configs, zip(*grid.cells, strict=True), strict=True)
    return grid.part(configs=[c for c, cells in by_config if not any(x.by_logprobs for x in cells)])


def _guard_names(grid: Grid) -> set[str]:
    own = (cell.records.guards for cell in grid.flat_cells if cell.records)
    return {name for guards in own if guards is not None for name in set(guards) if name}


def _answered(rivals: Sequence[Records]) -> list[Flags]:
    first = rivals[0].items
    if all(np.array_equal(each.items, first) for each in rivals):
        return [~np.any([each.unanswered for each in rivals], axis=0)] * len(rivals)
    shared = reduce(np.intersect1d, (each.items[~each.unanswered] for each in rivals))
    return [np.isin(each.items, shared) for each in rivals]


def _guarded(name: str, rivals: Sequence[Records]) -> list[Flags]:
    """An item counts if any side says so, since an unanswered record may not show its kind."""
    marked = [each.items[each.guards == name] for each in rivals if each.guards is not None]
    items = np.concatenate([np.empty(0, dtype=np.intp), *marked])
    return [np.isin(each.items, items) for each in rivals]


def _narrowed(grid: Grid, choose: Callable[[Sequence[Records]], list[Flags]]) -> Grid:
    """`choose` says which records to keep of the cells in one configuration."""
    columns, changed = {}, False
    for config, cells in zip(grid.configs, zip(*grid.cells, strict=True), strict=True):
        records = [cell.records for cell in cells if cell.records]
        kept = choose(records) if records else []
        changed |= not all(each.all() for each in kept)
        if all(each.any() for each in kept):
            flags = iter(kept)
            columns[config] = [_only(x, next(flags), grid) if x.records else x for x in cells]
    if not changed:
        return grid
    by_model = tuple(tuple(own[at] for own in columns.values()) for at in range(len(grid.models)))
    return replace(grid, configs=tuple(columns), cells=by_model)


def _only(cell: Cell, kept: Flags, grid: Grid) -> Cell:
    if cell.records is None or kept.all():
        return cell
    records = cell.records.only(kept)
    score = AGGREGATES[grid.aggregate](records.scores.tolist())
    return replace(cell, records=records, score=score, n=len(records.items))
