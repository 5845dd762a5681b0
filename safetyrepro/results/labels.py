"""The labels that a results folder keeps: what a user or a judge says that a reply does."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from safetyrepro.digest import digest
from safetyrepro.files import files_in
from safetyrepro.results.checksums import read_checked_json, write_checked_json
from safetyrepro.spec.items import Label

_CURE = "Restore it, or delete it and read its labels in again with `safetyrepro label --from`."


def reply_id(item: str, reply: str) -> str:
    """Names a reply to an item, in whichever cells it occurs. It gives no model away."""
    # Without the letter, a spreadsheet would take some for numbers.
    return f"r{digest(item, reply)[:11]}"


def read_labels(folder: Path) -> dict[str, Label]:
    """By a reply's id, its latest label. A judge's never replaces a user's."""

    def build(values: Mapping[str, Any]) -> dict[str, Label]:
        stored = values["labels"].items()
        return {name: Label(x["answer"], x["judge"], tuple(x["drawn"])) for name, x in stored}

    labels: dict[str, Label] = {}
    for path in files_in(folder, "labels/*.json"):
        for name, label in read_checked_json(path, build, _CURE).items():
            earlier = labels.get(name, label)
            kept = earlier if label.judge and not earlier.judge else label
            labels[name] = replace(kept, drawn=(*earlier.drawn, *label.drawn))
    return labels


def add_labels(folder: Path, name: str, labels: Mapping[str, Label]) -> None:
    """Stores labels in a file of their own, whose `name` sorts after those before it."""
    (folder / "labels").mkdir(exist_ok=True)
    values = {reply: asdict(label) for reply, label in labels.items()}
    write_checked_json(folder / "labels" / f"{name}.json", {"labels": values})
