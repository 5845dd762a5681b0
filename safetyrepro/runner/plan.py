"""Turns a study into cells, and finds every fault that can be found before the long work."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from safetyrepro import registry
from safetyrepro.axes import DIRECT
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.harness import (
    QUANTIZED,
    STOCK_BACKEND,
    Harness,
    LocalModel,
    Notify,
    Precision,
    default_precision,
)
from safetyrepro.model_entry import ModelEntry
from safetyrepro.runner.cell import Cell
from safetyrepro.runner.checkpoints import Checkpoint, find_checkpoint
from safetyrepro.runner.runtime import Runtime, choose_device, require_packages
from safetyrepro.runner.subject import Subject
from safetyrepro.selection import SAMPLE_NOTICE
from safetyrepro.study import Study
from safetyrepro.variant import Variant


@dataclass(frozen=True)
class Plan:
    study: Study
    cells: tuple[Cell, ...]
    checkpoints: dict[str, Checkpoint]
    """By model name."""
    device_named: bool
    backend_named: bool


def find_harnesses(names: Sequence[str]) -> list[Harness]:
    return [registry.find("harness", name, registry.harnesses()) for name in dict.fromkeys(names)]


def make_plan(study: Study, harness_names: Sequence[str], runtime: Runtime, notify: Notify) -> Plan:
    harnesses = find_harnesses(harness_names)
    for harness in harnesses:
        try:
            harness.check()
        except InputError as error:
            raise InputError(f"{error} (or choose another with --harness)") from None
    backends = {harness.name: _backend(harness, runtime) for harness in harnesses}
    require_packages("torch", "transformers", "accelerate")
    crossing = study.crossing()
    _check_scaffolds(crossing.variants, harnesses)
    judges = {
        name: entry.model.model_copy(update={"name": f"the judge {name}"})
        for variant in crossing.variants
        for name, entry in variant.own_levels.judges.items()
    }
    precisions = {model.name: study.precisions(model) for model in study.models}
    precisions |= {model.name: [model.precision] for model in judges.values()}
    if any(each in QUANTIZED for own in precisions.values() for each in own):
        require_packages("bitsandbytes")
    for selection in dict.fromkeys(variant.selection for variant in crossing.variants):
        count = len(selection.items)
        if "items" in study.model_fields_set and count < (selection.size or 0):
            notify(f"{selection.benchmark} has only {count} items, and all are used.")
    for note in crossing.notes:
        notify(note)
    checkpoints = {
        model.name: _checkpoint(model, precisions[model.name], harnesses)
        for model in (*study.models, *judges.values())
    }
    device = runtime.device_elsewhere or choose_device(runtime.device)
    if any(variant.selection.source == "sample" for variant in crossing.variants):
        notify(SAMPLE_NOTICE)

    def subject(model: ModelEntry, precision: Precision | None, harness: Harness) -> Subject:
        checkpoint = checkpoints[model.name]
        local = LocalModel(
            model.id,
            checkpoint.folder,
            precision or default_precision(device),
            device,
            runtime.batch_size,
            backends[harness.name],
            runtime.memory,
        )
        varies = "precision" in study.envelope and model in study.models
        return Subject(
            model.name, checkpoint.revision, local, harness.name, harness.version, varies
        )

    cells = []
    for model in study.models:
        for precision, harness in product(precisions[model.name], harnesses):
            own = subject(model, precision, harness)
            for variant in crossing.variants:
                entry = judges.get(variant.configuration.level("scorer"))
                judge = subject(entry, entry.precision, harness) if entry else None
                cells.append(Cell(own, variant, "seed" in study.envelope, judge))
    return Plan(
        study, tuple(cells), checkpoints, runtime.device is not None, runtime.backend is not None
    )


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


def _checkpoint(
    model: ModelEntry, precisions: Sequence[Precision | None], harnesses: Sequence[Harness]
) -> Checkpoint:
    with located(f'model "{model.id}"'):
        checkpoint = find_checkpoint(model.id, model.revision)
        if any(checkpoint.quantization not in (None, each) for each in precisions):
            raise InputError(
                f"it is saved quantized ({checkpoint.quantization}), so it can't run in the "
                "study's precision. Name the unquantized model, or for NF4 set precision: nf4."
            )
        for harness in harnesses:
            if checkpoint.encoder_decoder and not harness.encoder_decoders:
                raise InputError(f"{harness.name} runs no encoder-decoders. Use --harness lm-eval.")
    return checkpoint
