"""A run's account of itself: progress for its user, and in the folder, why a cell is unfinished."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from safetyrepro.errors import HarnessError, InputError
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.runner.cells import Group, RunCell
from safetyrepro.runner.checkpoints import Checkpoint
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
from safetyrepro.runner.replies import Halted, Keep, Unanswered, run_cells
from safetyrepro.runner.subject import ModelSpec
from safetyrepro.spec.harness import Job

# Written before the work, since a process that is killed writes nothing after it.
_UNDER_WAY = "its run is still going, or was killed"


class Progress(Protocol):
    def notify(self, message: str) -> None: ...
    def begin(self, cells: int, work: int) -> None: ...
    def describe(self, activity: str) -> None: ...
    def advance(self, work: int) -> None: ...
    def stored(self, cells: int) -> None: ...


class ProgressTracker:
    """Any thread may call it."""

    def __init__(
        self, work: Mapping[Group, int], folder: ResultsFolder, run_name: str, progress: Progress
    ) -> None:
        self.stored: set[str] = set()
        """The keys of the cells that this run has stored."""
        self._work_left = dict(work)
        """Of the unfinished groups."""
        self._folder, self._run_name, self._progress = folder, run_name, progress
        self._said: set[str] = set()
        self._turn = threading.RLock()

    def begin(self) -> None:
        cells = sum(len(group.cells) for group in self._work_left)
        self._progress.begin(cells, sum(self._work_left.values()))
        self.record({})

    def notify(self, message: str) -> None:
        with self._turn:
            if message not in self._said:
                self._said.add(message)
                self._progress.notify(message)

    def describe(self, activity: str) -> None:
        with self._turn:
            self._progress.describe(activity)

    def advance(self, group: Group, work: int) -> None:
        with self._turn:
            counted = min(work, self._work_left[group])
            self._work_left[group] -= counted
            self._progress.advance(counted)

    def finished(self, group: Group, stored: Sequence[RunCell]) -> None:
        with self._turn:
            self.stored |= {cell.declared.key for cell in stored}
            self._progress.advance(self._work_left.pop(group))
            self._progress.describe(group.label)
            self._progress.stored(len(group.cells))

    def record(
        self, failures: Mapping[Group, Exception], otherwise: str = _UNDER_WAY
    ) -> dict[Group, str]:
        """Each unfinished group's reason."""
        with self._turn:
            reasons = {group: str(failures.get(group, otherwise)) for group in self._work_left}
            by_cell = {cell.declared.key: why for g, why in reasons.items() for cell in g.cells}
            # On a full disk, that is the fault to report, and not that this note didn't fit.
            with suppress(InputError):
                self._folder.note_stops(self._run_name, by_cell)
            return reasons


# MERGED The groups that a run has yet to finish. Its hosts share them, and locks keep other runs off.


Failure = InputError | HarnessError

_POLL_SECONDS = 0.5
# How long a model that no present host can load waits for a host that is yet to come.
_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class _Refusal:
    hosts: frozenset[Hashable]
    failure: Failure
    time: float


class WorkQueue:
    def __init__(
        self,
        groups: Sequence[Group],
        folder: ResultsFolder,
        hosts: int,
        attempts: int,
        notify: Callable[[str], None],
    ) -> None:
        self.failures: dict[Group, Failure] = {}
        self.stopped = False
        self._folder, self._hosts, self._attempts, self._notify = folder, hosts, attempts, notify
        self._waiting = list(groups)
        self._taken: dict[Group, ExitStack] = {}
        self._losses: Counter[Group] = Counter()
        self._present: set[Hashable] = set()
        self._refusals: dict[ModelSpec, _Refusal] = {}
        self._changed = threading.Condition()

    def has_work(self) -> bool:
        """A group that is under way counts, since it may come back."""
        with self._changed:
            return not self.stopped and bool(self._waiting or self._taken)

    def take(self, host: Hashable, loaded: ModelSpec | None) -> Group | None:
        """Waits for a group that nobody works on. None if there will be no more."""
        with self._changed:
            self._present.add(host)
            while self.has_work():
                self._drop_what_none_can_load()
                busy = {group.subject for group in self._taken}
                able = [each for each in self._waiting if host not in self._unable(each.subject)]
                # First what needs no loading, then a model that no other host has.
                for group in sorted(able, key=lambda g: (g.subject != loaded, g.subject in busy)):
                    if claim := self._folder.claim(group.key):
                        self._waiting.remove(group)
                        self._taken[group] = claim
                        return group
                if able and not self._taken:
                    self._notify("Another run on this folder is doing the rest. Waiting for it.")
                self._changed.wait(_POLL_SECONDS)
        return None

    def leave(self, host: Hashable) -> None:
        with self._changed:
            self._present.discard(host)

    def finish(self, group: Group, failure: Failure | None = None) -> None:
        with self._changed:
            if failure:
                self.failures[group] = failure
            self._release(group)

    def abandon(self, group: Group, failure: Failure) -> None:
        """Gives up on it, and on all that wait for the same model."""
        with self._changed:
            self._drop(group.subject, failure)
            self.finish(group, failure)

    def retry(self, group: Group) -> bool:
        """Put back a group whose host was lost, unless that has happened too often."""
        with self._changed:
            self._losses[group] += 1
            if self._losses[group] >= self._attempts:
                return False
            self._waiting.insert(0, group)
            self._release(group)
            return True

    def refuse(self, group: Group, host: Hashable, failure: Failure) -> None:
        """Put back a group whose model this host can't load. The fault may be its machine's."""
        with self._changed:
            hosts = self._unable(group.subject) | {host}
            self._refusals[group.subject] = _Refusal(hosts, failure, time.monotonic())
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

    def _unable(self, subject: ModelSpec) -> frozenset[Hashable]:
        return self._refusals[subject].hosts if subject in self._refusals else frozenset()

    def _drop_what_none_can_load(self) -> None:
        for subject, refusal in self._refusals.items():
            all_came = len(self._present) >= self._hosts
            waited = time.monotonic() - refusal.time > _PATIENCE_SECONDS
            if self._present <= refusal.hosts and (all_came or waited):
                self._drop(subject, refusal.failure)

    def _drop(self, subject: ModelSpec, failure: Failure) -> None:
        dropped = [each for each in self._waiting if each.subject == subject]
        self.failures |= dict.fromkeys(dropped, failure)
        self._waiting = [each for each in self._waiting if each.subject != subject]

    def _release(self, group: Group) -> None:
        self._taken.pop(group).close()
        self._changed.notify_all()


