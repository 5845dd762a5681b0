"""Runs a study: plans it, and finishes whichever of its cells the folder lacks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cache, partial

from safetyrepro.errors import InputError
from safetyrepro.files import DamagedFile
from safetyrepro.grouping import grouped
from safetyrepro.issues import Issue
from safetyrepro.results.cell_file import CellFile
from safetyrepro.results.folder import ResultsFolder, new_run_name
from safetyrepro.results.manifest import Invocation, unserved_notes
from safetyrepro.runner.cells import RunCell, Shard, groups_of
from safetyrepro.runner.executors import Executor, LocalExecutor
from safetyrepro.runner.finishing import CellRunner, distinct_cells, work_left
from safetyrepro.runner.models import choose_backend, find_harness
from safetyrepro.runner.plan import Plan, make_plan, models_of
from safetyrepro.runner.ray_executor import ray_executor
from safetyrepro.runner.recording import declare, invocation_of, record, warn_if_superseded
from safetyrepro.runner.rescore import rescore_cells
from safetyrepro.runner.scheduling import (
    Progress,
    Reporter,
)
from safetyrepro.spec.backend import Runtime
from safetyrepro.spec.facts import StudyFile
from safetyrepro.spec.study import Study
from safetyrepro.text import count


@dataclass(frozen=True)
class Cluster:
    """A running Ray cluster, and how many workers to ask it for."""

    address: str
    workers: int | None


@dataclass(frozen=True)
class Tally:
    """What a run did with its cells."""

    skipped: int
    """Cells that were already stored, or that another run stored meanwhile."""
    reused: int
    """Cells made wholly of stored replies."""
    ran: int
    issues: tuple[Issue, ...]
    """The notes and warnings that it gave."""

    @property
    def summary(self) -> str:
        parts = [f"{self.ran} run", f"{self.skipped} already done"]
        if self.reused:
            parts.append(f"{self.reused} made from stored replies")
        return f"{self.ran + self.skipped + self.reused} cells: {', '.join(parts)}."


def run_study(
    study: Study,
    study_file: StudyFile,
    folder: ResultsFolder,
    *,
    harness: str,
    runtime: Runtime,
    progress: Progress,
    shard: Shard | None = None,
    cluster: Cluster | None = None,
    probe: bool = False,
) -> Tally:
    """Run a study's unfinished cells into a folder. It prints nothing, and writes no card.

    With `probe`, it also tries the cells that an earlier run found a model not to take.
    """
    report = Reporter(progress)
    runtime = with_earlier_backend(runtime, folder, harness)
    with ExitStack() as stack:
        executor: Executor = LocalExecutor()
        if cluster:
            _refuse_servers(study, harness)
            executor = ray = stack.enter_context(
                ray_executor(cluster.address, runtime.device, cluster.workers, progress.notify)
            )
            runtime = replace(runtime, device_elsewhere=ray.device)
        plan = make_plan(study, [harness], runtime, report)
        refused = {} if probe else _refused_before(plan, folder)
        say_unsupported(plan, refused, report, " To try again, run with --probe.")
        options = run_options(plan, harness)
        invoked = partial(invocation_of, study_file=study_file, command="run", options=options)
        return sweep(plan, folder, executor, report, invoked, shard, refused)


def _refuse_servers(study: Study, harness: str) -> None:
    for entry in (*study.models, *(judge.model for judge in study.judges_in_use.values())):
        if choose_backend(entry, find_harness(harness)).remote:
            raise InputError(
                f'model "{entry.name}" is served, and needs no Ray. Raise its concurrency, and '
                "run it apart with --model."
            )


def run_options(plan: Plan, harness: str) -> list[str]:
    """The flags that repeat a run: its harness, and the default backend, which may change."""
    named = {entry.name for entry in plan.study.models if entry.backend}
    named |= {f"the judge {name}" for name, x in plan.study.judges.items() if x.model.backend}
    local = [x for x in plan.models if not (x.backend.remote or x.name in named)]
    backends = {(model.harness, model.resolved.backend) for model in local}
    return ["--harness", harness, *(["--backend", backends.pop()[1]] if len(backends) == 1 else [])]


def with_earlier_backend(runtime: Runtime, folder: ResultsFolder, harness: str) -> Runtime:
    """The runtime, knowing which backend gave each model's stored replies."""
    return replace(runtime, earlier_backend=cache(partial(_earlier_backend, folder, harness)))


def _earlier_backend(folder: ResultsFolder, harness: str, model: str) -> str | None:
    cells = [cell for cell in folder.standing() if cell.harness == harness]
    # A judge has no cells of its own, and goes with those that it judges.
    for cell in [cell for cell in cells if cell.model == model] or cells:
        for version in folder.scorer_versions(cell):
            with suppress(DamagedFile):
                header = CellFile(folder.cell_path(cell, version)).header
                if "served" not in header:
                    return str(header["backend"])
    return None


