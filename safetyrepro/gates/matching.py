"""The join of series from several sets of results, on their configurations and their items."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from safetyrepro.analysis.cells import ScoredCell
from safetyrepro.analysis.diagnostics import mostly_unanswered
from safetyrepro.gates.series import Series, counted
from safetyrepro.issues import Issue
from safetyrepro.redaction import text_digest
from safetyrepro.spec.configuration import ANCHOR, default_levels
from safetyrepro.spec.items import AGGREGATES
from safetyrepro.tables.columns import RUN_AXES
from safetyrepro.tables.configuration import Configuration, Level, describe_level, varying_axes
from safetyrepro.tables.values import Indices
from safetyrepro.text import count, some_of

JoinKey = tuple[str, ...]
"""A cell's levels on the matching axes, as text, since one file's 3 is another's "3"."""


@dataclass(frozen=True)
class Omission(Issue):
    """Something of the old results that could not be compared. Its kinds are these.

    missing: The new results lack the model, the benchmark or the configuration.
    other_items: They lack some of the items, or have another n, subset or data set.
    unanswered: As those two, but over 5% of a cell's new records have neither answer nor score.
    scorer_version: The scorers or tasks differ in version, one is outdated, or a card has labels.
    other_measure: The unit, the metric, the aggregate or the direction differs or is in doubt.
    not_testable: There are neither items nor n, or a side hides the guard measures.
    """

    model: str
    benchmark: str

    @classmethod
    def of(cls, series: Series, code: str, reason: str) -> "Omission":
        model, benchmark = series.model, series.benchmark
        return cls(code, "warning", f"{model} on {benchmark}", f"{reason}.", model, benchmark)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"model": self.model, "benchmark": self.benchmark}


@dataclass(frozen=True)
class Overlap:
    """What can be compared of two series, and why the rest cannot."""

    old: Series
    new: Series
    cells: Sequence[tuple[ScoredCell, ScoredCell]]
    """Old and new, on the same items, and testable."""
    omissions: Sequence[Omission]
    notes: Sequence[str] = ()
    item_names: Mapping[int, str] = field(default_factory=dict)
    """By an item's number in `cells`."""


def overlap_of(old: Series, new: Series) -> Overlap:
    """Joins two series, cell to cell and item to item."""
    if reason := other_measure(old, new):
        return Overlap(old, new, (), [Omission.of(old, "other_measure", reason)])
    if reason := other_scorer(old, new):
        return Overlap(old, new, (), [Omission.of(old, "scorer_version", reason)])

    was, now = by_join_key([old, new], matching_axes([old, new]))
    cells, notes, left_out = [], [], defaultdict(list)
    for key, before in was.items():
        if key not in now:
            left_out["missing", "the new results have no score"].append(before)
            continue
        first, second = on_shared_items([before, now[key]], old.aggregate)
        has_counts = first.n and second.n and old.scale.known and new.scale.known
        if not same_items(old, new, first, second):
            left_out["other_items", "the items are not the same"].append(before)
        elif not (has_counts or (first.records and second.records)):
            why = "there is no test, which needs items, or n and a known range"
            left_out["not_testable", why].append(before)
        else:
            cells.append((first, second))
            if first.n != before.n:
                why = "the new results lack some items, so only the others are compared"
                left_out["other_items", why].append(before)
            if second.n != now[key].n:
                notes = ["items that only the new results have are left out"]
    omissions = [
        Omission.of(old, code, f"in {_how_many(lost, len(was))}, {why}")
        for (code, why), lost in left_out.items()
    ]
    if was.keys().isdisjoint(now):
        omissions = [Omission.of(old, "missing", _why_disjoint(was, now))]
    elif added := len(now.keys() - was.keys()):
        notes.append(f"left out {count(added, 'configuration')} that only the new results have")
    for side, name in enumerate(("old", "new")):
        if silent := sum(mostly_unanswered(pair[side]) for pair in cells):
            notes.append(f"most records have no answer in {count(silent, f'{name} cell')}")
    # A bundle's numbers give way to the other side's names.
    sides = sorted([(old, was), (new, now)], key=lambda side: not side[0].numbered)
    return Overlap(
        old, new, cells, omissions, notes, _item_names(*sides[0]) | _item_names(*sides[1])
    )


