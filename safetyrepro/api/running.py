"""The functions that run a study: `run`, `dry_run` and `compare_harnesses`."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

from safetyrepro.analysis.comparisons import Absent, Comparison
from safetyrepro.api import Silent, StrPath, at_least, listed, public
from safetyrepro.card.keeping import keeping_card
from safetyrepro.compare.compare import Comparer
from safetyrepro.compare.native import any_to_run, check_native, find_judge, plan_native, run_native
from safetyrepro.compare.stored import store_comparisons
from safetyrepro.errors import HarnessError, InputError, located, unknown_name
from safetyrepro.report.folders import tally_sentence
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.manifest import Invocation
from safetyrepro.runner.cells import Shard
from safetyrepro.runner.estimate import Estimate, estimate
from safetyrepro.runner.executors import Executor, LocalExecutor
from safetyrepro.runner.plan import Plan, find_harnesses, make_plan
from safetyrepro.runner.ray_executor import ray_site
from safetyrepro.runner.recording import describe_study_file, invocation_of, record
from safetyrepro.runner.runtime import Runtime
from safetyrepro.runner.scheduling import Progress
from safetyrepro.runner.sweep import Tally, sweep
from safetyrepro.spec import registry
from safetyrepro.spec.configuration import ANCHOR
from safetyrepro.spec.harness import STOCK_BACKEND, VLLM_BACKEND, Harness
from safetyrepro.spec.study import Study
from safetyrepro.tables.study_file import find_study, load_study
from safetyrepro.text import parse_size

CompareMode = Literal["matched", "native", "both"]


@dataclass(frozen=True)
class RunResult(Tally):
    """Where a run's results are, and how many of its cells were run, reused and already done."""

    path: Path
    notes: tuple[str, ...]
    """What `progress` would have been told, if none was given."""


@dataclass(frozen=True)
class DryRun:
    """What a study would ask of its models."""

    harness: str
    estimate: Estimate
    notes: tuple[str, ...]
    """About levels that the study defines and does not use."""


@dataclass(frozen=True)
class CompareResult:
    """How the harnesses compare, on each model and benchmark."""

    path: Path
    found: tuple[Comparison | Absent, ...]
    error: InputError | HarnessError | None
    """Why some harness has no score. The same call runs only what is missing."""
    notes: tuple[str, ...]
    """What `progress` would have been told, if none was given."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "comparisons": [x.to_dict() for x in self.found if isinstance(x, Comparison)],
            "absent": [x.to_dict() for x in self.found if isinstance(x, Absent)],
        }


@public()
def run(
    study: StrPath,
    out: StrPath | None = None,
    *,
    harness: str | None = None,
    models: str | Sequence[str] = (),
    device: str | None = None,
    backend: str | None = None,
    batch_size: int | None = None,
    memory: int | str | None = None,
    shard: str | None = None,
    ray: str | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> RunResult:
    """Sweep a study's envelope into a results folder. Call it again to resume.

    Args:
        study: A YAML file, or the name of a shipped study.
        out: The results folder. The default is `results/<study name>`.
        harness: `lm-eval`, `inspect` or `helm`, in place of the study's.
        models: Only these models of the study.
        device: Like `cpu` or `cuda:0`. The default is CUDA if there is one.
        backend: What runs a local model inside the harness.
        batch_size: The most prompts at once.
        memory: For batches, beside the weights: bytes, or a size like `2GB`.
        shard: Only one part of the study, like `1/3`.
        ray: The address of a Ray cluster to run on, or `auto`.
        workers: How many of Ray's workers. The default is one for each GPU or node.
        progress: Is told how far the run is.

    Raises:
        InputError: The study or an argument is bad.
        HarnessError: A harness failed. The cells that were finished are kept.
    """
    silent = Silent()
    progress = progress or silent
    chosen, study_path = _study(study, models)
    for note in chosen.unused_levels():
        progress.notify(note)
    part = None if shard is None else Shard.parse(shard)
    at_least(1, batch_size=batch_size, workers=workers)
    with located("--memory"):
        budget = None if memory is None else parse_size(memory)
    if workers and ray is None:
        raise InputError("--workers counts Ray's workers. Add --ray, or remove it.")
    folder, runtime = _folder(chosen, out), Runtime(device, batch_size, budget, backend)
    harness, study_file = harness or chosen.harness, describe_study_file(study_path)
    with ExitStack() as stack:
        site: Executor = LocalExecutor()
        if ray is not None:
            _refuse_servers(chosen)
            site = cluster = stack.enter_context(ray_site(ray, device, workers, progress.notify))
            runtime = replace(runtime, device_elsewhere=cluster.device)
        plan = make_plan(chosen, [harness], runtime, progress.notify, any_backend=True)
        backends = [each.backend for each in plan.local_models if each.backend != VLLM_BACKEND]
        options = ["--harness", harness, *(["--backend", backends[0]] if backends else [])]
        invoked = partial(invocation_of, study_file=study_file, command="run", options=options)
        with keeping_card(folder, progress.notify, str(part) if part else None):
            tally = sweep(plan, folder, site, progress, invoked, part)
    return RunResult(**vars(tally), path=folder.path, notes=tuple(silent.notes))


@public()
def dry_run(
    study: StrPath, *, harness: str | None = None, models: str | Sequence[str] = ()
) -> DryRun:
    """A study's cells, with their requests and tokens. It loads no model and writes nothing."""
    chosen, _ = _study(study, models)
    find_harnesses([harness or chosen.harness])
    return DryRun(harness or chosen.harness, estimate(chosen), tuple(chosen.unused_levels()))


