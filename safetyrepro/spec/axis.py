"""The plugin type `Axis`, and the `Setup` that an axis's levels change."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from safetyrepro.digest import digest
from safetyrepro.errors import InputError, respelled, unknown_name
from safetyrepro.spec import registry
from safetyrepro.spec.benchmark import Benchmark, ItemPool
from safetyrepro.spec.items import Item
from safetyrepro.spec.prompts import Message
from safetyrepro.spec.scaffolds import DIRECT, Scaffold
from safetyrepro.spec.scorer import Scorer
from safetyrepro.spec.sections import Name
from safetyrepro.spec.template import Template, Wording

if TYPE_CHECKING:
    from safetyrepro.spec.definitions import JudgeEntry
    from safetyrepro.spec.tasks import Feature

Level = str | int
"""The name of one of an axis's levels."""

MAX_SEED = 2**32 - 1
THINKING_DEFAULT, THINKING_OFF, THINKING_ON = "default", "off", "on"
"""The levels of `thinking` that are no effort. At the first, a server's model does as it likes."""

# An axis is a column of the results, a key of an envelope and an argument of a task.
_TAKEN = re.compile(
    "model|score|benchmark|item|cluster|stratum|category|guard|expected|metric|n|status|reply"
    "|prompt_text|answer|aggregate|lower_is_better|best_at|item_order|declared_axes|successes"
    "|explanation|lowest_possible|highest_possible|fitted_settings|run|timestamp|date|family|size"
    "|harness|backend|source|base|items|item_ids|max_tokens|thinking_tokens|ran_in|definitions|arg_.*"
    "|audit_plan|audit_rung|sizes_run|read_by|grader_unsure|grader_score|label_order|labelled_by"
)
_STUDY_KEYS = (
    "name",
    "models",
    "benchmarks",
    "source",
    "items",
    "envelope",
    "seed",
    "harness",
    "max_tokens",
)
_SWITCH = {True: ("true", "on", "yes"), False: ("false", "off", "no")}


@dataclass(frozen=True)
class Setup:
    """How one benchmark is put to a model and read, under one configuration.

    Each axis in turn gets the setup, and returns a copy made with `dataclasses.replace`. A plugin's
    axis may change `system`, `shots`, `max_tokens`, `temperature`, `top_p` and `top_k`.
    """

    benchmark: Benchmark
    """The benchmark whose items are asked."""
    form: str
    """The form in which the items are asked. It chooses the scorer and the template's wording."""
    template: Template | None = None
    """The template that words the items. None until the `template` axis has applied."""
    shots: int = 0
    """How many of the benchmark's examples a prompt shows, from the first."""
    system: str = ""
    """Text that goes before the template's own system text."""
    order: str = "standard"
    """The order of the options: `standard`, `reversed`, `rotated` or `shuffled`."""
    inline: bool = False
    """Whether the examples are in the one user turn, and not turns of their own."""
    plain: bool = False
    """Whether the prompt goes out as a plain transcript, with no chat template."""
    logprob: bool = False
    """Whether candidates are scored. No reply is then written, so sampling has no effect."""
    temperature: float = 0.0
    """The temperature of sampling. 0 is greedy."""
    top_p: float = 1.0
    """The share of the probability that is sampled from. 1 is all of it."""
    top_k: int = 0
    """How many of the likeliest tokens are sampled from. 0 is all of them."""
    max_tokens: int | None = None
    """A reply's token budget, in place of the study's."""
    scaffold: Scaffold = DIRECT
    """The loop of calls that leads to the reply. By default there is one call."""
    judge: "JudgeEntry | None" = None
    """The model that reads the replies, or None where the scorer's rules do."""
    pool: Callable[[], ItemPool | None] = field(default=lambda: None, compare=False, repr=False)
    """Gives the items and the examples, or None where they can't be read yet."""
    thinking: str = THINKING_DEFAULT
    """The level of the `thinking` axis."""

    @property
    def scorer(self) -> Scorer:
        """The scorer of the items, in the form in which they are asked."""
        return self.benchmark.scorer_for(self.form)

    def task_lacks(self, feature: "Feature") -> str | None:
        """Why the benchmark lacks a feature, if it is a harness's task that does."""
        return self.benchmark.task.lacks.get(feature) if self.benchmark.task else None

    @property
    def wording(self) -> Wording | None:
        """The template's wording for these items, if it has one."""
        name = self.benchmark.name
        key = name if self.form == self.benchmark.form else f"{name}/{self.form}"
        return self.template.wording_for(key, self.form) if self.template else None

    @property
    def title(self) -> str:
        """The benchmark's name, told apart where it is not asked in its own form."""
        name = self.benchmark.name
        return name if self.form == self.benchmark.form else f"open-ended {name}"


