"""Runs each planned stock task in a process of its own, and stores what comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from safetyrepro.compare.stock_plan import Planned
from safetyrepro.files import DamagedFile
from safetyrepro.results.folder import ResultsFolder, new_run_name
from safetyrepro.results.native_file import NativeRun, native_path, read_native, write_native
from safetyrepro.runner.hosts import ProcessHost, where_to_look
from safetyrepro.runner.messages import Failed, Notice
from safetyrepro.runner.stock_trial import Finished, Ran, Trial
from safetyrepro.spec import registry
from safetyrepro.spec.harness import Notify
from safetyrepro.spec.stock import Rung

_UNDER_WAY = "its run is still going, or was interrupted"


@dataclass(frozen=True)
class Outcome:
    planned: Planned
    run: NativeRun | None
    failure: str | None
    """There may be a run all the same, which then lacks some steps."""


def any_to_run(planned: Sequence[Planned], folder: ResultsFolder) -> bool:
    runs = (_stored(native_path(folder.path, each.key)) for each in planned)
    return any(run is None or run.stopped is not None for run in runs)


def _stored(path: Path) -> NativeRun | None:
    try:
        return read_native(path)
    except DamagedFile:
        return None


def run_native(planned: Sequence[Planned], folder: ResultsFolder, notify: Notify) -> list[Outcome]:
    """One task's failure doesn't stop the others."""
    logs, outcomes = folder.logs(new_run_name()), []
    interpreters: dict[str, Path] = {}
    for number, each in enumerate(planned, start=1):
        path, harness = native_path(folder.path, each.key), each.subject.harness
        stored = _stored(path)
        if stored and stored.stopped is None:
            write_native(path, replace(stored, compared=_now()))
            outcomes.append(Outcome(each, stored, None))
            continue
        own_logs = logs / f"{number}-{harness}-stock"
        notify(f"{each.label} (stock task {number} of {len(planned)}; its log is in {own_logs})")
        if harness not in interpreters:
            interpreters[harness] = registry.harnesses()[harness].interpreter(notify)
        host = ProcessHost(interpreters)
        try:
            outcomes.append(_attempt(each, host, folder, own_logs, stored, notify))
        except BaseException:
            host.kill()
            raise
        finally:
            host.unload()
    return outcomes


def _attempt(
    planned: Planned,
    host: ProcessHost,
    folder: ResultsFolder,
    logs: Path,
    run: NativeRun | None,
    notify: Notify,
) -> Outcome:
    subject, job = planned.subject, planned.job
    anchors = {cell.variant.configuration.scoring: cell.variant for cell in planned.anchors}
    host.start(
        subject.harness, logs, Trial(subject.harness, job, anchors, planned.quick_bf16, logs)
    )
    while True:
        event: object = host.receive()
        failure = None
        match event:
            case Ran():
                run = _new_run(planned, event, logs.relative_to(folder.path))
            case Rung() if run:
                run = replace(run, rungs=(*run.rungs, event))
            case Finished() if run:
                run = replace(run, stopped=None)
            case Failed(cause):
                failure = f"{planned.label} failed: {cause}{where_to_look(subject, job, logs)}"
                run = run and replace(run, stopped=cause)
            case Notice(text):
                notify(text)
                continue
            case _:
                continue
        if run:
            write_native(native_path(folder.path, planned.key), run)
        if isinstance(event, Finished | Failed):
            return Outcome(planned, run, failure)


def _new_run(planned: Planned, ran: Ran, logs: Path) -> NativeRun:
    selection = planned.job.selection
    return NativeRun(
        harness=planned.subject.harness,
        benchmark=selection.benchmark,
        task=planned.job.task.name,
        checkpoint=planned.subject.checkpoint,
        subset=selection.digest,
        conditions=planned.conditions,
        aggregate=planned.anchors[0].variant.grader.scorer.aggregate,
        clusters={item.id: item.cluster for item in selection.items},
        result=ran.result,
        rungs=(),
        stopped=_UNDER_WAY,
        quick_bf16=planned.quick_bf16,
        packages=ran.origin["packages"],
        logs=logs.as_posix(),
        compared=_now(),
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        origin=ran.origin,
    )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
