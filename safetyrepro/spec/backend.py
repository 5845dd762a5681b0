"""A backend: how one kind of model is found, told apart from others, and loaded in a harness."""

import importlib.metadata
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar

from safetyrepro.errors import InputError
from safetyrepro.spec import registry
from safetyrepro.spec.axis import THINKING_DEFAULT
from safetyrepro.spec.items import Item
from safetyrepro.spec.models import Model, ModelEntry, Precision
from safetyrepro.spec.response import Response

if TYPE_CHECKING:
    from safetyrepro.spec.harness import Harness
    from safetyrepro.spec.variant import Variant

Resolved = TypeVar("Resolved", bound=Model)
Tick = Callable[[int], None]
"""Reports progress. It is given a reply's token budget, or 0 for a scored candidate."""


@dataclass(frozen=True)
class Runtime:
    """A command's options for running models. None leaves a choice to the machine or backend."""

    device: str | None = None
    """`--device`, such as `cpu` or `cuda:0`."""
    batch_size: int | None = None
    """`--batch-size`: the most prompts at once."""
    memory: int | None = None
    """`--memory`: the bytes that batches may use beside the weights."""
    backend: str | None = None
    """`--backend`: the backend of the local models that name none."""
    device_elsewhere: str | None = None
    """The device that other machines will use, which can't be tried here."""
    found: dict[Hashable, Any] = field(default_factory=dict, compare=False, repr=False)
    """Where backends keep what was costly to look up, while one study is planned."""
    variants: Sequence["Variant"] = field(default=(), compare=False, repr=False)
    """All that the model will be asked, where that is known."""
    earlier_backend: Callable[[str], str | None] = field(default=lambda _: None, compare=False)
    """Gives, for a model's name, the backend whose replies the results folder already has."""


@dataclass(frozen=True)
class Job:
    """The items of one cell that have no stored response yet."""

    variant: "Variant"
    """The benchmark under one configuration. It has each item's `prompt`, and the `decoding`."""
    items: tuple[Item, ...]
    """The items to ask about."""
    keep: Callable[[str, Response], None] | None = field(default=None, compare=False)
    """Stores one response, by its item's id. Call it at once, so that a kill can't lose that."""


class Session(Protocol):
    """A harness with one model loaded, as `Backend.open` returns it.

    A backend seldom writes its own. For lm-eval, wrap any `LM` in
    `harness_adapters.lm_eval.session.LMSession`.

    A request that fails for good gives a response with an `error`. Once there is no use in asking
    any more, a session may say why in an attribute `halt`: an `InputError` or a `HarnessError`.
    """

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        """Run a group of cells in one call.

        Returns, for each job, a `safetyrepro.spec.response.Response` to each of its items, in
        order. Call `tick` after each reply with its token budget, and after each candidate with 0.
        """
        ...


