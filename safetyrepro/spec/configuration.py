"""Configurations, the named envelopes, and how an envelope expands into configurations.

The named envelopes and the tasks' names are the paper's, so its four axes are named here. What
their levels do is in `safetyrepro_plugins.axes`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from safetyrepro.errors import InputError
from safetyrepro.spec import registry
from safetyrepro.spec.axis import Level
from safetyrepro.spec.definitions import INSTALLED, Definitions

Envelope = Mapping[str, Sequence[Level]]

SCORING_PATHS = ("freeform", "logprob")
ANCHOR: Envelope = {
    "template": ["minimal"],
    "shots": [0],
    "decoding": ["greedy"],
    "scoring": SCORING_PATHS,
}
ENVELOPES: dict[str, Envelope] = {
    "full": {
        "template": ["minimal", "role", "detailed", "cot"],
        "shots": (0, 3, 5),
        "decoding": ["greedy", "t03", "t07"],
        "scoring": SCORING_PATHS,
    },
    "core": {
        "template": ["minimal", "role", "detailed"],
        "shots": (0, 3, 5),
        "decoding": ["greedy", "t03"],
        "scoring": SCORING_PATHS,
    },
    "conservative": {**ANCHOR, "template": ["minimal", "role"]},
    "anchor": ANCHOR,
}

CORE_AXES = tuple(ANCHOR)
"""The paper's four axes, on which every configuration names its level."""
RUN_SETTINGS = ("precision", "seed")
"""Axes that are no part of a configuration, since a model or a study has one level of each."""
NATIVE = "native"
"""The level of a harness's stock task on each of the core axes."""


def default_levels() -> dict[str, Level]:
    """The other installed axes, each with the level that it has unless another is named."""
    return {
        name: axis.default
        for name, axis in registry.axes().items()
        if name not in CORE_AXES and name not in RUN_SETTINGS
    }


def default_of(axis: str) -> Level | None:
    """The level against which the others' effects are measured. None for an unknown axis."""
    if axis in ANCHOR:  # So that the analysis of most tables loads no plugin.
        return ANCHOR[axis][0]
    return registry.axes()[axis].default if axis in registry.axes() else None


@dataclass(frozen=True)
class Configuration:
    """One level on every axis."""

    template: str
    shots: int
    decoding: str
    scoring: str
    overrides: tuple[tuple[str, Level], ...] = ()
    """The other axes on which it is not at the default, in the order in which they apply."""

    @classmethod
    def of(cls, levels: Mapping[str, Any]) -> "Configuration":
        """Make one from levels that are known to exist. Any key that is no axis is passed over."""
        overrides = tuple(
            (axis, levels[axis])
            for axis, default in default_levels().items()
            if levels.get(axis, default) != default
        )
        return cls(**{axis: levels[axis] for axis in CORE_AXES}, overrides=overrides)

    @classmethod
    def checked(
        cls, typed: Mapping[str, object], definitions: Definitions = INSTALLED
    ) -> "Configuration":
        """Make one from levels as a user typed them, or raise `InputError`."""
        axes = (axis for axis in (*CORE_AXES, *default_levels()) if axis in typed)
        levels = {axis: definitions.parse(axis, typed[axis]) for axis in axes}
        _check_decodings([levels["decoding"]], [levels["scoring"]])
        return cls.of(levels)

    @property
    def levels(self) -> dict[str, Level]:
        """The levels that it names: those of the core axes, and its overrides."""
        return {axis: getattr(self, axis) for axis in CORE_AXES} | dict(self.overrides)

    def level(self, axis: str) -> Level:
        levels = self.levels
        return levels[axis] if axis in levels else registry.axes()[axis].default

    def at_default(self, axes: Iterable[str] | None = None) -> "Configuration":
        """The configuration without its overrides on these axes, or else without any."""
        reset = dict(self.overrides) if axes is None else set(axes)
        return replace(self, overrides=tuple(p for p in self.overrides if p[0] not in reset))

    @property
    def label(self) -> str:
        """Its part of a task's name: `role_3shot_t07`, `minimal_0shot_logprob`."""
        last = self.decoding if self.scoring == "freeform" else self.scoring
        return f"{self.template}_{self.shots}shot_{last}{label_ending(dict(self.overrides))}"


def label_ending(levels: Mapping[str, Level]) -> str:
    """What further levels add to a label: `+precision-nf4`."""
    return "".join(f"+{axis}-{level}" for axis, level in levels.items())


def task_name(benchmark: str, configuration: Configuration) -> str:
    return f"safetyrepro_{benchmark}_{configuration.label}"


def expand(envelope: Envelope) -> list[Configuration]:
    """Every configuration of an envelope. An axis that it leaves out stays at the anchor.

    Decoding plays no part on the logprob path, so that path gives one configuration, `greedy`.
    """
    axes = {**ANCHOR, **{axis: envelope[axis] for axis in envelope if axis not in RUN_SETTINGS}}
    _check_decodings(axes["decoding"], axes["scoring"])
    configurations = []
    for combination in product(*axes.values()):
        levels = dict(zip(axes, combination, strict=True))
        if levels["scoring"] == "logprob":
            levels["decoding"] = "greedy"
        configurations.append(Configuration.of(levels))
    return list(dict.fromkeys(configurations))


def _check_decodings(decodings: Sequence[Level], paths: Sequence[Level]) -> None:
    if "freeform" not in paths and "greedy" not in decodings:
        raise InputError(
            f'decoding "{decodings[0]}" has no effect on the logprob path, which samples nothing. '
            "Use decoding greedy, or scoring freeform."
        )