# MERGED One host's part in a sweep: it takes groups from the backlog until none is left.


@dataclass(frozen=True)
class Shared:
    """What all the shifts of a run have in common."""

    site: Executor
    folder: ResultsFolder
    checkpoints: Mapping[str, Checkpoint]
    backlog: WorkQueue
    ledger: ProgressTracker
    log_folders: Iterator[Path]


class _WorkerFailed(Exception):
    def __init__(self, event: Failed) -> None:
        self.event = event


class WorkerLoop:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._host: Worker | None = None
        self._subject: ModelSpec | None = None
        """The one that is loaded."""
        self._logs = Path()

    def work(self) -> None:
        backlog = self._shared.backlog
        try:
            while backlog.has_work():
                # The host comes first, so that no group waits for one that never comes.
                self._host = self._host or self._shared.site.acquire(backlog.has_work)
                if self._host and (group := backlog.take(self, self._subject)):
                    self._attempt(group)
        finally:
            self._let_host_go()

    def interrupt(self) -> None:
        if host := self._host:
            host.kill()

    def _attempt(self, group: Group) -> None:
        folder, backlog = self._shared.folder, self._shared.backlog
        # Another run may have stored them since this one began.
        cells = [
            each for each in group.cells if not folder.finished(each.declared, each.scorer_version)
        ]
        try:
            run_cells(cells, folder, partial(self._answer, group), self._shared.ledger.notify)
        except Halted as halted:
            backlog.abandon(group, halted.failure)
            self._shared.ledger.record(backlog.failures)
        except Unanswered as unanswered:
            backlog.finish(group, unanswered)
            self._shared.ledger.record(backlog.failures)
        except _WorkerFailed as failed:
            self._give_up(group, failed.event)
        except HarnessError as error:
            backlog.finish(group, HarnessError(f"{group.subject.label} failed: {error}"))
            self._shared.ledger.record(backlog.failures)
        else:
            self._shared.ledger.finished(group, cells)
            backlog.finish(group)

    def _give_up(self, group: Group, event: Failed) -> None:
        backlog, ledger = self._shared.backlog, self._shared.ledger
        never_loaded = self._subject != group.subject
        self._subject = None
        if event.lost:
            self._let_host_go()
        elif self._host:
            self._host.unload()
        if backlog.stopped:
            return
        if event.lost and backlog.retry(group):
            ledger.notify(f"{group.label} will be tried again, because {event.cause}.")
            return
        who = group.subject.label
        failure: Failure = InputError(f"{who}: {event.cause}")
        if not event.bad_input:
            see = where_to_look(group.subject, group.cells[0].variant, self._logs)
            failure = HarnessError(f"{who} failed: {event.cause}{see}")
        if never_loaded and not event.lost:
            backlog.refuse(group, self, failure)
            if group not in backlog.failures:
                ledger.notify(f"{failure} The other workers will try it.")
        else:
            backlog.finish(group, failure)
        ledger.record(backlog.failures)

    def _answer(self, group: Group, jobs: Sequence[Job], keep: Keep) -> Answered:
        assert self._host
        if self._subject != group.subject:
            self._load(group)
        self._shared.ledger.describe(group.label)
        self._host.ask(Ask.of(jobs))
        try:
            while isinstance(answered := self._outcome(group), Replied):
                keep(answered)
        except InputError:
            # The disk is full, say, and the worker would go on asking for replies.
            self._host.kill()
            raise
        assert isinstance(answered, Answered)
        return answered

    def _load(self, group: Group) -> None:
        assert self._host
        subject, self._subject = group.subject, None
        self._shared.ledger.describe(f"{subject.label}: loading")
        self._host.unload()
        numbered = next(self._shared.log_folders)
        self._logs = numbered.with_name(f"{numbered.name}-{subject.harness}")
        self._host.load(subject, self._shared.checkpoints.get(subject.name), self._logs)
        loaded = self._outcome(group)
        assert isinstance(loaded, Loaded)
        self._subject = subject

    def _outcome(self, group: Group) -> Event:
        """Passes on the host's progress, and gives its next other event."""
        assert self._host
        while True:
            match event := self._host.receive():
                case Worked(work):
                    self._shared.ledger.advance(group, work)
                case Notice(text):
                    self._shared.ledger.notify(f"{group.subject.label}: {text}")
                case Failed():
                    raise _WorkerFailed(event)
                case _:
                    return event

    def _let_host_go(self) -> None:
        self._shared.backlog.leave(self)
        if self._host:
            try:
                self._host.unload()
            finally:
                self._host.kill()
        self._host = self._subject = None