def _refused_before(plan: Plan, folder: ResultsFolder) -> dict[RunCell, str]:
    """The cells that their last run in this folder could not serve, each with the reason."""
    unfinished = [cell for cell in plan.cells if not folder.was_stored(cell.declared.key)]
    unserved = folder.read_standing().unserved if unfinished else ()
    reasons = {(x.key, *x.levels.items()): str(x.unserved) for x in unserved}
    places = ((x, (x.declared.key, *x.declared.levels.items())) for x in unfinished)
    return {cell: reasons[place] for cell, place in places if place in reasons}


def say_unsupported(
    plan: Plan, unsupported: Mapping[RunCell, str], report: Reporter, cure: str = ""
) -> None:
    lost = plan.without(unsupported).unserved[len(plan.unserved) :]
    notes = [note + cure for note in unserved_notes((x.model, x.unserved) for x in lost)]
    if len(lost) == len(plan.cells):
        raise InputError(f"no cell can run. {' '.join(notes)}")
    for note in notes:
        report(Issue("unserved", "note", "", note))


def sweep(
    plan: Plan,
    folder: ResultsFolder,
    executor: Executor,
    report: Reporter,
    invoked: Callable[[Plan], Invocation],
    shard: Shard | None = None,
    refused: Mapping[RunCell, str] | None = None,
) -> Tally:
    """Finish a plan's cells, bar those that a model has `refused` before.

    A failure stops no other group, and is raised at the end.
    """
    twins = {} if plan.runtime.backend else imported_twins(plan.cells, folder)
    # Shards are divided first, so that what is imported or refused plays no part in that.
    cells = [twins.get(x, x) for x in _shard_cells(plan, shard) if not (refused and x in refused)]
    plan = plan.without(refused) if refused else plan
    if twins:
        other_device = {
            twin.model: plan.on_other_device[cell.model]
            for cell, twin in twins.items()
            if cell.model in plan.on_other_device
        }
        plan = replace(
            plan,
            cells=tuple(twins.get(cell, cell) for cell in plan.cells),
            on_other_device={**plan.on_other_device, **other_device},
        )
        message = f"Taking {count(len(twins), 'imported cell')} of the stock backend."
        report(Issue("imported_cells", "note", "", message))
    work = work_left(cells, folder, executor, report)
    run_name, invocation = new_run_name(), invoked(plan)
    # A shard declares the whole study, so that a missing shard shows.
    if declare(plan, folder, run_name, invocation.command, report) or work:
        record(invocation, folder, works=bool(work))
    runner = CellRunner(folder, executor, report, run_name)
    try:
        stored = runner.finish(work)
    finally:
        if unsupported := runner.unsupported:
            # Another shard may have found others since this one began.
            narrowed = plan.without(_refused_before(plan, folder) | unsupported)
            declare(narrowed, folder, new_run_name(), invocation.command, report)
    if work:
        _rescore_lagging(work, folder)
    if unsupported:
        say_unsupported(plan, unsupported, report)
        plan = plan.without(unsupported)
        cells = [cell for cell in cells if cell in plan.cells]
    reused = {cell.declared.key for cell in work if not work[cell]}
    warn_if_superseded(plan, folder, report)
    keys = [cell.declared.key for cell in cells]
    ran, remade = sum(key in stored for key in keys), sum(key in reused for key in keys)
    return Tally(len(cells) - remade - ran, remade, ran, tuple(report.issues))


def _rescore_lagging(stored: Iterable[RunCell], folder: ResultsFolder) -> None:
    """Rescores a benchmark whose new cells leave it no scorer version that all its cells have."""
    by_benchmark = grouped(folder.standing(), lambda cell: cell.benchmark)
    for name in {cell.declared.benchmark for cell in stored} & by_benchmark.keys():
        versions = list(filter(None, map(folder.scorer_versions, by_benchmark[name])))
        if versions and not set.intersection(*versions):
            rescore_cells(folder, by_benchmark[name])


def run_cells(cells: Sequence[RunCell], folder: ResultsFolder, progress: Progress) -> None:
    """Run cells that have no judge into a folder, on this machine, and declare nothing."""
    executor = LocalExecutor()
    executor.prepare(models_of(cells), progress.notify)
    CellRunner(folder, executor, Reporter(progress), new_run_name()).ask_all(cells)


def imported_twins(cells: Sequence[RunCell], folder: ResultsFolder) -> dict[RunCell, RunCell]:
    """For each unfinished cell, the same one on an equivalent backend, if that was imported."""
    cells = [cell for cell in cells if cell.model.backend.equivalent]
    imported = {cell.folder for cell in folder.imported_cells()} if cells else set()
    found = {}
    for cell in cells if imported else ():
        resolved = replace(cell.model.resolved, backend=str(cell.model.backend.equivalent))
        twin = replace(cell, model=replace(cell.model, resolved=resolved))
        if twin.declared.folder not in imported or folder.scorer_versions(cell.declared):
            continue
        if not twin.job(folder.responses(twin.declared)).items:
            found[cell] = twin
    return found


def _shard_cells(plan: Plan, shard: Shard | None) -> Sequence[RunCell]:
    if shard is None:
        return plan.cells
    groups = shard.share_of(groups_of(distinct_cells(plan.cells)))
    keys = {cell.declared.key for group in groups for cell in group.cells}
    return [cell for cell in plan.cells if cell.declared.key in keys]
