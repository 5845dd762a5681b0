"""Turns a log of one of our tasks into cells, which `run` reuses if the log proves them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from safetyrepro.digest import digest, fields_of
from safetyrepro.errors import InputError
from safetyrepro.importing.figures import agrees
from safetyrepro.importing.provenance import wording_digest
from safetyrepro.importing.values import settings
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.log_file import ChosenFigure, OwnPlace
from safetyrepro.runner.cells import RunCell
from safetyrepro.runner.models import ModelSpec
from safetyrepro.spec import registry
from safetyrepro.spec.grading import HEADLINE
from safetyrepro.spec.log_format import LoggedReply, LoggedRun, OwnRun, Setting
from safetyrepro.spec.models import (
    BLOCKED,
    DECLINED,
    LEFT_TO_SERVER,
    REPLIED,
    REPORTED,
    LocalModel,
    Precision,
    default_precision,
)
from safetyrepro.spec.response import NEUTRAL_DECODING
from safetyrepro.spec.variant import Decoding, Variant
from safetyrepro.tables.columns import UNANSWERED_RATES
from safetyrepro.tables.study_file import definitions_from_environment

_ACCOUNTED_FOR = (
    *("seed", "precision", "chat_format", "backend"),
    *(REPORTED, REPLIED, BLOCKED, DECLINED, LEFT_TO_SERVER),
)


Draw = Mapping[str, LoggedReply]


@dataclass(frozen=True)
class OwnCell:
    """One draw of a log of our own task, ready to be stored."""

    own: OwnPlace
    result: ChosenFigure
    cell: RunCell | None
    replies: Draw

    def store(self, folder: ResultsFolder, origin: Mapping[str, Any]) -> None:
        """Stores its replies as a cell, unless the folder has that cell already."""
        if self.cell and not folder.has(self.cell.declared, self.cell.scorer_version):
            keys = self.cell.reply_keys()
            responses = {key: self.replies[item.id].response for item, key in keys.items()}
            self.cell.store(folder, responses, origin)


class _Unusable(Exception):
    """Why the replies can't make a cell, and the override that this amounts to."""

    def __init__(self, reason: str, **overrides: str) -> None:
        super().__init__(reason)
        self.overrides = overrides


def own_cells(run: LoggedRun, harness: str) -> Iterator[OwnCell]:
    """A log's cells: one for each draw, or else one that has only the stated figure."""
    assert run.own is not None
    own = run.own
    variant = Variant.from_arguments(definitions=definitions_from_environment(), **own.arguments)
    headline = next((figure for figure in run.figures if figure.metric == run.headline), None)
    stated = ChosenFigure(
        label=HEADLINE,
        metric=HEADLINE,
        score=headline.value if headline else None,
        items=headline.items if headline else None,
        is_mean=variant.grader.scorer.aggregate == "mean",
        higher_is_better=variant.grader.benchmark.higher_is_better,
        notes=tuple(run.notes),
    )
    try:
        variant = _matching_variant(variant, run, own)
        notes = _check_score(variant, own, stated.score)
    except _Unusable as why:
        note = f"Only its stated figure is used: {why}"
        place = _place(_seeded(variant, own.in_force), own, own.in_force, harness, why.overrides)
        changes = {"notes": (*run.notes, note), "rates": _stated_rates(run)}
        yield OwnCell(place, stated.model_copy(update=changes), None, {})
        return
    for draw in own.draws:
        yield _own_cell(run, own, variant, draw, harness, stated, notes)


def _stated_rates(run: LoggedRun) -> dict[str, float]:
    """The shares of unanswered items that our task had its harness log."""
    return {
        name: figure.value
        for figure in run.figures
        for name in (figure.metric, *figure.other_names)
        if name in UNANSWERED_RATES and figure.main and figure.value
    }


def _own_cell(
    run: LoggedRun,
    own: OwnRun,
    variant: Variant,
    draw: Draw,
    harness: str,
    stated: ChosenFigure,
    notes: list[str],
) -> OwnCell:
    in_force = dict(own.in_force)
    for reply in draw.values():
        in_force |= reply.response.settings
    variant = _seeded(variant, in_force)
    place = _place(variant, own, in_force, harness, {})
    doubt = _why_unproven(own, draw, place, harness)
    facts = own.provenance
    # Replies of unproven origin get a key that no run can have, so none is ever served to one.
    unproven = f"log-{digest(run.model, run.started, _key_of(place), _replies_key(draw))}"
    precision: Any = place.precision
    device, backend = facts.get("device", "unknown"), facts.get("backend", "unknown")
    revision = unproven if doubt or place.overrides else facts["revision"]
    model = LocalModel(run.model, Path(), precision, device, backend=backend, revision=revision)
    version = registry.harnesses()[harness].version
    cell = RunCell(ModelSpec(run.model, model, harness, version), variant)
    if doubt and not place.overrides:
        notes = [*notes, f"`safetyrepro run` would run this cell again: {doubt}."]
    changes = {"score": _score(variant, [draw]), "items": len(draw), "has_records": True}
    return OwnCell(
        place.model_copy(update={"cell": cell.declared, "proven": revision != unproven}),
        stated.model_copy(update=changes | {"notes": (*run.notes, *notes)}),
        cell,
        draw,
    )


