"""Where models run: what a sweep needs of such a place, and the one on this machine."""

import os
import pickle
import shlex
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Protocol

from safetyrepro.errors import located
from safetyrepro.files import write_errors
from safetyrepro.runner.messages import Ask, Event, Failed, Kept, Load, Replied
from safetyrepro.runner.models import ModelSpec
from safetyrepro.spec import registry
from safetyrepro.spec.harness import Notify, StockJob
from safetyrepro.spec.variant import Variant

LOG_NAME = "output.log"
_GRACE_SECONDS = 30


class Worker(Protocol):
    """Somewhere that a model runs. It keeps one loaded at a time."""

    def load(self, model: ModelSpec, logs: Path) -> Path:
        """Begin to load a model, and return the folder that its logs go to."""
        ...

    def ask(self, ask: Ask) -> None: ...
    def receive(self) -> Event:
        """Wait for the next event. The caller has dealt with the last by then."""
        ...

    def unload(self) -> None:
        """Free the model. Afterwards its logs are in that folder."""
        ...

    def kill(self) -> None:
        """End it for good, from any thread. `receive` then gives `Failed`."""
        ...


class Executor(Protocol):
    """Hands out workers."""

    workers: int
    """How many can work at once."""
    attempts: int
    """How often a group is tried, if its worker is lost."""

    def prepare(self, models: Sequence[ModelSpec], notify: Notify) -> None:
        """Find what faults can be found before the first model runs."""
        ...

    def acquire(self, wanted: Callable[[], bool]) -> Worker | None:
        """Wait for a worker, for as long as one is wanted."""
        ...


class LocalExecutor:
    """One worker, on this machine."""

    workers = 1
    # What killed a process here, most likely want of memory, would kill the next.
    attempts = 1

    def __init__(self) -> None:
        self._interpreters: dict[str, Path] = {}

    def prepare(self, models: Sequence[ModelSpec], notify: Notify) -> None:
        for model in models:
            with located(f'model "{model.resolved.id}"'):
                model.backend.prepare(model.resolved)
        for name in dict.fromkeys(model.harness for model in models):
            self._interpreters[name] = registry.harnesses()[name].interpreter(notify)

    def acquire(self, wanted: Callable[[], bool]) -> "ProcessWorker":
        return ProcessWorker(self._interpreters)


def start_process(interpreter: Path, log: IO[bytes]) -> "subprocess.Popen[bytes]":
    """Start `safetyrepro.runner.worker`, with pipes for its orders and events."""
    return subprocess.Popen(
        # -P keeps the user's folder off the import path.
        [interpreter, "-P", "-m", "safetyrepro.runner.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        env=os.environ | {"PYTHONIOENCODING": "utf-8"},
    )


class ProcessWorker:
    """A process for each model, so that its memory is given back and its crash is only its own."""

    def __init__(self, interpreters: dict[str, Path]) -> None:
        self._interpreters = interpreters
        self._process: subprocess.Popen[bytes] | None = None
        self._killed = False
        self._last: Event | None = None

    def load(self, model: ModelSpec, logs: Path) -> Path:
        self.start(model.harness, logs, Load(model, logs))
        return logs

    def start(self, harness: str, logs: Path, order: object) -> None:
        """Start a process under the harness's Python, and give it its first order."""
        with write_errors(logs):
            logs.mkdir(parents=True)
            log = (logs / LOG_NAME).open("wb")
        with log:
            self._process = start_process(self._interpreters[harness], log)
        if self._killed:
            self._process.kill()
        self._send(order)

    def ask(self, ask: Ask) -> None:
        self._send(ask)

    def receive(self) -> Event:
        assert self._process and self._process.stdout
        if isinstance(self._last, Replied):
            self._send(Kept())
        try:
            event: Event = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            event = Failed(_ending(self._process.wait()), lost=True)
        self._last = event
        return event

    def unload(self) -> None:
        if self._process is None:
            return
        self._send(None)
        # Leaving the block closes the pipes, which fails if the process has gone.
        with suppress(BrokenPipeError), self._process as process:
            try:
                process.wait(_GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
        self._process = None

    def kill(self) -> None:
        self._killed = True
        if process := self._process:
            process.kill()

    def _send(self, order: object) -> None:
        assert self._process and self._process.stdin
        # A process that has died reads nothing; its exit status tells the story.
        with suppress(BrokenPipeError):
            pickle.dump(order, self._process.stdin)
            self._process.stdin.flush()


def where_to_look(model: ModelSpec, task: Variant | StockJob, logs: Path) -> str:
    """The end of the message about a harness's failure."""
    log, harness = logs / LOG_NAME, registry.harnesses()[model.harness]
    is_ours = not (isinstance(task, Variant) and task.task)
    command = harness.command(model.local, task) if model.checkpoint and is_ours else None
    see = f" (see {log})" if log.exists() else ""
    return see + (f". Its own command is: {shlex.join(command)}" if command else "")


def _ending(status: int) -> str:
    if -status == getattr(signal, "SIGKILL", None):
        return (
            "its process was killed, most likely for want of memory. "
            "Lower --batch-size or --memory, or use a smaller precision"
        )
    if status < 0:
        return f"its process got a signal ({signal.strsignal(-status)})"
    return f"its process ended with status {status}"
