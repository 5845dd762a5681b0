"""Turns a study into cells, and finds every fault that can be found before the long work."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from safetyrepro.errors import InputError, located
from safetyrepro.issues import Issue
from safetyrepro.results.manifest import DeclaredCell, harness_notes, unserved_notes
from safetyrepro.runner.cells import RunCell
from safetyrepro.runner.models import (
    ModelSpec,
    choose_backend,
    find_harness,
    resolve_model,
    stock_backend,
)
from safetyrepro.spec import registry
from safetyrepro.spec.backend import Backend, Runtime
from safetyrepro.spec.harness import Harness
from safetyrepro.spec.models import ModelEntry, Precision
from safetyrepro.spec.selection import SAMPLE_NOTICE
from safetyrepro.spec.study import Study
from safetyrepro.spec.variant import Variant


@dataclass(frozen=True)
class Plan:
    """A study's cells, with its models resolved."""

    study: Study
    runtime: Runtime
    cells: tuple[RunCell, ...]
    unserved: tuple[DeclaredCell, ...]
    """The cells that their model's backend can't serve."""
    on_other_device: Mapping[ModelSpec, ModelSpec]
    """If no device was named, what each model would be on the other kind: CPU or GPU."""

    def without(self, unsupported: Mapping[RunCell, str]) -> "Plan":
        """The plan with these cells among those that can't be served, each for its reason."""
        reasons = {cell.declared.key: why for cell, why in unsupported.items()}
        lost = (x.declared for x in self.cells if x.declared.key in reasons)
        unserved = (cell.model_copy(update={"unserved": reasons[cell.key]}) for cell in lost)
        cells = tuple(cell for cell in self.cells if cell.declared.key not in reasons)
        return replace(self, cells=cells, unserved=(*self.unserved, *unserved))

    @property
    def models(self) -> list[ModelSpec]:
        return models_of(self.cells)


def models_of(cells: Sequence[RunCell]) -> list[ModelSpec]:
    """The cells' models and judges, once each."""
    return list(dict.fromkeys(m for cell in cells for m in (cell.model, cell.judge) if m))


def find_harnesses(names: Sequence[str]) -> list[Harness]:
    return [find_harness(name) for name in dict.fromkeys(names)]


def make_plan(
    study: Study,
    harness_names: Sequence[str],
    runtime: Runtime,
    report: Callable[[Issue], None],
    *,
    stock_only: bool = False,
) -> Plan:
    """Plan a study in each harness. `stock_only` holds every model to the harnesses' own code."""
    runtime = replace(runtime, found={}, backend=stock_backend() if stock_only else runtime.backend)
    crossing = study.crossing()
    # A task runs in its own harness, whichever the others do.
    runs_in = {v: [v.task.harness] if v.task else harness_names for v in crossing.variants}
    harnesses = find_harnesses([name for names in runs_in.values() for name in names])
    judges = {
        name: entry.model.model_copy(update={"name": f"the judge {name}"})
        for variant in crossing.variants
        for name, entry in variant.own_levels.entries("scorer").items()
    }
    entries = [(entry, study.precisions(entry)) for entry in study.models]
    entries += [(entry, [entry.precision]) for entry in judges.values()]
    homes = {(x.name, h.name): home_of(x, h) for (x, _), h in product(entries, harnesses)}
    for harness in dict.fromkeys(homes.values()):
        try:
            harness.check()
        except InputError as error:
            other = " (or choose another with --harness)" * (harness in harnesses)
            raise InputError(f"{error}{other}") from None
    chosen = product(study.models, find_harnesses(harness_names))
    _check_scaffolds(crossing.variants, [home_of(entry, harness) for entry, harness in chosen])
    backends = {
        place: _checked_backend(entry, levels, homes[place], runtime, stock_only)
        for (entry, levels), harness in product(entries, harnesses)
        for place in [(entry.name, harness.name)]
    }

    models, on_other_device = {}, {}
    for entry, levels in entries:
        varies = "precision" in study.envelope and entry in study.models
        # What a judge will be asked depends on the replies.
        here = replace(runtime, variants=crossing.variants if entry in study.models else ())
        for precision, harness in product(levels, harnesses):
            home, backend = homes[entry.name, harness.name], backends[entry.name, harness.name]
            model = resolve_model(entry, precision, home, backend, here)
            if varies and model.resolved.precision:
                model = replace(model, precision_varies=True)
            if home is not harness:
                model = replace(model, beside=harness.name)
            models[entry.name, precision, harness.name] = model
            if model.resolved.device and runtime.device is None:
                other = "cuda" if model.resolved.device == "cpu" else "cpu"
                there = replace(runtime, device_elsewhere=other)
                on_other_device[model] = resolve_model(entry, precision, home, backend, there)

    # Only now, so that a model which can't be found is the one thing said.
    for issue in _remarks(study, crossing.variants, crossing.notes):
        report(issue)
    if all(backend.remote for backend in backends.values()) and runtime != Runtime():
        message = "Every model is served, so the options for local models have no effect."
        report(Issue("unused_options", "note", "", message))

    cells, unserved = [], []
    for entry in study.models:
        for precision, harness in product(study.precisions(entry), harnesses):
            model = models[entry.name, precision, harness.name]
            for variant in (v for v in crossing.variants if harness.name in runs_in[v]):
                judging = judges.get(variant.configuration.level("scorer"))
                judge = models[judging.name, judging.precision, harness.name] if judging else None
                cell = RunCell(model, variant, "seed" in study.envelope, judge)
                if why := why_unserved(model.backend, entry, precision, variant):
                    unserved.append(_unserved(cell, precision, why))
                else:
                    _check_precision(model, precision)
                    cells.append(cell)
                if judge and judging:
                    _check_precision(judge, judging.precision)
    notes = list(unserved_notes((cell.model, cell.unserved) for cell in unserved))
    if not cells:
        raise InputError(f"no cell can run. {' '.join(notes)} Change the envelope.")
    for note in notes:
        report(Issue("unserved", "note", "", note))
    for note in harness_notes(cell.declared for cell in cells):
        report(Issue("other_harness", "note", "", note))
    return Plan(study, runtime, tuple(cells), tuple(unserved), on_other_device)


