"""One host on a Ray cluster: the actor on its node, and the driver's end of it."""

import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from safetyrepro.errors import InputError, located
from safetyrepro.files import replacing, write_errors
from safetyrepro.runner.checkpoints import Checkpoint, find_checkpoint
from safetyrepro.runner.hosts import ProcessHost, ThisMachine
from safetyrepro.runner.messages import Ask, Event, Failed
from safetyrepro.runner.peft_adapters import adapted, find_adapter
from safetyrepro.runner.subject import ModelSpec


class RayHost:
    """The driver's end of an actor. A fault in any call shows at the next `receive`."""

    def __init__(self, actor: Any) -> None:
        self._actor = actor
        self._logs: Path | None = None
        self._failure: Failed | None = None

    def load(self, subject: ModelSpec, checkpoint: Checkpoint | None, logs: Path) -> None:
        self._logs = logs
        self._call(self._actor.load, subject, checkpoint)

    def ask(self, ask: Ask) -> None:
        self._call(self._actor.ask, ask)

    def receive(self) -> Event:
        event: Event = self._call(self._actor.receive)
        failure, self._failure = self._failure, None
        return failure or event

    def unload(self) -> None:
        logs, self._logs = self._logs, None
        if logs is None:
            return
        for name, content in (self._call(self._actor.unload) or {}).items():
            with write_errors(logs), replacing(logs / name, durable=False) as unfinished:
                unfinished.write_bytes(content)

    def kill(self) -> None:
        import ray

        ray.kill(self._actor)

    def _call(self, method: Any, *arguments: Any) -> Any:
        import ray

        if self._failure:
            return None
        try:
            return ray.get(method.remote(*arguments))
        except ray.exceptions.RayTaskError as error:
            bad_input = isinstance(error.cause, InputError)
            cause = str(error.cause) if bad_input else repr(error.cause)
            self._failure = Failed(f"on a Ray node: {cause}", bad_input)
        except ray.exceptions.RayError as error:
            self._failure = _lost(error)
        return None


def _lost(error: Exception) -> Failed:
    if missing := re.search(r"No module named \S+", str(error)):
        return Failed(f"on a Ray node: {missing[0]}. Install SafetyRepro on every node.", True)
    return Failed(f"Ray lost its worker ({type(error).__name__})", lost=True)


class Node:
    """The actor. It runs the same worker process as a sweep on one machine."""

    _host: ProcessHost | None = None
    _scratch: Path | None = None

    def ready(self) -> None:
        pass

    def load(self, subject: ModelSpec, checkpoint: Checkpoint) -> None:
        here, machine = _find_here(checkpoint), ThisMachine()
        machine.prepare([here], [subject.harness], print)
        self._host = machine.acquire(lambda: True)
        self._scratch = Path(tempfile.mkdtemp(prefix="safetyrepro-"))
        model = replace(subject.model, folder=here.folder)
        self._host.load(replace(subject, target=model), here, self._scratch / "logs")

    def ask(self, ask: Ask) -> None:
        assert self._host
        self._host.ask(ask)

    def receive(self) -> Event:
        assert self._host
        return self._host.receive()

    def unload(self) -> dict[str, bytes]:
        """The log files, by their paths in the log folder."""
        if not self._host or not self._scratch:
            return {}
        self._host.unload()
        logs = self._scratch / "logs"
        paths = [path for path in logs.rglob("*") if path.is_file()]
        files = {str(path.relative_to(logs)): path.read_bytes() for path in paths}
        shutil.rmtree(self._scratch)
        self._host = self._scratch = None
        return files


def _find_here(checkpoint: Checkpoint) -> Checkpoint:
    if checkpoint.parts is None:
        return _find_part(checkpoint, find_checkpoint)
    base, adapter = checkpoint.parts
    find_base = partial(find_checkpoint, as_base=True)
    return adapted(_find_part(base, find_base), _find_part(adapter, find_adapter))


def _find_part(checkpoint: Checkpoint, find: Callable[[str, str | None], Checkpoint]) -> Checkpoint:
    with located(f'model "{checkpoint.id}"'):
        if checkpoint.on_hub:
            return find(checkpoint.id, checkpoint.revision)
        with suppress(InputError):
            if checkpoint.folder.is_dir():
                here = find(str(checkpoint.folder), None)
                if here.revision == checkpoint.revision:
                    return here
        raise InputError(
            f"{checkpoint.folder} is missing or has other files. Put the same folder at that path "
            "on every node."
        )
