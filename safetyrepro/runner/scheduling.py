"""Shares a run's groups among its workers, and keeps account of its progress."""

import threading
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from safetyrepro.errors import HarnessError, InputError
from safetyrepro.issues import Issue
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.runner.cells import Group, RunCell
from safetyrepro.runner.executors import Executor, Worker, where_to_look
from safetyrepro.runner.messages import (
    Answered,
    Ask,
    Event,
    Failed,
    Loaded,
    Notice,
    Replied,
    Worked,
)
from safetyrepro.runner.models import ModelSpec
from safetyrepro.runner.replies import Halted, Keep, Unanswered, run_group
from safetyrepro.spec.backend import Job

Failure = InputError | HarnessError

_POLL_SECONDS = 0.5
# How long a model that no present worker can load waits for a worker that is yet to come.
_PATIENCE_SECONDS = 60
_WAITING_FOR_ANOTHER = Issue(
    "other_run", "note", "", "Another run on this folder is doing the rest. Waiting for it."
)
# Written before the work, since a process that is killed writes nothing after it.
_UNDER_WAY = "its run is still going, or was killed"


class Progress(Protocol):
    """Shows how far a run is. `work` is in rough units of time."""

    def notify(self, message: str) -> None: ...
    def begin(self, cells: int, work: int) -> None: ...
    def describe(self, activity: str) -> None: ...
    def advance(self, work: int) -> None: ...
    def stored(self, cells: int) -> None: ...


