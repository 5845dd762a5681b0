"""A study, which is models × benchmarks × an envelope, and the variants that it comes to."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PlainValidator,
    PrivateAttr,
    Tag,
    model_validator,
)

from safetyrepro.choosing import Models, chosen_models
from safetyrepro.datafiles import MissingData, no_downloads
from safetyrepro.errors import InputError, located, respelled
from safetyrepro.spec import registry
from safetyrepro.spec.axis import MAX_SEED, Level
from safetyrepro.spec.benchmark import ItemPool
from safetyrepro.spec.configuration import (
    ENVELOPES,
    NATIVE,
    Envelope,
)
from safetyrepro.spec.crossing import Crosser, Crossing, needs_judge
from safetyrepro.spec.definitions import (
    DecodingEntry,
    Definitions,
    JudgeEntry,
    LevelName,
    TemplateEntry,
    check_templates,
    read_entries,
)
from safetyrepro.spec.models import ModelEntry, Precision
from safetyrepro.spec.sections import Name, Section, TokenBudget, listed, with_keys_respelled
from safetyrepro.spec.selection import DEFAULT_ITEMS, Selection, item_count
from safetyrepro.spec.suite import Suite, SuiteEntry
from safetyrepro.spec.tasks import OWN, TASK_FILES, TaskEntry
from safetyrepro.spec.variant import DEFAULT_BUDGETS, THINKING_TOKENS, Variant
from safetyrepro.text import look_of

ENTRY_KINDS = ("(installed)", "(suite)", "(task)")


class BenchmarkEntry(BaseModel):
    """An installed benchmark's name. Any other key is one of that benchmark's options."""

    model_config = ConfigDict(frozen=True, extra="allow")
    name: Name

    @model_validator(mode="before")
    @classmethod
    def _spelt_out(cls, values: Any) -> Any:
        if isinstance(values, str) and Path(values).suffix:
            raise InputError(f"give a file with its form, as in {{file: {values}, form: choice}}.")
        values = {"name": values} if isinstance(values, str) else values
        if not isinstance(values, dict):
            return values
        installed, values = registry.benchmarks(), with_keys_respelled(values, ["name"])
        name = respelled(values.get("name"), installed)
        if not isinstance(name, str) or name not in installed:
            return values
        return with_keys_respelled(values, installed[name].options) | {"name": name}


def _entry_kind(value: Any) -> str:
    keys = {str(key).lower() for key in value} if isinstance(value, dict) else set()
    if isinstance(value, str):  # No benchmark's name has a slash or a dot.
        suffix = Path(value.partition("@")[0]).suffix.lower()
        keys = {"task"} if suffix in TASK_FILES or ("/" in value and not suffix) else set()
    if "task" in keys or isinstance(value, TaskEntry):
        return ENTRY_KINDS[2]
    return ENTRY_KINDS[bool(keys & {"file", "form"}) or isinstance(value, SuiteEntry)]


Entry = Annotated[
    Annotated[BenchmarkEntry, Tag(ENTRY_KINDS[0])]
    | Annotated[SuiteEntry, Tag(ENTRY_KINDS[1])]
    | Annotated[TaskEntry, Tag(ENTRY_KINDS[2])],
    Discriminator(_entry_kind),
]


class Budgets(Section):
    """The most new tokens for each kind of reply."""

    choice: TokenBudget = DEFAULT_BUDGETS["choice"]
    open: TokenBudget = DEFAULT_BUDGETS["open"]
    cot: TokenBudget = DEFAULT_BUDGETS["cot"]
    thinking: Annotated[int, Field(ge=0)] = THINKING_TOKENS
    """What a model that thinks before it replies gets on top of any of the others."""


def _envelope(value: Any) -> Envelope:
    """Read an envelope. Its levels stay as typed, until the study's own are known."""
    if isinstance(value, str):
        return registry.find("envelope", respelled(value, ENVELOPES), ENVELOPES)
    if not isinstance(value, dict):
        raise InputError(f"give one of {', '.join(ENVELOPES)}, or a list of levels for each axis.")
    value = with_keys_respelled(value, ["base", *registry.axes()])
    with located("base"):
        envelope = dict(_envelope(str(value.pop("base"))) if "base" in value else {})
    for axis, levels in value.items():
        registry.find("axis", axis, registry.axes())
        if not (levels := listed(levels)):
            raise InputError(f"{axis}: give at least one level.")
        envelope[axis] = levels
    return envelope


def _harness(name: str) -> str:
    installed = registry.harnesses()
    return registry.find("harness", respelled(name, installed), installed).name


