"""The groups that a run has yet to finish. Its hosts share them, and locks keep other runs off."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from safetyrepro.errors import HarnessError, InputError
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.runner.groups import Group
from safetyrepro.runner.subject import ModelSpec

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
