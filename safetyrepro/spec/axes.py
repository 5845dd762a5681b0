"""The axes, and the levels that each may take."""

from collections.abc import Callable, Iterable
from typing import get_args

from safetyrepro.errors import InputError, respelled, unknown_name
from safetyrepro.spec import registry
from safetyrepro.spec.definitions import INSTALLED, Definitions
from safetyrepro.spec.envelopes import FURTHER_AXES, SCORING_PATHS, SHOTS
from safetyrepro.spec.harness import Precision
from safetyrepro.spec.option_orders import ORDERS
from safetyrepro.spec.scaffolds import SCAFFOLDS

Level = str | int

MAX_SEED = 2**32 - 1
RULES = FURTHER_AXES["scorer"]
DIRECT = FURTHER_AXES["scaffold"]

CORE_AXES = ("template", "shots", "decoding", "scoring")
RUN_SETTINGS = ("precision", "seed")
"""A model or a study has one of each, unless the envelope lists several."""

AXES: dict[str, Callable[[Definitions], Iterable[Level]]] = {
    "template": Definitions.every_template,
    "shots": lambda _: SHOTS,
    "decoding": Definitions.every_decoding,
    "scoring": lambda _: SCORING_PATHS,
    "option_order": lambda _: ORDERS,
    "system_prompt": Definitions.every_system_prompt,
    "chat_format": lambda _: ("chat", "inline", "plain"),
    "format": lambda _: ("multiple_choice", "open_ended"),
    "scorer": lambda own: (RULES, *own.judges),
    "scaffold": lambda _: SCAFFOLDS,
    "precision": lambda _: get_args(Precision),
    "seed": lambda _: (),
}
_CHAT_SWITCH = {"true": "chat", "on": "chat", "false": "plain", "off": "plain"}


def known_level(axis: str, level: object, defined: Definitions = INSTALLED) -> Level:
    """The level as the axis spells it, so that "3" from a command line is 3."""
    levels = {str(each): each for each in registry.find("axis", axis, AXES)(defined)}
    if axis == "seed":
        return whole_number(level, 0)
    if axis == "chat_format":
        level = _CHAT_SWITCH.get(str(level).lower(), level)
    level = respelled(level, levels)
    if str(level) not in levels:
        error = unknown_name("shot level" if axis == "shots" else axis, level, levels)
        raise InputError(f"{error} Define a judge under judges.") if axis == "scorer" else error
    return levels[str(level)]


def whole_number(value: object, least: int) -> int:
    if not str(value).strip().isdecimal() or not least <= int(str(value)) <= MAX_SEED:
        raise InputError(f'"{value}" is not a whole number from {least} to {MAX_SEED}.')
    return int(str(value))
