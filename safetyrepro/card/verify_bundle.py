"""`verify` for a bundle, which has no replies: its cells run again from its card's study."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from safetyrepro.card.against_card import check_card
from safetyrepro.card.findings import Findings, Verification
from safetyrepro.card.rerun import (
    BY_ITS_STUDY,
    COARSE_MARGIN,
    NOT_RUN,
    SERVED,
    Changes,
    Difference,
    Repeatable,
    Rerun,
    rerun_cells,
)
from safetyrepro.errors import InputError
from safetyrepro.files import DamagedFile
from safetyrepro.grouping import grouped
from safetyrepro.importing.bundle import Bundle
from safetyrepro.importing.figures import agrees
from safetyrepro.redaction import text_digest
from safetyrepro.results.card_model import Card, CardCell, read_card
from safetyrepro.results.cell_file import ITEM_FACTS, CellFile
from safetyrepro.results.cells import Cell
from safetyrepro.results.summaries import (
    ANSWER_COLUMNS,
    answer_facts,
    finite_metrics,
    same_figure,
    summarize,
)
from safetyrepro.runner.cells import template_text
from safetyrepro.runner.checkpoints import ModelGone
from safetyrepro.runner.models import ModelSpec, find_harness, resolve_model
from safetyrepro.runner.scheduling import Progress
from safetyrepro.spec import registry
from safetyrepro.spec.audit import AuditPlan
from safetyrepro.spec.backend import Runtime
from safetyrepro.spec.configuration import default_of
from safetyrepro.spec.items import AGGREGATES, mean
from safetyrepro.spec.study import BenchmarkEntry, Study
from safetyrepro.spec.variant import Variant
from safetyrepro.tables.columns import (
    AUDIT_PLAN,
    HIGHEST_POSSIBLE,
    LOWER_IS_BETTER,
    LOWEST_POSSIBLE,
)
from safetyrepro.tables.study_file import describe_error
from safetyrepro.tables.values import group_numbers, read_any_labels
from safetyrepro.text import count


@dataclass(frozen=True, eq=False)
class _Published:
    """One of a bundle's cells, with what its card states of it."""

    cell: Cell
    stated: CardCell
    records: pd.DataFrame

    @property
    def model_key(self) -> tuple[str, ...]:
        """The name of its model, and all else that decides how that is loaded."""
        levels = map(self.stated.config.get, ("harness", "precision"))
        return self.stated.model, *map(str, (*levels, self.stated.settings.get("backend")))


def verify_bundle(
    path: Path, published: Path | None, rerun: Rerun | None, progress: Progress
) -> Verification:
    """Runs all the checks of a bundle. The arguments are those of `verify_folder`."""
    findings, stated = Findings(), published and read_card(published)
    try:
        bundle = Bundle(path)
    except DamagedFile as error:
        findings.add("drift", "card", f"The bundle can't be read, so nothing holds: {error}")
        return findings.result()
    check_card(stated or bundle.card, (), bundle.card, (), findings)
    if not stated:  # Its own card can only be held to its own ranges.
        del findings.checked["card"]
    if not bundle.card.cells:
        findings.add("drift", "records", "The bundle's card has no cell.")
        return findings.result()
    cells = list(map(_Published, bundle.ranked, bundle.card.cells, _records(bundle, findings)))
    findings.add("note", "scores", "A bundle has no replies, so none was scored again.")
    if rerun is None:
        findings.add("note", "models", NOT_RUN)
    else:
        rerun_cells(_repeatable(bundle.card, cells, rerun, findings), rerun, progress, findings)
    return findings.result()


def _records(bundle: Bundle, findings: Findings) -> list[pd.DataFrame]:
    """The records of each of the card's cells, whose score they must add up to."""
    cells, table = bundle.card.cells, bundle.records
    places = [{"model": x.model, "benchmark": x.benchmark, **x.config} for x in cells]
    named = pd.DataFrame(places, dtype=object)
    # Read together, so that a level is the same whether JSON or Parquet held it.
    both = pd.concat([named, table.reindex(columns=named.columns).astype(object)])
    numbers = group_numbers([read_any_labels(both, name) for name in map(str, named)])
    rows = dict(list(table.groupby(numbers[len(cells) :])))
    found = [rows.pop(number, table[:0]) for number in numbers[: len(cells)]]
    if rows:
        findings.add("drift", "records", "The bundle has records of cells that its card lacks.")
    findings.checked["records"] = len(cells)
    for cell, own in zip(cells, found, strict=True):
        for fact in _contradicted(cell, own, bundle.card.audit.get(cell.benchmark)):
            findings.add("drift", "records", f"The card's {fact} is not that of the records.", cell)
    return found


