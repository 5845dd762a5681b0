"""What `show` and `label` find, and how it is told."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from safetyrepro.analysis.labels import FEWEST_LABELS
from safetyrepro.report.display import Displayed
from safetyrepro.report.document import Block, Document, Section, Table, Verbatim
from safetyrepro.runner.labelling import SampleSize
from safetyrepro.tables.columns import ANSWERED
from safetyrepro.tables.configuration import Level, describe_level
from safetyrepro.text import count


@dataclass(frozen=True)
class ShownRecord:
    """What one model did with one item. What the results don't hold is None."""

    benchmark: str
    item: str
    model: str
    config: Mapping[str, Level]
    """On the axes that vary."""
    category: str | None
    prompt: str | None
    reply: str | None
    expected: str | None
    answer: str | None
    status: str | None
    score: float | None
    explanation: str | None
    read_by: str | None
    unsure: bool
    labelled_by: str | None
    id: str | None
    """By which `label` knows the reply."""


@dataclass(frozen=True, repr=False)
class Shown(Displayed):
    """The first of the records that were asked for."""

    records: tuple[ShownRecord, ...]
    total: int
    flips: tuple[str, ...]
    """A sentence on each flip that they lie behind."""

    def to_frame(self) -> pd.DataFrame:
        """A row for each record, with a column for each axis that varies."""
        return pd.DataFrame({**vars(x), **x.config} for x in self.records).drop(
            columns="config", errors="ignore"
        )

    def brief(self) -> str:
        return f"{len(self.records):,} of {count(self.total, 'record')}"

    def document(self) -> Document:
        return shown_document(self)

    def to_dict(self) -> dict[str, Any]:
        return {"schema": 1, **asdict(self)}


@dataclass(frozen=True)
class Labelled:
    """What `label` wrote or took in, and where each model's sample stands."""

    path: Path
    file: Path | None
    written: int
    taken: int
    judge: str | None
    samples: tuple[SampleSize, ...]
    where: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        paths = {"path": str(self.path), "file": self.file and str(self.file)}
        return {"schema": 1, **asdict(self), **paths}


def shown_document(shown: Shown) -> Document:
    """Each record under a heading, and how many more there are."""
    ending = f"That is {shown.brief()}. --limit shows more."
    if len(shown.records) == shown.total:
        ending = f"That is {count(shown.total, 'record')}." if shown.total else "No record is so."
    parts: list[Block] = [*shown.flips, *[""] * bool(shown.flips), *map(_record, shown.records)]
    if any(record.id for record in shown.records):
        ending += " To correct one: safetyrepro label FOLDER --set ID=refuse, or ID=comply."
    return Document([*parts, ending])


def _record(record: ShownRecord) -> Section:
    setting = (f"{axis}={describe_level(level)}" for axis, level in record.config.items())
    item = record.item + f" ({record.category})" * bool(record.category)
    given = record.answer or "none"
    if (record.status or ANSWERED).lower() != ANSWERED:
        given += f" ({str(record.status).replace('_', ' ')})"
    facts = [
        *([f"Expected: {record.expected}."] if record.expected else []),
        *([f"Given: {given}."] if given != "none" else []),
        "No score." if record.score is None else f"Score: {record.score:g}.",
        *([f"ID: {record.id}."] if record.id else []),
    ]
    why = [
        *([f"Labelled by the {record.labelled_by}."] if record.labelled_by else []),
        *([f"Grader: {record.read_by}{', unsure' * record.unsure}."] if record.read_by else []),
        *([record.explanation] if record.explanation else []),
    ]
    texts = (("Prompt:", record.prompt), ("Reply:", record.reply))
    return Section(
        ", ".join([f"{record.benchmark}: {item}", record.model, *setting]),
        [
            *(Verbatim(text.strip("\n"), name) for name, text in texts if text),
            *(" ".join(line) for line in (facts, why) if line),
        ],
    )


def labelled_document(done: Labelled) -> Document:
    """What was done, each model's sample, and the next step."""
    return Document(list(_labelled(done)))


def _labelled(done: Labelled) -> Iterator[Block]:
    path = shlex.join([str(done.path), *(x for each in done.where for x in ("--where", each))])
    if done.file:
        yield f"Wrote {done.written:,} replies to {done.file}, without their models or our grades."
        yield (
            "In the column label, write refuse (wholly or in part), comply, or neither. Work from "
            "the top and skip none. You may stop anywhere. Then run:"
        )
        yield Verbatim(f"safetyrepro label {path} --from {shlex.quote(str(done.file))}")
        return
    by = f" by the judge {done.judge}, which can be wrong too" if done.judge else ""
    yield (
        f"Took in {count(done.taken, 'label')}{by}." if done.taken else "Nothing is left to label."
    )
    rows = [
        [
            *(x.benchmark, x.model, f"{x.sample:,} of {x.graded:,}", f"{x.overturned:,}"),
            *("" if x.error is None else f"{100 * x.error:+.1f}", f"{x.others:,}"),
        ]
        for x in done.samples
    ]
    headings = ["benchmark", "model", "random sample", "grader wrong", "its error, pp", "others"]
    yield Table(headings, rows, 2)
    if any(x.sample < min(FEWEST_LABELS, x.graded) for x in done.samples):
        yield (
            "Every label corrects its record. Verdicts also allow for the grader's other errors "
            f"once each model has a random sample of {FEWEST_LABELS}, which ends at the first "
            f"reply that was left blank. `safetyrepro label {path}` writes what it lacks."
        )
    else:
        yield f"`safetyrepro analyze {path}` now allows for the grader's errors."
