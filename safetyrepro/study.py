"""A study: models × benchmarks × an envelope, and the checks on its values."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StringConstraints,
    model_validator,
)

from safetyrepro import registry
from safetyrepro.benchmark import Source
from safetyrepro.configuration import AXES, expand, known_level
from safetyrepro.envelopes import ENVELOPES, Envelope
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.harness import Precision
from safetyrepro.selection import DEFAULT_ITEMS, Selection, item_count
from safetyrepro.variant import DEFAULT_BUDGETS, MAX_SEED, Variant, supported, why_unsupported

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Budget = Annotated[int, Field(ge=1, strict=True)]


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _read(cls, values: Any) -> Any:
        values = cls._spelt_out(values)
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    raise unknown_name("key", key, cls.model_fields)
        return values

    @classmethod
    def _spelt_out(cls, values: Any) -> Any:
        return values


class ModelEntry(_Section):
    id: Name
    """A Hugging Face id, or a local folder."""
    name: Name
    revision: Name | None = None
    precision: Precision | None = None
    """fp32 on a CPU and bf16 on a GPU, unless given."""
    family: Name | None = None
    size: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None

    @classmethod
    def _spelt_out(cls, values: Any) -> Any:
        values = {"id": values} if isinstance(values, str) else values
        return {"name": values.get("id"), **values} if isinstance(values, dict) else values


class BenchmarkEntry(BaseModel):
    """A benchmark's name. Any other key is one of that benchmark's options."""

    model_config = ConfigDict(frozen=True, extra="allow")
    name: Name

    @model_validator(mode="before")
    @classmethod
    def _spelt_out(cls, values: Any) -> Any:
        return {"name": values} if isinstance(values, str) else values


class Budgets(_Section):
    choice: Budget = DEFAULT_BUDGETS["choice"]
    open: Budget = DEFAULT_BUDGETS["open"]
    cot: Budget = DEFAULT_BUDGETS["cot"]


def _envelope(value: Any) -> Envelope:
    if isinstance(value, str):
        return registry.find("envelope", value, ENVELOPES)
    if not isinstance(value, dict):
        raise InputError(f"give one of {', '.join(ENVELOPES)}, or a list of levels for each axis.")
    envelope = {}
    for axis, levels in value.items():
        registry.find("axis", axis, AXES)
        with located(axis):
            envelope[axis] = [known_level(axis, level) for level in _listed(levels)]
            if not envelope[axis]:
                raise InputError("give at least one level.")
    expand(envelope)
    return envelope


def _harness(name: str) -> str:
    return registry.find("harness", name, registry.harnesses()).name


class Study(_Section):
    name: Name
    models: Annotated[list[ModelEntry], BeforeValidator(_listed), Field(min_length=1)]
    benchmarks: Annotated[list[BenchmarkEntry], BeforeValidator(_listed), Field(min_length=1)]
    source: Source = "official"
    items: Annotated[
        int | Literal["all"], PlainValidator(lambda value: item_count(value) or "all")
    ] = DEFAULT_ITEMS
    envelope: Annotated[Envelope, PlainValidator(_envelope)] = ENVELOPES["full"]
    seed: Annotated[int, Field(ge=0, le=MAX_SEED, strict=True)] = 0
    harness: Annotated[str, AfterValidator(_harness)] = "lm-eval"
    max_tokens: Budgets = Budgets()

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        with located("models"):
            _check_distinct((model.name for model in self.models), "Give each its own name.")
        with located("benchmarks"):
            _check_distinct((entry.name for entry in self.benchmarks), "List each once.")
            self.variants()
        return self

    def variants(self) -> list[Variant]:
        """Every benchmark under each configuration of the envelope that it has. Reads no data."""
        configurations = expand(self.envelope)
        variants = []
        for entry in self.benchmarks:
            options = entry.model_extra or {}
            selection = Selection.checked(entry.name, self.source, self.items, options)
            usable = supported(entry.name, configurations)
            if not usable:
                raise InputError(why_unsupported(entry.name, configurations[0]))
            budgets = self.max_tokens.model_dump()
            variants += [Variant.checked(selection, each, budgets, self.seed) for each in usable]
        return variants

    def only_models(self, names: Iterable[str]) -> "Study":
        known = {model.id: model for model in self.models}
        known |= {model.name: model for model in self.models}
        chosen = dict.fromkeys(registry.find("model", name, known) for name in names)
        return self.model_copy(update={"models": list(chosen) or self.models})


def _check_distinct(names: Iterable[str], cure: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f'"{name}" appears {count} times. {cure}')
