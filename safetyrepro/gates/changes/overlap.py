"""What can be compared of two series, and why the rest cannot."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.suspects import mostly_unanswered
from safetyrepro.gates.changes.matching import (
    Place,
    by_place,
    matching_axes,
    on_shared_items,
    same_items,
)
from safetyrepro.gates.changes.results import Omission, OmissionKind
from safetyrepro.gates.changes.series import Series, other_measure, other_scorer
from safetyrepro.tables.scores.configuration import describe_level
from safetyrepro.tables.scores.headings import RUN_AXES
from safetyrepro.text import count, some_of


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
