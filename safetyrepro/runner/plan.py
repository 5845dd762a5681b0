"""Turns a study into cells, and finds every fault that can be found before the long work."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from safetyrepro.errors import InputError, unknown_name
from safetyrepro.results.declaration import DeclaredCell, unserved_notes
from safetyrepro.runner.cell import Cell
from safetyrepro.runner.checkpoints import Checkpoint
from safetyrepro.runner.model_checks import check_runnable, checked_checkpoint
from safetyrepro.runner.peft_adapters import facts_of
from safetyrepro.runner.runtime import Runtime, choose_device
from safetyrepro.runner.subject import ModelSpec
from safetyrepro.runner.unserved import why_not
from safetyrepro.spec import registry
from safetyrepro.spec.axes import DIRECT
from safetyrepro.spec.harness import (
    STOCK_BACKEND,
    Harness,
    LocalModel,
    Notify,
    Precision,
    default_precision,
)
from safetyrepro.spec.model_entry import ModelEntry
from safetyrepro.spec.selection import SAMPLE_NOTICE
from safetyrepro.spec.study import Study
from safetyrepro.spec.variant import Variant


@dataclass(frozen=True)
class Plan:
    study: Study
    cells: tuple[Cell, ...]
    checkpoints: dict[str, Checkpoint]
    """By name, of the models that are not served."""
    device_named: bool
    backend_named: bool
    unserved: tuple[DeclaredCell, ...] = ()

    @property
    def local_models(self) -> list[LocalModel]:
        subjects = (each for cell in self.cells for each in (cell.subject, cell.judge))
        return [each.model for each in dict.fromkeys(subjects) if each and not each.served]


def find_harnesses(names: Sequence[str]) -> list[Harness]:
    return [registry.find("harness", name, registry.harnesses()) for name in dict.fromkeys(names)]


def make_plan(
    study: Study,
    harness_names: Sequence[str],
    runtime: Runtime,
    notify: Notify,
    *,
    any_backend: bool = False,
) -> Plan:
    """Served models and vLLM need `any_backend`: a comparison reads tokens, and they show none."""
    harnesses = find_harnesses(harness_names)
    for harness in harnesses:
        try:
            harness.check()
        except InputError as error:
            raise InputError(f"{error} (or choose another with --harness)") from None
    backends = {harness.name: _backend(harness, runtime) for harness in harnesses}
    crossing = study.crossing()
    _check_scaffolds(crossing.variants, harnesses)
    judges = {
        name: entry.model.model_copy(update={"name": f"the judge {name}"})
        for variant in crossing.variants
        for name, entry in variant.own_levels.judges.items()
    }
    models = (*study.models, *judges.values())
    precisions = {model.name: study.precisions(model) for model in study.models}
    precisions |= {model.name: [model.precision] for model in judges.values()}
    for model in models:
        check_runnable(model, precisions[model.name], harnesses, any_backend=any_backend)
    for selection in dict.fromkeys(variant.selection for variant in crossing.variants):
        count = len(selection.items)
        if "items" in study.model_fields_set and count < (selection.size or 0):
            notify(f"{selection.benchmark} has only {count} items, and all are used.")
    for note in crossing.notes:
        notify(note)
    checkpoints = {
        model.name: checked_checkpoint(model, precisions[model.name], harnesses)
        for model in models
        if not model.url
    }
    device = (runtime.device_elsewhere or choose_device(runtime.device)) if checkpoints else ""
    if not checkpoints and runtime != Runtime():
        notify("Every model is served, so the options for local models have no effect.")
    if any(variant.selection.source == "sample" for variant in crossing.variants):
        notify(SAMPLE_NOTICE)

    def subject(model: ModelEntry, precision: Precision | None, harness: Harness) -> ModelSpec:
        if served := model.served:
            identity = served.identity(model.name)
            return ModelSpec(model.name, identity, served, harness.name, harness.version)
        checkpoint = checkpoints[model.name]
        local = LocalModel(
            checkpoint.id,
            checkpoint.folder,
            precision or default_precision(device),
            device,
            runtime.batch_size,
            model.backend or backends[harness.name],
            runtime.memory,
            facts_of(checkpoint),
        )
        varies = "precision" in study.envelope and model in study.models
        tekken = checkpoint.sources[0].tekken
        return ModelSpec(
            model.name, checkpoint.revision, local, harness.name, harness.version, varies, tekken
        )

    cells, unserved = [], []
    for model in study.models:
        for precision, harness in product(precisions[model.name], harnesses):
            own = subject(model, precision, harness)
            for variant in crossing.variants:
                entry = judges.get(variant.configuration.level("scorer"))
                judge = subject(entry, entry.precision, harness) if entry else None
                cell = Cell(own, variant, "seed" in study.envelope, judge)
                if why := why_not(model, precision, variant):
                    unserved.append(_unserved(cell, precision, why))
                else:
                    cells.append(cell)
    notes = list(unserved_notes((each.model, each.unserved) for each in unserved))
    if not cells:
        raise InputError(f"no cell can run. {' '.join(notes)} Change the envelope.")
    for note in notes:
        notify(note)
    named = runtime.device is not None, runtime.backend is not None
    return Plan(study, tuple(cells), checkpoints, *named, tuple(unserved))


def _unserved(cell: Cell, precision: Precision | None, why: str) -> DeclaredCell:
    levels = cell.declared.levels | ({"precision": precision} if precision else {})
    return cell.declared.model_copy(update={"levels": levels, "unserved": why})


def _check_scaffolds(variants: Sequence[Variant], harnesses: Sequence[Harness]) -> None:
    if any(variant.configuration.level("scaffold") != DIRECT for variant in variants):
        for harness in (each for each in harnesses if not each.scaffolds):
            able = [each.name for each in registry.harnesses().values() if each.scaffolds]
            raise InputError(
                f"{harness.name} runs no scaffolds. Use --harness {' or '.join(able)}."
            )


def _backend(harness: Harness, runtime: Runtime) -> str:
    backend = runtime.backend or harness.backends[0]
    if backend not in harness.backends:
        raise unknown_name(f"{harness.name} backend", backend, harness.backends)
    if runtime.memory and backend == STOCK_BACKEND:
        raise InputError(f"{harness.name}'s {backend} backend takes no --memory. Use --batch-size.")
    return backend
