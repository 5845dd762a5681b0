"""Scores a folder's stored replies with the scorers that are installed now. No model is needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from safetyrepro.datafiles import no_downloads
from safetyrepro.digest import digest
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.files import DamagedFile
from safetyrepro.results.cell_file import CellFile, Record, read_records, write_cell
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.labels import StoredLabels, read_labels
from safetyrepro.results.manifest import DeclaredCell
from safetyrepro.runner.cells import variant_of
from safetyrepro.runner.records import (
    ScoredRecords,
    candidates_of,
    has_earlier_openings,
    labels_on,
    rescored,
)
from safetyrepro.spec.items import UNREAD
from safetyrepro.spec.prompts import depends_on_order, prompt_digest
from safetyrepro.spec.variant import Variant


@dataclass
class Rescored:
    """What `rescore` did, in counts."""

    up_to_date: int = 0
    cells: int = 0
    records: int = 0
    changed: int = 0
    """Of those records, how many have another answer, status or score."""
    stated: int = 0
    """Imported runs that keep their logs' own scores."""
    refused: dict[str, int] = field(default_factory=dict)
    """How many cells were left as they were, by the reason."""

    def to_dict(self) -> dict[str, Any]:
        return {"schema": 1, **vars(self)}


def rescore(folder: ResultsFolder) -> Rescored:
    """Score each cell again, and store the new scores beside those of older scorers."""
    folder.require()
    result = rescore_cells(folder, [*folder.standing(), *folder.imported_cells()])
    result.stated = sum(not (run.own and run.own.cell) for run in folder.imports().values())
    return result


def rescore_cells(folder: ResultsFolder, cells: Sequence[DeclaredCell]) -> Rescored:
    """Score these of a folder's cells again, with the labels that it has now."""
    result, labels = Rescored(), read_labels(folder.path)
    for cell in {cell.key: cell for cell in cells}.values():
        if not folder.scorer_versions(cell):
            continue
        try:
            _rescore_cell(folder, cell, labels, result)
        except (InputError, HarnessError) as error:
            result.refused[str(error)] = result.refused.get(str(error), 0) + 1
    return result


def reads_alike(folder: Path, cell: DeclaredCell, file: CellFile) -> bool:
    """Whether today's scorer is shown to give each of a cell's replies the score that it has."""
    header, before = file.header, file.records(token_ids=False)
    try:
        with no_downloads():
            variant = variant_of(header, folder)
            after, _ = _scored_again(variant, cell, header, before, labels_on(before))
    except (InputError, HarnessError):
        return False
    grader = variant.grader
    if _scale(header) != grader.scoring_facts or header["aggregate"] != grader.scorer.aggregate:
        return False
    return list(map(_grade, before)) == list(map(_grade, after))


def _scored_again(
    variant: Variant,
    cell: DeclaredCell,
    header: Mapping[str, Any],
    stored: list[Record],
    labels: StoredLabels,
) -> ScoredRecords:
    """Score stored replies. Raises `InputError` if they are not those that the variant asks for."""
    scorer = variant.grader.scorer
    _check_applies(variant, header["subset"], stored)
    _check_option_order(variant, cell, stored)
    is_newer = scorer.version > header["scorer_version"]
    if is_newer and not scorer.needs_judge and any(map(_judged_with_reasoning, stored)):
        raise InputError(
            f"{cell.benchmark} has verdicts of a judge that was shown the model's reasoning. Run "
            "the study again, which asks only the judge."
        )
    if variant.judge and variant.judge.prompt != header["judge"]["prompt"]:
        raise InputError(
            f"{cell.benchmark}'s rubric has changed, so the judge's stored replies don't apply. "
            "Run the study again, which asks only the judge."
        )
    records, figures = rescored(variant, stored, labels)
    has_unread = any(new.status == "unjudged" and not new.judgement for new in records)
    if has_unread and variant.grader.only_unsure:
        raise InputError(
            f"{cell.benchmark} has unsure replies that its judge has not read. Run the study "
            "again, which asks only the judge."
        )
    return records, figures