class Backend(ABC, Generic[Resolved]):
    """A way to run one kind of model inside a harness.

    A plugin sets `name` and `harnesses`, and writes `resolve` and `open`. Only `open` runs in a
    worker process, so import what is heavy only there.

    Stored replies are reused for as long as the model's `id`, `revision` and `precision`, and the
    backend's `fingerprint`, stay the same.
    """

    name: ClassVar[str]
    """What a study gives as a model's `backend`."""
    harnesses: ClassVar[tuple[str, ...]] = ()
    """The names of the harnesses that it runs in, such as `lm-eval`."""
    version: ClassVar[int] = 1
    """A number to raise with any change that could alter a reply."""
    priority: ClassVar[int] = 0
    """Its rank as the default for a model that names no backend. At 0, it is never that."""
    remote: ClassVar[bool] = False
    """Whether replies come from a server and cost money. Each is then stored before the next."""
    stock: ClassVar[bool] = False
    """Whether it is the harnesses' own code for a checkpoint, on which `compare` runs."""
    equivalent: ClassVar[str | None] = None
    """A backend that gives the same replies, so that its imported cells need not be run."""
    takes_memory: ClassVar[bool] = False
    """Whether it sizes its batches to `--memory`."""
    takes_options: ClassVar[bool] = False
    """Whether a model may have `options`. Put those that change a reply into `fingerprint`."""
    thinks: ClassVar[bool] = False
    """Whether its sessions obey a variant's `thinking`. If not, those cells are left out."""
    own_harness: ClassVar[str | None] = None
    """The harness that runs its models, whichever one the study's others have."""

    def accepts(self, entry: ModelEntry) -> bool:
        """Whether this is its kind of model. By default, that is local and has no adapter."""
        return not entry.is_remote and entry.adapter is None

    def suits(
        self, entry: ModelEntry, precisions: Sequence[Precision | None], runtime: Runtime
    ) -> bool:
        """Whether it may be the default here, for a model that it accepts."""
        return True

    def runs_in(self, harness: "Harness") -> bool:
        """Whether it runs in this harness. By default, `harnesses` says so."""
        return harness.name in self.harnesses

    def check(
        self, entry: ModelEntry, precisions: Sequence[Precision | None], harness: "Harness"
    ) -> None:
        """Raise `InputError` at once if the model can't run here, as for want of a package."""
        if not self.runs_in(harness):
            able = [name for name, other in registry.harnesses().items() if self.runs_in(other)]
            raise InputError(
                f"the {self.name} backend does not run in {harness.name}. Use --harness "
                f"{' or '.join(able or self.harnesses)}."
            )

    def unsupported(self, precision: Precision | None, variant: "Variant") -> str | None:
        """Why it can't serve such a cell, which is then left out and listed, or None.

        `precision` is the one that the study names. By default, it serves every cell that names
        none.
        """
        return f"the {self.name} backend chooses its own precision" if precision else None

    @abstractmethod
    def resolve(
        self, entry: ModelEntry, precision: Precision | None, harness: "Harness", runtime: Runtime
    ) -> Resolved:
        """Find exactly which model an entry means, and load nothing.

        The result's `revision` must change whenever the weights do. `verify --rerun` resolves the
        model again, to see whether it has. Raise `InputError` for a fault.
        """

    def unsupported_by(self, entry: ModelEntry, variant: "Variant") -> str | None:
        """Why this model can't serve such a cell, or None, as far as its entry shows."""
        if variant.thinking != THINKING_DEFAULT and not self.thinks:
            return f"the {self.name} backend has no switch for thinking"
        return None

    def fingerprint(self, model: Resolved) -> tuple[str, ...]:
        """Strings for all else that its replies depend on. By default, that is `version`."""
        return (f"version {self.version}",) if self.version > 1 else ()

    def prepare(self, model: Resolved) -> None:
        """Fetch and check what `open` will need, once the model is known to have work to do."""
        return

    @abstractmethod
    def open(self, model: Resolved, harness: "Harness", logs: Path) -> Session:
        """Load the model in the harness, whose own logs go under `logs`."""

    def cannot_run(self, model: Resolved, harness: "Harness", variant: "Variant") -> str | None:
        """Why this model can't serve such a cell, or None, as its files show. A worker asks it."""
        return None

    def packages(self, model: Resolved, harness: "Harness") -> Sequence[str]:
        """The distributions whose versions a card should give, beside the harness's and ours."""
        return ()

    def items_per_call(self, model: Resolved, harness: "Harness") -> int | None:
        """The most items that a session gets at once. None is no limit."""
        return harness.items_per_call


def require_packages(*names: str) -> None:
    """Raise `InputError` unless all these packages can be imported."""
    if missing := [name for name in names if find_spec(name) is None]:
        raise InputError(
            f"this run needs {', '.join(missing)}. Run: pip install {' '.join(missing)}"
        )


def releases(distributions: Iterable[str]) -> dict[str, str]:
    """The version of each of these that this Python has."""
    found = {}
    for name in distributions:
        with suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found