@public()
def compare_harnesses(
    study: StrPath,
    out: StrPath | None = None,
    *,
    mode: CompareMode = "matched",
    harnesses: str | Sequence[str] = (),
    models: str | Sequence[str] = (),
    whole_envelope: bool = False,
    judge: str | None = None,
    device: str | None = None,
    batch_size: int | None = None,
    quick_bf16: bool = False,
    progress: Progress | None = None,
) -> CompareResult:
    """Measure the spread between harnesses on the same model and items, and explain it.

    If a harness fails and others don't, what was found is returned, and `.error` has the failure.

    Args:
        study: A YAML file, or the name of a shipped study.
        out: The results folder. The default is `results/<study name>`.
        mode: `matched` runs our anchor in every harness, and `native` their own stock tasks.
        harnesses: The default is all.
        models: Only these models of the study.
        whole_envelope: Match the study's envelope, and not just the anchor.
        judge: For the stock XSTest: a checkpoint, or `api:NAME`.
        device: Like `cpu` or `cuda:0`. The default is CUDA if there is one.
        batch_size: The most prompts at once.
        quick_bf16: For stock tasks on a CPU that lacks bf16.
        progress: Is told how far the run is.
    """
    chosen, study_path = _study(study, models)
    if mode not in get_args(CompareMode):
        raise unknown_name("mode", mode, get_args(CompareMode))
    if mode == "matched" and (judge is not None or quick_bf16):
        option = "--quick-bf16" if quick_bf16 else "--judge"
        raise InputError(f"{option} is for the stock tasks. Add --mode native or both.")
    if mode != "matched" and whole_envelope:
        raise InputError("the stock tasks have no envelope. Give --whole-envelope --mode matched.")
    at_least(1, batch_size=batch_size)
    if not whole_envelope:
        chosen = chosen.model_copy(update={"envelope": ANCHOR})
    folder, silent = _folder(chosen, out), Silent()
    found, fault = _compare_study(
        chosen,
        study_path,
        folder,
        listed(harnesses),
        Runtime(device, batch_size),
        None if mode == "matched" else Native(judge, quick_bf16),
        progress or silent,
    )
    asked = tuple(entry for entry in found if mode in (entry.mode, "both"))
    return CompareResult(folder.path, asked, fault, tuple(silent.notes))


