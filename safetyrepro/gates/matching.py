"""Finds the same configuration, and the same items, in several sets of results."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.diagnostics import mostly_unanswered
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.gates.measures import Omission, OmissionKind
from safetyrepro.gates.series import Series, counted, names_on_card, other_measure, other_scorer
from safetyrepro.redaction import text_digest
from safetyrepro.spec.configuration import ANCHOR, default_levels
from safetyrepro.spec.items import AGGREGATES
from safetyrepro.tables.columns import RUN_AXES
from safetyrepro.tables.configuration import Configuration, Level, describe_level, varying_axes
from safetyrepro.text import count, some_of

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
    return levels.get(axis, default_levels().get(axis))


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


# MERGED What can be compared of two series, and why the rest cannot.


@dataclass(frozen=True)
class Overlap:
    old: Series
    new: Series
    cells: Sequence[tuple[Cell, Cell]]
    """Old and new, on the same items, and testable."""
    omissions: Sequence[Omission]
    notes: Sequence[str] = ()
    item_names: Mapping[int, str] = field(default_factory=dict)
    """By an item's number in `cells`."""


def overlap_of(old: Series, new: Series) -> Overlap:
    def omission(kind: OmissionKind, text: str) -> Omission:
        return Omission(kind, old.model, old.benchmark, f"{text}.")

    if reason := other_measure(old, new):
        return Overlap(old, new, (), [omission("other_measure", reason)])
    if reason := other_scorer(old, new):
        return Overlap(old, new, (), [omission("scorer_version", reason)])

    was, now = by_place([old, new], matching_axes([old, new]))
    cells, notes = [], []
    left: dict[tuple[OmissionKind, str], list[Cell]] = {}
    for place, before in was.items():
        if place not in now:
            left.setdefault(("missing", "the new results have no score"), []).append(before)
            continue
        first, second = on_shared_items([before, now[place]], old.aggregate)
        if obstacle := _obstacle(old, new, first, second):
            left.setdefault(obstacle, []).append(before)
            continue
        cells.append((first, second))
        if first.n != before.n:
            why = "the new results lack some items, so only the others are compared"
            left.setdefault(("other_items", why), []).append(before)
        if second.n != now[place].n:
            notes = ["items that only the new results have are left out"]
    omissions = [
        omission(kind, f"in {_where(own, len(was))}, {why}") for (kind, why), own in left.items()
    ]
    if was.keys().isdisjoint(now):
        omissions = [omission("missing", _why_disjoint(list(was.values()), list(now.values())))]
    elif added := len(now.keys() - was.keys()):
        notes.append(f"left out {count(added, 'configuration')} that only the new results have")
    # A bundle's numbers give way to the other side's names.
    sides = sorted([(old, was), (new, now)], key=lambda side: not side[0].numbered)
    names = {at: name for side in sides for at, name in _item_names(*side)}
    return Overlap(old, new, cells, omissions, [*notes, *_doubts(cells)], names)


def _item_names(series: Series, placed: Mapping[Place, Cell]) -> Iterator[tuple[int, str]]:
    own: dict[int, int] = {}
    for cell, renumbered in zip(series.cells, placed.values(), strict=True):
        if cell.records and renumbered.records:
            numbers = (renumbered.records.items.tolist(), cell.records.items.tolist())
            own.update(zip(*numbers, strict=True))
    return ((number, str(series.item_names[item])) for number, item in own.items())


def _obstacle(
    old: Series, new: Series, before: Cell, after: Cell
) -> tuple[OmissionKind, str] | None:
    if not same_items(old, new, before, after):
        return "other_items", "the items are not the same"
    counted = before.n and after.n and old.scale.known and new.scale.known
    if not (counted or (before.records and after.records)):
        return "not_testable", "there is no test, which needs items, or n and a known range"
    return None


def _where(cells: Sequence[Cell], total: int) -> str:
    if len(cells) == total:
        return "every configuration" if total > 1 else "the one configuration"
    return f"{len(cells):,} of {total:,} configurations (such as {cells[0].config.describe()})"


def _why_disjoint(old: Sequence[Cell], new: Sequence[Cell]) -> str:
    was, now = (
        {(axis, describe_level(level)) for cell in cells for axis, level in cell.config.settings}
        for cells in (old, new)
    )
    text = "no configuration is in both results"
    if unshared := sorted({axis for axis, _ in was} - {axis for axis, _ in was & now}):
        cure = "--repeats" if set(unshared) & set(RUN_AXES) else "--axes"
        text += f": they share no level of {some_of(unshared)}. See {cure}"
    return text


def _doubts(cells: Sequence[tuple[Cell, Cell]]) -> Iterator[str]:
    for side, name in enumerate(("old", "new")):
        if silent := sum(mostly_unanswered(pair[side]) for pair in cells):
            yield f"most records have no answer in {count(silent, f'{name} cell')}"


# MERGED Which of the old models is compared with which of the new.


def pair_models(
    old: Sequence[str], new: Sequence[str], asked: Sequence[str], *, others: bool = False
) -> list[tuple[str, str]]:
    """Each of `asked` is NAME or OLD=NEW. A pair's new model may be missing.

    `others` is whether a side declares a model that has no score, so that its one is not its only.
    """
    if asked:
        return list(dict.fromkeys(_named(text, old, new) for text in asked))
    if len(old) == len(new) == 1 and not others:
        return [(old[0], new[0])]
    found = {name: _twin(name, new) for name in old}
    if not (others or any(found.values())):
        raise InputError(
            f"no model has the same name in the old results ({some_of(old)}) and the new "
            f"({some_of(new)}). Pair them with --model OLD=NEW."
        )
    return [(name, twin or name) for name, twin in found.items()]


def _named(text: str, old: Sequence[str], new: Sequence[str]) -> tuple[str, str]:
    # A name may itself have an equals sign in it.
    splits = [(text[:at], text[at + 1 :]) for at, sign in enumerate(text) if sign == "="]
    for first, second in [(text, text), *splits]:
        if (before := _among(first, old)) and (after := _among(second, new)):
            return before, after
    first, second = splits[0] if splits and not _among(text, old) else (text, text)
    with located(f"--model {text}"):
        if _among(first, old):
            raise unknown_name("new model", second, new)
        raise unknown_name("old model", first, old)


def _twin(name: str, known: Sequence[str]) -> str | None:
    """A run that is repeated from its card has the card's names."""
    return _among(name, known) or next((x for x in known if name in names_on_card(x)), None)


def _among(name: str, known: Sequence[str]) -> str | None:
    return next((each for each in names_on_card(name) if each in known), None)
