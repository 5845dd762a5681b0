"""Runs a plan's unfinished cells."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, replace

from safetyrepro.errors import HarnessError, InputError
from safetyrepro.results.folder import ResultsFolder, new_run_name
from safetyrepro.results.manifest import Invocation
from safetyrepro.runner.cells import Group, RunCell, Shard, groups_of
from safetyrepro.runner.checkpoints import Checkpoint
from safetyrepro.runner.executors import Executor
from safetyrepro.runner.judging import judge_cells
from safetyrepro.runner.messages import job_work
from safetyrepro.runner.plan import Plan, stand_ins
from safetyrepro.runner.recording import declare, record, warn_if_superseded
from safetyrepro.runner.scheduling import Progress, ProgressTracker, Shared, WorkerLoop, WorkQueue
from safetyrepro.spec.harness import Notify
from safetyrepro.text import count


@dataclass(frozen=True)
class Tally:
    skipped: int
    """Cells that were already stored, or that another run stored meanwhile."""
    reused: int
    """Cells made wholly of stored replies."""
    ran: int


def sweep(
    plan: Plan,
    folder: ResultsFolder,
    site: Executor,
    progress: Progress,
    invoked: Callable[[Plan], Invocation],
    shard: Shard | None = None,
) -> Tally:
    """One failing group, model or harness doesn't stop the others; it is raised at the end."""
    twins = {} if plan.backend_named else stand_ins(plan.cells, folder)
    # Shards are divided first, so that what is imported plays no part in that.
    cells = [twins.get(cell, cell) for cell in _own_cells(plan, shard)]
    plan = replace(plan, cells=tuple(twins.get(cell, cell) for cell in plan.cells))
    if twins:
        progress.notify(f"Taking {count(len(twins), 'imported cell')} of the stock backend.")
    work = {
        cell: job_work(cell.job(folder.responses(cell.declared)))
        for cell in _distinct(cells)
        if not folder.finished(cell.declared, cell.scorer_version)
    }
    asked = {cell: amount for cell, amount in work.items() if amount}
    judged = [cell for cell in work if cell.judge]
    prepare([*asked, *judged], plan.checkpoints, site, progress.notify)
    run_name, invocation = new_run_name(), invoked(plan)
    # A shard declares the whole study, so that a missing shard shows.
    if declare(plan, folder, run_name, invocation.command, progress.notify) or work:
        record(invocation, folder, works=bool(work))
    reused = {cell.declared.key: cell for cell in work if not work[cell]}
    for cell in reused.values():
        if not cell.judge:
            cell.store(folder, folder.responses(cell.declared))

    def finish(questions: Sequence[RunCell], verdicts: ResultsFolder) -> None:
        jobs = {cell: cell.job(verdicts.responses(cell.declared)) for cell in questions}
        left = {cell: job_work(job) for cell, job in jobs.items() if job.items}
        ask_models(left, plan.checkpoints, verdicts, site, progress, run_name)

    try:
        stored = ask_models(asked, plan.checkpoints, folder, site, progress, run_name)
    except (InputError, HarnessError):
        with suppress(InputError, HarnessError):  # `status` has the judge's fault too.
            judge_cells(judged, folder, run_name, finish)
        raise
    judge_cells(judged, folder, run_name, finish)
    warn_if_superseded(plan, folder, progress.notify)
    keys = [cell.declared.key for cell in cells]
    ran, remade = sum(key in stored for key in keys), sum(key in reused for key in keys)
    return Tally(len(cells) - remade - ran, remade, ran)


def prepare(
    cells: Iterable[RunCell], checkpoints: Mapping[str, Checkpoint], site: Executor, notify: Notify
) -> None:
    subjects = [each for cell in cells for each in (cell.subject, cell.judge) if each]
    site.prepare(
        list(dict.fromkeys(checkpoints[each.name] for each in subjects if not each.served)),
        list(dict.fromkeys(subject.harness for subject in subjects)),
        notify,
    )


def ask_models(
    work: Mapping[RunCell, int],
    checkpoints: Mapping[str, Checkpoint],
    folder: ResultsFolder,
    site: Executor,
    progress: Progress,
    run_name: str,
) -> set[str]:
    """Finishes the cells on a prepared site, and gives the keys of those that it stored."""
    groups = groups_of(work)
    group_work = {group: sum(work[cell] for cell in group.cells) for group in groups}
    ledger = ProgressTracker(group_work, folder, run_name, progress)
    hosts = min(site.hosts, len(groups))
    if hosts > 1:  # Or else the run ends with one host on a long group and the rest idle.
        groups.sort(key=group_work.__getitem__, reverse=True)
    if groups:
        backlog = WorkQueue(groups, folder, hosts, site.attempts, ledger.notify)
        logs = map(folder.logs(run_name).joinpath, map(str, itertools.count(1)))
        _work_through(Shared(site, folder, checkpoints, backlog, ledger, logs), hosts)
    return ledger.stored


def _own_cells(plan: Plan, shard: Shard | None) -> Sequence[RunCell]:
    if shard is None:
        return plan.cells
    groups = shard.share_of(groups_of(_distinct(plan.cells)))
    own = {cell.declared.key for group in groups for cell in group.cells}
    return [cell for cell in plan.cells if cell.declared.key in own]


def _distinct(cells: Sequence[RunCell]) -> list[RunCell]:
    """Two names for one checkpoint share their cells."""
    return list({cell.declared.key: cell for cell in cells}.values())


def _work_through(shared: Shared, hosts: int) -> None:
    backlog, ledger = shared.backlog, shared.ledger
    ledger.begin()
    try:
        _run_shifts([WorkerLoop(shared) for _ in range(hosts)], backlog)
    except KeyboardInterrupt:
        reasons = ledger.record(backlog.failures, "its run was interrupted")
        ledger.notify(f"Interrupted. {_account(reasons, shared.folder)}")
        raise
    except InputError as error:
        reasons = ledger.record(backlog.failures, str(error))
        raise InputError(_account(reasons, shared.folder)) from None
    except Exception as error:
        ledger.record(backlog.failures, f"its run ended with {type(error).__name__}: {error}")
        raise
    finally:
        backlog.release_all()
    if reasons := ledger.record(backlog.failures):
        bad_input = all(isinstance(each, InputError) for each in backlog.failures.values())
        raise (InputError if bad_input else HarnessError)(_account(reasons, shared.folder))


def _run_shifts(shifts: Sequence[WorkerLoop], backlog: WorkQueue) -> None:
    with ThreadPoolExecutor(len(shifts)) as pool:
        try:
            for ended in as_completed([pool.submit(shift.work) for shift in shifts]):
                ended.result()
        except BaseException:
            backlog.stop()
            for shift in shifts:
                shift.interrupt()
            raise


def _account(reasons: Mapping[Group, str], folder: ResultsFolder) -> str:
    by_reason = defaultdict(list)
    for group, reason in reasons.items():
        left = sum(not folder.finished(cell.declared, cell.scorer_version) for cell in group.cells)
        by_reason[reason].append((group.label, left))
    total = sum(left for groups in by_reason.values() for _, left in groups)
    lines = [f"{count(total, 'cell')} could not be finished."]
    for reason, groups in by_reason.items():
        lines += [f"  {reason}", *(f"    {label} ({count(n, 'cell')})" for label, n in groups)]
    lines.append(f"Finished cells are kept in {folder.path}, and the same command runs the rest.")
    return "\n".join(lines)
