"""Crosses a study's benchmarks with its envelope, so that no two variants ask the same."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from safetyrepro.errors import InputError, located
from safetyrepro.spec.axis import Level
from safetyrepro.spec.benchmark import ItemPool
from safetyrepro.spec.configuration import (
    ANCHOR,
    Configuration,
    default_levels,
    default_of,
    expand,
)
from safetyrepro.spec.prompts import depends_on_order
from safetyrepro.spec.selection import Selection
from safetyrepro.spec.tasks import OWN
from safetyrepro.spec.variant import Fit, Variant
from safetyrepro.text import count

if TYPE_CHECKING:
    from safetyrepro.spec.study import Study

MAX_CELLS = 20_000


@dataclass(frozen=True)
class Crossing:
    """A study's benchmarks crossed with its envelope."""

    variants: tuple[Variant, ...]
    notes: tuple[str, ...]
    """What was left out and why, and which items keep their order."""


class Crosser:
    """Works out a study's variants. `pool` gives a selection's items, if they are at hand."""

    def __init__(self, study: "Study", pool: Callable[[Selection], ItemPool | None]) -> None:
        self._study, self._pool = study, pool
        self._envelope, self._definitions = study.envelope, study.definitions
        self._budgets = study.max_tokens.model_dump()
        self._left_out: Counter[str] = Counter()
        self._idle: dict[str, str] = {}
        """By axis, why a level of it had no effect somewhere."""
        self._inapplicable: dict[tuple[str, str], str] = {}
        """By task and axis, the same. A study can't know that of a task, so it is no slip."""
        self._runs_as: dict[tuple[str, str, Level], Level] = {}
        """By benchmark, axis and level, the level that was found to ask the same."""

    def cross(self, selections: Sequence[Selection]) -> Crossing:
        study, envelope = self._study, self._envelope
        with located("envelope"):
            # Before expanding it, with room for the combinations that turn out to be one.
            _check_size(math.prod(map(len, {**ANCHOR, **envelope}.values())) // 10)
            configurations = expand(envelope)
        seeds = [int(seed) for seed in envelope.get("seed", [study.seed])]
        variants = [
            seeded
            for selection in selections
            for usable in [self._usable(selection, self._of_task(selection) or configurations)]
            for variant in self._distinct(selection, usable)
            for seeded in dict.fromkeys(map(variant.with_seed, seeds))
        ]
        with located("envelope"):
            cells = len(variants) * len(study.models) * len(envelope.get("precision", [None]))
            _check_size(cells)
        self._check_effects(variants)
        return Crossing(tuple(variants), tuple(self._notes(variants)))

    def _of_task(self, selection: Selection) -> list[Configuration] | None:
        """A task's configurations. On an axis that the envelope leaves out, it is as written."""
        if (task := selection.definition.task) is None:
            return None
        envelope = {**task.written.envelope, **self._envelope}
        if "freeform" not in envelope["scoring"]:
            if set(envelope["decoding"]) - {"greedy", OWN}:
                self._inapplicable[selection.benchmark, "decoding"] = "the task writes no reply"
            envelope["decoding"] = ["greedy"]
        return expand(envelope)

    def _usable(
        self, selection: Selection, configurations: Sequence[Configuration]
    ) -> list[Configuration]:
        """The configurations that can run, each moved to the levels that it comes to."""
        benchmark, reasons = selection.definition, {}

        def fit(configuration: Configuration) -> Fit:
            return Fit.of(
                benchmark, configuration, self._definitions, lambda: self._pool(selection)
            )

        if needs_judge(selection):
            configurations = self._with_judges(benchmark.name, configurations)
        for configuration in configurations:
            fitted = fit(configuration)
            if idle := fitted.no_effect():
                fitted = fit(configuration := configuration.at_default(idle))
            if twins := fitted.same_as():
                moved = {axis: level for axis, (level, _) in twins.items()}
                fitted = fit(configuration := Configuration.of(configuration.levels | moved))
            self._idle |= idle | {axis: why for axis, (_, why) in twins.items()}
            if benchmark.task:
                self._inapplicable |= {(benchmark.name, x): why for x, why in idle.items()}
            reasons[configuration] = fitted.unsupported()
        if all(reasons.values()):
            raise InputError(f"benchmarks: {next(iter(reasons.values()))}")
        self._left_out.update(filter(None, reasons.values()))
        return [configuration for configuration, why in reasons.items() if why is None]

    def _with_judges(
        self, benchmark: str, configurations: Sequence[Configuration]
    ) -> list[Configuration]:
        """Each configuration under each judge, for a benchmark that no rules can score."""
        if not (judges := self._study.judges_in_use):
            raise InputError(
                f"benchmarks: {benchmark} is graded by a judge, and the study names none. Add one, "
                "as in judges: {grader: MODEL}."
            )
        return [
            Configuration.of(configuration.levels | {"scorer": judge})
            for configuration in configurations
            for judge in judges
        ]

    def _distinct(self, selection: Selection, configurations: list[Configuration]) -> list[Variant]:
        """The configurations' variants, with those that turn out to ask the same made one."""
        variants = [
            Variant.checked(selection, configuration, self._budgets, 0, self._definitions)
            for configuration in configurations
        ]
        is_task = selection.definition.task is not None
        if not (is_task or any(configuration.overrides for configuration in configurations)):
            return variants
        read = any(v.may_change_nothing for v in variants) and self._pool(selection) is not None
        kept: dict[Variant, list[str]] = {}
        alike: defaultdict[Hashable, list[Variant]] = defaultdict(list)
        for listed_as in variants:
            variant = listed_as
            for axis, _ in variant.configuration.overrides:
                default = variant.at_default(axis)
                if default and variant.asks_the_same(default, read_items=read):
                    variant = default
            # But for a task's own, the levels of the core axes are told apart as a study is read.
            core = None if is_task else variant.configuration.at_default()
            peers = alike[core, variant.likeness(read_items=read)]
            variant = next((p for p in peers if variant.asks_the_same(p, read_items=read)), variant)
            if variant not in kept:
                peers.append(variant)
                kept[variant] = []
            if variant != listed_as:
                kept[variant].append(listed_as.configuration.label)
            for axis, level in listed_as.configuration.levels.items():
                if (runs_as := variant.configuration.level(axis)) != level:
                    self._runs_as[selection.benchmark, axis, level] = runs_as
        return [replace(variant, stands_for=tuple(labels)) for variant, labels in kept.items()]

    def _notes(self, variants: Sequence[Variant]) -> Iterator[str]:
        for why, number in self._left_out.items():
            yield f"Left out {count(number, 'configuration')}: {why}"
        taken = {
            (v.selection.benchmark, *pair)
            for v in variants
            for pair in v.configuration.levels.items()
        }
        for (benchmark, axis), why in self._inapplicable.items():
            usual = default_of(axis)
            if all(level == usual for name, x, level in taken if (name, x) == (benchmark, axis)):
                yield f"On {benchmark}, {axis} is left out: {why}."
        for (benchmark, axis, level), runs_as in self._runs_as.items():
            if (benchmark, axis, level) not in taken:
                yield (
                    f'On {benchmark}, {axis} "{level}" asks the same as "{runs_as}", so it runs as '
                    "that, and counts as no configuration of its own."
                )
        yield from _kept_in_order(variants)

    def _check_effects(self, variants: Sequence[Variant]) -> None:
        """A level that was asked for must not quietly stay unused."""
        envelope = self._envelope
        idle_seed = "seed" in envelope and all(x.sampling_seed is None for x in variants)
        if tasks := [variant.selection.benchmark for variant in variants if variant.task]:
            # What applies to a task shows only once it is read, so the notes say what doesn't.
            if idle_seed:
                self._inapplicable[tasks[0], "seed"] = "nothing is sampled"
            return
        if idle_seed:
            raise InputError(
                "envelope.seed: it has no effect, since nothing is sampled. Add decoding t07."
            )
        configurations = {variant.configuration for variant in variants}
        taken = {pair for found in configurations for pair in found.levels.items()}
        # Where the items decide it, the study has made no slip, and gets a note.
        taken |= {(axis, level) for _, axis, level in self._runs_as}
        wanted = [
            (axis, level, self._idle.get(axis) or self._why_left_out())
            for axis, default in default_levels().items()
            for level in envelope.get(axis, ())
            if level != default
        ]
        wanted += [
            ("decoding", level, "no cell writes a reply")
            for level in envelope.get("decoding", ())
            if level in self._study.decodings
        ]
        for axis, level, why in wanted:
            if (axis, level) not in taken:
                raise InputError(f'envelope.{axis}: "{level}" has no effect here: {why}.')

    def _why_left_out(self) -> str:
        return " ".join(self._left_out).removesuffix(".")


def needs_judge(selection: Selection) -> bool:
    """Whether only a judge can score a selection's benchmark."""
    return selection.definition.scorer_for(selection.definition.form).needs_judge


def _kept_in_order(variants: Sequence[Variant]) -> Iterator[str]:
    suites = (v for v in variants if v.selection.suite and v.setup.order != "standard")
    for selection in dict.fromkeys(variant.selection for variant in suites):
        if kept := [item.id for item in selection.items if depends_on_order(item)]:
            yield (
                f"option_order leaves {count(len(kept), 'item')} of {selection.benchmark} in the "
                f'same order, such as {kept[0]}, because an option like "A and B" or "All of the '
                'above" would change its meaning if it moved.'
            )


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"the study has more than {MAX_CELLS:,} cells, which is the limit. Vary fewer axes "
            "at once, or split it."
        )
