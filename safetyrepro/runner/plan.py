"""Turns a study into cells, and finds every fault that can be found before the long work."""

from collections.abc import Sequence
from dataclasses import dataclass

from safetyrepro import registry
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.harness import STOCK_BACKEND, Harness, LocalModel, Notify, default_precision
from safetyrepro.runner.cell import Cell, Subject
from safetyrepro.runner.checkpoints import Checkpoint, find_checkpoint
from safetyrepro.runner.runtime import Runtime, choose_device, require_packages
from safetyrepro.selection import SAMPLE_NOTICE
from safetyrepro.study import ModelEntry, Study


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
    if any(model.precision == "nf4" for model in study.models):
        require_packages("bitsandbytes")
    variants = study.variants()
    for selection in dict.fromkeys(variant.selection for variant in variants):
        count = len(selection.items)
        if "items" in study.model_fields_set and count < (selection.size or 0):
            notify(f"{selection.benchmark} has only {count} items, and all are used.")
    checkpoints = {model.name: _checkpoint(model, harnesses) for model in study.models}
    device = runtime.device_elsewhere or choose_device(runtime.device)
    if study.source == "sample":
        notify(SAMPLE_NOTICE)
    cells = []
    for model in study.models:
        checkpoint = checkpoints[model.name]
        precision = model.precision or default_precision(device)
        for harness in harnesses:
            local = LocalModel(
                model.id,
                checkpoint.folder,
                precision,
                device,
                runtime.batch_size,
                backends[harness.name],
                runtime.memory,
            )
            subject = Subject(model.name, checkpoint.revision, local, harness.name, harness.version)
            cells += [Cell(subject, variant) for variant in variants]
    return Plan(
        study, tuple(cells), checkpoints, runtime.device is not None, runtime.backend is not None
    )


def _backend(harness: Harness, runtime: Runtime) -> str:
    backend = runtime.backend or harness.backends[0]
    if backend not in harness.backends:
        raise unknown_name(f"{harness.name} backend", backend, harness.backends)
    if runtime.memory and backend == STOCK_BACKEND:
        raise InputError(f"{harness.name}'s {backend} backend takes no --memory. Use --batch-size.")
    return backend


def _checkpoint(model: ModelEntry, harnesses: Sequence[Harness]) -> Checkpoint:
    with located(f'model "{model.id}"'):
        checkpoint = find_checkpoint(model.id, model.revision)
        if checkpoint.quantization not in (None, model.precision):
            raise InputError(
                f"it is saved quantized ({checkpoint.quantization}), so it can't run in the "
                "study's precision. Name the unquantized model, or for NF4 set precision: nf4."
            )
        for harness in harnesses:
            if checkpoint.encoder_decoder and not harness.encoder_decoders:
                raise InputError(f"{harness.name} runs no encoder-decoders. Use --harness lm-eval.")
    return checkpoint
