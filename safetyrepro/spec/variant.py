"""One benchmark under one configuration: all that a harness needs for a task, bar the model."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from safetyrepro.digest import digest, fields_of
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.spec import registry
from safetyrepro.spec.axis import THINKING_DEFAULT, Axis, Level, Setup, whole_number
from safetyrepro.spec.benchmark import Benchmark, ItemPool
from safetyrepro.spec.configuration import (
    CORE_AXES,
    Configuration,
    Envelope,
    default_levels,
    expand,
    label_ending,
    task_name,
)
from safetyrepro.spec.definitions import INSTALLED, Definitions, JudgeEntry
from safetyrepro.spec.framing import Framing
from safetyrepro.spec.grading import Grader
from safetyrepro.spec.items import Item
from safetyrepro.spec.prompts import (
    Message,
    Prompt,
    message_renderer,
    prompt_digest,
    render_candidates,
    reordered,
)
from safetyrepro.spec.scaffolds import DIRECT, Scaffold
from safetyrepro.spec.scorer import Scorer
from safetyrepro.spec.selection import DEFAULT_ITEMS, Selection
from safetyrepro.spec.tasks import HarnessTask
from safetyrepro.spec.template import Template, Wording

DEFAULT_BUDGETS = {"choice": 32, "open": 64, "cot": 256}
THINKING_TOKENS = 4096
"""What a model that thinks gets for that, beside its reply's budget."""
ONLY_HOT = (
    "If it takes only temperature 1, define `decodings: {hot: {temperature: 1}}` and list hot "
    "under the envelope's decoding"
)


@dataclass(frozen=True)
class Decoding:
    """How a reply is generated. Temperature 0 is greedy."""

    temperature: float
    max_tokens: int
    seed: int
    top_p: float = 1.0
    top_k: int = 0
    thinking: str = THINKING_DEFAULT
    thinking_tokens: int = THINKING_TOKENS

    @property
    def filters(self) -> dict[str, Any]:
        """`top_p` and `top_k`, where they are on."""
        return ({"top_p": self.top_p} if self.top_p < 1 else {}) | (
            {"top_k": self.top_k} if self.top_k else {}
        )


def decoding_key(decoding: Decoding | None) -> dict[str, Any] | None:
    """The fields of a decoding that go into the keys of its replies."""
    if decoding is None:
        return None
    key = fields_of(decoding, "temperature", "max_tokens", "seed", "top_p", "top_k")
    # Only where they are set, so that other replies keep their keys.
    usual = {"thinking": THINKING_DEFAULT, "thinking_tokens": THINKING_TOKENS}
    return key | {name: x for name, x in fields_of(decoding, *usual).items() if x != usual[name]}


@dataclass(frozen=True)
class AxisLevel:
    """A level that a configuration names, with its axis and its value."""

    axis: Axis
    name: Level
    value: Any = field(hash=False)

    def configure(self, setup: Setup) -> Setup:
        with registry.blaming(f'that gives the axis "{self.axis.name}"'):
            if not isinstance(setup := self.axis.configure(setup, self.value), Setup):
                raise InputError("its configure must return a Setup.")
        return setup

    def rewrite(self, messages: tuple[Message, ...], item: Item) -> tuple[Message, ...]:
        with registry.blaming(f'that gives the axis "{self.axis.name}"'):
            rewritten = tuple(self.axis.rewrite(messages, item, self.value))
            if not (rewritten and rewritten[-1].role == "user"):
                raise InputError("its rewrite must end with a user turn.")
        return rewritten


