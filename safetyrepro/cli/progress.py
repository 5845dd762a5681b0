"""Shows how far a sweep is: a live bar on a terminal, and a line for each group elsewhere."""

import time
from datetime import timedelta
from types import TracebackType

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Column

from safetyrepro.cli import output
from safetyrepro.text import plain


class SweepProgress:
    def __init__(self) -> None:
        self._console = output.console(stderr=True)
        self._bar = Progress(
            TextColumn(
                "{task.description}", markup=False, table_column=Column(ratio=3, no_wrap=True)
            ),
            BarColumn(bar_width=None, table_column=Column(ratio=1)),
            TaskProgressColumn(),
            TextColumn("{task.fields[state]}", markup=False),
            console=self._console,
            transient=True,
            expand=True,
        )
        self._task = self._bar.add_task("", state="")
        self._activity = ""
        self._cells = self._cells_stored = self._work = self._work_done = 0
        self._began = 0.0

    def __enter__(self) -> "SweepProgress":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def notify(self, message: str) -> None:
        output.notify(message)

    def begin(self, cells: int, work: int) -> None:
        self._cells, self._work, self._began = cells, work, time.monotonic()
        self._cells_stored = self._work_done = 0
        self._bar.update(self._task, total=work, completed=0)
        if self._console.is_terminal:
            self._bar.start()

    def describe(self, activity: str) -> None:
        self._activity = plain(activity).plain
        self._bar.update(self._task, description=self._activity)

    def advance(self, work: int) -> None:
        self._work_done += work
        self._bar.update(self._task, completed=self._work_done, state=self._state())

    def stored(self, cells: int) -> None:
        self._cells_stored += cells
        self._bar.update(self._task, state=self._state())
        if not self._console.is_terminal:
            self.notify(f"{self._activity}: {self._state()}")

    def _state(self) -> str:
        state = f"{self._cells_stored}/{self._cells} cells"
        if not self._work_done:
            return state
        # Over the whole run: replies arrive in batches, so a recent rate would swing widely.
        pace = (time.monotonic() - self._began) / self._work_done
        return f"{state}, {timedelta(seconds=round(pace * (self._work - self._work_done)))} left"