def _contradicted(cell: CardCell, records: pd.DataFrame, plan: AuditPlan | None) -> Iterator[str]:
    """What a card states of a cell, and the records that verdicts rest on don't bear out."""
    scores, is_imported = records["score"].dropna().tolist(), cell.kind == "imported"
    # A figure that came without records stands as one row.
    is_figure = len(scores) == 1 and is_imported
    aggregate = mean if is_figure else AGGREGATES.get(cell.aggregate or "", mean)
    if not (scores and agrees(aggregate(scores), cell.score)):
        yield "score"
        return
    if len(scores) != cell.n and not is_figure:
        yield "n"
        return
    if set(map(bool, _column(records, LOWER_IS_BETTER))) != {bool(cell.lower_is_better)}:
        yield LOWER_IS_BETTER
    low, high = cell.score_range or (None, None)
    alike: dict[str, object] = {
        "best_at": cell.best_at,
        LOWEST_POSSIBLE: low,
        HIGHEST_POSSIBLE: high,
    }
    if not is_imported:
        alike |= {"aggregate": cell.aggregate, "metric": cell.metric}
    for name, stated in alike.items():
        if set(_column(records, name)) != {stated}:
            yield name
    if cell.kind != "run":
        return
    if not all(_is_plan(text, plan) for text in set(_column(records, AUDIT_PLAN))):
        yield "audit plan"
    if cell.answered and cell.aggregate in AGGREGATES:
        columns = {name: _column(records, name) for name in ANSWER_COLUMNS}
        facts = answer_facts(columns, cell.aggregate, logprob=False)
        if (facts["answered"], facts["unanswered"]) != (cell.answered, cell.unanswered):
            yield "count of answered items"
        # A guard's name may be a digest in the records.
        if not all(guard in facts["guards"].values() for guard in cell.guards.values()):
            yield "guard measure"


def _is_plan(text: str | None, plan: AuditPlan | None) -> bool:
    try:
        return (text and AuditPlan.model_validate_json(text)) == plan
    except ValidationError:
        return False


def _column(records: pd.DataFrame, name: str) -> list[Any]:
    """A column's values, with None for each that is missing."""
    values = records.reindex(columns=[name])[name].astype(object)
    return values.where(values.notna(), None).tolist()


def _repeatable(
    card: Card, cells: Sequence[_Published], rerun: Rerun, findings: Findings
) -> Iterator[Repeatable]:
    """The cells that can be run again here. It reports those that should be and can't."""
    chosen, moved = rerun.choose((cell.model for cell in card.cells), findings)
    installed = {x.name for x in card.benchmarks if x.source != "own" and not x.task}
    kept_out = grouped(
        (x for x in cells if x.cell.model in chosen), lambda x: _why_not_run(x.stated, installed)
    )
    by_run = grouped(kept_out.pop(None, ()), lambda x: x.stated.runs[-1] if x.stated.runs else None)
    for why, alike in kept_out.items():
        findings.add("note", "rerun", f"{count(len(alike), 'cell')} can't be run again: {why}.")
    studies, looked_for = {run.id: run.study for run in card.runs}, set()
    findings.checked["models"] = 0
    for run, own in by_run.items():
        if run not in studies:
            message = f"The card has no study for {count(len(own), 'cell')}."
            findings.add("unchecked", "rerun", message)
            continue
        try:
            study = _study(studies[run], installed)
            variants = study.crossing().variants
        except InputError as error:
            findings.add("unchecked", "rerun", f"The study of run {run} can't run here: {error}")
            continue
        for (name, *_), alike in grouped(own, lambda x: x.model_key).items():
            model = partial(_model, card, alike[0].stated, study, moved.get(name))
            try:
                model(Runtime(rerun.device))
            except ModelGone as error:
                findings.add("drift", "models", f"The model {name} is not the card's: {error}")
            except InputError as error:
                findings.add("unchecked", "models", f"The model {name} was not checked: {error}")
                continue
            else:
                for x in alike:
                    if variant := _variant(card, x, variants, findings):
                        ran_on = [
                            y.model_dump() for y in card.machines if y.id in x.stated.machines
                        ]
                        compare = partial(_compare, x, variant)
                        yield Repeatable(x.cell, x.stated.place, variant, ran_on, model, compare)
            looked_for.add(name)
            findings.checked["models"] = len(looked_for)