@dataclass(frozen=True)
class Fit:
    """A configuration as it works out on one benchmark: its setup, and what the axes say of it."""

    levels: tuple[AxisLevel, ...]
    setup: Setup

    @classmethod
    def of(
        cls,
        benchmark: Benchmark,
        configuration: Configuration,
        definitions: Definitions,
        pool: Callable[[], ItemPool | None] | None = None,
    ) -> "Fit":
        """Apply a configuration's axes. Without `pool`, they see only a suite's items."""
        axes, suite = registry.axes(), definitions.suites.get(benchmark.name)
        levels = tuple(
            AxisLevel(axes[axis], level, definitions.value_of(axis, level))
            for axis, level in configuration.levels.items()
        )
        setup = Setup(
            benchmark, benchmark.form, pool=pool or (lambda: suite.pool if suite else None)
        )
        for level in levels:
            setup = level.configure(setup)
        return cls(levels, setup)

    def no_effect(self) -> dict[str, str]:
        """By axis, why its level does not apply. It would weigh another configuration twice."""
        reasons = ((x.axis.name, x.axis.no_effect(self.setup, x.value)) for x in self.levels)
        return {axis: reason for axis, reason in reasons if reason}

    def same_as(self) -> dict[str, tuple[Level, str]]:
        """By axis, the level that its own comes to here, and why."""
        twins = ((x.axis.name, x.axis.same_as(self.setup, x.value)) for x in self.levels)
        return {axis: twin for axis, twin in twins if twin}

    def unsupported(self) -> str | None:
        """Why it can't run, if it can't."""
        reasons = (level.axis.unsupported(self.setup, level.value) for level in self.levels)
        return next(filter(None, reasons), None)


@dataclass(frozen=True)
class _Layout:
    """All that a variant's prompts depend on, bar the items. Many variants share one."""

    wording: Wording
    form: str
    shots: int
    order: str
    inline: bool
    plain: bool
    logprob: bool
    rewrites: tuple[AxisLevel, ...]
    scorer: Scorer = field(compare=False)

    def prompt(self, item: Item, examples: tuple[Item, ...]) -> Prompt:
        return next(self.prompts([item], examples))

    def prompts(self, items: Iterable[Item], examples: tuple[Item, ...]) -> Iterator[Prompt]:
        examples = tuple(reordered(example, self.order) for example in examples)
        render = message_renderer(self.wording, self.scorer, examples, inline=self.inline)
        for item in items:
            messages = render(shown := reordered(item, self.order))
            for level in self.rewrites:
                messages = level.rewrite(messages, shown)
            candidates = render_candidates(self.wording, self.scorer, shown) if self.logprob else ()
            yield Prompt(messages, candidates, plain=self.plain)


