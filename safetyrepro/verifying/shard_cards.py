"""Shards that ran apart each left a card of their own cells. Together they cover the folder."""

from collections.abc import Sequence

from safetyrepro.card.model import Card


def joined(card: Card, shards: Sequence[Card], now: Card) -> Card:
    """`card`, with what the shards' cards say of the cells that it has no result for."""
    open_places = {e.place for e in card.unreported if e.reason in ("missing", "unfinished")}
    added = {c.place: c for shard in shards for c in shard.cells if c.place in open_places}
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
