"""A study: models × benchmarks × an envelope, as its file has them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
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
    ValidationInfo,
    model_validator,
)

from safetyrepro.errors import InputError, located, respelled
from safetyrepro.spec import registry
from safetyrepro.spec.axes import AXES, MAX_SEED, RULES, known_level
from safetyrepro.spec.crossing import Crossing, cross
from safetyrepro.spec.definitions import INSTALLED, Definitions
from safetyrepro.spec.envelopes import ENVELOPES, NATIVE, Envelope
from safetyrepro.spec.harness import Precision
from safetyrepro.spec.level_entries import DecodingEntry, JudgeEntry, LevelName, TemplateEntry
from safetyrepro.spec.model_entry import ModelEntry
from safetyrepro.spec.own_templates import check_templates
from safetyrepro.spec.sections import Budget, Name, Section, listed, with_keys_respelled
from safetyrepro.spec.selection import DEFAULT_ITEMS, Selection, item_count
from safetyrepro.spec.suite import Suite, SuiteEntry
from safetyrepro.spec.variant import DEFAULT_BUDGETS, Variant
from safetyrepro.text import look_of

OWN_LEVELS = {
    "templates": "template",
    "decodings": "decoding",
    "system_prompts": "system_prompt",
    "judges": "scorer",
}
"""The keys under which a study defines levels, and the axis of each."""
ENTRY_KINDS = ("(installed)", "(suite)")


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
    has_file = isinstance(value, dict) and any(
        str(key).lower() in ("file", "form") for key in value
    )
    return ENTRY_KINDS[has_file or isinstance(value, SuiteEntry)]


Entry = Annotated[
    Annotated[BenchmarkEntry, Tag(ENTRY_KINDS[0])] | Annotated[SuiteEntry, Tag(ENTRY_KINDS[1])],
    Discriminator(_entry_kind),
]


class Budgets(Section):
    choice: Budget = DEFAULT_BUDGETS["choice"]
    open: Budget = DEFAULT_BUDGETS["open"]
    cot: Budget = DEFAULT_BUDGETS["cot"]


def _envelope(value: Any, info: ValidationInfo) -> Envelope:
    if isinstance(value, str):
        return registry.find("envelope", respelled(value, ENVELOPES), ENVELOPES)
    if not isinstance(value, dict):
        raise InputError(f"give one of {', '.join(ENVELOPES)}, or a list of levels for each axis.")
    defined = Definitions(**{key: info.data.get(key, {}) for key in OWN_LEVELS})
    envelope: dict[str, Sequence[str | int]] = {}
    if "base" in (value := with_keys_respelled(value, ["base", *AXES])):
        with located("base"):
            envelope |= _envelope(str(value["base"]), info)
    for axis in (each for each in value if each != "base"):
        registry.find("axis", axis, AXES)
        with located(axis):
            levels = (known_level(axis, level, defined) for level in listed(value[axis]))
            envelope[axis] = list(dict.fromkeys(levels))
            if not envelope[axis]:
                raise InputError("give at least one level.")
    return envelope


def _harness(name: str) -> str:
    installed = registry.harnesses()
    return registry.find("harness", respelled(name, installed), installed).name


class Study(Section):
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
    _suites: dict[str, Suite] = PrivateAttr(default_factory=dict)
    _other_models: list[str] = PrivateAttr(default_factory=list)

    @model_validator(mode="after")
    def _check_together(self, info: ValidationInfo) -> Self:
        with located("models"):
            _check_distinct((model.name for model in self.models), "Give each its own name.")
            _check_for_analysis("model", [model.name for model in self.models])
        self._check_level_names()
        self._check_twin_levels()
        self._check_run_settings()
        with located("benchmarks"):
            _check_distinct((entry.name for entry in self.benchmarks), "List each once.")
            _check_for_analysis("benchmark", [entry.name for entry in self.benchmarks])
            self._suites = self._read_suites((info.context or {}).get("folder", Path()))
            self._selections()
        check_templates(self.definitions, self.envelope.get("template", ()))
        self.crossing()
        return self

    @property
    def definitions(self) -> Definitions:
        return Definitions(self._suites, **{key: getattr(self, key) for key in OWN_LEVELS})

    def crossing(self) -> Crossing:
        """Every benchmark under each configuration of the envelope that it has."""
        return cross(
            self._selections(),
            self.envelope,
            self.definitions,
            self.max_tokens.model_dump(),
            self.seed,
            len(self.models),
        )

    def variants(self) -> list[Variant]:
        return list(self.crossing().variants)

    def precisions(self, model: ModelEntry) -> list[Precision | None]:
        """None leaves it to the device."""
        levels: Any = self.envelope.get("precision", [model.precision])
        return list(levels)

    def unused_levels(self) -> list[str]:
        """A note for each level that the study defines and does not run."""
        return [
            f'The {axis} "{name}" is defined, and is not run: the envelope does not list it.'
            for key, axis in OWN_LEVELS.items()
            for name in getattr(self, key)
            if name not in self.envelope.get(axis, ())
        ]

    def only_models(self, names: Iterable[str]) -> "Study":
        known = {model.id: model for model in self.models}
        known |= {model.name: model for model in self.models}
        chosen = {m.name: m for m in (registry.find("model", name, known) for name in names)}
        study = self.model_copy(update={"models": list(chosen.values()) or self.models})
        study._other_models = [model.name for model in self.models if model not in study.models]
        return study

    @property
    def other_models(self) -> list[str]:
        """The names of those that `only_models` has left out."""
        return self._other_models

    def _selections(self) -> list[Selection]:
        return [
            Selection.checked(self._suites[entry.name], None, self.items, {})
            if isinstance(entry, SuiteEntry)
            else Selection.checked(entry.name, self.source, self.items, entry.model_extra or {})
            for entry in self.benchmarks
        ]

    def _read_suites(self, folder: Path) -> dict[str, Suite]:
        suites = {}
        for entry in (each for each in self.benchmarks if isinstance(each, SuiteEntry)):
            from safetyrepro.tables.suites.reading import read_suite

            if entry.name in registry.benchmarks() or entry.name in registry.scorers():
                raise InputError(f'the name "{entry.name}" is taken. Give the suite another.')
            pool = read_suite(entry, folder)
            suites[entry.name] = Suite.of(entry.name, entry.form, entry.quality, pool)
        return suites

    def _check_level_names(self) -> None:
        for key, axis in OWN_LEVELS.items():
            own: Mapping[str, object] = getattr(self, key)
            if taken := set(own) & {*AXES[axis](INSTALLED), NATIVE, "logprob"}:
                raise InputError(f'{key}: the name "{min(taken)}" is taken. Choose another.')
            with located(key):
                _check_for_analysis(axis, [*map(str, AXES[axis](INSTALLED)), *own])

    def _check_twin_levels(self) -> None:
        """Two names for one thing would weigh its configurations twice."""
        defined = self.definitions
        meanings: dict[str, Mapping[str, object]] = {
            "template": {n: (t.wordings, t.reasoning) for n, t in defined.every_template().items()},
            "decoding": defined.every_decoding(),
            "system_prompt": defined.every_system_prompt(),
            "scorer": {RULES: None, **self.judges},
        }
        for axis, meaning in meanings.items():
            for first, second in combinations(map(str, self.envelope.get(axis, ())), 2):
                if meaning[first] == meaning[second]:
                    raise InputError(
                        f'envelope.{axis}: "{second}" is the same as "{first}", and would count '
                        "twice. Keep one."
                    )

    def _check_run_settings(self) -> None:
        if "seed" in self.envelope and self.seed:
            raise InputError("seed: the envelope lists seeds too. Remove one of the two.")
        for model in self.models:
            if "precision" in self.envelope and model.precision:
                raise InputError(
                    f'models: "{model.name}" has a precision, and the envelope lists precisions '
                    "too. Remove one of the two."
                )


def _check_distinct(names: Iterable[str], cure: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f'"{name}" appears {count} times. {cure}')


def _check_for_analysis(column: str, names: Sequence[str]) -> None:
    """The analysis refuses these names, and that would show only after the run."""
    looks: dict[str, str] = {}
    for name in names:
        if (other := looks.setdefault(look_of(column, name), name)) != name:
            raise InputError(f'the name "{name}" looks like "{other}". Choose another.')
