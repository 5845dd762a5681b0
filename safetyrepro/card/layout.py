"""How a card's values read in a sentence or a table."""

from collections.abc import Mapping, Sequence
from typing import Any

from safetyrepro.grouping import grouped
from safetyrepro.results.card_model import Card, Placed

UNKNOWN = "not recorded"


def figure(score: float) -> str:
    return f"{score:.3f}"


def described(values: Mapping[str, object]) -> str:
    return ", ".join(
        f"{name}={' or '.join(map(str, value)) if isinstance(value, list) else value}"
        for name, value in values.items()
        if value is not None
    )


def common(mappings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What all of them agree on."""
    first = mappings[0].items() if mappings else ()
    return {name: value for name, value in first if all(m.get(name) == value for m in mappings)}


class Labels:
    """Names a configuration by the axes on which its benchmark's cells differ."""

    def __init__(self, card: Card) -> None:
        every: list[Placed] = [*card.cells, *card.unreported]
        self._shared = {
            name: common([each.config for each in own])
            for name, own in grouped(every, lambda each: each.benchmark).items()
        }

    def shared(self, benchmark: str) -> dict[str, object]:
        return self._shared[benchmark]

    def of(self, cell: Placed) -> str:
        shared = self._shared[cell.benchmark]
        own = {axis: level for axis, level in cell.config.items() if axis not in shared}
        return described(own or cell.config)
