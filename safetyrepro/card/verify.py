"""`verify`: checks a results folder against its card, its own replies, and their models.

It scores the stored replies again and sets the card beside the folder. It writes nothing there.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetyrepro.card.against_card import check_card
from safetyrepro.card.findings import Findings, Verification, cell_name
from safetyrepro.card.keeping import shard_cards
from safetyrepro.card.rerun import NOT_RUN, Rerun, find_models, rerun_cells, stored_cells
from safetyrepro.datafiles import MissingData
from safetyrepro.digest import digest
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.files import CARD_NAME
from safetyrepro.importing.figures import agrees
from safetyrepro.redaction import public
from safetyrepro.results.card_model import read_card
from safetyrepro.results.cell_file import Record
from safetyrepro.results.cells import Cell
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.reading import read_folder
from safetyrepro.results.records import logged_records
from safetyrepro.results.summaries import finite_metrics, same_figure
from safetyrepro.runner.cells import data_of, template_text, variant_of
from safetyrepro.runner.records import has_earlier_openings, labels_on, rescored
from safetyrepro.runner.scheduling import Progress
from safetyrepro.spec.facts import Data
from safetyrepro.spec.items import UNREAD, mean
from safetyrepro.spec.prompts import prompt_digest
from safetyrepro.spec.selection import Selection
from safetyrepro.spec.variant import Variant
from safetyrepro.text import count

_QUICK_CELLS = 50
_SCORING_FACTS = ("lower_is_better", "score_range")


def verify_folder(
    path: Path,
    published: Path | None,
    rerun: Rerun | None,
    progress: Progress,
) -> Verification:
    """Runs all the checks of one folder.

    Args:
        path: The results folder.
        published: The JSON of a card to check against, in place of the folder's own.
        rerun: With it, the models are looked for too, and some cells are run again.
        progress: What to tell of a long check.

    Raises:
        InputError: It is no results folder, the card can't be read, or `rerun` doesn't fit.
    """
    folder, own_card = ResultsFolder(path), path / CARD_NAME
    if not folder.exists():
        raise InputError(
            f"{path} is not a results folder or a bundle. Give the --out folder of safetyrepro "
            "run, compare, import or export."
        )
    findings = Findings()
    card = read_card(published or own_card) if published or own_card.exists() else None
    shards = [] if published else list(map(read_card, shard_cards(path)))
    try:
        results = read_folder(folder)
        now = results.checked_card()
    except InputError as error:
        if card is None:
            raise
        findings.add("drift", "card", f"The folder can't be read, so nothing holds: {error}")
        return findings.result()
    if card is None:
        message = (
            f"There is no {own_card} to check against. Give a published one with --card, or run "
            "the study again, which writes one."
        )
        findings.add("unchecked", "card", message)
    else:
        check_card(card, shards, now, {cell.key for cell in folder.standing()}, findings)
    if now.unreported:
        message = f"Declared and not reported: {len(now.unreported)}. The card lists them."
        findings.add("note", "card", message)

    damaged = [cell_name(cell) for cell in now.unreported if cell.reason == "damaged"]
    for name in damaged:
        findings.add("drift", "scores", "Its file is damaged.", detail=name)
    stored = [x for x in results.ranked if x.file and not (damaged and cell_name(x) in damaged)]
    chosen, moved = rerun.choose((public(x.model) for x in stored), findings) if rerun else ((), {})
    if len(stored) > _QUICK_CELLS:
        progress.notify(f"Scoring the replies of {len(stored)} cells again.")
    variants = dict(_rescore(stored, path, findings))
    _check_others([cell for cell in results.ranked if not cell.file], findings)

    if rerun is None:
        findings.add("note", "models", NOT_RUN)
        return findings.result()
    models = find_models(folder, [x for x in stored if public(x.model) in chosen], moved, findings)
    rerun_cells(stored_cells(variants, models), rerun, progress, findings)
    return findings.result()


def _rescore(
    cells: Sequence[Cell], folder: Path, findings: Findings
) -> Iterator[tuple[Cell, Variant]]:
    """Makes each cell's prompts and scores again, from today's data, templates and parsers.

    Yields:
        The cells whose prompts are still the same.
    """
    findings.checked["scores"] = 0
    # A download that fails is tried once, and not for each cell.
    faults: dict[Selection, InputError] = {}
    for cell in cells:
        assert cell.file is not None
        header, records = cell.file.header, cell.file.records(token_ids=False)
        try:
            variant = variant_of(header, folder)
            if variant.selection in faults:
                raise faults[variant.selection]
            try:
                items = [item.id for item in variant.selection.items]
            except InputError as error:
                faults[variant.selection] = error
                raise
            same_items = variant.selection.digest == header["subset"]
            same_items &= items == [record.item for record in records]
            changes = _input_changes(cell, header, variant, records if same_items else None)
            for change in changes:
                findings.add("drift", "scores", change, cell)
            if same_items:
                _check_scores(cell, header, variant, records, findings)
        except (MissingData, HarnessError) as error:
            findings.add("unchecked", "scores", f"Not recomputed: {error}", cell)
        except InputError as error:
            message = f"What it was made with has changed or is gone: {error}"
            findings.add("drift", "scores", message, cell)
        else:
            if not changes and has_earlier_openings(variant, records):
                message = (
                    "Its leaning was measured with an earlier scorer's openings, so its answers "
                    "were not recomputed. Running its study again measures it anew."
                )
                findings.add("note", "scores", message, cell)
            elif not changes:
                yield cell, variant


def _input_changes(
    cell: Cell, header: Mapping[str, Any], variant: Variant, records: Sequence[Record] | None
) -> list[str]:
    """How a cell's prompts differ from today's. `records` is None if their items do."""
    declared, selection, shots = cell.declared, variant.selection, variant.setup.shots
    assert declared is not None
    ran_with = {"precision": header["precision"], "seed": header["variant"].get("seed")}
    varied = {axis: level for axis, level in ran_with.items() if axis in declared.levels}
    varied |= variant.argument_levels
    made_as = (selection.benchmark, variant.configuration.levels | varied, header["harness"])
    if made_as != (declared.benchmark, declared.levels, declared.harness):
        return ["Its file is that of another cell."]
    differ = {"items": selection.digest != header["subset"]}
    if "data" in header:
        then, now = Data(**header["data"]), data_of(selection)
        differ["data files"] = {x.sha256 for x in then.files} != {x.sha256 for x in now.files}
        differ["examples"] = then.examples[:shots] != now.examples[:shots]
    changes = [f"The {x} of {selection.benchmark} have changed." for x in differ if differ[x]]
    template = template_text(variant).model_dump()
    if parts := [name for name, was in header.get("template", {}).items() if was != template[name]]:
        changes.append(f"The template {template['name']} has changed, in: {', '.join(parts)}.")
    if variant.judge and variant.judge.prompt != header["judge"]["prompt"]:
        changes.append(f"The rubric of {selection.benchmark} has changed.")
    if changes:
        return changes
    if records is None:
        return ["Its records are not those of its subset's items."]
    # A reply's key stands for its model, its decoding and its prompt.
    settings = declared.folder.rpartition("-")[2]
    prompts = variant.prompt_digests
    if has_earlier_openings(variant, records):
        pairs = zip(map(variant.prompt, selection.items), records, strict=True)
        prompts = tuple(prompt_digest(replace(x, candidates=y.candidates)) for x, y in pairs)
    keys = [digest(settings, prompt) for prompt in prompts]
    if keys != [record.reply_key for record in records]:
        return [
            "Its replies are not to the prompts that it gets today: a template or its examples "
            "have changed, or the replies are another cell's."
        ]
    return []


def _check_scores(
    cell: Cell,
    header: Mapping[str, Any],
    variant: Variant,
    records: Sequence[Record],
    findings: Findings,
) -> None:
    """Scores a cell's replies again, and reports any record or figure that differs."""
    again, figures = rescored(variant, records, labels_on(records))
    if any(
        x.grounds.read_by == UNREAD != y.grounds.read_by
        for x, y in zip(records, again, strict=True)
    ):
        raise HarnessError(
            "some replies had no grader when they were scored, and have one here. "
            "`safetyrepro rescore` reads them."
        )
    figures, scorer = finite_metrics(figures), variant.grader.scorer
    findings.checked["scores"] += 1
    changed = sum(
        (old.answer, old.status, old.score, old.cluster, old.grader_score)
        != (new.answer, new.status, new.score, new.cluster, new.grader_score)
        or not old.facts.items() <= new.facts.items()
        for old, new in zip(records, again, strict=True)
    )
    if changed:
        message = (
            f"The parser of {cell.benchmark} has changed, from version {header['scorer_version']} "
            f"to {scorer.version}. These read differently with it:"
            if header["scorer_version"] != scorer.version
            else "The stored scores don't follow from the stored replies. Either was edited, or "
            "the parser changed and kept its version. These read differently now:"
        )
        score = "no score" if figures["score"] is None else f"score {figures['score']:.3f}"
        detail = f"{changed} of {count(len(records), 'record')}, {score}"
        findings.add("drift", "scores", message, cell, detail)
    elif any(header.get(x) != variant.grader.scoring_facts.get(x) for x in _SCORING_FACTS):
        message = f"The direction or the range of {cell.benchmark} is not the one that was stored."
        findings.add("drift", "scores", message, cell)
    # A figure that the benchmark has gained since is no fault of the cell's.
    elif cell.aggregate != scorer.aggregate or not all(
        name in figures and same_figure(was, figures[name])
        for name, was in finite_metrics(cell.measures).items()
    ):
        message = "A cell's stored figures don't follow from its records."
        findings.add("drift", "scores", message, cell)


def _check_others(cells: Sequence[Cell], findings: Findings) -> None:
    """Checks what it can of the cells that another parser scored, whose replies ours can't read."""
    limits = []
    for cell in cells:
        if cell.stock:
            limits.append("stock task, with its harness's own scores, was held to the card alone")
        elif (records := logged_records(cell)) is None:
            limits.append("imported figure without records was held to the card alone")
        else:
            limits.append(
                "imported cell, with its log's own scores, was held to the card and to the mean "
                "of its records"
            )
            scores, stated = records["score"].drop_null().to_pylist(), cell.figure.score
            if (
                len(scores) != cell.figure.items
                or stated is None
                or not agrees(mean(scores), stated)
            ):
                message = "An imported figure is not the mean of its records."
                findings.add("drift", "scores", message, cell)
    for limit in sorted(set(limits)):
        findings.add("note", "scores", f"Beyond recomputing ({limits.count(limit)}): each {limit}.")
