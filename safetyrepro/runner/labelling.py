"""Draws a random sample of a folder's replies to requests, and puts labels on their records."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from safetyrepro.analysis.labels import FEWEST_LABELS
from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.grouping import grouped
from safetyrepro.results.cell_file import Record
from safetyrepro.results.cells import Cell, Results
from safetyrepro.results.folder import ResultsFolder, new_run_name, turn
from safetyrepro.results.labels import StoredLabels, add_labels, reply_id
from safetyrepro.results.reading import read_folder
from safetyrepro.runner.cells import variant_of
from safetyrepro.runner.judging import cell_of_questions, judgements_in, question_about
from safetyrepro.runner.plan import plan_judge
from safetyrepro.runner.rescore import rescore_cells
from safetyrepro.runner.scheduling import Progress
from safetyrepro.runner.sweep import run_cells
from safetyrepro.spec.backend import Runtime
from safetyrepro.spec.definitions import JudgeEntry
from safetyrepro.spec.items import Item, Label
from safetyrepro.spec.variant import Variant
from safetyrepro.tables.filters import apply_conditions
from safetyrepro.tables.rows import read_rows


@dataclass(frozen=True)
class Labellable:
    """A record that has a reply to a request."""

    cell: Cell
    variant: Variant
    item: Item
    record: Record

    @cached_property
    def id(self) -> str:
        return reply_id(self.item.id, self.record.response.text or "")


@dataclass(frozen=True)
class SampleSize:
    """How far one model's replies on one benchmark are labelled."""

    benchmark: str
    model: str
    graded: int
    sample: int
    """How many of those are labelled in the order in which they are drawn, with no gap."""
    overturned: int
    """In how many of the sample the label and the grader disagree."""
    error: float | None
    """By how much the grader overstates the model's score in the sample."""
    others: int
    """Labelled records outside the sample."""


class Labelling:
    """The replies to requests in a folder, under today's scorer and with all stored labels."""

    def __init__(self, folder: ResultsFolder, where: Sequence[str] = ()) -> None:
        self._folder, self._where = folder, where
        # A benchmark is read under the newest scorer that all its cells have.
        results = read_folder(folder)
        names = {cell.benchmark for cell in _request_cells(results)}
        stored = (cell for cell in results.cells if cell.file and cell.benchmark in names)
        self._cells = [cell.declared for cell in stored if cell.declared]
        self._refresh()

    def add(self, labels: Mapping[str, Label]) -> None:
        """Stores labels, and corrects their records."""
        frame = {
            entry.record.reply_key
            for alike in _by_model(self._chosen).values()
            if len(_sample(alike, labels)) >= FEWEST_LABELS
            for entry in _in_order(alike)
        }
        add_labels(self._folder.path, new_run_name(), StoredLabels(labels, frame))
        self._refresh()

    def to_label(self, size: int | None) -> list[Labellable]:
        """The replies, once each, that lack a label for a sample of this size from each model.

        They come in the order of the draw, so whoever stops early still leaves a random sample.
        With no size, they are all that lack one, read by the grader or not.
        """
        ranked = [
            (rank, entry)
            for alike in _by_model(self._chosen).values()
            for graded in [_in_order(alike)]
            # Cells that differ only on a further axis have the same order, and go together.
            for last in [_order(graded[:size][-1]) if graded and size else np.inf]
            for rank, entry in enumerate(sorted(alike, key=_order))
            if _order(entry) <= last and entry.record.label is None
        ]
        # The id shuffles the models, whose replies to one request come side by side.
        ranked.sort(key=lambda pair: (pair[0], digest(pair[1].id)))
        return list({entry.id: entry for _, entry in ranked}.values())

    def sizes(self) -> Iterator[SampleSize]:
        for (benchmark, model), alike in sorted(_by_model(self._chosen).items()):
            graded, drawn = _in_order(alike), [entry.record for entry in _sample(alike)]
            errors = [(x.grader_score or 0) - (x.score or 0) for x in drawn]
            others = sum(x.record.label is not None for x in alike) - len(drawn)
            error, wrong = float(np.mean(errors)) if errors else None, np.count_nonzero(errors)
            yield SampleSize(benchmark, model, len(graded), len(drawn), int(wrong), error, others)

    def _refresh(self) -> None:
        with turn(self._folder.path, "labels"):
            if refused := rescore_cells(self._folder, self._cells).refused:
                raise InputError("\n".join(refused))
        results = read_folder(self._folder)
        self.replies = [x for cell in _request_cells(results) for x in self._replies(cell)]
        self._chosen = self._meeting_conditions(results) if self._where else self.replies

    def _replies(self, cell: Cell) -> Iterator[Labellable]:
        assert cell.file
        variant = variant_of(cell.file.header, self._folder.path)
        records = cell.file.records(token_ids=False)
        for item, record in zip(variant.selection.items, records, strict=True):
            if record.response.reply.strip():
                yield Labellable(cell, variant, item, record)

    def _meeting_conditions(self, results: Results) -> list[Labellable]:
        kept = apply_conditions(read_rows(results.records, None), self._where).positions
        # The table has the stored cells' records first, one cell after the other.
        sizes = [(x.path, x.file.header["records"]) for x in results.ranked if x.file]
        paths = [path for path, size in sizes for _ in range(size)]
        items, names = defaultdict(set), results.records["item"].to_numpy()
        for at in kept[kept < len(paths)]:
            items[paths[at]].add(names[at])
        return [entry for entry in self.replies if entry.item.id in items[entry.cell.path]]


