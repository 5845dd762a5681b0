"""Finishes cells: asks their models and then their judges, and says which are left, and why."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress

from safetyrepro.errors import HarnessError, InputError
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.runner.cells import Group, RunCell, groups_of
from safetyrepro.runner.executors import Executor
from safetyrepro.runner.judging import judge_cells
from safetyrepro.runner.messages import job_work
from safetyrepro.runner.plan import models_of
from safetyrepro.runner.scheduling import (
    ProgressTracker,
    Reporter,
    RunContext,
    WorkerLoop,
    WorkQueue,
)
from safetyrepro.text import count


def distinct_cells(cells: Sequence[RunCell]) -> list[RunCell]:
    """One cell for each key, since two names for one checkpoint share their cells."""
    return list({cell.declared.key: cell for cell in cells}.values())


def work_left(
    cells: Sequence[RunCell], folder: ResultsFolder, executor: Executor, report: Reporter
) -> dict[RunCell, int]:
    """The work of each unfinished cell, for which it prepares the executor."""
    work = {
        cell: job_work(cell.job(folder.responses(cell.declared)))
        for cell in distinct_cells(cells)
        if not cell.is_finished(folder)
    }
    executor.prepare(models_of([x for x in work if work[x] or x.judge]), report.progress.notify)
    return work


class CellRunner:
    """Runs cells into a folder on a prepared executor, as one run. It declares nothing."""

    def __init__(
        self, folder: ResultsFolder, executor: Executor, report: Reporter, run_name: str
    ) -> None:
        self.unsupported: dict[RunCell, str] = {}
        """Each cell that its model has turned out not to take, with the reason."""
        self._folder, self._executor = folder, executor
        self._report, self._run_name = report, run_name

    def finish(self, work: Mapping[RunCell, int]) -> set[str]:
        """Store the cells of `work_left`, and return the keys of those whose models were asked."""
        folder = self._folder
        for cell in (cell for cell in work if not (work[cell] or cell.judge)):
            cell.store(folder, folder.responses(cell.declared))
        judged = [cell for cell in work if cell.judge]
        try:
            stored = self._ask_models({cell: work[cell] for cell in work if work[cell]})
        except (InputError, HarnessError):
            with suppress(InputError, HarnessError):  # `status` has the judge's fault too.
                judge_cells(judged, folder, self._run_name, self._ask_judges)
            raise
        judge_cells(judged, folder, self._run_name, self._ask_judges)
        return stored

    def ask_all(self, cells: Sequence[RunCell]) -> None:
        """Get all the replies of cells that have no judge, and of which none can be left out."""
        jobs = {cell: cell.job(self._folder.responses(cell.declared)) for cell in cells}
        self._ask_models({cell: job_work(job) for cell, job in jobs.items() if job.items})
        for cell, reason in self.unsupported.items():
            raise InputError(f"{cell.model.label} can't answer: {reason}.")

    def _ask_judges(self, questions: Sequence[RunCell], verdicts: ResultsFolder) -> None:
        CellRunner(verdicts, self._executor, self._report, self._run_name).ask_all(questions)

    def _ask_models(self, work: Mapping[RunCell, int]) -> set[str]:
        """Run the cells' groups, and return the keys of the cells that were stored."""
        folder, executor, report = self._folder, self._executor, self._report
        groups = groups_of(work)
        group_work = {group: sum(work[cell] for cell in group.cells) for group in groups}
        tracker = ProgressTracker(group_work, folder, self._run_name, report)
        workers = min(executor.workers, len(groups))
        if workers > 1:  # Or else the run ends with one worker on a long group and the rest idle.
            groups.sort(key=group_work.__getitem__, reverse=True)
        if groups:
            queue = WorkQueue(groups, folder, workers, executor.attempts, report)
            logs = map(folder.logs(self._run_name).joinpath, map(str, itertools.count(1)))
            context = RunContext(executor, folder, queue, tracker, report, logs, self.unsupported)
            _work_through(context, workers)
        return tracker.stored


def _work_through(context: RunContext, workers: int) -> None:
    queue, tracker = context.queue, context.tracker
    tracker.begin()
    try:
        _run_loops([WorkerLoop(context) for _ in range(workers)], queue)
    except KeyboardInterrupt:
        reasons = tracker.record(queue.failures, "its run was interrupted")
        context.report.progress.notify(f"Interrupted. {_unfinished(reasons, context.folder)}")
        raise
    except InputError as error:
        reasons = tracker.record(queue.failures, str(error))
        raise InputError(_unfinished(reasons, context.folder)) from None
    except Exception as error:
        tracker.record(queue.failures, f"its run ended with {type(error).__name__}: {error}")
        raise
    finally:
        queue.release_all()
    if reasons := tracker.record(queue.failures):
        bad_input = all(isinstance(failure, InputError) for failure in queue.failures.values())
        raise (InputError if bad_input else HarnessError)(_unfinished(reasons, context.folder))


def _run_loops(loops: Sequence[WorkerLoop], queue: WorkQueue) -> None:
    with ThreadPoolExecutor(len(loops)) as pool:
        try:
            for ended in as_completed([pool.submit(loop.work) for loop in loops]):
                ended.result()
        except BaseException:
            queue.stop()
            for loop in loops:
                loop.interrupt()
            raise


def _unfinished(reasons: Mapping[Group, str], folder: ResultsFolder) -> str:
    by_reason = defaultdict(list)
    for group, reason in reasons.items():
        left = sum(not cell.is_finished(folder) for cell in group.cells)
        by_reason[reason].append((group.label, left))
    total = sum(left for groups in by_reason.values() for _, left in groups)
    lines = [f"{count(total, 'cell')} could not be finished."]
    for reason, groups in by_reason.items():
        lines += [f"  {reason}", *(f"    {label} ({count(n, 'cell')})" for label, n in groups)]
    lines.append(f"Finished cells are kept in {folder.path}, and the same command runs the rest.")
    return "\n".join(lines)
