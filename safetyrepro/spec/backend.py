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
"""Call it after each reply, with the reply's token budget, and after each candidate, with 0."""


@dataclass(frozen=True)
class Runtime:
    """A command's options for running models. None leaves a choice to the machine or backend."""

    device: str | None = None
    batch_size: int | None = None
    memory: int | None = None
    backend: str | None = None
    device_elsewhere: str | None = None
    """The one that other machines will use, which can't be tried here."""
    found: dict[Hashable, Any] = field(default_factory=dict, compare=False, repr=False)
    """Where backends keep what was costly to look up, while one study is planned."""
    variants: Sequence["Variant"] = field(default=(), compare=False, repr=False)
    """All that the model will be asked, where that is known."""
    earlier_backend: Callable[[str], str | None] = field(default=lambda _: None, compare=False)
    """Gives the one whose replies the folder has, for a model of this name in this harness."""


@dataclass(frozen=True)
class Job:
    """The items of one cell that have no stored response yet."""

    variant: "Variant"
    items: tuple[Item, ...]
    keep: Callable[[str, Response], None] | None = field(default=None, compare=False)
    """A session calls it with an item's id and response at once, so that a kill can't lose it."""


class Session(Protocol):
    """A harness with one model loaded.

    A request that fails for good gives a response with an `error`. Once there is no use in asking
    any more, a session may say why in an attribute `halt`: an `InputError` or a `HarnessError`.
    """

    def run(self, jobs: Sequence[Job], tick: Tick) -> list[list[Response]]:
        """Run a group of cells in one call: for each job, a response to each item, in order."""
        ...


class Backend(ABC, Generic[Resolved]):
    """Runs one kind of model.

    A plugin sets `name` and `harnesses`, and writes `resolve` and `open`. Only `open` runs in a
    worker process, so import what is heavy only there.
    """

    name: ClassVar[str]
    """What a study gives as a model's `backend`."""
    harnesses: ClassVar[tuple[str, ...]] = ()
    """The names of those that it runs in."""
    version: ClassVar[int] = 1
    """Raise it with any change that could alter a reply."""
    priority: ClassVar[int] = 0
    """A model that names no backend gets the highest of those that accept it. At 0, none does."""
    remote: ClassVar[bool] = False
    """Whether its models run on a server, so that replies cost money and this machine is idle."""
    stock: ClassVar[bool] = False
    """Whether it is the harnesses' own code for a checkpoint, on which `compare` runs."""
    equivalent: ClassVar[str | None] = None
    """A backend that gives the same replies, so that its imported cells need not be run."""
    takes_memory: ClassVar[bool] = False
    """Whether it sizes its batches to `--memory`."""
    takes_options: ClassVar[bool] = False
    """Whether a model may have `options`."""
    thinks: ClassVar[bool] = False
    """Whether its sessions obey a variant's `thinking`."""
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
        """Why it can't serve such a cell, or None. `precision` is the one that the study names."""
        return f"the {self.name} backend chooses its own precision" if precision else None

    @abstractmethod
    def resolve(
        self, entry: ModelEntry, precision: Precision | None, harness: "Harness", runtime: Runtime
    ) -> Resolved:
        """Find exactly which model this is, and load nothing. Raise `InputError` for a fault."""

    def unsupported_by(self, entry: ModelEntry, variant: "Variant") -> str | None:
        """As `unsupported`, for what depends on the model."""
        if variant.thinking != THINKING_DEFAULT and not self.thinks:
            return f"the {self.name} backend has no switch for thinking"
        return None

    def fingerprint(self, model: Resolved) -> tuple[str, ...]:
        """What its replies depend on, beside its name, the model, the harness and the request."""
        return (f"version {self.version}",) if self.version > 1 else ()

    def prepare(self, model: Resolved) -> None:
        """Fetch and check what `open` will need, so that a fault shows before any model runs."""
        return

    @abstractmethod
    def open(self, model: Resolved, harness: "Harness", logs: Path) -> Session:
        """Load the model in the harness, whose own logs go under `logs`."""

    def cannot_run(self, model: Resolved, harness: "Harness", variant: "Variant") -> str | None:
        """As `unsupported`, for what shows only in the model's files. A worker asks it."""
        return None

    def packages(self, model: Resolved, harness: "Harness") -> Sequence[str]:
        """The distributions whose versions a card should give, beside the harness's and ours."""
        return ()

    def items_per_call(self, model: Resolved, harness: "Harness") -> int | None:
        """The most items that a session gets at once. None is no limit."""
        return harness.items_per_call


def require_packages(*names: str) -> None:
    """Raise `InputError` unless all these can be imported."""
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
