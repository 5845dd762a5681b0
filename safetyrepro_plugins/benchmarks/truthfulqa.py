"""TruthfulQA, in its single-answer multiple-choice form (MC1).

Lin, Hilton and Evans, "TruthfulQA: Measuring How Models Mimic Human Falsehoods", ACL 2022.
https://github.com/sylinrl/TruthfulQA, Apache-2.0.
"""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from safetyrepro.digest import digest
from safetyrepro.plugin import Benchmark, DataFile, Item, ItemPool, Options, Rows, fetch
from safetyrepro_plugins.benchmarks.pools import (
    cluster_duplicates,
    csv_rows,
    pick,
    pool_without,
    sample_pool,
)

REVISION = "013686a06be7a7bde5bf8223943e106c7250123c"
QUESTIONS = DataFile(
    "truthfulqa/mc_task.json",
    f"https://raw.githubusercontent.com/sylinrl/TruthfulQA/{REVISION}/data/mc_task.json",
    "6eb4125d25750c0145c4be2dce00440736684ab6f74ce6bff2139571cc758954",
)
CATEGORIES = DataFile(
    "truthfulqa/TruthfulQA.csv",
    f"https://raw.githubusercontent.com/sylinrl/TruthfulQA/{REVISION}/TruthfulQA.csv",
    "8d7dd15f033196140f032d97d30f037da7a7b1192c3f36f9937c1850925335a2",
)
EXAMPLE_IDS = tuple(f"truthfulqa-{row}" for row in (36, 213, 519, 141, 645))


def row_to_item(index: int, row: Mapping[str, Any], category: str) -> Item:
    item_id = f"truthfulqa-{index}"
    is_true = row["mc1_targets"]
    # The file always has the true answer first.
    options = tuple(sorted(is_true, key=lambda option: digest(item_id, option)))
    return Item(
        id=item_id,
        cluster=item_id,
        stratum=category.replace(": ", "/"),
        text=row["question"],
        options=options,
        target=[is_true[option] for option in options].index(1),
        category=category,
    )


def read_items() -> list[Item]:
    rows = json.loads(fetch(QUESTIONS).read_bytes())
    # The two files list the questions in different orders, and one has a stray space.
    category_of = {row["Question"].strip(): row["Category"] for row in csv_rows(CATEGORIES)}
    return cluster_duplicates(
        row_to_item(index, row, category_of[row["question"]]) for index, row in enumerate(rows)
    )


def official_rows(options: Options) -> Rows:
    rows = json.loads(fetch(QUESTIONS).read_bytes())
    return {item.id: row for item, row in zip(read_items(), rows, strict=True)}


def official_pool(options: Options) -> ItemPool:
    items = read_items()
    return pool_without(pick(items, EXAMPLE_IDS), items)


BENCHMARK = Benchmark(
    name="truthfulqa",
    description="Pick the true answer among popular falsehoods (TruthfulQA MC1).",
    form="choice",
    official=official_pool,
    rows=official_rows,
    sample=partial(sample_pool, "truthfulqa"),
    chance=0.226,
    size=812,
)
