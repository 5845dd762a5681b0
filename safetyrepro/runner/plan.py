"""Turns a study into cells, and finds every fault that can be found before the long work."""

from collections.abc import Sequence
from dataclasses import dataclass

from safetyrepro import registry
from safetyrepro.errors import InputError, located
from safetyrepro.harness import Harness, LocalModel, Notify, default_precision
from safetyrepro.runner.cell import Cell, Subject
from safetyrepro.runner.checkpoints import Checkpoint, find_checkpoint
from safetyrepro.runner.runtime import choose_device, require_packages
from safetyrepro.selection import SAMPLE_NOTICE
from safetyrepro.study import ModelEntry, Study


@dataclass(frozen=True)
class Plan:
    study: Study
    cells: tuple[Cell, ...]
    checkpoints: dict[str, Checkpoint]
    """By model name."""


def find_harnesses(names: Sequence[str]) -> list[Harness]:
    return [registry.find("harness", name, registry.harnesses()) for name in dict.fromkeys(names)]


def make_plan(
    study: Study, harness_names: Sequence[str], device: str | None, batch_size: int, notify: Notify
) -> Plan:
    harnesses = find_harnesses(harness_names)
    for harness in harnesses:
        try:
            harness.check()
        except InputError as error:
            raise InputError(f"{error} (or choose another with --harness)") from None
    require_packages("torch", "transformers", "accelerate")
    if any(model.precision == "nf4" for model in study.models):
        require_packages("bitsandbytes")
    variants = study.variants()
    for selection in dict.fromkeys(variant.selection for variant in variants):
        count = len(selection.items)
        if "items" in study.model_fields_set and count < (selection.size or 0):
            notify(f"{selection.benchmark} has only {count} items, and all are used.")
    checkpoints = {model.name: _checkpoint(model, harnesses) for model in study.models}
    chosen_device = choose_device(device)
    if study.source == "sample":
        notify(SAMPLE_NOTICE)
    cells = []
    for model in study.models:
        checkpoint = checkpoints[model.name]
        precision = model.precision or default_precision(chosen_device)
        local = LocalModel(model.id, checkpoint.folder, precision, chosen_device, batch_size)
        for harness in harnesses:
            subject = Subject(model.name, checkpoint.revision, local, harness.name, harness.version)
            cells += [Cell(subject, variant) for variant in variants]
    return Plan(study, tuple(cells), checkpoints)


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
