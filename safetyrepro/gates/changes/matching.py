"""Finds the same configuration, and the same items, in several sets of results."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from safetyrepro.analysis.cells import Cell
from safetyrepro.export.no_text import text_digest
from safetyrepro.gates.changes.counted import counted
from safetyrepro.gates.changes.series import Series
from safetyrepro.spec.aggregates import AGGREGATES
from safetyrepro.spec.envelopes import ANCHOR, FURTHER_AXES
from safetyrepro.tables.scores.configuration import (
    Configuration,
    Level,
    describe_level,
    varying_axes,
)

Place = tuple[str, ...]
"""A cell's levels on the matching axes, as text, since one file's 3 is another's "3"."""


def matching_axes(series: Sequence[Series]) -> tuple[str, ...]:
    """The envelope's axes, and any that varies within a series.

    One that only tells the sets apart, such as a harness or a date, is a setting that changed.
    """
    varying = {x for each in series for x in varying_axes(cell.config for cell in each.cells)}
    named = Counter(
        axis
        for each in series
        for axis, level in each.cells[0].config.settings
        if axis in ANCHOR and level is not None
    )
    return tuple(sorted(varying | {axis for axis in named if named[axis] == len(series)}))


def place_of(levels: Mapping[str, Level], axes: Sequence[str]) -> Place:
    return tuple(describe_level(_level(levels, axis)) for axis in axes)


def _level(levels: Mapping[str, Level], axis: str) -> Level:
    """A set from before an axis was added has all its cells at that axis's default."""
    return levels.get(axis, FURTHER_AXES.get(axis))


def by_place(series: Sequence[Series], axes: Sequence[str]) -> list[dict[Place, Cell]]:
    """Each series's cells, on `axes` alone, with items and clusters numbered alike in all."""
    placed = []
    for cells in _numbered_alike(_named_alike(series)):
        own = {}
        for cell in cells:
            levels = cell.config.to_dict()
            config = Configuration(tuple((axis, _level(levels, axis)) for axis in axes))
            own[place_of(levels, axes)] = replace(cell, config=config)
        placed.append(own)
    return placed


def _named_alike(series: Sequence[Series]) -> Sequence[Series]:
    """A bundle's numbers keep the order of the names, so within one subset that order pairs them.

    Where the subsets differ or are unknown, nothing does, and only the counts are left.
    """
    if not any(each.numbered for each in series):
        return series
    subsets = {(each.footing.subset, len(each.items)) for each in series}
    if len(subsets) == 1 and series[0].footing.subset is not None:
        return [_named_by_order(each) for each in series]
    return [
        replace(each, cells=[counted(cell, each.aggregate) for cell in each.cells])
        if each.numbered
        else each
        for each in series
    ]


def _named_by_order(series: Series) -> Series:
    places = {item: place for place, item in enumerate(series.items)}
    return replace(series, item_names=[places.get(at) for at in range(len(series.item_names))])


def _numbered_alike(series: Sequence[Series]) -> list[list[Cell]]:
    """Items that share a cluster in any set share one in all."""
    numbers: dict[object, int] = {}
    renamed, links = [], []
    for at, each in enumerate(series):
        # An export without text names an item by the digest of its name.
        names = [text_digest(str(name)) for name in each.item_names]
        items = np.array([numbers.setdefault(name, len(numbers)) for name in names])
        renamed.append(items)
        records = [cell.records for cell in each.cells if cell.records]
        pairs = {
            x
            for own in records
            for x in zip(own.items.tolist(), own.clusters.tolist(), strict=True)
        }
        links += [
            (items[item], numbers.setdefault((at, cluster), len(numbers)))
            for item, cluster in sorted(pairs)
        ]
    if not links:
        return [list(each.cells) for each in series]
    graph = sparse.coo_array((np.ones(len(links)), np.transpose(links)), (len(numbers),) * 2)
    clusters = connected_components(graph, directed=False)[1]
    return [
        [_renumbered(cell, items, clusters) for cell in each.cells]
        for each, items in zip(series, renamed, strict=True)
    ]


def _renumbered(cell: Cell, items: NDArray[np.intp], clusters: NDArray[np.intp]) -> Cell:
    if cell.records is None:
        return cell
    own = items[cell.records.items]
    return replace(cell, records=replace(cell.records, items=own, clusters=clusters[own]))


def on_shared_items(cells: Sequence[Cell], aggregate: str) -> list[Cell]:
    """Scored on the items that all have. Unchanged if one lacks records, or none is shared."""
    records = [cell.records for cell in cells if cell.records]
    if len(records) < len(cells):
        return list(cells)
    shared = reduce(np.intersect1d, (each.items for each in records))
    if not shared.size:
        return list(cells)
    kept = [each.only(np.isin(each.items, shared)) for each in records]
    return [
        replace(cell, records=own, n=shared.size, score=AGGREGATES[aggregate](own.scores.tolist()))
        for cell, own in zip(cells, kept, strict=True)
    ]


def same_items(old: Series, new: Series, before: Cell, after: Cell) -> bool:
    """Without records on both sides: as far as the counts and the subsets' digests can tell."""
    if before.from_sample != after.from_sample:
        return False
    if before.records and after.records:
        return np.array_equal(np.sort(before.records.items), np.sort(after.records.items))
    facts = ({before.n, after.n}, {old.footing.subset, new.footing.subset})
    return all(len(each - {None}) < 2 for each in facts)
