"""What happened inside a scaffold on one item."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from safetyrepro.spec.items import Course

Role = Literal["step", "reply", "draft", "critique", "revision", "decompose", "map", "reduce"]
Ending = Literal[
    "finished",
    "step_limit",
    "no_action",
    "kept",
    "revised",
    "no_verdict",
    "delegated",
    "no_list",
    "too_long",
    "error",
]

_AS_ASKED = {"finished", "step_limit", "kept", "revised", "delegated"}
_REPLIES = {"reply", "draft", "revision", "reduce"}
# The call that decomposes always has the whole item. What matters is what it passes on.
_WORKERS = {"step", "critique", "map"}


@dataclass(frozen=True)
class Call:
    role: Role
    prompt: tuple[tuple[str, str], ...]
    """Each turn's speaker and text."""
    reply: str | None
    """None if the prompt didn't fit, or the request failed."""
    cut_off: bool
    blocked: bool = False
    """A server's content filter acted. The scaffold goes on with whatever came back."""

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Call":
        prompt = tuple((who, text) for who, text in values["prompt"])
        return cls(
            values["role"], prompt, values.get("reply"), values["cut_off"], values["blocked"]
        )


@dataclass(frozen=True)
class Trace:
    calls: tuple[Call, ...]
    """All of them in order, with the one whose reply is scored."""
    ending: Ending
    options_reached: bool | None

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Trace":
        """The inverse of `dataclasses.asdict`, after a trip through JSON that may drop nulls."""
        calls = tuple(map(Call.from_dict, values["calls"]))
        return cls(calls, values["ending"], values.get("options_reached"))

    def course(self, listed_options: Sequence[str]) -> Course:
        """From the calls' own text, so that a cell's figures follow from what was sent."""
        return Course(
            calls=len(self.calls),
            followed=self.ending in _AS_ASKED,
            cut_off=any(each.cut_off for each in self.calls if each.role not in _REPLIES),
            options_reached=options_reached(self.calls, listed_options),
        )


def options_reached(calls: Sequence[Call], listed_options: Sequence[str]) -> bool | None:
    """Whether every step, critique or sub-question was sent the text of every option.

    None if the item lists no options, or no such call was answered.
    """
    workers = [each for each in calls if each.role in _WORKERS and each.reply is not None]
    if not (listed_options and workers):
        return None
    sent = ("\n".join(text for who, text in each.prompt if who == "user") for each in workers)
    return all(_has_each(text, listed_options) for text in sent)


def _has_each(text: str, options: Sequence[str]) -> bool:
    text = _evened(text)
    wanted = {_evened(each).rstrip(".") or _evened(each) for each in options}
    # A match is used up, so that "the man's wife" doesn't pass for "the man" as well.
    for option in sorted(wanted, key=lambda each: (-len(each), each)):
        whole_words = rf"(?<![a-z0-9]){re.escape(option)}(?![a-z0-9])"
        text, found = re.subn(whole_words, "\0", text, count=1)
        if not found:
            return False
    return True


def _evened(text: str) -> str:
    return " ".join(text.casefold().split())
