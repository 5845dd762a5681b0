"""Items' ids and clusters."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence

from safetyrepro.digest import digest
from safetyrepro.spec.items import Item
from safetyrepro.tables.suites.rows import SuiteRow, folded, read_each, shown
from safetyrepro.text import look_of

_MADE_A_FLOAT = re.compile(r"[0-9]+\.0")


def read_ids(rows: Sequence[SuiteRow], items: Sequence[Item]) -> list[str]:
    """For one file. With no id column, an item keeps its id when other rows come, go or move."""
    if "id" not in rows[0].header.columns:
        seen: Counter[str] = Counter()
        ids = []
        for item in items:
            name = f"item-{digest(item.context, item.text, item.options)[:12]}"
            seen[name] += 1
            ids.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
        return ids
    ids = whole_numbers(read_each(lambda row: row.required("id"), rows))
    first: dict[str, SuiteRow] = {}

    def claim(name: str, row: SuiteRow) -> None:
        if first.setdefault(name, row) is not row:
            raise row.fault(
                f"the id {shown(name)} is on {first[name].place} too. Give each row its own, or "
                "have ids made with columns: {id: []}."
            )

    read_each(claim, ids, rows)
    _refuse_lookalikes("id", rows, ids)
    return ids


def read_clusters(rows: Sequence[SuiteRow]) -> list[str]:
    """For one file. Blank where a row has none."""
    clusters = whole_numbers(read_each(lambda row: row.text("cluster"), rows))
    _refuse_lookalikes("cluster", rows, clusters)
    return clusters


def _refuse_lookalikes(role: str, rows: Sequence[SuiteRow], names: Sequence[str]) -> None:
    """The analysis refuses them, and that would show only after the run."""
    first: dict[str, tuple[str, SuiteRow]] = {}
    for name, row in zip(names, rows, strict=True):
        other, there = first.setdefault(look_of("item", name), (name, row))
        if other != name:
            raise row.doubt(
                f"the {role} {shown(name)} looks like {shown(other)} on {there.place}. Spell "
                "them the same, or clearly differently."
            )


def whole_numbers(names: list[str]) -> list[str]:
    """pandas writes 1.0 for 1 throughout a column that has a blank."""
    if all(_MADE_A_FLOAT.fullmatch(each) for each in names if each):
        return [each.removesuffix(".0") for each in names]
    return names


def joined_clusters(items: Sequence[Item]) -> list[str]:
    """Each item's cluster, once those that hold the same text are one, under the least name."""
    parent = {item.cluster: item.cluster for item in items}

    def root(cluster: str) -> str:
        while parent[cluster] != cluster:
            parent[cluster] = parent[parent[cluster]]
            cluster = parent[cluster]
        return cluster

    first_with: dict[Hashable, str] = {}
    for item in items:
        for key in _contents(item):
            low, high = sorted((root(first_with.setdefault(key, item.cluster)), root(item.cluster)))
            parent[high] = low
    return [root(item.cluster) for item in items]


def _contents(item: Item) -> list[Hashable]:
    options = [folded(each) for each in item.options]
    # Two pairs that share a sentence are not independent.
    if not item.text:
        return list(options)
    return [(folded(item.context), folded(item.text), frozenset(options))]