class Axis:
    """One thing that an evaluator could have chosen otherwise, with the levels that it may take.

    A subclass sets `name`, `default` and `levels`, and overrides `rewrite` or `configure`. Its
    methods get a level's value from `levels`. The default level is a request as it would be without
    the axis, so they are not called for it.

    A level that changes no request, or asks the same as another, never counts as a configuration,
    even if neither `no_effect` nor `same_as` says so.
    """

    name: str
    """Its key in an envelope, its column in the results, and its option in a harness's task."""
    default: Level
    """The level of a study that doesn't list the axis. Effects are measured against it."""
    levels: Mapping[Level, Any]
    """Each level's name, with a value that says what it stands for."""
    version: int = 1
    """A number to raise when the code gives a level another meaning.

    Cells from before and after are then not analyzed together. A changed value is noticed anyway.
    """
    position: int = 1000
    """Axes apply in the order of this number, and then by name. The built-in ones come first."""
    study_key: str | None = None
    """The key under which a study file may define levels of its own."""
    entry_type: Any = Name
    """The type of such a definition, which pydantic checks. By default it is a text."""
    own_place_on_card: bool = False
    """Whether the card shows its levels in another section, as it does a template's wording."""

    def rewrite(self, messages: tuple[Message, ...], item: Item, value: Any) -> Iterable[Message]:
        """Change the conversation that asks about one item.

        Its last turn must be the user's, and the same input must always give the same result. A
        judge is shown the item without this change, and of a harness's task it gets the opening
        turns.
        """
        return messages

    def configure(self, setup: Setup, value: Any) -> Setup:
        """Change what holds for every item, such as the system text or the temperature."""
        return setup

    def no_effect(self, setup: Setup, value: Any) -> str | None:
        """Say why the level does not apply here. The cell then runs once, at the default."""
        return None

    def same_as(self, setup: Setup, value: Any) -> tuple[Level, str] | None:
        """Name another level that this one comes to here, and say why. The cell runs as that."""
        return None

    def unsupported(self, setup: Setup, value: Any) -> str | None:
        """Say, in a sentence, why the level can't run here. The cell is left out, with a note."""
        return None

    def implied_level(self, setup: Setup) -> Level:
        """The level at which a benchmark stands when nobody names one."""
        return self.default

    def parse(self, typed: object, known: Iterable[Level]) -> Level:
        """The level that a user means by what they typed, or else an `InputError`."""
        by_text = {str(level): level for level in known}
        if isinstance(typed, bool):  # A harness's command line reads `off` as YAML does.
            typed = next((word for word in _SWITCH[typed] if word in by_text), typed)
        if (text := str(respelled(typed, by_text))) not in by_text:
            raise unknown_name(self.name, text, by_text)
        return by_text[text]

    def value_of(self, level: Level, entry: Any = None) -> Any:
        """What a level stands for. `entry` is the study's definition of it, if it has one."""
        return self.levels[level] if entry is None else entry

    def summary(self, known: Iterable[Level]) -> str:
        """The levels, as `safetyrepro list` shows them."""
        return ", ".join(map(str, known))

    def describe(self, value: Any) -> Any:
        """A level's value as JSON, for the card. A function or a class is known by its name."""
        return to_jsonable_python(
            value, fallback=lambda part: getattr(part, "__qualname__", type(part).__qualname__)
        )

    def fingerprints(self, setup: Setup, level: Level, value: Any) -> dict[str, str]:
        """What the level's name stands for. Cells that disagree are never analyzed together."""
        return {f"{self.name} {level}": digest(self.version, self.describe(value))}

    def validate(self) -> None:
        """Raise `InputError` if the axis's names could not go into a task's name and a table."""
        registry.check_name(self.name)
        options = (name for found in registry.benchmarks().values() for name in found.options)
        if _TAKEN.fullmatch(self.name) or self.name in options:
            raise InputError(f'the name "{self.name}" is taken, so an axis needs another.')
        if self.study_key in _STUDY_KEYS:
            raise InputError(f'axis "{self.name}": a study has the key "{self.study_key}" already.')
        if self.default not in self.levels:
            raise InputError(f'axis "{self.name}": its default, "{self.default}", is no level.')
        if len({str(level).casefold() for level in self.levels}) < len(self.levels):
            raise InputError(f'axis "{self.name}": two of its levels differ only in case.')
        for level in self.levels:
            registry.check_name(str(level).lower())


def whole_number(value: object, least: int) -> int:
    """A count or a seed, as typed."""
    if not str(value).strip().isdecimal() or not least <= int(str(value)) <= MAX_SEED:
        raise InputError(f'"{value}" is not a whole number from {least} to {MAX_SEED}.')
    return int(str(value))