class Reporter:
    """Collects a run's issues, and shows each once. Any thread may call it."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.issues: list[Issue] = []
        self.lock = threading.RLock()
        """Held while anything is shown."""

    def __call__(self, issue: Issue) -> None:
        with self.lock:
            if issue not in self.issues:
                self.issues.append(issue)
                self.progress.notify(issue.message)


class ProgressTracker:
    """Tells the user how far a run is, and the folder why cells are unfinished, from any thread."""

    def __init__(
        self, work: Mapping[Group, int], folder: ResultsFolder, run_name: str, report: Reporter
    ) -> None:
        self.stored: set[str] = set()
        """The keys of the cells that this run has stored."""
        self._work_left = dict(work)
        """The work left in each unfinished group."""
        self._folder, self._run_name, self._progress = folder, run_name, report.progress
        self._lock = report.lock

    def begin(self) -> None:
        cells = sum(len(group.cells) for group in self._work_left)
        self._progress.begin(cells, sum(self._work_left.values()))
        self.record({})

    def describe(self, activity: str) -> None:
        with self._lock:
            self._progress.describe(activity)

    def advance(self, group: Group, work: int) -> None:
        with self._lock:
            counted = min(work, self._work_left[group])
            self._work_left[group] -= counted
            self._progress.advance(counted)

    def finished(self, group: Group, stored: Sequence[RunCell]) -> None:
        with self._lock:
            self.stored |= {cell.declared.key for cell in stored}
            self._progress.advance(self._work_left.pop(group))
            self._progress.describe(group.label)
            self._progress.stored(len(group.cells))

    def record(
        self, failures: Mapping[Group, Exception], otherwise: str = _UNDER_WAY
    ) -> dict[Group, str]:
        """Note in the folder why each unfinished group is so, and return those reasons."""
        with self._lock:
            reasons = {group: str(failures.get(group, otherwise)) for group in self._work_left}
            by_cell = {cell.declared.key: why for g, why in reasons.items() for cell in g.cells}
            # On a full disk, that is the fault to report, and not that this note didn't fit.
            with suppress(InputError):
                self._folder.note_stops(self._run_name, by_cell)
            return reasons


@dataclass(frozen=True)
class _Refusal:
    workers: frozenset[Hashable]
    failure: Failure
    time: float


class WorkQueue:
    """The groups that a run has yet to finish. Its workers share them; locks keep others off."""

    def __init__(
        self,
        groups: Sequence[Group],
        folder: ResultsFolder,
        workers: int,
        attempts: int,
        report: Reporter,
    ) -> None:
        self.failures: dict[Group, Failure] = {}
        self.stopped = False
        self._folder, self._report = folder, report
        self._workers, self._attempts = workers, attempts
        self._waiting = list(groups)
        self._taken: dict[Group, ExitStack] = {}
        self._losses: Counter[Group] = Counter()
        self._present: set[Hashable] = set()
        self._refusals: dict[ModelSpec, _Refusal] = {}
        self._changed = threading.Condition()

    def has_work(self) -> bool:
        """Whether any group is left. One that is under way counts, since it may come back."""
        with self._changed:
            return not self.stopped and bool(self._waiting or self._taken)

    def take(self, worker: Hashable, loaded: ModelSpec | None) -> Group | None:
        """Wait for a group that nobody works on. None if there will be no more."""
        with self._changed:
            self._present.add(worker)
            while self.has_work():
                self._drop_what_none_can_load()
                busy = {group.model for group in self._taken}
                able = [group for group in self._waiting if worker not in self._unable(group.model)]
                # First what needs no loading, then a model that no other worker has.
                for group in sorted(able, key=lambda g: (g.model != loaded, g.model in busy)):
                    if claim := self._folder.claim(group.key):
                        self._waiting.remove(group)
                        self._taken[group] = claim
                        return group
                if able and not self._taken:
                    self._report(_WAITING_FOR_ANOTHER)
                self._changed.wait(_POLL_SECONDS)
        return None

    def leave(self, worker: Hashable) -> None:
        with self._changed:
            self._present.discard(worker)

    def finish(self, group: Group, failure: Failure | None = None) -> None:
        with self._changed:
            if failure:
                self.failures[group] = failure
            self._release(group)

    def abandon(self, group: Group, failure: Failure) -> None:
        """Give up on it, and on all that wait for the same model."""
        with self._changed:
            self._drop(group.model, failure)
            self.finish(group, failure)

    def retry(self, group: Group) -> bool:
        """Put back a group whose worker was lost, unless that has happened too often."""
        with self._changed:
            self._losses[group] += 1
            if self._losses[group] >= self._attempts:
                return False
            self._waiting.insert(0, group)
            self._release(group)
            return True

    def refuse(self, group: Group, worker: Hashable, failure: Failure) -> None:
        """Put back a group whose model this worker can't load. The fault may be its machine's."""
        with self._changed:
            workers = self._unable(group.model) | {worker}
            self._refusals[group.model] = _Refusal(workers, failure, time.monotonic())
            self._waiting.insert(0, group)
            self._release(group)
            self._drop_what_none_can_load()

    def stop(self) -> None:
        with self._changed:
            self.stopped = True
            self._changed.notify_all()

    def release_all(self) -> None:
        with self._changed:
            for group in list(self._taken):
                self._release(group)

    def _unable(self, model: ModelSpec) -> frozenset[Hashable]:
        return self._refusals[model].workers if model in self._refusals else frozenset()

    def _drop_what_none_can_load(self) -> None:
        for model, refusal in self._refusals.items():
            all_came = len(self._present) >= self._workers
            waited = time.monotonic() - refusal.time > _PATIENCE_SECONDS
            if self._present <= refusal.workers and (all_came or waited):
                self._drop(model, refusal.failure)

    def _drop(self, model: ModelSpec, failure: Failure) -> None:
        dropped = [group for group in self._waiting if group.model == model]
        self.failures |= dict.fromkeys(dropped, failure)
        self._waiting = [group for group in self._waiting if group.model != model]

    def _release(self, group: Group) -> None:
        self._taken.pop(group).close()
        self._changed.notify_all()


@dataclass(frozen=True)
class RunContext:
    """What all the worker loops of a run have in common."""

    executor: Executor
    folder: ResultsFolder
    queue: WorkQueue
    tracker: ProgressTracker
    report: Reporter
    log_folders: Iterator[Path]
    unsupported: dict[RunCell, str]
    """Gets each cell that its model turns out not to take, with the reason."""


class _WorkerFailed(Exception):
    def __init__(self, event: Failed) -> None:
        self.event = event


class WorkerLoop:
    """One worker's part in a run: it takes groups from the queue until none is left."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._worker: Worker | None = None
        self._model: ModelSpec | None = None
        """The model that is loaded."""
        self._logs = Path()

    def work(self) -> None:
        queue = self._context.queue
        try:
            while queue.has_work():
                # The worker comes first, so that no group waits for one that never comes.
                self._worker = self._worker or self._context.executor.acquire(queue.has_work)
                if self._worker and (group := queue.take(self, self._model)):
                    self._attempt(group)
        finally:
            self._let_worker_go()

    def interrupt(self) -> None:
        if worker := self._worker:
            worker.kill()

    def _attempt(self, group: Group) -> None:
        folder, queue, tracker = self._context.folder, self._context.queue, self._context.tracker
        # Another run may have stored them since this one began.
        cells = [cell for cell in group.cells if not cell.is_finished(folder)]
        try:
            answer, unsupported = partial(self._answer, group), self._context.unsupported
            run_group(cells, folder, answer, self._context.report, unsupported.update)
        except Halted as halted:
            queue.abandon(group, halted.failure)
            tracker.record(queue.failures)
        except Unanswered as unanswered:
            queue.finish(group, unanswered)
            tracker.record(queue.failures)
        except _WorkerFailed as failed:
            self._give_up(group, failed.event)
        except HarnessError as error:
            queue.finish(group, HarnessError(f"{group.model.label} failed: {error}"))
            tracker.record(queue.failures)
        else:
            tracker.finished(group, [x for x in cells if x not in unsupported])
            queue.finish(group)

    def _give_up(self, group: Group, event: Failed) -> None:
        queue, tracker = self._context.queue, self._context.tracker
        never_loaded = self._model != group.model
        self._model = None
        if event.lost:
            self._let_worker_go()
        elif self._worker:
            self._worker.unload()
        if queue.stopped:
            return
        if event.lost and queue.retry(group):
            message = f"{group.label} will be tried again, because {event.cause}."
            self._context.report(Issue("worker_lost", "warning", group.label, message))
            return
        who = group.model.label
        failure: Failure = InputError(f"{who}: {event.cause}")
        if not event.bad_input:
            see = where_to_look(group.model, group.cells[0].variant, self._logs)
            failure = HarnessError(f"{who} failed: {event.cause}{see}")
        if never_loaded and not event.lost:
            queue.refuse(group, self, failure)
            if group not in queue.failures:
                message = f"{failure} The other workers will try it."
                self._context.report(Issue("load_failed", "warning", who, message))
        else:
            queue.finish(group, failure)
        tracker.record(queue.failures)

    def _answer(self, group: Group, jobs: Sequence[Job], keep: Keep) -> Answered:
        assert self._worker
        if self._model != group.model:
            self._load(group)
        self._context.tracker.describe(group.label)
        self._worker.ask(Ask.of(jobs))
        try:
            while isinstance(answered := self._outcome(group), Replied):
                keep(answered)
        except InputError:
            # The disk is full, say, and the worker would go on asking for replies.
            self._worker.kill()
            raise
        except Halted:
            self._worker.kill()
            self._let_worker_go()
            raise
        assert isinstance(answered, Answered)
        return answered

    def _load(self, group: Group) -> None:
        assert self._worker
        model, self._model = group.model, None
        self._context.tracker.describe(f"{model.label}: loading")
        self._worker.unload()
        numbered = next(self._context.log_folders)
        self._logs = numbered.with_name(f"{numbered.name}-{model.harness}")
        self._logs = self._worker.load(model, self._logs)
        loaded = self._outcome(group)
        assert isinstance(loaded, Loaded)
        self._model = model

    def _outcome(self, group: Group) -> Event:
        """Pass on the worker's progress, and return its next other event."""
        assert self._worker
        while True:
            match event := self._worker.receive():
                case Worked(work):
                    self._context.tracker.advance(group, work)
                case Notice(text):
                    who = group.model.label
                    self._context.report(Issue("worker_notice", "note", who, f"{who}: {text}"))
                case Failed():
                    raise _WorkerFailed(event)
                case _:
                    return event

    def _let_worker_go(self) -> None:
        self._context.queue.leave(self)
        if self._worker:
            try:
                self._worker.unload()
            finally:
                self._worker.kill()
        self._worker = self._model = None
