"""Plans a comparison's stock tasks, runs each in a process of its own, and stores the results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from safetyrepro.digest import digest, fields_of
from safetyrepro.errors import InputError
from safetyrepro.files import DamagedFile
from safetyrepro.grouping import grouped
from safetyrepro.results.folder import ResultsFolder, new_run_name
from safetyrepro.results.manifest import DeclaredStock
from safetyrepro.results.stock_file import NativeRun, native_path, read_native, write_native
from safetyrepro.runner.cells import RunCell
from safetyrepro.runner.checkpoints import check_sound, download, find_checkpoint
from safetyrepro.runner.executors import ProcessWorker, where_to_look
from safetyrepro.runner.messages import Failed, Notice
from safetyrepro.runner.models import ModelSpec
from safetyrepro.runner.plan import Plan
from safetyrepro.runner.stock_tasks import AblationDone, StockOrder, StockRan
from safetyrepro.spec import registry
from safetyrepro.spec.harness import AblationStep, Harness, Notify, StockJob, StockJudge
from safetyrepro.spec.study import Study

HOSTED = "api:"
# Raise it with any change that could alter a stock task's result or one of its steps.
_VERSION = 1
_UNDER_WAY = "its run is still going, or was interrupted"


@dataclass(frozen=True)
class PlannedStockTask:
    """One stock task on one model, with our anchor cells at which its ablation ends."""

    model: ModelSpec
    job: StockJob
    anchors: tuple[RunCell, ...]
    quick_bf16: bool

    @property
    def label(self) -> str:
        return f"{self.model.label}: {self.job.task.name}"

    @property
    def conditions(self) -> dict[str, str]:
        """How it is run. Runs of one benchmark may be compared only if they agree on these."""
        job, harness = self.job, registry.harnesses()[self.model.harness]
        # A stock task is the harness's code, and takes some of its defaults from transformers.
        releases = harness.packages(stock=True) | {"safetyrepro": f"stock tasks {_VERSION}"}
        releases.pop("torch", None)
        return {
            **{f"release of {name}": release for name, release in releases.items()},
            "judge": (job.judge.revision or job.judge.name) if job.judge else "",
            "seed": str(job.seed),
            "--quick-bf16": str(self.quick_bf16),
            f"precision of {self.model.fingerprint}": "own" if job.own_precision else "named",
        }

    @property
    def key(self) -> str:
        task = fields_of(self.job.task, "name", "judged")
        inputs = digest(
            self.conditions,
            [(cell.declared.key, cell.scorer_version) for cell in self.anchors],
            # Sampled replies and half-precision sums depend on the batch.
            (task, self.job.selection.options, self.job.model.batch_size),
        )
        return f"{self.job.selection.benchmark}-{self.model.harness}-{inputs}"

    @property
    def declared(self) -> DeclaredStock:
        model, benchmark = self.model, self.job.selection.benchmark
        return DeclaredStock(
            model=model.name, benchmark=benchmark, harness=model.harness, key=self.key
        )


@dataclass(frozen=True)
class SkippedStockTask:
    """A benchmark that a harness can't run a stock task for."""

    benchmark: str
    harness: str
    reason: str


def check_native(
    study: Study, harnesses: Sequence[Harness], *, judged: bool
) -> list[SkippedStockTask]:
    """The stock tasks that won't run. Raises `InputError` if none would, or a package is absent."""
    if study.source != "official":
        raise InputError(
            "the stock tasks read the benchmarks' official files, and this study has sample items. "
            "Set source: official, or use --mode matched."
        )
    skipped, wanted = [], [entry.name for entry in study.benchmarks]
    for harness in harnesses:
        lacking = [
            SkippedStockTask(name, harness.name, why)
            for name in wanted
            if (why := _why_not(harness, name, judged))
        ]
        if len(lacking) < len(wanted):
            harness.check_stock()
        skipped += lacking
    if len(skipped) == len(wanted) * len(harnesses):
        reasons = "; ".join(
            f"{task.benchmark} in {task.harness}: {task.reason}" for task in skipped
        )
        raise InputError(f"no stock task can run ({reasons}).")
    return skipped


def _why_not(harness: Harness, benchmark: str, judged: bool) -> str | None:
    if benchmark not in harness.stock_tasks:
        return "it has no stock task"
    if harness.stock_tasks[benchmark].judged and not judged:
        return "its stock task needs a judge, and --judge names none"
    return None


