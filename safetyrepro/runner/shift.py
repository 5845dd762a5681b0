"""One host's part in a sweep: it takes groups from the backlog until none is left."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from safetyrepro.errors import HarnessError, InputError
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.runner.backlog import Failure, WorkQueue
from safetyrepro.runner.checkpoints import Checkpoint
from safetyrepro.runner.group_run import Halted, Keep, Unanswered, run_cells
from safetyrepro.runner.groups import Group
from safetyrepro.runner.hosts import Executor, Worker, where_to_look
from safetyrepro.runner.ledger import ProgressTracker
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
from safetyrepro.runner.subject import ModelSpec
from safetyrepro.spec.harness import Job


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
