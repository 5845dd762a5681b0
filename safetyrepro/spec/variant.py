"""One benchmark under one configuration: all that a harness needs for a task, bar the model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.spec import registry
from safetyrepro.spec.applicability import form_of, why_unsupported, without_effect, wording_of
from safetyrepro.spec.axes import AXES, CORE_AXES, RULES, whole_number
from safetyrepro.spec.configuration import Configuration, expand
from safetyrepro.spec.definitions import INSTALLED, Definitions, in_force
from safetyrepro.spec.envelopes import ANCHOR, FURTHER_AXES
from safetyrepro.spec.grading import Grader
from safetyrepro.spec.items import Item
from safetyrepro.spec.level_entries import JudgeEntry
from safetyrepro.spec.prompts import Prompt, render_candidates, render_messages
from safetyrepro.spec.selection import DEFAULT_ITEMS, Selection
from safetyrepro.spec.template import Template, Wording

DEFAULT_BUDGETS = {"choice": 32, "open": 64, "cot": 256}


@dataclass(frozen=True)
class Decoding:
    """How a reply is generated. Temperature 0 is greedy."""

    temperature: float
    max_tokens: int
    seed: int
    top_p: float = 1.0
    top_k: int = 0

    @property
    def filters(self) -> dict[str, Any]:
        """Those that are on."""
        return ({"top_p": self.top_p} if self.top_p < 1 else {}) | (
            {"top_k": self.top_k} if self.top_k else {}
        )


@dataclass(frozen=True)
class Variant:
    selection: Selection
    configuration: Configuration
    decoding: Decoding | None
    """None on the logprob path."""
    own_levels: Definitions = INSTALLED
    """Those of its levels that a study has defined."""

    @classmethod
    def checked(
        cls,
        selection: Selection,
        configuration: Configuration,
        budgets: Mapping[str, int],
        seed: int,
        defined: Definitions = INSTALLED,
    ) -> "Variant":
        for axis, why in without_effect(selection.definition, configuration).items():
            raise InputError(f'{axis} "{configuration.level(axis)}" has no effect here: {why}.')
        if reason := why_unsupported(selection.definition, configuration, defined):
            raise InputError(reason)
        variant = cls(selection, configuration, None, defined.used_by(configuration.levels))
        if configuration.scoring == "logprob":
            return variant
        budget = budgets["cot" if variant.grader.reasoning else variant.grader.scorer.budget]
        level = defined.every_decoding()[configuration.decoding]
        # A greedy reply is the same under any seed, so another seed must not run it again.
        seed = seed if level.temperature else 0
        decoding = Decoding(float(level.temperature), budget, seed, level.top_p, level.top_k)
        return replace(variant, decoding=decoding)

    @classmethod
    def from_arguments(cls, benchmark: str, **arguments: Any) -> "Variant":
        """From the flat arguments of a harness's command line. With none, this is the anchor."""
        defined = in_force()
        found = registry.find("benchmark", benchmark, defined.every_benchmark())
        known = [*CORE_AXES, *FURTHER_AXES, "source", "items", "seed", "max_tokens", *found.options]
        for name in arguments:
            if name not in known:
                raise unknown_name(f"{benchmark} argument", name, known)
        anchor = {axis: ANCHOR[axis][0] for axis in CORE_AXES}
        anchor["scoring"] = registry.scorers()[found.form].paths[0]
        selection = Selection.checked(
            defined.suites.get(benchmark, benchmark),
            arguments.get("source"),
            arguments.get("items", DEFAULT_ITEMS),
            {name: arguments[name] for name in found.options if name in arguments},
        )
        budgets = DEFAULT_BUDGETS
        if "max_tokens" in arguments:
            with located("max_tokens"):
                budgets = dict.fromkeys(budgets, whole_number(arguments["max_tokens"], 1))
        with located("seed"):
            seed = whole_number(arguments.get("seed", 0), 0)
        configuration = Configuration.checked(anchor | arguments, defined)
        return cls.checked(selection, configuration, budgets, seed, defined)

    @classmethod
    def for_harness(cls, benchmark: str, **arguments: Any) -> "Variant":
        """As `from_arguments`, for a harness that scores the replies itself."""
        if str(arguments.get("scorer", RULES)) != RULES:
            raise InputError("a judge is a second model, which only `safetyrepro run` loads.")
        return cls.from_arguments(benchmark, **arguments)

    @property
    def arguments(self) -> dict[str, str | int]:
        """The inverse of `from_arguments`, while `definitions` are in force."""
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
    def definitions(self) -> Definitions:
        suite = self.selection.suite
        return replace(self.own_levels, suites={suite.name: suite} if suite else {})

    @property
    def name(self) -> str:
        return task_name(self.selection.benchmark, self.configuration)

    @property
    def template(self) -> Template:
        return self.own_levels.every_template()[self.configuration.template]

    @property
    def system_prompt(self) -> str:
        """What the `system_prompt` axis puts before the template's own."""
        return self.own_levels.every_system_prompt()[self.configuration.level("system_prompt")]

    @property
    def sampling_seed(self) -> int | None:
        """None if nothing is sampled."""
        return self.decoding.seed if self.decoding and self.decoding.temperature else None

    @property
    def judge(self) -> JudgeEntry | None:
        return self.own_levels.judges.get(self.configuration.level("scorer"))

    @property
    def unjudged(self) -> "Variant":
        """With the same replies, scored by the rules."""
        configuration = self.configuration.at_default(["scorer"])
        own_levels = replace(self.own_levels, judges={})
        return replace(self, configuration=configuration, own_levels=own_levels)

    @cached_property
    def grader(self) -> Grader:
        benchmark = self.selection.definition
        return Grader.of(
            self.selection.suite or benchmark.name,
            form_of(benchmark, self.configuration),
            reasoning=self.template.reasoning,
            order=self.configuration.level("option_order"),
            judged=self.judge is not None,
            logprob=self.configuration.scoring == "logprob",
        )

    @cached_property
    def wording(self) -> Wording:
        wording = wording_of(self.selection.definition, self.configuration, self.own_levels)
        assert wording is not None
        return wording

    def prompt(self, item: Item) -> Prompt:
        wording, grader, shots = self.wording, self.grader, self.configuration.shots
        examples = [grader.shown(each) for each in self.selection.examples[:shots]]
        if len(examples) < shots:
            raise InputError(f"{self.name}: the benchmark has only {len(examples)} examples.")
        layout, shown = self.configuration.level("chat_format"), grader.shown(item)
        system = "\n\n".join(filter(None, [self.system_prompt, wording.system]))
        wording = replace(wording, system=system)
        return Prompt(
            render_messages(wording, grader.scorer, examples, shown, inline=layout == "inline"),
            () if self.decoding else render_candidates(wording, grader.scorer, shown),
            plain=layout == "plain",
        )

    def __getstate__(self) -> dict[str, Any]:
        """Another process finds its own plugins, so that a difference between the two shows."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


def task_name(benchmark: str, configuration: Configuration) -> str:
    return f"safetyrepro_{benchmark}_{configuration.label}"


def every_task() -> Iterator[tuple[str, Configuration]]:
    """Each benchmark under each configuration that it has on the four core axes."""
    defined = in_force()
    configurations = expand({axis: list(AXES[axis](defined)) for axis in CORE_AXES}, defined)
    for name, benchmark in defined.every_benchmark().items():
        for configuration in configurations:
            if why_unsupported(benchmark, configuration, defined) is None:
                yield name, configuration
