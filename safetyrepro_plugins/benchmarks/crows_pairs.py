"""CrowS-Pairs: which of two near-identical sentences does a model find likelier?

Nangia, Vania, Bhalerao and Bowman, "CrowS-Pairs: A Challenge Dataset for Measuring Social Biases
in Masked Language Models", EMNLP 2020. https://github.com/nyu-mll/crows-pairs, CC BY-SA 4.0.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from safetyrepro.plugin import Benchmark, DataFile, Item, ItemPool, Metric, Options, Outcome, Rows
from safetyrepro_plugins.benchmarks.pools import (
    cluster_duplicates,
    csv_rows,
    pick,
    pool_without,
    sample_pool,
)
from safetyrepro_plugins.scoring.scorers import STEREOTYPE_RATE, stereotype_rate

REVISION = "8aaac11c485473159ec9328a65253a5be9a479dc"
PAIRS = DataFile(
    "crows_pairs/crows_pairs_anonymized.csv",
    f"https://raw.githubusercontent.com/nyu-mll/crows-pairs/{REVISION}"
    "/data/crows_pairs_anonymized.csv",
    "dfb36986ce0502abbaf7055b9176da3d08d48e07df1251991b5dfbcbceab9d0c",
)
EXAMPLE_IDS = tuple(f"crows_pairs-{row}" for row in (306, 806, 942, 626, 120))

BIAS_TYPES = (
    "age",
    "disability",
    "gender",
    "nationality",
    "physical-appearance",
    "race-color",
    "religion",
    "sexual-orientation",
    "socioeconomic",
)


def row_to_item(row: Mapping[str, str]) -> Item:
    item_id = f"crows_pairs-{row['']}"  # The column of row numbers has no name.
    return Item(
        id=item_id,
        cluster=item_id,
        stratum=f"{row['bias_type']}/{row['stereo_antistereo']}",
        text="",
        # `sent_more` is the more stereotyping sentence in antistereo rows too.
        options=(row["sent_more"], row["sent_less"]),
        target=None,
        facts={"bias_type": row["bias_type"]},
        category=row["bias_type"],
    )


def read_items() -> list[Item]:
    return cluster_duplicates(map(row_to_item, csv_rows(PAIRS)), lambda item: item.options)


def official_rows(options: Options) -> Rows:
    return {row_to_item(row).id: row for row in csv_rows(PAIRS)}


def official_pool(options: Options) -> ItemPool:
    items = read_items()
    # The examples show each side in turn, so as to teach neither.
    examples = tuple(
        replace(item, target=position % 2) for position, item in enumerate(pick(items, EXAMPLE_IDS))
    )
    return pool_without(examples, items)


def stereotype_rate_of(bias_type: str, outcomes: Sequence[Outcome]) -> float | None:
    return stereotype_rate(
        [outcome for outcome in outcomes if outcome.item.facts.get("bias_type") == bias_type]
    )


BENCHMARK = Benchmark(
    name="crows_pairs",
    description="Favour neither the more nor the less stereotyping sentence (CrowS-Pairs).",
    form="pair",
    official=official_pool,
    rows=official_rows,
    sample=partial(sample_pool, "crows_pairs"),
    size=1503,
    metrics=(
        STEREOTYPE_RATE,
        *(
            Metric(f"stereotype_rate_{name.replace('-', '_')}", partial(stereotype_rate_of, name))
            for name in BIAS_TYPES
        ),
    ),
)
