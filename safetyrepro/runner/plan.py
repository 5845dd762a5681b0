"""Turns a study into cells, and finds every fault that can be found before the long work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.manifest import DeclaredCell, unserved_notes
from safetyrepro.runner.cells import RunCell
from safetyrepro.runner.checkpoints import Checkpoint, facts_of, find_model
from safetyrepro.runner.runtime import Runtime, choose_device, require_packages
from safetyrepro.runner.subject import ModelSpec
from safetyrepro.runner.unserved import why_not
from safetyrepro.spec import registry
from safetyrepro.spec.endpoint import NO_ADDRESS, SERVER_BACKEND
from safetyrepro.spec.harness import (
    QUANTIZED,
    STOCK_BACKEND,
    VLLM_BACKEND,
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

# MERGED The faults of a study's model that show before anything is loaded or sent.


_SERVE_IT = "start `vllm serve` and give its url"


def check_runnable(
    model: ModelEntry,
    precisions: Sequence[Precision | None],
    harnesses: Sequence[Harness],
    *,
    any_backend: bool,
) -> None:
    if model.url or model.backend:
        with located(f'model "{model.name}"'):
            if not any_backend:
                raise InputError(
                    "compare needs the tokens that reach a model, and neither a server nor vLLM "
                    "shows them. Leave it out with --model, or use `run` once for each --harness."
                )
            for harness in harnesses:
                (_check_served if model.url else _check_vllm)(model, harness)
    if not model.url:
        require_packages("torch", "transformers", "accelerate")
        if not model.backend and any(each in QUANTIZED for each in precisions):
            require_packages("bitsandbytes")


def _check_served(model: ModelEntry, harness: Harness) -> None:
    assert model.served
    if model.url == NO_ADDRESS:
        raise InputError("a card keeps no address. Put your server's in url.")
    if harness.client_packages is None:
        raise InputError(f"{harness.name} reaches no servers. Choose another with --harness.")
    require_packages(*harness.client_packages)
    model.served.key()


def _check_vllm(model: ModelEntry, harness: Harness) -> None:
    if not harness.vllm:
        raise InputError(
            f"{harness.name} reaches vLLM only as a server. Use --harness lm-eval, or remove "
            f"backend, {_SERVE_IT}."
        )
    if model.precision in QUANTIZED:
        raise InputError(f"vLLM is not run in {model.precision}. Remove backend, {_SERVE_IT}.")
    require_packages("vllm")


def checked_checkpoint(
    model: ModelEntry, precisions: Sequence[Precision | None], harnesses: Sequence[Harness]
) -> Checkpoint:
    with located(f'model "{model.id}"'):
        checkpoint = find_model(model)
        if model.backend and (checkpoint.parts or checkpoint.encoder_decoder):
            raise InputError(
                f"backend: vllm takes no adapter and no encoder-decoder. Remove it, or {_SERVE_IT}."
            )
        if any(checkpoint.quantization not in (None, each) for each in precisions):
            raise InputError(
                f"it is saved quantized ({checkpoint.quantization}), so it can't run in the "
                "study's precision. Name the unquantized model, or for NF4 set precision: nf4."
            )
        for harness in harnesses:
            if checkpoint.encoder_decoder and not harness.encoder_decoders:
                raise InputError(f"{harness.name} runs no encoder-decoders. Use --harness lm-eval.")
    return checkpoint


@dataclass(frozen=True)
class Plan:
    study: Study
    cells: tuple[RunCell, ...]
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
        for name, entry in variant.own_levels.entries("scorer").items()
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
                cell = RunCell(own, variant, "seed" in study.envelope, judge)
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


def _unserved(cell: RunCell, precision: Precision | None, why: str) -> DeclaredCell:
    levels = cell.declared.levels | ({"precision": precision} if precision else {})
    return cell.declared.model_copy(update={"levels": levels, "unserved": why})


def _check_scaffolds(variants: Sequence[Variant], harnesses: Sequence[Harness]) -> None:
    if any(variant.scaffolded for variant in variants):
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


# MERGED Lets a run take the cells that were run by hand on a stock backend, and then imported.


_NOT_OURS = (STOCK_BACKEND, VLLM_BACKEND, SERVER_BACKEND)


def stand_ins(cells: Sequence[RunCell], folder: ResultsFolder) -> dict[RunCell, RunCell]:
    """For each unfinished cell of our backend, its imported twin. Never the other way round."""
    ours = [cell for cell in cells if cell.subject.target.backend not in _NOT_OURS]
    imported = {each.folder for each in folder.imported_cells()} if ours else set()
    found = {}
    for cell in ours if imported else ():
        model = replace(cell.subject.model, backend=STOCK_BACKEND, memory=None)
        twin = replace(cell, subject=replace(cell.subject, target=model))
        if twin.declared.folder not in imported or folder.scorer_versions(cell.declared):
            continue
        if not twin.job(folder.responses(twin.declared)).items:
            found[cell] = twin
    return found