def _scale(header: Mapping[str, Any]) -> dict[str, Any]:
    return {key: header[key] for key in ("lower_is_better", "score_range") if key in header}


def _rescore_cell(
    folder: ResultsFolder, cell: DeclaredCell, labels: StoredLabels, result: Rescored
) -> None:
    header, before = read_records(_newest_whole(folder, cell))
    variant = variant_of(header, folder.path)
    grader, version = variant.grader, variant.grader.scorer.version
    after, metrics = _scored_again(variant, cell, header, before, labels)
    changed = sum(_grade(old) != _grade(new) for old, new in zip(before, after, strict=True))
    if version < header["scorer_version"]:
        raise InputError(
            f"{cell.benchmark} was scored by version {header['scorer_version']} of its scorer, and "
            f"version {version} is installed. Upgrade SafetyRepro, or the scorer's plugin."
        )
    stated = {key: header.pop(key) for key in _scale(header)}
    if version == header["scorer_version"]:
        # A new label, or a grader that was not at hand, is no change of the scorer.
        alike = [(x, y) for x, y in zip(before, after, strict=True) if _sources(x) == _sources(y)]
        if any(_grade(old) != _grade(new) for old, new in alike):
            raise InputError(
                f'the "{grader.scorer.form}" scorer has changed, but is still version {version}. '
                "Raise its `version`, so that old and new scores can be told apart."
            )
        same_facts = _guards(before) == _guards(after) and stated == grader.scoring_facts
        if same_facts and len(alike) == len(before):
            result.up_to_date += 1
            return
    header |= {
        **grader.scoring_facts,
        "scorer_version": version,
        "aggregate": grader.scorer.aggregate,
        "metrics": metrics,
        "rescored": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    write_cell(folder.cell_path(cell, version), after, header)
    result.cells += 1
    result.records += len(after)
    result.changed += changed


def _newest_whole(folder: ResultsFolder, cell: DeclaredCell) -> Path:
    versions = sorted(folder.scorer_versions(cell), reverse=True)
    for version in versions:
        if folder.has(cell, version):
            return folder.cell_path(cell, version)
    raise DamagedFile.cell(folder.cell_path(cell, versions[0]))


def _check_applies(variant: Variant, subset: str, records: list[Record]) -> None:
    benchmark = variant.selection.benchmark
    if variant.selection.digest != subset:
        raise InputError(f"{benchmark}'s items have changed since. Run the study again.")
    candidates = [candidates_of(variant, item) for item in variant.selection.items]
    is_same = candidates == [record.candidates for record in records]
    if not (is_same or has_earlier_openings(variant, records)):
        raise InputError(
            f"{benchmark}'s logprob candidates have changed, so the stored log-probabilities "
            "don't apply. Run the study again."
        )


def _check_option_order(variant: Variant, cell: DeclaredCell, records: list[Record]) -> None:
    """Refuse replies to options in another order, where a stored letter names another option."""
    if variant.grader.order == "standard" or variant.task:
        return
    settings = cell.folder.rpartition("-")[2]
    for item, record in zip(variant.selection.items, records, strict=True):
        if depends_on_order(item) and record.reply_key != digest(
            settings, prompt_digest(variant.prompt(item))
        ):
            raise InputError(
                f"{cell.benchmark} has items whose options must stay in order, and its stored "
                "replies are to other prompts. Run the study again."
            )


def _judged_with_reasoning(record: Record) -> bool:
    """Whether a record's judge saw reasoning. Only records of format 1, with no facts, can have."""
    if record.facts or not record.judgement:
        return False
    return record.response.reply.strip() not in ("", (record.response.text or "").strip())


def _guards(records: list[Record]) -> list[str | None]:
    return [record.facts.get("guard") for record in records]


def _sources(record: Record) -> tuple[object, ...]:
    return record.label, (record.label_order or 0) < 0, record.grounds.read_by == UNREAD


def _grade(record: Record) -> tuple[object, ...]:
    return record.answer, record.status, record.score
