"""The groups that a run has yet to finish. Its hosts share them, and locks keep other runs off."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from safetyrepro.errors import HarnessError, InputError
from safetyrepro.runner.cell import Subject
from safetyrepro.runner.groups import Group
from safetyrepro.store.folder import ResultsFolder

Failure = InputError | HarnessError

_POLL_SECONDS = 0.5
# Each try loads the model again, so a model that fails at everything is not tried on everything.
_FAILURES_IN_A_ROW = 3


class Backlog:
    def __init__(
        self,
        groups: Sequence[Group],
        folder: ResultsFolder,
        attempts: int,
        notify: Callable[[str], None],
    ) -> None:
        self.failures: dict[Group, Failure] = {}
        self._folder, self._attempts, self._notify = folder, attempts, notify
        self._waiting = list(groups)
        self._taken: dict[Group, ExitStack] = {}
        self._losses: Counter[Group] = Counter()
        self._failed_in_a_row: Counter[Subject] = Counter()
        self._changed = threading.Condition()
        self.stopped = False

    def has_work(self) -> bool:
        """A group that is under way counts, since it may come back."""
        with self._changed:
            return not self.stopped and bool(self._waiting or self._taken)

    def take(self, loaded: Subject | None) -> Group | None:
        """Waits for a group that nobody works on. None if there will be no more."""
        with self._changed:
            while self.has_work():
                busy = {group.subject for group in self._taken}
                # First what needs no loading, then a model that no other host has.
                ranked = sorted(
                    self._waiting, key=lambda g: (g.subject != loaded, g.subject in busy)
                )
                for group in ranked:
                    if claim := self._folder.claim(group.key):
                        self._waiting.remove(group)
                        self._taken[group] = claim
                        return group
                if self._waiting and not self._taken:
                    self._notify("Another run on this folder is doing the rest. Waiting for it.")
                self._changed.wait(_POLL_SECONDS)
        return None

    def finish(self, group: Group) -> None:
        with self._changed:
            self._failed_in_a_row[group.subject] = 0
            self._release(group)

    def retry(self, group: Group) -> bool:
        """Put back a group whose host was lost, unless that has happened too often."""
        with self._changed:
            self._losses[group] += 1
            if self._losses[group] >= self._attempts:
                return False
            self._waiting.insert(0, group)
            self._release(group)
            return True

    def fail(self, group: Group, failure: Failure, *, whole_subject: bool) -> None:
        with self._changed:
            self._failed_in_a_row[group.subject] += 1
            self.failures[group] = failure
            if whole_subject or self._failed_in_a_row[group.subject] >= _FAILURES_IN_A_ROW:
                given_up = [each for each in self._waiting if each.subject == group.subject]
                self.failures |= dict.fromkeys(given_up, failure)
                self._waiting = [each for each in self._waiting if each not in given_up]
            self._release(group)

    def stop(self) -> None:
        with self._changed:
            self.stopped = True
            self._changed.notify_all()

    def release_all(self) -> None:
        with self._changed:
            for group in list(self._taken):
                self._release(group)

    def _release(self, group: Group) -> None:
        self._taken.pop(group).close()
        self._changed.notify_all()
