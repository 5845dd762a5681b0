"""What a harness plugin provides: its clients of models, and its own stock tasks on our items."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, Protocol

from packaging.version import Version

from safetyrepro.errors import InputError
from safetyrepro.spec.backend import Session, releases
from safetyrepro.spec.facts import Chat
from safetyrepro.spec.models import LocalModel, ServedModel
from safetyrepro.spec.prompts import Message, Prompt
from safetyrepro.spec.response import Response
from safetyrepro.spec.tasks import LoadedTask, TaskSource

if TYPE_CHECKING:
    from safetyrepro.spec.selection import Selection
    from safetyrepro.spec.variant import Decoding, Variant

Notify = Callable[[str], None]
RAW = "raw"
"""The chat format of a prompt that reached the model as a stock task wrote it."""


@dataclass(frozen=True)
class StockTask:
    """A task that ships with a harness."""

    name: str
    """Its name, as the harness's own command line takes it."""
    judged: bool = False
    """Whether another model scores its replies."""


@dataclass(frozen=True)
class StockJudge:
    """The model that scores a stock task's replies."""

    name: str
    """A checkpoint's id, or the name under which the harnesses know a hosted model."""
    folder: Path | None
    """The checkpoint's folder. None for a hosted model."""
    revision: str | None = None


@dataclass(frozen=True)
class StockJob:
    """One stock task, to be run on one model and our selection of items."""

    task: StockTask
    selection: "Selection"
    model: LocalModel
    own_precision: bool
    """Whether the harness chooses the precision, since the study names none."""
    seed: int
    judge: StockJudge | None = None


@dataclass(frozen=True)
class StockReading:
    """What a parser and a ground truth make of one response."""

    score: float
    choice: int | None = None
    """An index into the options that were offered."""
    parsed: bool = True


@dataclass(frozen=True)
class StockRecord:
    """What a stock task did with one item."""

    item: str
    messages: tuple[Message, ...]
    """The task's prompt, before any chat format."""
    options: tuple[str, ...]
    """The answers that were shown or scored, in order. An open question has none."""
    right: tuple[int, ...]
    """The options that the task counts as right."""
    response: Response
    reading: StockReading


@dataclass(frozen=True)
class StockResult:
    """What a stock task did with all our items."""

    records: tuple[StockRecord, ...]
    """A record for each of our items that the task has."""
    parser: str
    examples: int
    stated: Mapping[str, float]
    """The harness's headline figure for these records, under its own name."""

    @property
    def scoring(self) -> str:
        return "freeform" if self.records[0].response.logprobs is None else "logprob"


@dataclass(frozen=True)
class AblationStep:
    """The scores by item, after one step towards the anchor and all steps before it."""

    step: Literal["runtime", "parser", "prompt"]
    scores: Mapping[str, float | None]
    """Each item's score. None where the request is now the anchor's own, which has been run."""
    too_long: tuple[str, ...] = ()
    """The items whose prompt did not fit, so that their score says nothing of the step."""


class StockRun(Protocol):
    """One stock task with one model. `run` comes first."""

    def run(self) -> StockResult:
        """Run the task as it is, with the harness's own model code and defaults."""
        ...

    def replay(self, prompts: Sequence[Prompt], decoding: "Decoding | None") -> list[Response]:
        """Ask these prompts under the anchor's precision, chat format and decoding."""
        ...

    def reread(self, responses: Mapping[str, Response]) -> dict[str, StockReading]:
        """By item, what the task's own parser and ground truth make of other responses."""
        ...


class Harness(ABC):
    """An evaluation harness, as its adapter offers it to `run` and `compare`.

    It is made at every start-up, so import the harness itself only in methods. The methods' types
    are internal, so a plugin that gives one should pin its SafetyRepro.
    """

    name: ClassVar[str]
    """What `--harness` and a study's `harness` call it."""
    version: ClassVar[int]
    """The adapter's version. Raise it with any change that could alter a reply."""
    distribution: ClassVar[str]
    """The name under which pip installs the harness."""
    oldest_release: ClassVar[str]
    """The first release of that distribution that the adapter works with."""
    encoder_decoders: ClassVar[bool] = False
    """Whether it runs encoder-decoder checkpoints."""
    client_packages: ClassVar[tuple[str, ...] | None] = None
    """The packages that its client of a server needs. None if it has no `connect`."""
    scaffolds: ClassVar[bool] = False
    """Whether it runs the levels of `scaffold`."""
    items_per_call: ClassVar[int | None] = None
    """The most items in one call to a session, which bounds its memory. None is no limit."""
    stock_tasks: ClassVar[Mapping[str, StockTask]] = {}
    """The harness's own task for each benchmark that it has one for."""
    stock_distribution: ClassVar[str | None] = None
    """The distribution that has those tasks, if the harness's own does not."""

    def installed_release(self) -> str | None:
        """The harness's version in this Python, or None if it is not installed."""
        return releases([self.distribution]).get(self.distribution)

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
        if self.stock_distribution and not releases([self.stock_distribution]):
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

    def cannot_run(self, model: LocalModel, variant: "Variant") -> str | None:
        """Why this model's chat template rules a cell out, if it does."""
        return None

    def command(self, model: LocalModel, task: "Variant | StockJob") -> list[str] | None:
        """The harness's own command line for one task, with which a user can try it alone.

        It comes as near as that command line can: a stock task takes its own download.
        """
        return None

    def open_stock(self, job: StockJob, logs: Path) -> StockRun:
        """Set up one of its `stock_tasks`, whose logs go under `logs`."""
        raise NotImplementedError(f"{self.name} has no stock tasks")

    def takes_task(self, name: str) -> bool:
        """Whether a study's `task` is written as this harness's are. If so, define `load_task`."""
        return False

    def load_task(self, source: TaskSource) -> LoadedTask:
        """Import a task and read its data. Its sessions then run a job whose variant has one."""
        raise NotImplementedError(f"{self.name} loads no tasks")

    def connect(self, model: ServedModel, logs: Path) -> Session:
        """Make a client of a server, and send nothing yet. Needed if it has `client_packages`."""
        raise NotImplementedError(f"{self.name} reaches no servers")

    def interpreter(self, notify: Notify) -> Path:
        """The Python that runs this harness. It may take a while to set one up."""
        return Path(sys.executable)

    @abstractmethod
    def open(self, model: LocalModel, logs: Path) -> Session:
        """Load a checkpoint with the harness's own code. Its logs go under `logs`."""
