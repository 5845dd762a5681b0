"""Workers on a Ray cluster. Replies come back to the driver, so nodes share no folder with it."""

import logging
import os
import re
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from safetyrepro.errors import InputError, located
from safetyrepro.files import replacing, write_errors
from safetyrepro.runner.checkpoints import adapted, find_adapter, find_checkpoint
from safetyrepro.runner.executors import LocalExecutor, ProcessWorker
from safetyrepro.runner.messages import Ask, Event, Failed
from safetyrepro.runner.models import ModelSpec
from safetyrepro.spec.backend import require_packages
from safetyrepro.spec.harness import Notify
from safetyrepro.spec.models import Checkpoint

_PATIENCE_SECONDS = 30
_START_ONE = "Start one with: ray start --head --disable-usage-stats --include-dashboard=false"


class RayWorker:
    """The driver's end of an actor. A fault in any call shows at the next `receive`."""

    def __init__(self, actor: Any) -> None:
        self._actor = actor
        self._logs: Path | None = None
        self._failure: Failed | None = None

    def load(self, model: ModelSpec, logs: Path) -> Path:
        self._logs = logs
        self._call(self._actor.load, model)
        return logs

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


class _Actor:
    """The actor. It runs the same worker process as a sweep on one machine."""

    _worker: ProcessWorker | None = None
    _scratch: Path | None = None

    def ready(self) -> None:
        pass

    def load(self, model: ModelSpec) -> None:
        if model.checkpoint:
            here = _find_here(model.checkpoint)
            found = replace(model.local, folder=here.folder, checkpoint=here)
            model = replace(model, resolved=found)
        machine = LocalExecutor()
        machine.prepare([model], print)
        self._worker = machine.acquire(lambda: True)
        self._scratch = Path(tempfile.mkdtemp(prefix="safetyrepro-"))
        self._worker.load(model, self._scratch / "logs")

    def ask(self, ask: Ask) -> None:
        assert self._worker
        self._worker.ask(ask)

    def receive(self) -> Event:
        assert self._worker
        return self._worker.receive()

    def unload(self) -> dict[str, bytes]:
        """The log files, by their paths in the log folder."""
        if not self._worker or not self._scratch:
            return {}
        self._worker.unload()
        logs = self._scratch / "logs"
        paths = [path for path in logs.rglob("*") if path.is_file()]
        files = {str(path.relative_to(logs)): path.read_bytes() for path in paths}
        shutil.rmtree(self._scratch)
        self._worker = self._scratch = None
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


@contextmanager
def ray_executor(
    address: str, device: str | None, workers: int | None, notify: Notify
) -> Iterator["RayExecutor"]:
    """Join a running cluster. It never starts one."""
    require_packages("ray")
    if device not in (None, "cpu", "cuda"):
        raise InputError(f'--device "{device}": Ray chooses each GPU. Give cuda or cpu.')
    _check_address(address)
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    # Until it has shut down, Ray may print a lost node's story on standard output, which is for
    # results.
    with redirect_stdout(sys.stderr):
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f'--ray "{address}": {cause} {_START_ONE}') from None
        try:
            yield RayExecutor(device, workers, notify)
        finally:
            ray.shutdown()


def _check_address(address: str) -> None:
    """Refuse an address at which nothing answers. Ray itself would try it for many minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(address if "//" in address else f"//{address}")
        if not parts.hostname or not parts.port or parts.scheme not in ("", "ray"):
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except ValueError:
        raise InputError(
            f'--ray "{address}": give a running cluster as HOST:PORT, or auto. {_START_ONE}'
        ) from None
    except OSError as error:
        cause = error.strerror or error
        raise InputError(
            f'--ray "{address}": nothing answers there ({cause}). {_START_ONE}'
        ) from None


class RayExecutor:
    """Hands out a worker for each of a cluster's GPUs, or for each of its nodes."""

    attempts = 3

    def __init__(self, device: str | None, workers: int | None, notify: Notify) -> None:
        import ray

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpus = sum(int(node.get("GPU", 0)) for node in nodes)
        on_gpus = device == "cuda" or (device is None and gpus > 0)
        # Ray shows a worker only the GPU that it was given.
        self.device = "cuda:0" if on_gpus else "cpu"
        cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
        if not workers and not (gpus if on_gpus else cores):
            raise InputError(
                f"the Ray cluster has no {'GPU' if on_gpus else 'CPU'} to give. Add a node, or, if "
                "it scales up on demand, say how many workers with --workers."
            )
        if on_gpus:
            self.workers, self._needs = workers or gpus, {"num_gpus": 1, "num_cpus": 1}
        else:
            self.workers = workers or len(cores)
            self._needs = {"num_cpus": cores_each(cores, self.workers)}
        self._notify = notify

    def prepare(self, models: Sequence[ModelSpec], notify: Notify) -> None:
        """Each node fetches and checks the models that it is given."""
        if models:
            notify(f"Ray: up to {self.workers} workers, each with {self._describe_needs()}.")

    def acquire(self, wanted: Callable[[], bool]) -> RayWorker | None:
        import ray

        actor = ray.remote(_Actor).options(**self._needs).remote()
        ready, since = actor.ready.remote(), time.monotonic()
        while not ray.wait([ready], timeout=0.5)[0]:
            if not wanted():
                ray.kill(actor)
                return None
            if time.monotonic() - since > _PATIENCE_SECONDS:
                self._notify(f"A worker is waiting for Ray to find {self._describe_needs()}.")
                since = float("inf")
        return RayWorker(actor)

    def _describe_needs(self) -> str:
        return "1 GPU" if "num_gpus" in self._needs else f"{self._needs['num_cpus']} CPU"


def cores_each(cores: Sequence[int], workers: int) -> int:
    """The most cores that each of the workers can have, on nodes with these numbers of cores."""
    sizes = range(1, max(cores, default=1) + 1)
    return max(
        (n for n in sizes if sum(node_cores // n for node_cores in cores) >= workers), default=1
    )