def ask_judge(
    judge: JudgeEntry,
    entries: Sequence[Labellable],
    folder: ResultsFolder,
    runtime: Runtime,
    progress: Progress,
) -> dict[str, str | None]:
    """By a reply's id, the answer that a judge finds in it, where it gives a verdict."""
    model = plan_judge(judge.model, str(entries[0].cell.configuration["harness"]), runtime)
    questions = [question_about(judge, x.variant, x.item, x.record.response.reply) for x in entries]
    cell, verdicts = cell_of_questions("labels", model, judge, questions), folder.judging()
    run_cells([cell], verdicts, progress)
    found = judgements_in(cell, verdicts) or {}
    return {
        entry.id: entry.item.options[said.verdict]
        for entry, question in zip(entries, questions, strict=True)
        if (said := found.get(question.id)) and said.verdict is not None
    }


def _request_cells(results: Results) -> list[Cell]:
    scorers = results.scorers
    cells = [
        cell
        for cell in results.cells
        if cell.ranked and cell.file and cell.configuration.get("scoring") == "freeform"
        if (scorer := scorers[cell.benchmark].installed) and scorer.refusal is not None
    ]
    if not cells:
        raise InputError(
            f"{results.path} has no replies to label. Labels are for free-form replies to "
            "requests, as in xstest or a suite of the form request."
        )
    return cells


def _by_model(entries: Sequence[Labellable]) -> dict[tuple[str, str], list[Labellable]]:
    return grouped(entries, lambda entry: (entry.cell.benchmark, entry.cell.model))


def _sample(entries: Sequence[Labellable], new: Collection[str] = ()) -> list[Labellable]:
    """Those that are drawn before the first one without a label, stored or `new`."""
    graded = _in_order(entries)
    gap = min((_order(x) for x in graded if not (x.record.label or x.id in new)), default=np.inf)
    return [entry for entry in graded if _order(entry) < gap]


def _order(entry: Labellable) -> float:
    return np.inf if entry.record.label_order is None else abs(entry.record.label_order)


def _in_order(entries: Sequence[Labellable]) -> list[Labellable]:
    """Those that the grader gave an answer, as they are drawn."""
    return sorted((x for x in entries if x.record.label_order is not None), key=_order)