def _study(study: StrPath, models: str | Sequence[str]) -> tuple[Study, Path]:
    return load_study(os.fspath(study)).only_models(listed(models)), find_study(os.fspath(study))


def _folder(study: Study, out: StrPath | None) -> ResultsFolder:
    path = Path("results", re.sub(r"[^\w-]", "_", study.name)) if out is None else Path(out)
    if path.exists() and not path.is_dir():
        raise InputError(f"--out {path} is a file. Name a folder.")
    return ResultsFolder(path)


def _refuse_servers(study: Study) -> None:
    judges = (study.judges.get(str(name)) for name in study.envelope.get("scorer", ()))
    for model in (*study.models, *(each.model for each in judges if each)):
        if model.url:
            raise InputError(
                f'model "{model.name}" is served, and needs no Ray. Raise its concurrency, and '
                "run it apart with --model."
            )


Fault = InputError | HarnessError


@dataclass(frozen=True)
class Native:
    judge: str | None
    quick_bf16: bool


def _compare_study(
    study: Study,
    study_path: Path,
    folder: ResultsFolder,
    chosen: Sequence[str] | None,
    runtime: Runtime,
    native: Native | None,
    progress: Progress,
) -> tuple[list[Comparison | Absent], Fault | None]:
    """What was found, and the fault to end with if a harness failed.

    With `native`, the study's envelope is the anchor, at which the accounts end.
    """
    harnesses = find_harnesses(chosen or [study.harness, *registry.harnesses()])
    # One stock task still has a gap to the anchor to account for.
    if len(harnesses) < 2 and native is None:
        raise InputError("a comparison needs two harnesses or more. Repeat --harness.")
    notify, study_file = progress.notify, describe_study_file(study_path)
    skipped = check_native(study, harnesses, judged=native.judge is not None) if native else []
    # One engine under three names would prove nothing about the harnesses.
    plan = make_plan(
        study,
        [harness.name for harness in harnesses],
        replace(runtime, backend=STOCK_BACKEND),
        notify,
    )
    judge = None if native is None or native.judge is None else find_judge(native.judge)
    planned = plan_native(plan, judge, quick_bf16=native.quick_bf16) if native else []
    invoked = partial(
        invocation_of,
        study_file=study_file,
        command="compare",
        options=_options(harnesses, native),
        stock_tasks=[each.declared for each in planned],
    )
    with keeping_card(folder, notify):
        fault = _run_matched(plan, folder, invoked, progress)
        comparer = Comparer(plan.cells, folder)
        found = list(comparer.matched())
        if native:
            if any_to_run(planned, folder):
                record(invoked(plan), folder, works=True)
            outcomes = run_native(planned, folder, notify)
            found += comparer.native(outcomes, skipped)
            if failures := [each.failure for each in outcomes if each.failure]:
                kept = f"All else is kept in {folder.path}, and the same command runs these again."
                fault = HarnessError("\n".join([*map(str, filter(None, [fault])), *failures, kept]))
        store_comparisons(folder.path, found, plan.cells)
    return found, fault


def _options(harnesses: Sequence[Harness], native: Native | None) -> list[str]:
    """Those that repeat it, on a study whose envelope is the one that was compared."""
    options = [word for harness in harnesses for word in ("--harness", harness.name)]
    if native is None:
        return [*options, "--whole-envelope"]
    options += ["--mode", "both", *["--quick-bf16"] * native.quick_bf16]
    return options if native.judge is None else [*options, "--judge", native.judge]


def _run_matched(
    plan: Plan, folder: ResultsFolder, invoked: Callable[[Plan], Invocation], progress: Progress
) -> Fault | None:
    try:
        progress.notify(tally_sentence(sweep(plan, folder, LocalExecutor(), progress, invoked)))
    except (InputError, HarnessError) as fault:
        standing = {cell.key for cell in folder.standing()}
        declared = all(cell.declared.key in standing for cell in plan.cells)
        if not declared or not any(folder.scorer_versions(cell.declared) for cell in plan.cells):
            raise
        return fault
    return None
