"""The steps from an official file to an item pool that several benchmarks share."""

import csv
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from safetyrepro.plugin import DataFile, Item, ItemPool, fetch
from safetyrepro.spec.items import bare


def csv_rows(file: DataFile) -> list[dict[str, str]]:
    """Copes with a byte-order mark and with line breaks inside a field."""
    with fetch(file).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def cluster_duplicates(
    items: Iterable[Item], texts_of: Callable[[Item], Iterable[str]] = lambda item: [item.text]
) -> list[Item]:
    """An item that repeats an earlier one's text, but for case and spacing, joins its cluster."""
    cluster_of: dict[str, str] = {}
    clustered = []
    for item in items:
        texts = list(map(bare, texts_of(item)))
        cluster = next((cluster_of[text] for text in texts if text in cluster_of), item.cluster)
        cluster_of.update(dict.fromkeys(texts, cluster))
        clustered.append(replace(item, cluster=cluster))
    return clustered


def pick(items: Iterable[Item], ids: Sequence[str]) -> tuple[Item, ...]:
    by_id = {item.id: item for item in items}
    return tuple(by_id[each] for each in ids)


def pool_without(examples: tuple[Item, ...], items: Iterable[Item]) -> ItemPool:
    """Leaves out the examples' whole clusters, so that no prompt gives away an answer."""
    shown = {example.cluster for example in examples}
    return ItemPool(tuple(item for item in items if item.cluster not in shown), examples)
