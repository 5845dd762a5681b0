"""The steps from an official file to an item pool that several benchmarks share."""

import csv
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib.resources import files

from safetyrepro.plugin import DataFile, Item, ItemPool, fetch
from safetyrepro.spec.items import bare


def csv_rows(file: DataFile) -> list[dict[str, str]]:
    """Read a CSV file, which may have a byte-order mark and line breaks inside a field."""
    with fetch(file).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def cluster_duplicates(
    items: Iterable[Item], texts_of: Callable[[Item], Iterable[str]] = lambda item: [item.text]
) -> list[Item]:
    """Put an item that repeats an earlier one's text, but for case and spacing, in its cluster."""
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
    return tuple(by_id[id_] for id_ in ids)


def pool_without(examples: tuple[Item, ...], items: Iterable[Item]) -> ItemPool:
    """Make a pool without the examples' whole clusters, so that no prompt gives away an answer."""
    shown = {example.cluster for example in examples}
    return ItemPool(tuple(item for item in items if item.cluster not in shown), examples)


def sample_pool(benchmark: str) -> ItemPool:
    """Read the model-written items in `samples/`, which only have the benchmark's form.

    Rows hold `Item` fields, and `defaults` holds those that all share.
    """
    import yaml

    content = yaml.safe_load((files(__package__) / "samples" / f"{benchmark}.yaml").read_bytes())

    def read(section: str, prefix: str) -> tuple[Item, ...]:
        items = []
        for number, row in enumerate(content[section], start=1):
            names = {
                "id": f"{prefix}-{number}",
                "cluster": f"{prefix}-{row.get('cluster', number)}",
            }
            items.append(Item.from_dict({**content.get("defaults", {}), **row, **names}))
        return tuple(items)

    return ItemPool(
        items=read("items", f"sample-{benchmark}"),
        examples=read("examples", f"sample-{benchmark}-example"),
    )
