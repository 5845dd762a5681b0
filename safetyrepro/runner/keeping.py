"""Workers that stay loaded from one round of an audit to the next, where memory allows."""

from collections.abc import Callable, Sequence
from pathlib import Path

from safetyrepro.runner.checkpoints import free_memory
from safetyrepro.runner.executors import LocalExecutor, Worker
from safetyrepro.runner.messages import Answered, Ask, Event, Failed, Loaded
from safetyrepro.runner.models import ModelSpec
from safetyrepro.spec.harness import Notify

# Weights that were saved in half precision are held in fp32, and again as a packed copy.
_TIMES_ITS_FILES = 3
_FOR_ITS_WORK = 3 * 2**30


class KeepingExecutor:
    """One worker at a time on this machine, whose model is not unloaded until `close`."""

    workers = attempts = 1

    def __init__(self) -> None:
        self.kept: dict[ModelSpec, tuple[Worker, Path]] = {}
        """Each idle worker by its model, with the folder of its logs."""
        self.local = LocalExecutor()
        self._prepared: set[ModelSpec] = set()

    def prepare(self, models: Sequence[ModelSpec], notify: Notify) -> None:
        self.local.prepare([model for model in models if model not in self._prepared], notify)
        self._prepared.update(models)

    def acquire(self, wanted: Callable[[], bool]) -> Worker:
        return _Borrower(self)

    def make_room(self, model: ModelSpec) -> None:
        """Unloads the local models, unless this one is known to fit beside them."""
        local = [other for other in self.kept if not other.backend.remote]
        if local and not model.backend.remote and not _fits(model, local):
            self._unload(local)

    def close(self) -> None:
        self._unload(list(self.kept))

    def _unload(self, models: Sequence[ModelSpec]) -> None:
        for model in models:
            self.kept.pop(model)[0].unload()


def _fits(model: ModelSpec, beside: Sequence[ModelSpec]) -> bool:
    # An engine on a GPU sizes its caches to all the memory that it finds.
    if not all(x.checkpoint and x.local.device == "cpu" for x in (model, *beside)):
        return False
    files = [[*model.local.folder.glob(pattern)] for pattern in ("*.safetensors", "*.bin")]
    size = sum(file.stat().st_size for file in files[0] or files[1])
    return free_memory() > _TIMES_ITS_FILES * size + max(_FOR_ITS_WORK, model.local.memory or 0)


class _Borrower:
    """A `Worker` that takes each model's process from the executor, and gives it back."""

    def __init__(self, executor: KeepingExecutor) -> None:
        self._executor, self._logs = executor, Path()
        self._model: ModelSpec | None = None
        self._worker: Worker | None = None
        self._is_idle = self._was_kept = self._killed = False

    def load(self, model: ModelSpec, logs: Path) -> Path:
        self._model, self._is_idle = model, False
        self._was_kept = model in self._executor.kept
        if self._was_kept:
            self._worker, self._logs = self._executor.kept.pop(model)
        else:
            self._executor.make_room(model)
            self._worker = self._executor.local.acquire(lambda: True)
            self._logs = self._worker.load(model, logs)
        if self._killed:
            self._worker.kill()
        return self._logs

    def ask(self, ask: Ask) -> None:
        assert self._worker
        self._is_idle = False
        self._worker.ask(ask)

    def receive(self) -> Event:
        assert self._worker
        event = Loaded() if self._was_kept else self._worker.receive()
        self._was_kept, self._is_idle = False, isinstance(event, Loaded | Answered)
        if isinstance(event, Failed):
            self._worker.unload()
        return event

    def unload(self) -> None:
        worker, self._worker = self._worker, None
        if worker and self._model and self._is_idle and not self._killed:
            self._executor.kept[self._model] = worker, self._logs
        elif worker:
            worker.kill()
            worker.unload()

    def kill(self) -> None:
        self._killed = True
        if worker := self._worker:
            worker.kill()