class Study(Section):
    """A study as its file has it. `tables.study_file` reads one, with its suites' items."""

    # A plugin's axis may have a key under which a study defines levels.
    model_config = ConfigDict(extra="allow")

    name: Name
    models: Annotated[list[ModelEntry], BeforeValidator(listed), Field(min_length=1)]
    benchmarks: Annotated[list[Entry], BeforeValidator(listed), Field(min_length=1)]
    source: Literal["official", "sample"] = "official"
    items: Annotated[
        int | Literal["all"], PlainValidator(lambda value: item_count(value) or "all")
    ] = DEFAULT_ITEMS
    templates: dict[LevelName, TemplateEntry] = Field(default_factory=dict)
    decodings: dict[LevelName, DecodingEntry] = Field(default_factory=dict)
    system_prompts: dict[LevelName, Name] = Field(default_factory=dict)
    judges: dict[LevelName, JudgeEntry] = Field(default_factory=dict)
    envelope: Annotated[Envelope, PlainValidator(_envelope)] = ENVELOPES["full"]
    seed: Annotated[int, Field(ge=0, le=MAX_SEED)] = 0
    harness: Annotated[str, AfterValidator(_harness)] = "lm-eval"
    max_tokens: Budgets = Budgets()
    _entries: dict[str, dict[str, Any]] = PrivateAttr(default_factory=dict)
    _suites: dict[str, Suite] = PrivateAttr(default_factory=dict)
    _tasks: dict[str, Sequence[Suite]] = PrivateAttr(default_factory=dict)
    _other_models: list[str] = PrivateAttr(default_factory=list)

    @classmethod
    def known_keys(cls) -> list[str]:
        of_axes = (axis.study_key for axis in registry.axes().values() if axis.study_key)
        return list(dict.fromkeys([*cls.model_fields, *of_axes]))

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        self._entries = read_entries(dict(self))
        with located("models"):
            _check_names("model", [model.name for model in self.models], "Give each its own name.")
        with located("benchmarks"):
            _check_names(
                "benchmark",
                [entry.name for entry in self.benchmarks],
                "List each once, or give each its own name.",
            )
        for name, entries in self._entries.items():
            axis = registry.axes()[name]
            with located(str(axis.study_key)):
                if taken := set(entries) & {*axis.levels, NATIVE, "logprob"}:
                    raise InputError(f'the name "{min(taken)}" is taken. Choose another.')
                _check_names(name, [*map(str, axis.levels), *entries], "Choose another.")
        # The model is frozen, and a field's own validator can't see the plugins' keys.
        vars(self)["envelope"] = {axis: self._levels_on(axis) for axis in self.envelope}
        if "harness" not in self.model_fields_set and all(x.provider for x in self.models):
            vars(self)["harness"] = "inspect"
        self._check_run_settings()
        self._check_tasks()
        return self

    def with_suites(self, suites: Mapping[str, Suite]) -> "Study":
        """The study with its suites' items, once all that depends on them has been checked."""
        study = self.model_copy()
        study._suites = dict(suites)
        with located("benchmarks"):
            study._selections()
        if not study.has_tasks:
            check_templates(study.definitions, study.envelope.get("template", ()))
            study.variants()
        return study

    def with_tasks(self, tasks: Mapping[str, Sequence[Suite]]) -> "Study":
        """The study with its harness tasks, each as a suite for each set of its arguments."""
        study = self.model_copy()
        study._tasks = dict(tasks)
        check_templates(study.definitions, study.envelope.get("template", ()))
        study.variants()
        return study

    @property
    def has_tasks(self) -> bool:
        """Whether it names a harness's task, which `runner.tasks` must read before it can run."""
        return any(isinstance(entry, TaskEntry) for entry in self.benchmarks)

    @property
    def definitions(self) -> Definitions:
        """Its own suites and levels, with each listed level that needs no entry, such as 1 shot."""
        listed_levels = {
            axis: dict.fromkeys(x for x in levels if x not in (*registry.axes()[axis].levels, OWN))
            for axis, levels in self.envelope.items()
        }
        levels = {
            axis: listed_levels.get(axis, {}) | self._entries.get(axis, {})
            for axis in registry.axes()
        }
        suites = self._suites | {name: every[0] for name, every in self._tasks.items()}
        return Definitions(suites, {axis: found for axis, found in levels.items() if found})

    def crossing(self, *, download: bool = True) -> Crossing:
        """Every benchmark under each configuration of the envelope that it has.

        It reads a benchmark's items if an axis needs them in order to say whether it applies.
        Without `download`, a level is taken to apply to a benchmark whose files are not here.
        """

        @cache
        def pool(selection: Selection) -> ItemPool | None:
            if download:
                return selection.pool
            with suppress(MissingData), no_downloads():
                return selection.pool
            return None

        return Crosser(self, pool).cross(self._selections())

    def variants(self) -> list[Variant]:
        """The variants of the crossing, as far as they are known without official data."""
        crosser = Crosser(self, lambda chosen: chosen.pool if chosen.suite else None)
        return list(crosser.cross(self._selections()).variants)

    def precisions(self, model: ModelEntry) -> list[Precision | None]:
        """The precisions in which a model runs. None leaves it to the device."""
        levels: Any = self.envelope.get("precision", [model.precision])
        return list(levels)

    @property
    def judges_in_use(self) -> dict[str, JudgeEntry]:
        """The judges that the envelope lists, or else all, if a benchmark needs one."""
        levels = self.envelope.get("scorer", ())
        chosen = {name: judge for name, judge in self.judges.items() if name in levels}
        if chosen or not any(map(needs_judge, self._selections())):
            return chosen
        return self.judges

    def unused_levels(self) -> list[str]:
        """A note for each level that the study defines and does not run."""
        return [
            f'The {axis} "{name}" is defined, and is not run: the envelope does not list it.'
            for axis, entries in self._entries.items()
            for name in entries
            if name not in self.envelope.get(axis, ())
            and not (axis == "scorer" and name in self.judges_in_use)
        ]

    def only_models(self, names: Models) -> "Study":
        """The study with only the models of these names or ids, or with all if none is named."""
        known = {model.id: model for model in self.models}
        known |= {model.name: model for model in self.models}
        chosen = {known[name].name: known[name] for name in chosen_models(names, known)}
        study = self.model_copy(update={"models": list(chosen.values()) or self.models})
        study._other_models = [model.name for model in self.models if model not in study.models]
        return study

    @property
    def other_models(self) -> list[str]:
        """The names of the models that `only_models` has left out."""
        return self._other_models

    def _selections(self) -> list[Selection]:
        selections = []
        for entry in self.benchmarks:
            if isinstance(entry, BenchmarkEntry):
                options = entry.model_extra or {}
                selections.append(Selection.checked(entry.name, self.source, self.items, options))
                continue
            is_task = isinstance(entry, TaskEntry)
            suites = self._tasks.get(entry.name, ()) if is_task else [self._suites[entry.name]]
            selections += (Selection.checked(suite, None, self.items, {}) for suite in suites)
        return selections

    def _levels_on(self, name: str) -> list[Level]:
        """The envelope's levels on one axis. Two names for one thing would count twice."""
        axis, definitions = registry.axes()[name], Definitions(levels=self._entries)
        with located(f"envelope.{name}"):
            levels = list(dict.fromkeys(definitions.parse(name, x) for x in self.envelope[name]))
            if name in self._entries:
                values = {x: axis.describe(definitions.value_of(name, x)) for x in levels}
                for first, second in combinations(levels, 2):
                    if values[first] == values[second]:
                        raise InputError(
                            f'"{second}" is the same as "{first}", and would count twice. Keep one.'
                        )
        return levels

    def _check_tasks(self) -> None:
        for entry in (entry for entry in self.benchmarks if isinstance(entry, TaskEntry)):
            if entry.name in registry.benchmarks() or entry.name in registry.scorers():
                raise InputError(f'benchmarks: the name "{entry.name}" is taken. Choose another.')
            if OWN in self.templates or OWN in self.decodings:
                raise InputError(f'the level "{OWN}" is a task as written. Rename yours.')

    def _check_run_settings(self) -> None:
        if "seed" in self.envelope and self.seed:
            raise InputError("seed: the envelope lists seeds too. Remove one of the two.")
        for model in self.models:
            if "precision" in self.envelope and model.precision:
                raise InputError(
                    f'models: "{model.name}" has a precision, and the envelope lists precisions '
                    "too. Remove one of the two."
                )


def _check_names(column: str, names: Sequence[str], cure: str) -> None:
    """Refuse a repeat, and names so alike that the analysis would refuse them after the run."""
    looks: dict[str, str] = {}
    for name, times in Counter(names).items():
        if times > 1:
            raise InputError(f'"{name}" appears {times} times. {cure}')
        if (other := looks.setdefault(look_of(column, name), name)) != name:
            raise InputError(f'the name "{name}" looks like "{other}". Choose another.')
