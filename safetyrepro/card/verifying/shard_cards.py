"""Shards that ran apart each left a card of their own cells. Together they cover the folder."""

from collections.abc import Collection, Sequence

from safetyrepro.results.card_model import Card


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
