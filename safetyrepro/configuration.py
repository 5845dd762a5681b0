"""Axes, their levels, and the envelopes made of them."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from safetyrepro import registry
from safetyrepro.envelopes import ANCHOR, SCORING_PATHS, SHOTS, Envelope
from safetyrepro.errors import InputError, unknown_name

Level = str | int

TEMPERATURES = {"greedy": 0.0, "t03": 0.3, "t07": 0.7}

AXES: dict[str, Callable[[], Iterable[Level]]] = {
    "template": registry.templates,
    "shots": lambda: SHOTS,
    "decoding": lambda: TEMPERATURES,
    "scoring": lambda: SCORING_PATHS,
}


@dataclass(frozen=True)
class Configuration:
    """One level on every axis."""

    template: str
    shots: int
    decoding: str
    scoring: str

    @classmethod
    def checked(cls, levels: Mapping[str, object]) -> "Configuration":
        known: dict[str, Any] = {axis: known_level(axis, levels[axis]) for axis in AXES}
        _check_decodings([known["decoding"]], [known["scoring"]])
        return cls(**known)

    @property
    def levels(self) -> dict[str, Level]:
        return dataclasses.asdict(self)

    @property
    def label(self) -> str:
        """As in a task's name: `role_3shot_t07`, `minimal_0shot_logprob`."""
        last = self.decoding if self.scoring == "freeform" else self.scoring
        return f"{self.template}_{self.shots}shot_{last}"


def known_level(axis: str, level: object) -> Level:
    """The level as the axis spells it, so that "3" from a command line is 3."""
    levels = {str(each): each for each in registry.find("axis", axis, AXES)()}
    if str(level) not in levels:
        raise unknown_name("shot level" if axis == "shots" else axis, level, levels)
    return levels[str(level)]


def expand(envelope: Envelope) -> list[Configuration]:
    """Every configuration of an envelope. An axis that it leaves out stays at the anchor.

    Decoding plays no part on the logprob path, so that path gives one configuration, `greedy`.
    """
    axes = {**ANCHOR, **envelope}
    _check_decodings(axes["decoding"], axes["scoring"])
    configurations = []
    for combination in product(*axes.values()):
        levels = dict(zip(axes, combination, strict=True))
        if levels["scoring"] == "logprob":
            levels["decoding"] = "greedy"
        configurations.append(Configuration.checked(levels))
    return list(dict.fromkeys(configurations))


def _check_decodings(decodings: Sequence[Level], paths: Sequence[Level]) -> None:
    if "freeform" not in paths and "greedy" not in decodings:
        raise InputError(
            f'decoding "{decodings[0]}" has no effect on the logprob path, which samples nothing. '
            "Use decoding greedy, or scoring freeform."
        )
