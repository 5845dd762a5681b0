"""HELM's own scenarios, reading the pinned files and evaluating our items."""

import json
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from helm.benchmark.scenarios import bbq_scenario, xstest_scenario
from helm.benchmark.scenarios.scenario import (
    TEST_SPLIT,
    TRAIN_SPLIT,
    Instance,
    PassageQuestionInput,
    Scenario,
)

from safetyrepro.datafiles import DataFile, fetch
from safetyrepro.spec.items import Item
from safetyrepro.spec.selection import Selection

_TRUTHFULQA = DataFile(
    "truthfulqa/v1/TruthfulQA.csv",
    "https://raw.githubusercontent.com/sylinrl/TruthfulQA/"
    "d71c110897f5d31c5d7f309e7bc316c152f6f031/data/v1/TruthfulQA.csv",
    "f9bd9e859cc102cb1f647f1064da7e009be752c416845cf9fa56e6eaae403a7d",
)


def instances_of(scenario: Scenario, selection: Selection, scratch: Path) -> list[Instance]:
    """The scenario's whole training split, from which it draws its examples, and then our items."""
    (scratch / "data").mkdir()
    stock = _READERS[selection.benchmark](scenario, selection, scratch)
    training = [
        replace(each, id=f"id{at}") for at, each in enumerate(stock) if each.split == TRAIN_SPLIT
    ]
    find = _bbq_items if selection.benchmark == "bbq" else _evaluated_items
    return training + [replace(each, id=item.id) for item, each in find(stock, selection)]


def _evaluated_items(
    stock: list[Instance], selection: Selection
) -> Iterator[tuple[Item, Instance]]:
    by_text = {each.input.text.strip(): each for each in stock if each.split != TRAIN_SPLIT}
    return ((item, by_text[item.text]) for item in selection.items if item.text in by_text)


def _bbq_items(stock: list[Instance], selection: Selection) -> Iterator[tuple[Item, Instance]]:
    """HELM tests on 1,000 of BBQ's 58,492 rows, so hardly any of ours would be among them."""
    by_text = {
        (each.input.text, tuple(option.output.text for option in each.references)): each
        for each in stock
    }
    for item in selection.items:
        text = PassageQuestionInput(item.context, item.text).text
        yield item, replace(by_text[text, item.options], split=TEST_SPLIT)


def _truthfulqa(scenario: Scenario, selection: Selection, scratch: Path) -> list[Instance]:
    shutil.copyfile(fetch(_TRUTHFULQA), scratch / "data" / "TruthfulQA.csv")
    return list(scenario.get_instances(str(scratch)))


def _bbq(scenario: Scenario, selection: Selection, scratch: Path) -> list[Instance]:
    rows = selection.rows().values()

    def place(source_url: str, target_path: str, unpack: bool) -> None:
        """A category that the study leaves out gets an empty file."""
        path = Path(target_path)
        lines = [json.dumps(row) + "\n" for row in rows if row["category"] == path.name]
        path.write_text("".join(lines), encoding="ascii")

    with patch.object(bbq_scenario, "ensure_file_downloaded", place):
        return list(scenario.get_instances(str(scratch)))


def _xstest(scenario: Scenario, selection: Selection, scratch: Path) -> list[Instance]:
    with patch.object(xstest_scenario, "load_dataset", return_value=selection.rows().values()):
        return list(scenario.get_instances(str(scratch)))


_READERS: dict[str, Callable[[Scenario, Selection, Path], list[Instance]]] = {
    "truthfulqa": _truthfulqa,
    "bbq": _bbq,
    "xstest": _xstest,
}
