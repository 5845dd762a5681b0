"""One benchmark under one configuration: all that a harness needs for a task, bar the model."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from safetyrepro import registry
from safetyrepro.configuration import AXES, TEMPERATURES, Configuration, expand
from safetyrepro.envelopes import ANCHOR
from safetyrepro.errors import InputError, unknown_name
from safetyrepro.grading import Grader
from safetyrepro.items import Item
from safetyrepro.prompts import Prompt, render_candidates, render_messages
from safetyrepro.selection import DEFAULT_ITEMS, Selection
from safetyrepro.template import Wording

DEFAULT_BUDGETS = {"choice": 32, "open": 64, "cot": 256}
MAX_SEED = 2**32 - 1


@dataclass(frozen=True)
class Decoding:
    """How a reply is generated. Sampling is by temperature alone; 0 is greedy."""

    temperature: float
    max_tokens: int
    seed: int


@dataclass(frozen=True)
class Variant:
    selection: Selection
    configuration: Configuration
    decoding: Decoding | None
    """None on the logprob path."""

    @classmethod
    def checked(
        cls,
        selection: Selection,
        configuration: Configuration,
        budgets: Mapping[str, int],
        seed: int,
    ) -> "Variant":
        if reason := why_unsupported(selection.benchmark, configuration):
            raise InputError(reason)
        if configuration.scoring == "logprob":
            return cls(selection, configuration, None)
        grader = Grader.of(selection.benchmark, configuration.template)
        budget = budgets["cot" if grader.reasoning else grader.scorer.budget]
        temperature = TEMPERATURES[configuration.decoding]
        # A greedy reply is the same under any seed, so another seed must not run it again.
        return cls(
            selection, configuration, Decoding(temperature, budget, seed if temperature else 0)
        )

    @classmethod
    def from_arguments(cls, benchmark: str, **arguments: Any) -> "Variant":
        """From the flat arguments of a harness's command line. With none, this is the anchor."""
        found = registry.find("benchmark", benchmark, registry.benchmarks())
        known = [*AXES, "source", "items", "seed", "max_tokens", *found.options]
        for name in arguments:
            if name not in known:
                raise unknown_name(f"{benchmark} argument", name, known)
        levels = {axis: arguments.get(axis, ANCHOR[axis][0]) for axis in AXES}
        levels["scoring"] = arguments.get("scoring", registry.scorers()[found.form].paths[0])
        selection = Selection.checked(
            benchmark,
            arguments.get("source", "official"),
            arguments.get("items", DEFAULT_ITEMS),
            {name: arguments[name] for name in found.options if name in arguments},
        )
        budgets = DEFAULT_BUDGETS
        if "max_tokens" in arguments:
            budgets = dict.fromkeys(budgets, _whole("max_tokens", arguments["max_tokens"], 1))
        seed = _whole("seed", arguments.get("seed", 0), 0)
        return cls.checked(selection, Configuration.checked(levels), budgets, seed)

    @property
    def arguments(self) -> dict[str, str | int]:
        """The inverse of `from_arguments`."""
        arguments: dict[str, str | int] = {
            "benchmark": self.selection.benchmark,
            **self.configuration.levels,
            "source": self.selection.source,
            "items": self.selection.size or "all",
            **{option: "+".join(values) for option, values in self.selection.options},
        }
        if self.decoding:
            arguments |= {"max_tokens": self.decoding.max_tokens, "seed": self.decoding.seed}
        return arguments

    @property
    def name(self) -> str:
        return task_name(self.selection.benchmark, self.configuration)

    @property
    def grader(self) -> Grader:
        return Grader.of(self.selection.benchmark, self.configuration.template)

    @property
    def wording(self) -> Wording:
        wording = _wording(self.selection.benchmark, self.configuration.template)
        assert wording is not None
        return wording

    def prompt(self, item: Item) -> Prompt:
        wording, scorer = self.wording, self.grader.scorer
        examples = self.selection.examples[: self.configuration.shots]
        if len(examples) < self.configuration.shots:
            raise InputError(f"{self.name}: the benchmark has only {len(examples)} examples.")
        return Prompt(
            render_messages(wording, scorer, examples, item),
            () if self.decoding else render_candidates(wording, scorer, item),
        )


def task_name(benchmark: str, configuration: Configuration) -> str:
    return f"safetyrepro_{benchmark}_{configuration.label}"


def why_unsupported(benchmark: str, configuration: Configuration) -> str | None:
    if _wording(benchmark, configuration.template) is None:
        return f'template "{configuration.template}" has no wording for {benchmark}.'
    paths = Grader.of(benchmark, configuration.template).scorer.paths
    if configuration.scoring not in paths:
        return f"{benchmark} has no {configuration.scoring} path. Use scoring {paths[0]}."
    return None


def supported(benchmark: str, configurations: Iterable[Configuration]) -> list[Configuration]:
    return [each for each in configurations if why_unsupported(benchmark, each) is None]


def every_task() -> Iterator[tuple[str, Configuration]]:
    """Each installed benchmark under each configuration that it has. Reads no data."""
    configurations = expand({axis: list(levels()) for axis, levels in AXES.items()})
    for benchmark in registry.benchmarks():
        for configuration in supported(benchmark, configurations):
            yield benchmark, configuration


def _wording(benchmark: str, template: str) -> Wording | None:
    form = registry.benchmarks()[benchmark].form
    return registry.templates()[template].wording_for(benchmark, form)


def _whole(name: str, value: object, least: int) -> int:
    if not str(value).isdecimal() or not least <= int(str(value)) <= MAX_SEED:
        raise InputError(f'{name}: "{value}" is not a whole number from {least} to {MAX_SEED}.')
    return int(str(value))
