"""How commands print: results go to standard output, and everything else to standard error."""

import json
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Protocol, TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Column

from safetyrepro.api import PartialResultsWarning
from safetyrepro.issues import Issue
from safetyrepro.report.document import Block, Document, issue_blocks
from safetyrepro.report.terminal import print_document
from safetyrepro.text import one_line, printable


class _HasJson(Protocol):
    def to_dict(self) -> Mapping[str, object]: ...


_Found = TypeVar("_Found", bound=_HasJson)


def console(*, stderr: bool = False) -> Console:
    """A console that reads no markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def show(found: _Found, document: Callable[[_Found], Document], as_json: bool) -> None:
    """Prints a result as its document, or as JSON."""
    if as_json:
        print_json(found.to_dict())
    else:
        print_document(document(found), console())


def print_json(values: Mapping[str, object]) -> None:
    print(json.dumps(values, indent=2, allow_nan=False))


def lines(*parts: Block) -> Callable[[object], Document]:
    """For `show`: a few lines, none of which is wrapped."""
    return lambda _: Document(parts, wrapped=False)


def notify(message: str) -> None:
    """Prints a message that is no part of the result."""
    print(printable(message), file=sys.stderr, flush=True)


def print_notes(notes: Iterable[Issue | str]) -> None:
    """Prints notes beside the result."""
    print_document(Document(issue_blocks(notes), wrapped=False), console(stderr=True))


@contextmanager
def noting_caveats() -> Iterator[None]:
    """What a function warns of its results is printed as notes, after all that the block prints."""
    notes: list[str] = []
    with warnings.catch_warnings():
        warnings.simplefilter("always", PartialResultsWarning)
        as_usual = warnings.showwarning

        def keep(message: Warning | str, *where: Any, **more: Any) -> None:
            if isinstance(message, PartialResultsWarning):
                notes.append(str(message))
            else:
                as_usual(message, *where, **more)

        warnings.showwarning = keep
        yield
    print_notes(notes)


@contextmanager
def sweeping() -> Iterator["SweepProgress"]:
    """Shows a sweep's progress, and takes a scheduler's request to stop as it takes Ctrl-C."""
    received = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    progress, previous = SweepProgress(), signal.signal(signal.SIGTERM, interrupt)
    try:
        yield progress
    except KeyboardInterrupt:
        if received:
            raise SystemExit(128 + signal.SIGTERM) from None
        raise
    finally:
        progress.stop()
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)


@contextmanager
def drawing() -> Iterator[Callable[[int, int], None]]:
    """Shows on a terminal how many of a report's figures are drawn."""
    terminal = console(stderr=True)
    with Progress(console=terminal, transient=True, disable=not terminal.is_terminal) as bar:
        task = bar.add_task("Writing the report", total=None)
        yield lambda drawn, total: bar.update(task, completed=drawn, total=total)


class SweepProgress:
    """A live bar on a terminal, and a line for each group of cells elsewhere."""

    def __init__(self) -> None:
        self._console = console(stderr=True)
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

    def stop(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def notify(self, message: str) -> None:
        notify(message)

    def begin(self, cells: int, work: int) -> None:
        self._cells, self._work, self._began = cells, work, time.monotonic()
        self._cells_stored = self._work_done = 0
        self._bar.update(self._task, total=work, completed=0)
        if self._console.is_terminal:
            self._bar.start()

    def describe(self, activity: str) -> None:
        self._activity = one_line(activity)
        self._bar.update(self._task, description=self._activity)

    def advance(self, work: int) -> None:
        self._work_done += work
        self._bar.update(self._task, completed=self._work_done, state=self._state())

    def stored(self, cells: int) -> None:
        self._cells_stored += cells
        self._bar.update(self._task, state=self._state())
        if not self._console.is_terminal:
            self.notify(f"{self._activity}: {self._state()}")
        if self._cells_stored >= self._cells:
            self.stop()

    def _state(self) -> str:
        state = f"{self._cells_stored}/{self._cells} cells"
        if not self._work_done:
            return state
        # Over the whole run: replies arrive in batches, so a recent rate would swing widely.
        pace = (time.monotonic() - self._began) / self._work_done
        return f"{state}, {timedelta(seconds=round(pace * (self._work - self._work_done)))} left"
