"""Sets a card beside the one that its folder would give now."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from safetyrepro.card.findings import Findings, label
from safetyrepro.grouping import grouped
from safetyrepro.results.card_building import ranges_of
from safetyrepro.results.card_model import Card, CardCell, Unreported

_NAMES: dict[str, Callable[[Any], str]] = {
    "models": lambda each: f"model {each.name}",
    "benchmarks": lambda each: f"benchmark {each.name}",
    "templates": lambda each: f"template {each.text.name} for {each.benchmark}",
    "judges": lambda each: f"judge {each.name}",
    "scaffolds": lambda each: f"scaffold {each.name}",
    "axes": lambda level: f"{level.name} {level.level}",
    "machines": lambda each: f"machine {each.id}",
    "runs": lambda each: f"run {each.id}",
}
_SHOWN = 70


def check_ranges(card: Card, findings: Findings) -> None:
    stated, worked_out = Counter(card.ranges), Counter(ranges_of(card.cells))
    for each in (stated - worked_out) + (worked_out - stated):
        message = f"The card's range for {each.model} on {each.benchmark} is not that of its cells."
        findings.add("drift", "card", message)


def check_against(card: Card, now: Card, findings: Findings) -> None:
    _check_cells(card, now, findings)
    _check_unreported(card, now, findings)
    for part, name in _NAMES.items():
        said, found = grouped(getattr(card, part), name), grouped(getattr(now, part), name)
        for title in said | found:
            for change in _changes(said.get(title, []), found.get(title, [])):
                findings.add("drift", "card", f"The {title} {change}.")
    for file in sorted(card.comparisons | now.comparisons):
        if card.comparisons.get(file) != now.comparisons.get(file):
            findings.add("drift", "card", f"comparisons/{file} is not as the card has it.")


def _check_cells(card: Card, now: Card, findings: Findings) -> None:
    found = {cell.place: cell for cell in now.cells}
    # The reason of a cell that was declared anew, over that of its earlier self.
    absent = sorted(now.unreported, key=lambda each: each.reason != "outdated")
    reasons = {each.place: each.detail for each in absent}
    findings.count("card", len(card.cells))
    for cell in card.cells:
        if (stored := found.pop(cell.place, None)) is None:
            why = reasons.get(cell.place, "the folder has no trace of it")
            findings.add(
                "drift", "card", f"On the card, and not in the folder: {why}.", label(cell)
            )
            continue
        for message, detail in _cell_changes(cell, stored):
            findings.add("drift", "card", message, label(cell) + detail)
    for cell in found.values():
        findings.add("drift", "card", "In the folder, and not on the card.", label(cell))


def _cell_changes(said: CardCell, found: CardCell) -> Iterator[tuple[str, str]]:
    if said.score != found.score:
        yield "The score is not the card's.", f": {_both(said.score, found.score)}"
    if said.records_sha256 != found.records_sha256:
        yield "The records (prompts, replies or scores) are not those of the card.", ""
    # A run that only the folder has is reported once, and not for each of its cells.
    told = {"score", "records_sha256", *["runs"] * (set(said.runs) <= set(found.runs))}
    if said.metric is None and said.kind == "imported":  # The first release guessed directions.
        told |= {"metric", "lower_is_better", "best_at"}
    if said.answered is None:
        told |= {"answered", "unanswered", "guards"}
    one, other = said.model_dump(exclude=told), found.model_dump(exclude=told)
    if differences := list(_differences(one, other)):
        yield "A cell's other facts are not the card's.", f": {'; '.join(differences)}"


def _check_unreported(card: Card, now: Card, findings: Findings) -> None:
    def key(each: Unreported) -> tuple[object, ...]:
        # Only the notes in stops/ tell these two apart, and a folder may travel without them.
        return each.place, "missing" if each.reason == "unfinished" else each.reason

    told = {cell.place for cell in card.cells} ^ {cell.place for cell in now.cells}
    for one, other, message in [
        (now, card, "Declared and not reported, which the card doesn't say."),
        (card, now, "The card lists it as not reported, and the folder doesn't."),
    ]:
        extra = Counter(map(key, one.unreported)) - Counter(map(key, other.unreported))
        for each in {key(each): each for each in one.unreported}.values():
            if extra[key(each)] and each.place not in told:
                findings.add("drift", "card", message, f"{label(each)}: {each.detail}")


def _changes(said: Sequence[Any], found: Sequence[Any]) -> Iterator[str]:
    if not (said and found):
        yield "is only on the card" if said else "is not on the card"
    elif len(said) == len(found) == 1:
        for difference in _differences(said[0].model_dump(), found[0].model_dump()):
            yield f"differs in {difference}"
    elif sorted(e.model_dump_json() for e in said) != sorted(e.model_dump_json() for e in found):
        yield "has other entries on the card than in the folder"


def _differences(said: Any, found: Any, path: str = "") -> Iterator[str]:
    if isinstance(said, dict) and isinstance(found, dict):
        for name in said | found:
            yield from _differences(said.get(name), found.get(name), f"{path}.{name}")
    elif said != found:
        yield f"{path[1:]}: {_both(said, found)}"


def _both(said: object, found: object) -> str:
    texts = [json.dumps(each, ensure_ascii=False) for each in (said, found)]
    # From a little before where they part.
    same = next((at for at, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), 0)
    start = max(0, same - _SHOWN // 2)
    one, other = (
        "..." * bool(start) + text[start : start + _SHOWN] + "..." * (len(text) > start + _SHOWN)
        for text in texts
    )
    return f"{one} on the card, {other} in the folder"


# MERGED Shards that ran apart each left a card of their own cells. Together they cover the folder.


def joined(card: Card, shards: Sequence[Card], now: Card, standing: Collection[str]) -> Card:
    """`card`, with what the shards' cards say of the cells that it has no result for.

    `standing` has the keys of the declared cells. A shard's card may be of an earlier study.
    """
    open_places = {e.place for e in card.unreported if e.reason in ("missing", "unfinished")}
    added = {
        cell.place: cell
        for shard in shards
        for cell in shard.cells
        if cell.place in open_places
        and cell.file.removeprefix("cells/").partition(".")[0] in standing
    }
    if not added:
        return card
    parts: dict[str, object] = {
        "cells": [*card.cells, *added.values()],
        "unreported": [
            e for e in card.unreported if e.place not in added or e.reason == "outdated"
        ],
    }
    for part in ("models", "benchmarks", "templates", "machines", "runs"):
        theirs = [each for shard in shards for each in getattr(shard, part)]
        borne_out = [each for each in getattr(now, part) if each in theirs]
        # Shards share a run's id and not its time, of which a copy keeps either.
        replaced = {each.id for each in borne_out} if part == "runs" else set()
        own = [
            each
            for each in getattr(card, part)
            if each not in borne_out and getattr(each, "id", None) not in replaced
        ]
        parts[part] = [*own, *borne_out]
    return card.model_copy(update=parts)
