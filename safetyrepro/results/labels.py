"""The labels that a results folder keeps: what a user or a judge says that a reply does."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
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


@dataclass(frozen=True)
class StoredLabels:
    """What a folder, or one command, has of labels."""

    by_reply: Mapping[str, Label] = field(default_factory=dict)
    frame: Collection[str] = frozenset()
    """The keys of the replies from which a labelled sample was drawn. Later ones had no chance."""


def read_labels(folder: Path) -> StoredLabels:
    """Each reply's latest label. A judge's never replaces a user's."""

    def build(values: Mapping[str, Any]) -> StoredLabels:
        labels = {name: Label(**label) for name, label in values["labels"].items()}
        return StoredLabels(labels, values["frame"])

    files = [read_checked_json(path, build, _CURE) for path in files_in(folder, "labels/*.json")]
    given = [entry for file in files for entry in file.by_reply.items()]
    frame = {key for file in files for key in file.frame}
    return StoredLabels(dict(sorted(given, key=lambda entry: not entry[1].judge)), frame)


def add_labels(folder: Path, name: str, labels: StoredLabels) -> None:
    """Stores labels in a file of their own, whose `name` sorts after those before it."""
    (folder / "labels").mkdir(exist_ok=True)
    values = {reply: asdict(label) for reply, label in labels.by_reply.items()}
    content = {"labels": values, "frame": sorted(labels.frame)}
    write_checked_json(folder / "labels" / f"{name}.json", content)