def _why_not_run(cell: CardCell, installed: Collection[str]) -> str | None:
    if cell.kind != "run":
        return "verify runs no imported log or stock task"
    if cell.benchmark not in installed:
        return "a bundle lacks the items of a suite or a task"
    if cell.labels:
        return "labels gave some of the scores"
    if cell.config.get("scorer") not in (None, default_of("scorer")):
        return "a judge read the replies"
    return None


def _study(values: Mapping[str, Any], benchmarks: Collection[str]) -> Study:
    """A card's study on these benchmarks alone. It reads no file that the study names."""
    try:
        entries = [x for x in values["benchmarks"] if x.get("name") in benchmarks]
        study = Study.model_validate({**values, "benchmarks": entries})
    except ValidationError as invalid:
        raise InputError(describe_error(invalid.errors()[0])) from None
    except (LookupError, TypeError, AttributeError):
        raise InputError("it has no list of benchmarks.") from None
    if not all(isinstance(entry, BenchmarkEntry) for entry in study.benchmarks):
        raise InputError("it has a suite or a task under the name of an installed benchmark.")
    return study


def _model(
    card: Card, cell: CardCell, study: Study, folder: Path | None, runtime: Runtime
) -> ModelSpec:
    """The model of a card's cell as it is today, if it is a checkpoint on the hub or in `folder`.

    A stranger wrote the card, so this follows it to no server, folder or option of an engine.
    """
    entry = next((entry for entry in study.models if entry.name == cell.model), None)
    if entry is None:
        raise ModelGone("the study of its cells has no such model.")
    backend = registry.find("backend", str(cell.settings.get("backend")), registry.backends())
    if entry.is_remote or backend.remote:
        raise InputError(SERVED)
    if entry.options:
        raise InputError(f"it has options for its engine, which verify won't pass. {BY_ITS_STUDY}")
    local = ["id"] * (not entry.revision)
    local += ["adapter"] * bool(entry.adapter and not entry.adapter_revision)
    if len(local) > 1:
        raise InputError(f"both its base and its adapter were local folders. {BY_ITS_STUDY}")
    if local and not folder:
        raise InputError(f"it is not on the hub. Give its folder: --model '{entry.name}=FOLDER'.")
    if folder and not local:
        raise InputError("it is on the hub, so it takes no folder. Give its name alone.")
    entry = entry.model_copy(update=dict.fromkeys(local, str(folder)))
    harness = find_harness(str(cell.config.get("harness")))
    precision: Any = cell.config.get("precision") or entry.precision
    harness.check()
    backend.check(entry, [precision], harness)
    model = resolve_model(entry, precision, harness, backend, runtime)
    revision = model.resolved.revision
    named = [x for x in card.models if x.name == cell.model]
    if model.resolved.precision not in {x.precision for x in named}:
        raise ModelGone(f"it runs in {model.resolved.precision}, and the card lists no such model.")
    for stated in named:
        if stated.revision != revision:
            raise ModelGone(f"its revision is {revision}, not {stated.revision}.")
        if "id" not in local and stated.id != entry.id:
            raise ModelGone(f"its study runs {entry.id}, not {stated.id}.")
    return model


