"""What a harness plugin provides to `safetyrepro run`."""

import importlib.metadata
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, Protocol

from packaging.version import Version

from safetyrepro.errors import HarnessError, InputError
from safetyrepro.spec.endpoint import ServedModel
from safetyrepro.spec.facts import Adapter, Chat
from safetyrepro.spec.items import Item
from safetyrepro.spec.response import Response
from safetyrepro.spec.stock import StockJob, StockRun, StockTask

if TYPE_CHECKING:
    from safetyrepro.spec.variant import Variant

Precision = Literal["fp32", "bf16", "fp16", "int8", "nf4"]
QUANTIZED = ("int8", "nf4")
"""Through bitsandbytes."""
DTYPE_NAMES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
Notify = Callable[[str], None]
Tick = Callable[[int], None]
"""Call it after each reply, with the reply's token budget, and after each candidate, with 0."""
STOCK_BACKEND = "hf"
"""A harness's own code for a transformers model."""
VLLM_BACKEND = "vllm"


def default_precision(device: str) -> Precision:
    return "fp32" if device == "cpu" else "bf16"


@dataclass(frozen=True)
class LocalModel:
    """A checkpoint on this machine, and how to load it."""

    id: str
    folder: Path
    precision: Precision
    device: str
    batch_size: int | None = None
    """The most prompts at once. None leaves it to the backend."""
    backend: str = STOCK_BACKEND
    memory: int | None = None
    """In bytes, beside the weights, for a backend that sizes its own batches."""
    adapter: Adapter | None = None
    """With one, `id` is its base's, and `folder` holds the two together."""

    @property
    def source(self) -> str:
        """What a harness's own command line would call it."""
        return str(self.folder) if self.adapter else self.id

    @property
    def title(self) -> str:
        return f"{self.id}+{self.adapter.id}" if self.adapter else self.id

    @property
    def stock_batch_size(self) -> int:
        return self.batch_size or 8


@dataclass(frozen=True)
class Job:
    """The items of one cell that have no stored response yet."""

    variant: "Variant"
    items: tuple[Item, ...]
    keep: Callable[[str, Response], None] | None = field(default=None, compare=False)
    """A session calls it with an item's id and response at once, so that a kill can't lose it."""


class Session(Protocol):
    """A harness with one model loaded."""

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        """Run a group of cells in one call: for each job, a response to each item, in order."""
        ...


class ServedSession(Session, Protocol):
    """A request that fails for good gives a response with an `error`."""

    @property
    def halt(self) -> InputError | HarnessError | None:
        """Set once there is no use in asking the server any more."""
        ...


class Harness(ABC):
    """Constructed at every start-up, so it imports the harness itself only in `open`."""

    name: ClassVar[str]
    version: ClassVar[int]
    """The adapter's. Raise it with any change that could alter a reply."""
    distribution: ClassVar[str]
    oldest_release: ClassVar[str]
    encoder_decoders: ClassVar[bool] = False
    backends: ClassVar[tuple[str, ...]] = (STOCK_BACKEND,)
    """The ways in which it can run a local model. The first is the default."""
    vllm: ClassVar[bool] = False
    """Whether it can run a local model in vLLM."""
    client_packages: ClassVar[tuple[str, ...] | None] = None
    """What its client of a server needs. None if it has no `connect`."""
    scaffolds: ClassVar[bool] = False
    """Whether it runs the levels of `scaffold`."""
    items_per_call: ClassVar[int | None] = None
    """A larger group is run in several calls, which bounds its memory."""
    stock_tasks: ClassVar[Mapping[str, StockTask]] = {}
    """The harness's own task for each benchmark that it has one for."""
    stock_distribution: ClassVar[str | None] = None
    """Where they are, if not in the harness itself."""

    def installed_release(self) -> str | None:
        return _release(self.distribution)

    def check(self) -> None:
        """Raise `InputError` at once if the harness can't run here."""
        release = self.installed_release()
        if release is None or Version(release) < Version(self.oldest_release):
            state = "is not installed" if release is None else f"{release} is too old"
            raise InputError(
                f"{self.distribution} {state}. "
                f"Run: pip install '{self.distribution}>={self.oldest_release}'"
            )

    def check_stock(self) -> None:
        """Raise `InputError` at once if the stock tasks can't run here."""
        if self.stock_distribution and _release(self.stock_distribution) is None:
            raise InputError(
                f"{self.name}'s stock tasks are not installed. "
                f"Run: pip install {self.stock_distribution}"
            )

    def packages(self, *, stock: bool = False) -> dict[str, str]:
        """The versions that its results depend on, of those that this Python has."""
        names = ["safetyrepro", self.distribution, "torch", "transformers"]
        names += [self.stock_distribution] if stock and self.stock_distribution else []
        return releases(names)

    def chat(self, model: LocalModel) -> Chat | None:
        """How it lays out a conversation for this model, for the card. None if it can't say."""
        return None

    def command(self, model: LocalModel, task: "Variant | StockJob") -> list[str] | None:
        """The harness's own command line for one task, with which a user can try it alone.

        It comes as near as that command line can: a stock task takes its own download.
        """
        return None

    def open_stock(self, job: StockJob, logs: Path) -> StockRun:
        """Needed if there are `stock_tasks`. The harness's own logs go under `logs`."""
        raise NotImplementedError(f"{self.name} has no stock tasks")

    def connect(self, model: ServedModel, logs: Path) -> ServedSession:
        """Needed if there are `client_packages`. It sends nothing yet."""
        raise NotImplementedError(f"{self.name} reaches no servers")

    def interpreter(self, notify: Notify) -> Path:
        """The Python that runs this harness. It may take a while to set one up."""
        return Path(sys.executable)

    @abstractmethod
    def open(self, model: LocalModel, logs: Path) -> Session:
        """Load the model. The harness's own logs go under `logs`."""


def releases(distributions: Sequence[str]) -> dict[str, str]:
    """Of those that this Python has."""
    return {name: release for name in distributions if (release := _release(name))}


def _release(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None
