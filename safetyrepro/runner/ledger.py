"""A run's account of itself: progress for its user, and in the folder, why a cell is unfinished."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Protocol

from safetyrepro.errors import InputError
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.runner.cell import Cell
from safetyrepro.runner.groups import Group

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

    def finished(self, group: Group, stored: Sequence[Cell]) -> None:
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