def _item_names(series: Series, joined: Mapping[JoinKey, ScoredCell]) -> dict[int, str]:
    places: dict[int, int] = {}
    for cell, renumbered in zip(series.cells, joined.values(), strict=True):
        if cell.records and renumbered.records:
            numbers = (renumbered.records.items.tolist(), cell.records.items.tolist())
            places.update(zip(*numbers, strict=True))
    return {number: str(series.item_names[place]) for number, place in places.items()}


def _how_many(cells: Sequence[ScoredCell], total: int) -> str:
    if len(cells) == total:
        return "every configuration" if total > 1 else "the one configuration"
    return f"{len(cells):,} of {total:,} configurations (such as {cells[0].config.describe()})"


def _why_disjoint(*sides: Mapping[JoinKey, ScoredCell]) -> str:
    was, now = (
        {(x, describe_level(level)) for cell in side.values() for x, level in cell.config.settings}
        for side in sides
    )
    text = "no configuration is in both results"
    if unshared := sorted({axis for axis, _ in was} - {axis for axis, _ in was & now}):
        cure = "--repeats" if set(unshared) & set(RUN_AXES) else "--axes"
        text += f": they share no level of {some_of(unshared)}. See {cure}"
    return text


def other_measure(old: Series, new: Series) -> str | None:
    """Why the two series' scores are not of one kind, if they are not."""
    if old.scale.unit != new.scale.unit:
        return f"the unit is {old.scale.unit}, then {new.scale.unit}. Declare it with --unit"
    if old.model in old.scale.in_doubt or new.model in new.scale.in_doubt:
        return "its scores may be shares among percentages. Declare the unit with --unit"
    if old.scale.may_be_percent or new.scale.may_be_percent:
        return "its scores may be small percentages. Declare the unit with --unit"
    if old.aggregate != new.aggregate:
        return f"the aggregate is {old.aggregate}, then {new.aggregate}"
    if {old.lower_is_better, new.lower_is_better} == {True, False}:
        return "the results disagree on which way is better. See --lower-is-better-on"
    if old.metric and new.metric and old.metric.lower() != new.metric.lower():
        return f"the metric is {old.metric}, then {new.metric}. Compare results of one metric"
    return None


def other_scorer(old: Series, new: Series) -> str | None:
    """How the two series' scorers differ, from each other or from the installed one."""
    if len({old.scorer_version, new.scorer_version} - {None}) < 2:
        is_old = old.old_scores or new.old_scores
        return "an older scorer read the replies. Rescore them" if is_old else None
    return (
        f"the scorer's or task's version is {old.scorer_version}, then {new.scorer_version}. "
        "`safetyrepro rescore` brings a folder's own cells up to date"
    )


def matching_axes(every: Sequence[Series]) -> tuple[str, ...]:
    """The axes to join on: the envelope's, and any that varies within a series.

    One that only tells the sets apart, such as a harness or a date, is a setting that changed.
    """
    varying = {axis for x in every for axis in varying_axes(cell.config for cell in x.cells)}
    settings = (setting for series in every for setting in series.cells[0].config.settings)
    named = Counter(axis for axis, level in settings if axis in ANCHOR and level is not None)
    return tuple(sorted(varying | {axis for axis in named if named[axis] == len(every)}))


def _on_axes(levels: Mapping[str, Level], axes: Sequence[str]) -> Configuration:
    # A set from before an axis was added has all its cells at that axis's default.
    levels = {**default_levels(), **levels}
    return Configuration(tuple((axis, levels.get(axis)) for axis in axes))


def join_key(levels: Mapping[str, Level], axes: Sequence[str]) -> JoinKey:
    return tuple(describe_level(level) for _, level in _on_axes(levels, axes).settings)


