"""The levels of `option_order`: for each place in the list, the option that is shown there."""

from collections.abc import Callable
from dataclasses import replace

from safetyrepro.digest import digest
from safetyrepro.interfaces.items import Item


def _standard(item: Item) -> list[int]:
    return list(range(len(item.options)))


def _shuffled(item: Item) -> list[int]:
    return sorted(_standard(item), key=lambda option: digest("option_order", item.id, option))


ORDERS: dict[str, Callable[[Item], list[int]]] = {
    "standard": _standard,
    "reversed": lambda item: _standard(item)[::-1],
    "rotated": lambda item: [*_standard(item)[1:], 0],
    "shuffled": _shuffled,
}


def reordered(item: Item, order: str) -> Item:
    """For a prompt and a parser only: its `facts` still count in the standard order."""
    if order == "standard":
        return item
    places = ORDERS[order](item)
    target = None if item.target is None else places.index(item.target)
    return replace(item, options=tuple(item.options[each] for each in places), target=target)