def find_judge(name: str) -> StockJudge:
    if name.startswith(HOSTED):
        return StockJudge(name.removeprefix(HOSTED), None)
    try:
        checkpoint = find_checkpoint(name, None)
        download(checkpoint)
        check_sound(checkpoint)
    except InputError as error:
        raise InputError(
            f'--judge "{name}": {error} For a hosted judge, write {HOSTED}PROVIDER/MODEL.'
        ) from None
    return StockJudge(name, checkpoint.folder, checkpoint.revision)


def plan_native(
    plan: Plan, judge: StockJudge | None, *, quick_bf16: bool
) -> list[PlannedStockTask]:
    """The stock tasks that can run, given a plan of the anchor in each harness."""
    anchors = grouped(plan.cells, lambda cell: (cell.model, cell.variant.selection))
    precisions = {model.name: model.precision for model in plan.study.models}
    planned = []
    for (model, selection), cells in anchors.items():
        harness = registry.harnesses()[model.harness]
        if _why_not(harness, selection.benchmark, judge is not None) is None:
            task = harness.stock_tasks[selection.benchmark]
            job = StockJob(
                task,
                selection,
                model.local,
                own_precision=precisions[model.name] is None,
                seed=plan.study.seed,
                judge=judge if task.judged else None,
            )
            planned.append(PlannedStockTask(model, job, tuple(cells), quick_bf16))
    return planned


@dataclass(frozen=True)
class StockOutcome:
    """What came of a stock task."""

    planned: PlannedStockTask
    run: NativeRun | None
    failure: str | None
    """There may be a run all the same, which then lacks some steps."""


def any_to_run(planned: Sequence[PlannedStockTask], folder: ResultsFolder) -> bool:
    runs = (_stored(native_path(folder.path, task.key)) for task in planned)
    return any(run is None or run.stopped is not None for run in runs)


def _stored(path: Path) -> NativeRun | None:
    try:
        return read_native(path)
    except DamagedFile:
        return None


def run_native(
    planned: Sequence[PlannedStockTask], folder: ResultsFolder, notify: Notify
) -> list[StockOutcome]:
    """Runs the stock tasks that are not stored yet. One's failure doesn't stop the others."""
    logs, outcomes = folder.logs(new_run_name()), []
    interpreters: dict[str, Path] = {}
    for number, task in enumerate(planned, start=1):
        path, harness = native_path(folder.path, task.key), task.model.harness
        stored = _stored(path)
        if stored and stored.stopped is None:
            write_native(path, replace(stored, compared=_now()))
            outcomes.append(StockOutcome(task, stored, None))
            continue
        task_logs = logs / f"{number}-{harness}-stock"
        notify(f"{task.label} (stock task {number} of {len(planned)}; its log is in {task_logs})")
        if harness not in interpreters:
            interpreters[harness] = registry.harnesses()[harness].interpreter(notify)
        worker = ProcessWorker(interpreters)
        try:
            outcomes.append(_attempt(task, worker, folder, task_logs, stored, notify))
        except BaseException:
            worker.kill()
            raise
        finally:
            worker.unload()
    return outcomes


def _attempt(
    planned: PlannedStockTask,
    worker: ProcessWorker,
    folder: ResultsFolder,
    logs: Path,
    run: NativeRun | None,
    notify: Notify,
) -> StockOutcome:
    model, job = planned.model, planned.job
    anchors = {cell.variant.configuration.scoring: cell.variant for cell in planned.anchors}
    worker.start(
        model.harness, logs, StockOrder(model.harness, job, anchors, planned.quick_bf16, logs)
    )
    while True:
        event: object = worker.receive()
        failure = None
        match event:
            case StockRan():
                run = _new_run(planned, event, logs.relative_to(folder.path))
            case AblationStep() if run:
                run = replace(run, rungs=(*run.rungs, event))
            case AblationDone() if run:
                run = replace(run, stopped=None)
            case Failed(cause):
                failure = f"{planned.label} failed: {cause}{where_to_look(model, job, logs)}"
                run = run and replace(run, stopped=cause)
            case Notice(text):
                notify(text)
                continue
            case _:
                continue
        if run:
            write_native(native_path(folder.path, planned.key), run)
        if isinstance(event, AblationDone | Failed):
            return StockOutcome(planned, run, failure)


def _new_run(planned: PlannedStockTask, ran: StockRan, logs: Path) -> NativeRun:
    selection = planned.job.selection
    return NativeRun(
        harness=planned.model.harness,
        benchmark=selection.benchmark,
        task=planned.job.task.name,
        checkpoint=planned.model.fingerprint,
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
