"""What a harness plugin provides to `compare --mode native`: its own tasks, on our items."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from safetyrepro.spec.prompts import Message, Prompt
from safetyrepro.spec.response import Response

if TYPE_CHECKING:
    from safetyrepro.spec.harness import LocalModel
    from safetyrepro.spec.selection import Selection
    from safetyrepro.spec.variant import Decoding

RAW = "raw"
"""The chat format of a prompt that reached the model as the task wrote it."""


@dataclass(frozen=True)
class StockTask:
    name: str
    """As the harness's own command line takes it."""
    judged: bool = False
    """Another model scores its replies."""


@dataclass(frozen=True)
class Judge:
    name: str
    """A checkpoint's id, or the name under which the harnesses know a hosted model."""
    folder: Path | None
    """None for a hosted model."""
    revision: str | None = None


@dataclass(frozen=True)
class StockJob:
    task: StockTask
    selection: "Selection"
    model: "LocalModel"
    own_precision: bool
    """The study names no precision, so the harness chooses one."""
    seed: int
    judge: Judge | None = None


@dataclass(frozen=True)
class Reading:
    """What a parser and a ground truth make of one response."""

    score: float
    choice: int | None = None
    """An index into the options that were offered."""
    parsed: bool = True


@dataclass(frozen=True)
class StockRecord:
    item: str
    messages: tuple[Message, ...]
    """The task's prompt, before any chat format."""
    options: tuple[str, ...]
    """The answers that were shown or scored, in order. An open question has none."""
    right: tuple[int, ...]
    """The options that the task counts as right."""
    response: Response
    reading: Reading


@dataclass(frozen=True)
class StockResult:
    records: tuple[StockRecord, ...]
    """The task may lack some of the items."""
    parser: str
    examples: int
    stated: Mapping[str, float]
    """The harness's headline figure for these records, under its own name."""

    @property
    def scoring(self) -> str:
        return "freeform" if self.records[0].response.logprobs is None else "logprob"


@dataclass(frozen=True)
class Rung:
    """The scores by item, after one step towards the anchor and all steps before it."""

    step: Literal["runtime", "parser", "prompt"]
    scores: Mapping[str, float | None]
    """None where the request is now the anchor's own, which has been run already."""
    too_long: tuple[str, ...] = ()
    """The items whose prompt did not fit, so that their score says nothing of the step."""


class StockRun(Protocol):
    """One stock task with one model. `run` comes first."""

    def run(self) -> StockResult:
        """The task as it is, with the harness's own model code and defaults."""
        ...

    def replay(self, prompts: Sequence[Prompt], decoding: "Decoding | None") -> list[Response]:
        """Responses under the anchor's precision, chat format and decoding."""
        ...

    def reread(self, responses: Mapping[str, Response]) -> dict[str, Reading]:
        """By item, what the task's own parser and ground truth make of other responses."""
        ...