def _variant(
    card: Card, published: _Published, variants: Sequence[Variant], findings: Findings
) -> Variant | None:
    """A cell's variant, if today's items, template and parser are those of the card."""
    cell, name = published.stated, published.stated.benchmark
    if not (variant := next((x for x in variants if _is_variant_of(cell, x)), None)):
        findings.add("unchecked", "rerun", "Its study gives no such configuration today.", cell)
        return None
    # An audit's cells have fewer items than its study allows.
    variant = variant.with_items(len(published.records))
    try:
        subset, version = variant.selection.digest, variant.grader.scorer.version
    except InputError as error:
        findings.add("unchecked", "rerun", f"Not run again: {error}", cell)
        return None
    today = (name, subset, variant.selection.source, len(published.records))
    versions = {
        x.parser_version for x in card.benchmarks if (x.name, x.subset, x.source, x.items) == today
    }
    stored = map(text_digest, map(str, published.records.get("item", ())))
    reworded = [x.text for x in card.templates if x.id == cell.template] != [template_text(variant)]
    if not versions or list(stored) != [text_digest(x.id) for x in variant.selection.items]:
        findings.add("drift", "rerun", f"The items of {name} are not the card's.", cell)
    elif reworded and variant.own_levels.description:
        # The first release cut whatever looked like a path or a key.
        message = "The card's study does not have the wording that its cells had."
        findings.add("unchecked", "rerun", message, cell)
    elif reworded:
        findings.add("drift", "rerun", f"The template {variant.template.name} has changed.", cell)
    elif version not in versions:
        message = (
            f"Version {max(versions)} of the parser of {name} scored it, and here is version "
            f"{version}, so its scores can't be compared."
        )
        findings.add("unchecked", "rerun", message, cell)
    else:
        return variant
    return None


def _is_variant_of(cell: CardCell, variant: Variant) -> bool:
    named, seed = variant.configuration.levels, variant.sampling_seed
    implied = variant.implied_levels | {"source": variant.selection.source}
    implied |= {} if seed is None else {"seed": seed}
    return variant.selection.benchmark == cell.benchmark and all(
        cell.config.get(axis, None if axis in named else level) == level
        for axis, level in (implied | named).items()
    )


def _compare(then: _Published, variant: Variant, now: CellFile, cells: int) -> Difference | None:
    """Compares a cell that ran again with its published records, and with the card."""
    stated, records, settings = then.stated, now.records(), summarize(now).settings
    # A newer adapter may give the same answers.
    wrong = [x for x in stated.settings if x != "adapter_version"]
    wrong = [x for x in wrong if stated.settings[x] != settings.get(x)]
    facts = {name: [x.facts.get(name) for x in records] for name in ITEM_FACTS}
    for name, values in (facts | {"cluster": [x.cluster for x in records]}).items():
        wrong += [name] * (not _same_facts(_column(then.records, name), values, name))
    if wrong:
        return "drift", "Run again, it had other settings or facts of items.", ", ".join(wrong)
    scores, statuses, answers = (_column(then.records, x) for x in ("score", "status", "answer"))
    differing = sum(
        (score, status) != (record.score, record.status) or not _same_answer(answer, record.answer)
        for score, status, answer, record in zip(scores, statuses, answers, records, strict=True)
    )
    figures = finite_metrics(now.header["metrics"])
    if differing:
        pairs = [(score, record.score) for score, record in zip(scores, records, strict=True)]
        changes = Changes(pairs, differing, far=differing, may_tie=True, compared="answers")
        found = changes.judged(now.header["precision"], variant.grader.aggregate, cells)
        moved = [
            name
            for name, was in stated.metrics.items()
            if not same_figure(was, figures.get(name), COARSE_MARGIN)
        ]
        if found[0] == "note" and moved:
            return "unchecked", "Run again, its figures moved too far to confirm.", ", ".join(moved)
        return found
    if wrong := [x for x, was in stated.metrics.items() if not same_figure(was, figures.get(x))]:
        return "drift", "Run again, it gave the same answers, and other figures.", ", ".join(wrong)
    return None


def _same_answer(published: str | None, now: str | None) -> bool:
    # An answer that could be text is published as a number.
    return published == now or str(published).startswith("answer ")


def _same_facts(published: Sequence[Any], now: Sequence[str | None], name: str) -> bool:
    """Whether a column says the same of each item. Its names may have become digests or numbers."""
    pairs = {(x, y) for x, y in zip(published, now, strict=True) if x is not None and y}
    if name == "expected":
        return all(_same_answer(*pair) for pair in pairs)
    return len(pairs) == len({x for x, _ in pairs}) == len({y for _, y in pairs})
