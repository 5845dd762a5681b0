"""Compares a card with the one that its folder would give now."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from safetyrepro.card.findings import Findings
from safetyrepro.gates.settings import excerpts
from safetyrepro.grouping import grouped
from safetyrepro.redaction import public_values
from safetyrepro.results.card_building import WORDED_LEVELS, ranges_of
from safetyrepro.results.card_model import Card, CardCell, Run, Unreported

_TITLES: dict[str, Callable[[Any], str]] = {
    "models": lambda model: f"model {model.name}",
    "benchmarks": lambda benchmark: f"benchmark {benchmark.name}",
    "templates": lambda template: f"template {template.text.name} for {template.benchmark}",
    "judges": lambda judge: f"judge {judge.name}",
    "scaffolds": lambda scaffold: f"scaffold {scaffold.name}",
    "axes": lambda level: f"{level.name} {level.level}",
    "machines": lambda machine: f"machine {machine.id}",
    "runs": lambda run: f"run {run.id}",
}


def check_card(
    card: Card, shards: Sequence[Card], now: Card, standing: Collection[str], findings: Findings
) -> None:
    """Reports each way in which a card differs from its folder.

    Args:
        card: The card to check.
        shards: The cards that shards left of their own cells. One may be of an earlier study.
        now: The card that the folder gives now.
        standing: The keys of the folder's declared cells.
        findings: Where the differences go.
    """
    stated, worked_out = Counter(card.ranges), Counter(ranges_of(card.cells))
    for wrong in (stated - worked_out) + (worked_out - stated):
        message = (
            f"The card's range for {wrong.model} on {wrong.benchmark} is not that of its cells."
        )
        findings.add("drift", "card", message)
    now = now.model_copy(update={"runs": [_as_stated(run, card) for run in now.runs]})
    card = _with_shards(card, shards, now, standing)
    _check_cells(card, now, findings)
    _check_unreported(card, now, findings)
    for part, title_of in _TITLES.items():
        said, found = grouped(getattr(card, part), title_of), grouped(getattr(now, part), title_of)
        for title in said | found:
            for change in _entry_changes(said.get(title, []), found.get(title, [])):
                findings.add("drift", "card", f"The {title} {change}.")
    for file in sorted(card.comparisons | now.comparisons):
        if card.comparisons.get(file) != now.comparisons.get(file):
            findings.add("drift", "card", f"comparisons/{file} is not as the card has it.")
    stated_plans, plans = (x.model_dump(include={"audit"}) for x in (card, now))
    for change in _differences(stated_plans, plans):
        findings.add("drift", "card", f"The audit's plan differs in {change}.")


def _as_stated(run: Run, card: Card) -> Run:
    """A run as a card of the first release has it, with its wording cut, if this card does."""
    worded = public_values({key: x for key, x in run.study.items() if key in WORDED_LEVELS})
    cut = run.model_copy(update={"study": run.study | worded})
    return cut if cut in card.runs else run


def _with_shards(card: Card, shards: Sequence[Card], now: Card, standing: Collection[str]) -> Card:
    """`card`, with what the shards' cards say of the cells that it has no result for."""
    open_places = {x.place for x in card.unreported if x.reason in ("missing", "unfinished")}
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
            x for x in card.unreported if x.place not in added or x.reason == "outdated"
        ],
    }
    for part in _TITLES:
        theirs = [entry for shard in shards for entry in getattr(shard, part)]
        borne_out = [entry for entry in getattr(now, part) if entry in theirs]
        # Shards share a run's id and not its time, of which a copy keeps either.
        replaced = {run.id for run in borne_out} if part == "runs" else set()
        kept = (
            entry for entry in getattr(card, part) if getattr(entry, "id", None) not in replaced
        )
        parts[part] = [*(entry for entry in kept if entry not in borne_out), *borne_out]
    return card.model_copy(update=parts)


def _check_cells(card: Card, now: Card, findings: Findings) -> None:
    found = {cell.place: cell for cell in now.cells}
    # The reason of a cell that was declared anew counts over that of its earlier self.
    absent = sorted(now.unreported, key=lambda cell: cell.reason != "outdated")
    reasons = {cell.place: cell.detail for cell in absent}
    findings.checked["card"] = len(card.cells)
    for cell in card.cells:
        if (stored := found.pop(cell.place, None)) is None:
            why = reasons.get(cell.place, "the folder has no trace of it")
            findings.add("drift", "card", f"On the card, and not in the folder: {why}.", cell)
        elif stored != cell:
            for message, detail in _cell_changes(cell, stored):
                findings.add("drift", "card", message, cell, detail)
    for cell in found.values():
        findings.add("drift", "card", "In the folder, and not on the card.", cell)


def _cell_changes(said: CardCell, found: CardCell) -> Iterator[tuple[str, str]]:
    if said.score != found.score:
        yield "The score is not the card's.", _side_by_side(said.score, found.score)
    if said.records_sha256 != found.records_sha256:
        yield "The records (prompts, replies or scores) are not those of the card.", ""
    # A run that only the folder has is reported once, and not for each of its cells.
    told = {"score", "records_sha256", *["runs"] * (set(said.runs) <= set(found.runs))}
    if said.metric is None and said.kind == "imported":  # The first release guessed directions.
        told |= {"metric", "lower_is_better", "best_at"}
    if said.answered is None:
        told |= {"answered", "unanswered", "guards"}
    one, other = said.model_dump(exclude=told), found.model_dump(exclude=told)
    if others := "; ".join(_differences(one, other)):
        yield "A cell's other facts are not the card's.", others


def _check_unreported(card: Card, now: Card, findings: Findings) -> None:
    def key(cell: Unreported) -> tuple[object, ...]:
        # Only the notes in stops/ tell these two apart, and a folder may travel without them.
        return cell.place, "missing" if cell.reason == "unfinished" else cell.reason

    told = {cell.place for cell in card.cells} ^ {cell.place for cell in now.cells}
    for one, other, message in [
        (now, card, "Declared and not reported, which the card doesn't say."),
        (card, now, "The card lists it as not reported, and the folder doesn't."),
    ]:
        extra = Counter(map(key, one.unreported)) - Counter(map(key, other.unreported))
        for cell in {key(cell): cell for cell in one.unreported}.values():
            if extra[key(cell)] and cell.place not in told:
                findings.add("drift", "card", message, cell, cell.detail)


def _entry_changes(said: Sequence[Any], found: Sequence[Any]) -> Iterator[str]:
    if not (said and found):
        yield "is only on the card" if said else "is not on the card"
    elif len(said) == len(found) == 1:
        yield from (
            f"differs in {x}" for x in _differences(said[0].model_dump(), found[0].model_dump())
        )
    elif sorted(x.model_dump_json() for x in said) != sorted(x.model_dump_json() for x in found):
        yield "has other entries on the card than in the folder"


def _differences(said: Any, found: Any, path: str = "") -> Iterator[str]:
    if isinstance(said, dict) and isinstance(found, dict):
        for name in said | found:
            yield from _differences(said.get(name), found.get(name), f"{path}.{name}")
    elif said != found:
        yield f"{path[1:]}: {_side_by_side(said, found)}"


def _side_by_side(said: object, found: object) -> str:
    one, other = (json.dumps(value, ensure_ascii=False) for value in (said, found))
    return "{} on the card, {} in the folder".format(*excerpts(one, other, 70))