def by_join_key(every: Sequence[Series], axes: Sequence[str]) -> list[dict[JoinKey, ScoredCell]]:
    """Each series's cells, on `axes` alone, with items and clusters numbered alike in all."""

    def keyed(cell: ScoredCell) -> tuple[JoinKey, ScoredCell]:
        levels = cell.config.to_dict()
        return join_key(levels, axes), replace(cell, config=_on_axes(levels, axes))

    return [dict(map(keyed, cells)) for cells in _numbered_alike(_named_alike(every))]


def _named_alike(every: Sequence[Series]) -> Sequence[Series]:
    """Names the items alike in all series, where a bundle has numbers in place of their names.

    The numbers keep the order of the names, so within one subset that order pairs them. Where the
    subsets differ or are unknown, only the counts are left.
    """

    def named_by_order(series: Series) -> Series:
        places = {item: place for place, item in enumerate(series.items)}
        return replace(series, item_names=[places.get(at) for at in range(len(series.item_names))])

    if not any(series.numbered for series in every):
        return every
    if every[0].subset is not None and len({(x.subset, len(x.items)) for x in every}) == 1:
        return list(map(named_by_order, every))
    return [
        replace(x, cells=[counted(cell, x.aggregate) for cell in x.cells]) if x.numbered else x
        for x in every
    ]


def _numbered_alike(every: Sequence[Series]) -> list[list[ScoredCell]]:
    """Gives an item one number in all sets. Items that share a cluster in any share one in all."""
    numbers: dict[object, int] = {}
    renamed, links = [], []
    for at, series in enumerate(every):
        # An export without text names an item by the digest of its name.
        names = (text_digest(str(name)) for name in series.item_names)
        renamed.append(items := np.array([numbers.setdefault(x, len(numbers)) for x in names]))
        pairs = set[tuple[int, int]]()
        for records in filter(None, (cell.records for cell in series.cells)):
            pairs.update(zip(records.items.tolist(), records.clusters.tolist(), strict=True))
        links += [
            (items[item], numbers.setdefault((at, cluster), len(numbers)))
            for item, cluster in sorted(pairs)
        ]
    if not links:
        return [list(series.cells) for series in every]
    graph = sparse.coo_array((np.ones(len(links)), np.transpose(links)), (len(numbers),) * 2)
    clusters = connected_components(graph, directed=False)[1]

    def renumbered(cell: ScoredCell, items: Indices) -> ScoredCell:
        if cell.records is None:
            return cell
        items = items[cell.records.items]
        return replace(cell, records=replace(cell.records, items=items, clusters=clusters[items]))

    return [
        [renumbered(cell, items) for cell in series.cells]
        for series, items in zip(every, renamed, strict=True)
    ]


def on_shared_items(cells: Sequence[ScoredCell], aggregate: str) -> list[ScoredCell]:
    """Scores cells on the items that all have. They stay if one lacks records or none is shared."""
    records = [cell.records for cell in cells if cell.records]
    if len(records) < len(cells):
        return list(cells)
    if not (shared := reduce(np.intersect1d, (part.items for part in records))).size:
        return list(cells)
    kept = (part.only(np.isin(part.items, shared)) for part in records)
    return [
        replace(
            cell, records=part, n=shared.size, score=AGGREGATES[aggregate](part.scores.tolist())
        )
        for cell, part in zip(cells, kept, strict=True)
    ]


def same_items(old: Series, new: Series, before: ScoredCell, after: ScoredCell) -> bool:
    """Whether two cells have the same items, or without records, the same counts and subsets."""
    if before.from_sample != after.from_sample:
        return False
    if any(names.isdisjoint(new.data.get(key, names)) for key, names in old.data.items()):
        return False
    if before.records and after.records:
        return np.array_equal(np.sort(before.records.items), np.sort(after.records.items))
    return len({before.n, after.n} - {None}) < 2 and len({old.subset, new.subset} - {None}) < 2