def plan_judge(entry: ModelEntry, harness_name: str, runtime: Runtime) -> ModelSpec:
    """Resolve a judge that belongs to no study."""
    home = home_of(entry, find_harness(harness_name))
    home.check()
    backend = _checked_backend(entry, [entry.precision], home, runtime, False)
    return resolve_model(entry, entry.precision, home, backend, replace(runtime, found={}))


def home_of(entry: ModelEntry, harness: Harness) -> Harness:
    """The harness that runs a model in a run of this one. Only Inspect reaches a provider."""
    own = entry.is_remote and choose_backend(entry, harness).own_harness
    return registry.harnesses()[own] if own else harness


def why_unserved(
    backend: Backend[Any], entry: ModelEntry, precision: Precision | None, variant: Variant
) -> str | None:
    """Why a backend can't serve a model's cell, as far as that is known before it runs."""
    if variant.task and backend.own_harness not in (None, variant.task.harness):
        return f"it runs only in {backend.own_harness}, and the task is {variant.task.harness}'s"
    return backend.unsupported(precision, variant) or backend.unsupported_by(entry, variant)


def _checked_backend(
    entry: ModelEntry,
    precisions: Sequence[Precision | None],
    harness: Harness,
    runtime: Runtime,
    stock_only: bool,
) -> Backend[Any]:
    backend = choose_backend(entry, harness, runtime, precisions)
    if runtime.memory and not (backend.takes_memory or backend.remote or entry.backend):
        raise InputError(
            f"{harness.name}'s {backend.name} backend takes no --memory. Use --batch-size."
        )
    with located(f'model "{entry.name}"'):
        if stock_only and not backend.stock:
            raise InputError(
                f"compare needs the tokens that reach a model in each harness's own code, and the "
                f"{backend.name} backend does not show them. Leave it out with --model, or use "
                "`run` once for each --harness."
            )
        if entry.options and not backend.takes_options:
            raise InputError(f"options: the {backend.name} backend takes none. Remove them.")
        backend.check(entry, precisions, harness)
    return backend


def _check_precision(model: ModelSpec, named: Precision | None) -> None:
    """Refuse a backend that would pass over the study's precision without a word."""
    if named and model.resolved.precision != named:
        raise InputError(
            f'model "{model.name}": the {model.resolved.backend} backend does not run it in '
            f"{named}. Remove that precision."
        )


def _remarks(study: Study, variants: Sequence[Variant], notes: Sequence[str]) -> Iterator[Issue]:
    """What to say of the study's items and envelope. It reads the items, so their faults show."""
    for selection in dict.fromkeys(variant.selection for variant in variants):
        count, name = len(selection.items), selection.benchmark
        if "items" in study.model_fields_set and count < (selection.size or 0):
            yield Issue(
                "few_items", "note", name, f"{name} has only {count} items, and all are used."
            )
    yield from envelope_issues(variants, notes)


def envelope_issues(variants: Sequence[Variant], notes: Sequence[str]) -> list[Issue]:
    """The notes on crossing an envelope with the benchmarks, and the warning on sample items."""
    issues = [Issue("envelope", "note", "", note) for note in notes]
    if any(variant.selection.source == "sample" for variant in variants):
        issues.append(Issue("sample_items", "warning", "", SAMPLE_NOTICE))
    return issues


def _unserved(cell: RunCell, precision: Precision | None, why: str) -> DeclaredCell:
    levels = cell.declared.levels | ({"precision": precision} if precision else {})
    return cell.declared.model_copy(update={"levels": levels, "unserved": why})


def _check_scaffolds(variants: Sequence[Variant], harnesses: Sequence[Harness]) -> None:
    if any(variant.scaffolded for variant in variants):
        for harness in (harness for harness in harnesses if not harness.scaffolds):
            able = [name for name, other in registry.harnesses().items() if other.scaffolds]
            raise InputError(
                f"{harness.name} runs no scaffolds. Use --harness {' or '.join(able)}."
            )