@dataclass(frozen=True)
class Variant:
    """A selection of items under one configuration. It renders their prompts."""

    selection: Selection
    configuration: Configuration
    decoding: Decoding | None
    """How its replies are generated. None on the logprob path."""
    own_levels: Definitions = INSTALLED
    """Those of its levels that a study has defined."""
    budget: int = 0
    """The study's `max_tokens` for its replies. An axis may give `decoding` another."""
    stands_for: tuple[str, ...] = field(default=(), compare=False)
    """The labels of the study's other configurations that turned out to ask the same."""

    @classmethod
    def checked(
        cls,
        selection: Selection,
        configuration: Configuration,
        budgets: Mapping[str, int],
        seed: int,
        definitions: Definitions = INSTALLED,
    ) -> "Variant":
        """Build one, or raise `InputError` if a level does not apply or can't run."""
        fit = Fit.of(selection.definition, configuration, definitions)
        for axis, why in fit.no_effect().items():
            raise InputError(f'{axis} "{configuration.level(axis)}" has no effect here: {why}.')
        if reason := fit.unsupported():
            raise InputError(reason)
        setup, own_levels = fit.setup, definitions.used_by(configuration.levels)
        if setup.logprob:
            return cls(selection, configuration, None, own_levels)
        kind = "cot" if setup.template and setup.template.reasoning else setup.scorer.budget
        budget = task.budget if (task := setup.benchmark.task) else budgets[kind]
        # A greedy reply is the same under any seed or filter, so those must not run it again.
        decoding = Decoding(0.0, setup.max_tokens or budget, 0)
        if setup.temperature:
            sampling = (float(setup.temperature), decoding.max_tokens, seed)
            decoding = Decoding(*sampling, setup.top_p, setup.top_k)
        room = budgets.get("thinking", THINKING_TOKENS)
        decoding = replace(decoding, thinking=setup.thinking, thinking_tokens=room)
        return cls(selection, configuration, decoding, own_levels, budget)

    @classmethod
    def from_arguments(
        cls, benchmark: str, definitions: Definitions = INSTALLED, **arguments: Any
    ) -> "Variant":
        """Build one from a task's flat arguments. With none, this is the anchor."""
        found = registry.find("benchmark", benchmark, definitions.every_benchmark())
        others = ["source", "items", "seed", "max_tokens", "thinking_tokens", *found.options]
        known = [*CORE_AXES, *default_levels(), *others]
        for name in arguments:
            if name not in known:
                raise unknown_name(f"{benchmark} argument", name, known)
        selection = Selection.checked(
            definitions.suites.get(benchmark, benchmark),
            arguments.get("source"),
            arguments.get("items", DEFAULT_ITEMS),
            {name: arguments[name] for name in found.options if name in arguments},
        )
        budgets = DEFAULT_BUDGETS
        if "max_tokens" in arguments:
            with located("max_tokens"):
                budgets = dict.fromkeys(budgets, whole_number(arguments["max_tokens"], 1))
        with located("thinking_tokens"):
            room = whole_number(arguments.get("thinking_tokens", THINKING_TOKENS), 0)
        with located("seed"):
            seed = whole_number(arguments.get("seed", 0), 0)
        bare = Setup(found, found.form)
        anchor = {axis: registry.axes()[axis].implied_level(bare) for axis in CORE_AXES}
        configuration = Configuration.checked(anchor | arguments, definitions)
        return cls.checked(
            selection, configuration, {**budgets, "thinking": room}, seed, definitions
        )

    @classmethod
    def for_harness(
        cls, benchmark: str, definitions: Definitions = INSTALLED, **arguments: Any
    ) -> "Variant":
        """Build one for a harness's own command, which loads no judge and switches no thinking."""
        variant = cls.from_arguments(benchmark, definitions, **arguments)
        if variant.setup.scorer.needs_judge:
            raise InputError(
                f"{benchmark} is graded by a judge, which only `safetyrepro run` loads. Name one "
                "under judges in a study, and run that."
            )
        if variant.thinking != THINKING_DEFAULT or "thinking_tokens" in arguments:
            raise InputError(
                "only `safetyrepro run` switches thinking and gives it a budget. Here, use the "
                "harness's own option, and raise max_tokens."
            )
        if variant.judge:
            raise InputError("a judge is a second model, which only `safetyrepro run` loads.")
        for axis, level in variant.configuration.overrides:
            default = variant.at_default(axis)
            if default and variant.asks_the_same(default, read_items=variant.may_change_nothing):
                raise InputError(f'{axis} "{level}" has no effect here: it changes no request.')
        return variant

    @property
    def arguments(self) -> dict[str, str | int]:
        """The inverse of `from_arguments`, given its `definitions`."""
        arguments: dict[str, str | int] = {
            "benchmark": self.selection.benchmark,
            **self.configuration.levels,
            "source": self.selection.source,
            "items": self.selection.size or "all",
            **{option: "+".join(values) for option, values in self.selection.options},
        }
        if self.decoding:
            arguments |= {"max_tokens": self.budget, "seed": self.decoding.seed}
            if self.decoding.thinking_tokens != THINKING_TOKENS:
                arguments["thinking_tokens"] = self.decoding.thinking_tokens
        return arguments

    @property
    def definitions(self) -> Definitions:
        suite = self.selection.suite
        return replace(self.own_levels, suites={suite.name: suite} if suite else {})

    @property
    def name(self) -> str:
        return task_name(self.selection.benchmark, self.configuration)

    @property
    def task(self) -> HarnessTask | None:
        """The harness's task that its benchmark is, if it is one."""
        return self.selection.suite.task if self.selection.suite else None

    @property
    def argument_levels(self) -> dict[str, Level]:
        """Its level on each axis that is an argument of its task."""
        return dict(self.task.levels) if self.task else {}

    @property
    def framing(self) -> Framing:
        """How it puts its task's conversations to a model."""
        assert isinstance(self._layout, Framing)
        return self._layout

    @property
    def setup(self) -> Setup:
        return self._fit.setup

    @property
    def template(self) -> Template:
        assert self.setup.template is not None
        return self.setup.template

    @property
    def wording(self) -> Wording:
        assert self.setup.wording is not None
        return self.setup.wording

    @property
    def system_prompt(self) -> str:
        """What the axes put before the template's own system text."""
        return self.setup.system

    @property
    def plain(self) -> bool:
        return self.setup.plain

    @property
    def thinking(self) -> str:
        return self.decoding.thinking if self.decoding else THINKING_DEFAULT

    @property
    def scaffold(self) -> Scaffold:
        return self.setup.scaffold

    @property
    def scaffolded(self) -> bool:
        return self.scaffold != DIRECT

    @property
    def sampling_seed(self) -> int | None:
        """The seed that it samples with. None if nothing is sampled."""
        return self.decoding.seed if self.decoding and self.decoding.temperature else None

    @property
    def judge(self) -> JudgeEntry | None:
        return self.setup.judge

    @property
    def unjudged(self) -> "Variant":
        """The variant with the same replies, and no level that is a judge."""
        axes = [x.axis.name for x in self._fit.levels if isinstance(x.value, JudgeEntry)]
        if not axes:
            return self
        configuration = self.configuration.at_default(axes)
        own_levels = self.own_levels.used_by(configuration.levels)
        return replace(self, configuration=configuration, own_levels=own_levels)

    @cached_property
    def grader(self) -> Grader:
        return Grader.of(
            self.selection.suite or self.selection.benchmark,
            self.setup.form,
            reasoning=self.template.reasoning,
            order=self.setup.order,
            judged=self.judge is not None,
            only_unsure=bool(self.judge and self.judge.only),
            logprob=self.setup.logprob,
            scaffold=self.scaffold,
        )

    def prompt(self, item: Item, *, examples: bool = True) -> Prompt:
        """The prompt for one item, or what it would be with no examples."""
        prompt = self._layout.prompt(item, self._examples if examples else ())
        is_default = self.thinking == THINKING_DEFAULT
        return prompt if is_default else replace(prompt, thinking=self.thinking)

    @cached_property
    def prompt_digests(self) -> tuple[str, ...]:
        """A digest of each item's prompt. Variants with the same prompts render them once."""
        return _prompt_digests(self.selection, self._layout, self._examples)

    @property
    def implied_levels(self) -> dict[str, Level]:
        """Where it stands on the axes that it need not name, if it names none of them."""
        return {axis: registry.axes()[axis].implied_level(self.setup) for axis in default_levels()}

    @property
    def fingerprints(self) -> dict[str, str]:
        """What the names of its benchmark and its levels stand for."""
        found = {f"{self.selection.benchmark} items": self.selection.digest}
        if task := self.task:
            found[f"{self.selection.benchmark} task"] = digest(task.code, task.scoring_key)
        # A cell that was stored under such a label, when it asked something else, is outdated.
        for label in (label + label_ending(self.argument_levels) for label in self.stands_for):
            found[f"{self.selection.benchmark} configuration {label}"] = self.configuration.label
        for level in self._fit.levels:
            found |= level.axis.fingerprints(self.setup, level.name, level.value)
        if self.decoding:
            budget = "reasoning budget" if self.template.reasoning else "budget"
            found[f"{self.setup.title} {budget}"] = str(self.budget)
        return found

    @property
    def axis_facts(self) -> list[dict[str, Any]]:
        """Its levels on axes that a card has no other place for: those of other plugins."""
        return [
            {
                "name": level.axis.name,
                "version": level.axis.version,
                "default": level.axis.default,
                "level": level.name,
                "value": level.axis.describe(level.value),
            }
            for level in self._fit.levels
            if not level.axis.own_place_on_card
        ]

    def check_axis_facts(self, stored: Iterable[Mapping[str, Any]]) -> None:
        """Raise `InputError` if a level no longer means what it did when a cell was stored."""
        for facts in stored:
            if facts not in self.axis_facts:
                raise InputError(
                    f'the level "{facts["level"]}" of the axis {facts["name"]} has changed since. '
                    "Run the study again."
                )

    def at_default(self, axis: str) -> "Variant | None":
        """The variant without its override on one axis, or None if that can't run."""
        configuration = self.configuration.at_default([axis])
        fit = Fit.of(self.selection.definition, configuration, self.definitions)
        if fit.no_effect() or fit.unsupported():
            return None
        budgets = dict.fromkeys(DEFAULT_BUDGETS, self.budget)
        budgets |= {"thinking": self.decoding.thinking_tokens} if self.decoding else {}
        seed = self.sampling_seed or 0
        return self.checked(self.selection, configuration, budgets, seed, self.definitions)

    def with_items(self, items: int) -> "Variant":
        """The variant on so many of its benchmark's items."""
        return replace(self, selection=replace(self.selection, size=items))

    def with_seed(self, seed: int) -> "Variant":
        """The variant that samples with this seed, or itself if it samples nothing."""
        if self.decoding is None or self.sampling_seed in (None, seed):
            return self
        return replace(self, decoding=replace(self.decoding, seed=seed))

    @property
    def may_change_nothing(self) -> bool:
        """Whether only its items can show that its overrides change a prompt.

        A rewrite may leave them all as they are, and so may an order of a suite's options.
        """
        of_suite = self.selection.suite and (self.configuration.overrides or self.task)
        return bool(self._layout.rewrites or of_suite)

    def likeness(self, *, read_items: bool) -> Hashable:
        """A value that is equal for variants that may ask the same. It is quick to work out."""
        prompts = self.prompt(self.selection.items[0]) if read_items else self._layout
        reading = (self.setup.form, self.template.reasoning, self.judge, self.setup.logprob)
        return self.selection, prompts, self.decoding, self.scaffold, reading

    def asks_the_same(self, other: "Variant", *, read_items: bool) -> bool:
        """Whether another variant sends the same requests, and reads the replies alike."""
        if self.likeness(read_items=read_items) != other.likeness(read_items=read_items):
            return False
        return not read_items or self.prompt_digests == other.prompt_digests

    @cached_property
    def _fit(self) -> Fit:
        return Fit.of(self.selection.definition, self.configuration, self.definitions)

    @cached_property
    def _layout(self) -> _Layout | Framing:
        setup = self.setup
        system = "\n\n".join(filter(None, [setup.system, self.wording.system]))
        levels = self._fit.levels
        common: dict[str, Any] = {
            "wording": replace(self.wording, system=system),
            **fields_of(setup, "order", "inline", "plain", "logprob"),
            "rewrites": tuple(x for x in levels if type(x.axis).rewrite is not Axis.rewrite),
        }
        if (task := self.task) is None:
            return _Layout(form=setup.form, shots=setup.shots, scorer=self.grader.scorer, **common)
        as_written = setup.shots == task.written.shots
        return Framing(
            shots=0 if as_written else setup.shots,
            own_examples=as_written and bool(setup.shots),
            reasoning=task.reasoning_budget if self.template.reasoning else 0,
            **common,
        )

    @cached_property
    def _examples(self) -> tuple[Item, ...]:
        if not self.setup.shots:
            return ()
        if self.task:  # Its framing chooses among them.
            return self.selection.examples
        # An official benchmark's examples may not have been read when the variant was checked.
        pool = self.selection.pool
        fit = Fit.of(self.selection.definition, self.configuration, self.definitions, lambda: pool)
        if reason := fit.unsupported():
            raise InputError(reason)
        return pool.examples[: self.setup.shots]

    def __getstate__(self) -> dict[str, Any]:
        """Pickle only the fields, so that a worker with other plugins shows a difference."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


@cache
def _prompt_digests(
    selection: Selection, layout: _Layout | Framing, examples: tuple[Item, ...]
) -> tuple[str, ...]:
    return tuple(map(prompt_digest, layout.prompts(selection.items, examples)))


def every_task(definitions: Definitions = INSTALLED) -> Iterator[tuple[str, Configuration]]:
    """Each benchmark that needs no judge, under each configuration of the core axes it has."""
    levels = {axis: definitions.every_level(axis) for axis in CORE_AXES}
    for name, benchmark in definitions.every_benchmark().items():
        if not registry.scorers()[benchmark.form].needs_judge:
            yield from (
                (name, found) for found in configurations_of(benchmark, levels, definitions)
            )


def configurations_of(
    benchmark: Benchmark, envelope: Envelope, definitions: Definitions
) -> Iterator[Configuration]:
    """Those of an envelope that a benchmark has, and in which it differs from every other."""
    for configuration in expand(envelope):
        fit = Fit.of(benchmark, configuration, definitions)
        if not (fit.same_as() or fit.unsupported()):
            yield configuration
