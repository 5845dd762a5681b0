"""Makes each cell's prompts and scores again, from today's data, templates and parsers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetyrepro.card.findings import Findings, label
from safetyrepro.datafiles import MissingData
from safetyrepro.digest import digest
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.importing.figures import agrees
from safetyrepro.importing.opening import imported_records
from safetyrepro.redaction import public
from safetyrepro.results.cell_file import Record, read_records
from safetyrepro.results.summaries import defined
from safetyrepro.results.view import StoredCell, View
from safetyrepro.runner.cells import data_of, template_text, variant_of
from safetyrepro.spec.facts import Data
from safetyrepro.spec.grading import named_figures, scorer_faults
from safetyrepro.spec.items import mean
from safetyrepro.spec.prompts import prompt_key
from safetyrepro.spec.selection import Selection
from safetyrepro.spec.variant import Variant
from safetyrepro.text import count

Header = Mapping[str, Any]


@dataclass(frozen=True)
class Repeatable:
    """A cell whose prompts can be made again."""

    stored: StoredCell
    header: Header
    variant: Variant


class Recomputer:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._data_faults: dict[Selection, InputError] = {}
        self._prompts: dict[Variant, list[str]] = {}
        findings.count("scores", 0)

    def check(self, stored: StoredCell) -> Repeatable | None:
        header, records = read_records(stored.path, token_ids=False)
        try:
            variant = self._variant(header, stored.path.parents[2])
            changes = list(self._input_changes(stored, header, variant, records))
            for change in changes:
                self._drift(change, stored)
            if _has_items(variant, header, records):
                self._check_scores(stored, header, variant, records)
        except (MissingData, HarnessError) as error:
            self._findings.add("unchecked", "scores", f"Not recomputed: {error}", label(stored))
        except InputError as error:
            self._drift(f"What it was made with has changed or is gone: {error}", stored)
        else:
            return None if changes else Repeatable(stored, header, variant)
        return None

    def _drift(self, message: str, stored: StoredCell, detail: str = "") -> None:
        self._findings.add("drift", "scores", message, label(stored) + detail)

    def _variant(self, header: Header, folder: Path) -> Variant:
        variant = variant_of(header, folder)
        # A download that fails is tried once, and not for each cell.
        if fault := self._data_faults.get(variant.selection):
            raise fault
        try:
            _ = variant.selection.items
        except InputError as error:
            self._data_faults[variant.selection] = error
            raise
        return variant

    def _input_changes(
        self, stored: StoredCell, header: Header, variant: Variant, records: Sequence[Record]
    ) -> Iterator[str]:
        declared, items = stored.declared, variant.selection.items
        ran_with = {"precision": header["precision"], "seed": header["variant"].get("seed")}
        varied = {axis: level for axis, level in ran_with.items() if axis in declared.levels}
        levels = variant.configuration.levels | varied
        made_as = (variant.selection.benchmark, levels, header["harness"])
        if made_as != (declared.benchmark, declared.levels, declared.harness):
            yield "Its file is that of another cell."
            return
        named = [*_data_changes(header, variant), *_template_changes(header, variant)]
        yield from named
        if named:
            return
        if not _has_items(variant, header, records):
            yield "Its records are not those of its subset's items."
            return
        if variant not in self._prompts:
            self._prompts[variant] = [digest(prompt_key(variant.prompt(item))) for item in items]
        # A reply's key stands for its model, its decoding and its prompt.
        settings = declared.folder.rpartition("-")[2]
        keys = [digest(settings, prompt) for prompt in self._prompts[variant]]
        if keys != [record.reply_key for record in records]:
            yield (
                "Its replies are not to the prompts that it gets today: a template or its examples "
                "have changed, or the replies are another cell's."
            )

    def _check_scores(
        self, stored: StoredCell, header: Header, variant: Variant, records: Sequence[Record]
    ) -> None:
        grader, name = variant.grader, stored.declared.benchmark
        pairs = list(zip(variant.selection.items, records, strict=True))
        with scorer_faults(name):
            outcomes = [grader.grade(item, each.response, each.judgement) for item, each in pairs]
            metrics = defined(grader.summarize(outcomes))
        changed = sum(
            (grader.label(item, new.answer), new.status, new.score, item.cluster)
            != (old.answer, old.status, old.score, old.cluster)
            or not old.facts.items() <= grader.facts(item).items()
            for (item, old), new in zip(pairs, outcomes, strict=True)
        )
        self._findings.count("scores")
        detail = f": {changed} of {count(len(records), 'record')}, score {metrics['score']:.3f}"
        if changed and (then := header["scorer_version"]) != grader.scorer.version:
            message = (
                f"The parser of {name} has changed, from version {then} to "
                f"{grader.scorer.version}. These read differently with it:"
            )
            self._drift(message, stored, detail)
        elif changed:
            message = (
                "The stored scores don't follow from the stored replies. Either was edited, or the "
                "parser changed and kept its version. These read differently now:"
            )
            self._drift(message, stored, detail)
        elif header["aggregate"] != grader.scorer.aggregate or not _same(
            named_figures(header["metrics"], stored.axes), metrics
        ):
            self._drift("A cell's stored figures don't follow from its records.", stored)


def _has_items(variant: Variant, header: Header, records: Sequence[Record]) -> bool:
    ids = [item.id for item in variant.selection.items]
    return variant.selection.digest == header["subset"] and ids == [each.item for each in records]


def _data_changes(header: Header, variant: Variant) -> Iterator[str]:
    name, shots = variant.selection.benchmark, variant.configuration.shots
    if variant.selection.digest != header["subset"]:
        yield f"The items of {name} have changed."
    if "data" in header:
        then, today = Data(**header["data"]), data_of(variant.selection)
        if {each.sha256 for each in then.files} != {each.sha256 for each in today.files}:
            yield f"The data files of {name} have changed."
        if then.examples[:shots] != today.examples[:shots]:
            yield f"The examples of {name} have changed."


def _template_changes(header: Header, variant: Variant) -> Iterator[str]:
    today = template_text(variant).model_dump()
    if parts := [name for name, then in header.get("template", {}).items() if then != today[name]]:
        yield f"The template {today['name']} has changed, in: {', '.join(parts)}."


def _same(stored: Mapping[str, float | None], found: Mapping[str, float | None]) -> bool:
    """A figure that the benchmark has gained since is no fault of the cell's."""
    return all(
        name in found
        and (then is found[name] if then is None else math.isclose(then, _number(found[name])))
        for name, then in defined(stored).items()
    )


def _number(value: float | None) -> float:
    return math.nan if value is None else value


def check_others(view: View, findings: Findings) -> None:
    """The cells that another parser scored. Ours can't read their replies."""
    alone = 0
    for cell in view.stated:
        if (records := imported_records(cell)) is None:
            alone += 1
            continue
        scores, stated = records["score"].drop_null().to_pylist(), cell.result.score
        if len(scores) != cell.result.items or not agrees(mean(scores), _number(stated)):
            message = "An imported figure is not the mean of its records."
            findings.add("drift", "scores", message, f"{public(cell.model)} on {cell.benchmark}")
    limits = {
        "imported cell, with its log's own scores, was held to the card and to the mean of its "
        "records": len(view.stated) - alone,
        "imported figure without records was held to the card alone": alone,
        "stock task, with its harness's own scores, was held to the card alone": len(
            view.stock_runs
        ),
    }
    for limit, cells in limits.items():
        if cells:
            findings.add("note", "scores", f"Beyond recomputing ({cells}): each {limit}.")
