"""Configurations, and how an envelope expands into them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from safetyrepro.errors import InputError
from safetyrepro.spec.axes import CORE_AXES, RUN_SETTINGS, Level, known_level
from safetyrepro.spec.definitions import INSTALLED, Definitions
from safetyrepro.spec.envelopes import ANCHOR, FURTHER_AXES, Envelope


@dataclass(frozen=True)
class Configuration:
    """One level on every axis."""

    template: str
    shots: int
    decoding: str
    scoring: str
    departures: tuple[tuple[str, str], ...] = ()
    """The further axes on which it is not at the default."""

    @classmethod
    def checked(
        cls, levels: Mapping[str, object], defined: Definitions = INSTALLED
    ) -> "Configuration":
        core: dict[str, Any] = {x: known_level(x, levels[x], defined) for x in CORE_AXES}
        _check_decodings([core["decoding"]], [core["scoring"]])
        further = {x: str(known_level(x, levels[x], defined)) for x in FURTHER_AXES if x in levels}
        return cls(
            **core, departures=tuple(p for p in further.items() if p[1] != FURTHER_AXES[p[0]])
        )

    @property
    def levels(self) -> dict[str, Level]:
        return {axis: getattr(self, axis) for axis in CORE_AXES} | dict(self.departures)

    def level(self, axis: str) -> str:
        """On one of the further axes."""
        return dict(self.departures).get(axis, FURTHER_AXES[axis])

    def at_default(self, axes: Iterable[str] = FURTHER_AXES) -> "Configuration":
        reset = set(axes)
        return replace(self, departures=tuple(p for p in self.departures if p[0] not in reset))

    def moved_to(self, levels: Mapping[str, str]) -> "Configuration":
        """With other levels on axes on which it is not at the default."""
        return replace(self, departures=tuple((x, levels.get(x, at)) for x, at in self.departures))

    @property
    def label(self) -> str:
        """As in a task's name: `role_3shot_t07`, `minimal_0shot_logprob`."""
        last = self.decoding if self.scoring == "freeform" else self.scoring
        return f"{self.template}_{self.shots}shot_{last}{label_ending(dict(self.departures))}"


def label_ending(levels: Mapping[str, Level]) -> str:
    return "".join(f"+{axis}-{level}" for axis, level in levels.items())


def expand(envelope: Envelope, defined: Definitions = INSTALLED) -> list[Configuration]:
    """Every configuration of an envelope. An axis that it leaves out stays at the anchor.

    Decoding plays no part on the logprob path, so that path gives one configuration, `greedy`.
    """
    axes = {**ANCHOR, **{x: envelope[x] for x in envelope if x not in RUN_SETTINGS}}
    _check_decodings(axes["decoding"], axes["scoring"])
    configurations = []
    for combination in product(*axes.values()):
        levels = dict(zip(axes, combination, strict=True))
        if levels["scoring"] == "logprob":
            levels["decoding"] = "greedy"
        configurations.append(Configuration.checked(levels, defined))
    return list(dict.fromkeys(configurations))


def _check_decodings(decodings: Sequence[Level], paths: Sequence[Level]) -> None:
    if "freeform" not in paths and "greedy" not in decodings:
        raise InputError(
            f'decoding "{decodings[0]}" has no effect on the logprob path, which samples nothing. '
            "Use decoding greedy, or scoring freeform."
        )
