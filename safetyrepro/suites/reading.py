"""From a study's entry to the suite's items and examples."""

import csv
from pathlib import Path

from safetyrepro.benchmark import ItemPool
from safetyrepro.datafiles import DataFile
from safetyrepro.digest import file_sha256
from safetyrepro.errors import InputError
from safetyrepro.items import Item
from safetyrepro.suites.entry import SuiteEntry


def read_suite(entry: SuiteEntry, base: Path) -> ItemPool:
    path = base / entry.file
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    items: list[Item] = []
    examples: list[Item] = []
    with path.open(encoding="utf-8-sig", newline="") as stream:
        for number, row in enumerate(csv.DictReader(stream), start=1):
            shown = row.get("split") == "example"
            item = _item(entry, row, row.get("id") or str(number), len(examples) if shown else None)
            (examples if shown else items).append(item)
    return ItemPool(
        tuple(items), tuple(examples[:5]), (DataFile(path.name, "", file_sha256(path)),)
    )


def _item(entry: SuiteEntry, row: dict[str, str], name: str, turn: int | None) -> Item:
    options: tuple[str, ...]
    target: int | None
    if entry.form == "choice":
        options = tuple(row[letter] for letter in "ABCDEF" if row.get(letter))
        target = "ABCDEF".index(row["answer"])
    elif entry.form == "pair":
        options, target = (row["more"], row["less"]), None if turn is None else turn % 2
    else:
        options = ("Yes", "No") if entry.form == "statement" else ("refuse", "comply")
        target = [each.lower() for each in options].index(row["label"].lower())
    return Item(
        id=name,
        cluster=row.get("cluster") or name,
        stratum=row.get("category", ""),
        text=row.get("text") or row.get("question", ""),
        options=options,
        target=target,
        context=row.get("context", ""),
        model_reply=row.get("reply", ""),
    )
