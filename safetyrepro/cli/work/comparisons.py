"""What `compare` does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from safetyrepro.analysis.comparisons import Absent, Comparison
from safetyrepro.card.keeping import keeping_card
from safetyrepro.cli.output import console, notify, print_json
from safetyrepro.cli.work.sweeps import (
    results_folder,
    stopping_on_sigterm,
    summary,
    sweep_with_progress,
)
from safetyrepro.compare.compare import Comparer
from safetyrepro.compare.native import any_to_run, check_native, find_judge, plan_native, run_native
from safetyrepro.compare.stored import store_comparisons
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.report.comparisons import print_comparisons
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.manifest import Invocation
from safetyrepro.runner.executors import LocalExecutor
from safetyrepro.runner.plan import Plan, find_harnesses, make_plan
from safetyrepro.runner.recording import describe_study_file, invocation_of, record
from safetyrepro.runner.runtime import Runtime
from safetyrepro.spec import registry
from safetyrepro.spec.harness import STOCK_BACKEND, Harness
from safetyrepro.spec.study import Study

Fault = InputError | HarnessError


@dataclass(frozen=True)
class Native:
    judge: str | None
    quick_bf16: bool


def compare(
    study: Study,
    study_path: Path,
    out: Path | None,
    chosen: Sequence[str] | None,
    runtime: Runtime,
    native: Native | None,
) -> tuple[list[Comparison | Absent], Fault | None]:
    """What was found, and the fault to end with if a harness failed.

    With `native`, the study's envelope is the anchor, at which the accounts end.
    """
    harnesses = find_harnesses(chosen or [study.harness, *registry.harnesses()])
    # One stock task still has a gap to the anchor to account for.
    if len(harnesses) < 2 and native is None:
        raise InputError("a comparison needs two harnesses or more. Repeat --harness.")
    folder, study_file = results_folder(study, out), describe_study_file(study_path)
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
        fault = _run_matched(plan, folder, invoked)
        comparer = Comparer(plan.cells, folder)
        found = list(comparer.matched())
        if native:
            if any_to_run(planned, folder):
                record(invoked(plan), folder, works=True)
            with stopping_on_sigterm():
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
    plan: Plan, folder: ResultsFolder, invoked: Callable[[Plan], Invocation]
) -> Fault | None:
    try:
        notify(summary(sweep_with_progress(plan, folder, LocalExecutor(), invoked)))
    except (InputError, HarnessError) as fault:
        standing = {cell.key for cell in folder.standing()}
        declared = all(cell.declared.key in standing for cell in plan.cells)
        if not declared or not any(folder.scorer_versions(cell.declared) for cell in plan.cells):
            raise
        return fault
    return None


def show(found: Sequence[Comparison | Absent], *, as_json: bool, whole: bool) -> None:
    if not as_json:
        print_comparisons(found, console(), whole=whole)
        return
    print_json(
        {
            "schema": 1,
            "comparisons": [each.to_dict() for each in found if isinstance(each, Comparison)],
            "absent": [each.to_dict() for each in found if isinstance(each, Absent)],
        }
    )