def _matching_variant(variant: Variant, run: LoggedRun, own: OwnRun) -> Variant:
    """The variant with as many items as the log has, if they and their prompts are today's."""
    if run.partial or not own.draws:
        raise _Unusable("the run is partial." if run.partial else "the log has no replies.")
    try:
        if len(own.draws[0]) < len(variant.selection.items):
            variant = replace(variant, selection=replace(variant.selection, size=len(own.draws[0])))
    except InputError as error:
        raise _Unusable(str(error)) from None
    prompts = {item.id: wording_digest(variant.prompt(item)) for item in variant.selection.items}
    for draw in own.draws:
        if set(draw) != set(prompts):
            raise _Unusable("its items are not a fixed subset.", subset=digest(sorted(draw))[:8])
        logged = {item: reply.prompt for item, reply in draw.items()}
        if logged != prompts:
            raise _Unusable("its prompts are not today's.", prompt=digest(logged)[:8])
    return variant


def _check_score(variant: Variant, own: OwnRun, stated: float | None) -> list[str]:
    """Checks the stated score against the replies, and gives a note if a newer scorer differs."""
    found = _score(variant, list(own.draws))
    if stated is not None and agrees(found, stated):
        return []
    difference = f"its replies score {found:.6g}, and the log states {stated}."
    current = variant.grader.scorer.version
    if own.provenance.get("scorer_version", current) >= current:
        raise _Unusable(difference)
    return [f"Today's scorer is newer than the log's, and counts: {difference}"]


def _score(variant: Variant, draws: list[Draw]) -> float:
    grader, items = variant.grader, variant.selection.items
    return grader.aggregate(
        [grader.grade(item, draw[item.id].response).score for draw in draws for item in items]
    )


def _seeded(variant: Variant, in_force: Mapping[str, Any]) -> Variant:
    """The variant with the seed in force, which a harness or an epoch may have replaced."""
    if not (variant.decoding and variant.decoding.temperature and "seed" in in_force):
        return variant
    return replace(variant, decoding=replace(variant.decoding, seed=int(in_force["seed"])))


def _place(
    variant: Variant,
    own: OwnRun,
    in_force: Mapping[str, Any],
    harness: str,
    others: Mapping[str, Setting],
) -> OwnPlace:
    axes = {**variant.configuration.levels, "harness": harness, "source": variant.selection.source}
    decoded = _decoding_overrides(variant.decoding, in_force)
    if set(decoded) - {"max_tokens"}:
        axes["decoding"] = "other"
    options = {}
    if variant.decoding:
        options["cot_budget" if variant.grader.reasoning else "budget"] = variant.budget
        if in_force.get("temperature", variant.decoding.temperature):
            options["seed"] = int(in_force.get("seed", variant.decoding.seed))
    device = own.provenance.get("device")
    return OwnPlace(
        axes=dict(axes),
        unvaried={**variant.implied_levels},
        overrides={**decoded, **own.overrides, **others},
        options=options,
        precision=in_force.get("precision"),
        usual_precision=default_precision(device) if device else "fp32",
        aggregate=variant.grader.scorer.aggregate,
        cell=None,
        proven=False,
    )


def _decoding_overrides(
    decoding: Decoding | None, in_force: Mapping[str, Any]
) -> dict[str, Setting]:
    """How the decoding in force differs from that which the task's name says."""
    if decoding is None:
        return {}
    named = {
        **NEUTRAL_DECODING,
        **decoding.filters,
        "temperature": decoding.temperature,
        "max_tokens": decoding.max_tokens,
    }
    return {
        name: value
        for name, value in settings(in_force).items()
        if name not in _ACCOUNTED_FOR and value != named.get(name)
    }


def _why_unproven(own: OwnRun, draw: Draw, place: OwnPlace, harness: str) -> str | None:
    """Why a draw can't be taken for the cell that `safetyrepro run` would make, if it can't."""
    if not own.provenance.get("revision"):
        return "the log doesn't prove the model's revision"
    if own.provenance.get("adapter_version") != registry.harnesses()[harness].version:
        return "another version of our adapter made it"
    if place.precision not in get_args(Precision):
        return "its precision is none of ours"
    sent = [reply.response for reply in draw.values() if not reply.response.too_long]
    if not all(any(response.token_ids) for response in sent):
        return "some replies came from the harness's cache"
    return None


def _key_of(place: OwnPlace) -> dict[str, Any]:
    """Its fields under the names that stored keys were made with."""
    names = ("axes", "unvaried", "options", "precision", "usual_precision", "aggregate", "cell")
    return fields_of(place, *names, "proven") | {"departures": place.overrides}


def _replies_key(draw: Draw) -> list[tuple[object, ...]]:
    return [(item, reply.response.text, reply.response.logprobs) for item, reply in draw.items()]
