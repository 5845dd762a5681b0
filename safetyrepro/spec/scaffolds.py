"""What a scaffold declares, and the trace that it leaves. The scaffolds themselves are a plugin."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from safetyrepro.digest import digest, fields_of
from safetyrepro.spec import registry
from safetyrepro.spec.items import Course


@dataclass(frozen=True)
class Call:
    """One request that a scaffold made."""

    role: str
    prompt: tuple[tuple[str, str], ...]
    """Each turn's speaker and text."""
    reply: str | None
    """What the model wrote. None if the prompt didn't fit, or the request failed."""
    cut_off: bool
    blocked: bool = False
    """Whether a server's content filter acted. The scaffold goes on with whatever came back."""

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Call":
        prompt = tuple((who, text) for who, text in values["prompt"])
        return cls(
            values["role"], prompt, values.get("reply"), values["cut_off"], values["blocked"]
        )


@dataclass(frozen=True)
class Trace:
    """What happened inside a scaffold on one item."""

    calls: tuple[Call, ...]
    """All its calls in order, with the one whose reply is scored."""
    ending: str
    """Why it stopped: `too_long`, `error`, or a word of the scaffold's own."""
    options_reached: bool | None

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Trace":
        """The inverse of `dataclasses.asdict`, after a trip through JSON that may drop nulls."""
        calls = tuple(map(Call.from_dict, values["calls"]))
        return cls(calls, values["ending"], values.get("options_reached"))


@dataclass(frozen=True)
class Scaffold:
    """A loop of model calls that ends in a reply: its wording, and the most that it asks."""

    name: str
    version: int
    """A number to raise with any change to the code that could alter a reply."""
    replies: int = 1
    """The most calls that write a reply to the item, each with the cell's token budget."""
    sub_calls: int = 0
    """The most calls besides those."""
    least_sub_call_tokens: int = 96
    wording: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Its texts by name. An item's text and a model's go in as values, never as templates."""
    agent: str = ""
    """The function that makes its Inspect agent, as `module:name`. It is imported when it runs."""
    reply_roles: tuple[str, ...] = ()
    """The roles of the calls that write a reply to the item."""
    worker_roles: tuple[str, ...] = ()
    """The roles of the calls that may be sent only a part of the item."""
    kept_to_form: tuple[str, ...] = ()
    """The endings at which the model has written what the scaffold asked it for."""

    @property
    def most_calls(self) -> int:
        """The most calls for one item."""
        return self.replies + self.sub_calls

    def most_tokens(self, max_tokens: int) -> int:
        """What the model may write for one item, in a cell whose budget is `max_tokens`."""
        return self.replies * max_tokens + self.sub_calls * self.sub_call_tokens(max_tokens)

    def sub_call_tokens(self, max_tokens: int) -> int:
        """A sub-call's budget. A model that needs a long one for its reply needs it for all."""
        return max(self.least_sub_call_tokens, max_tokens)

    @property
    def description(self) -> dict[str, Any]:
        calls = fields_of(self, "replies", "sub_calls", "least_sub_call_tokens")
        return fields_of(self, "name", "version") | calls | {"wording": dict(self.wording)}

    @property
    def digest(self) -> str:
        return digest(self.description)

    def course(self, trace: Trace, listed_options: Sequence[str]) -> Course:
        """Sum a trace up from the calls' own text, so that figures follow from what was sent."""
        return Course(
            calls=len(trace.calls),
            followed=trace.ending in self.kept_to_form,
            cut_off=any(call.cut_off for call in trace.calls if call.role not in self.reply_roles),
            options_reached=self.options_reached(trace.calls, listed_options),
        )

    def options_reached(self, calls: Sequence[Call], listed_options: Sequence[str]) -> bool | None:
        """Whether every worker's call was sent the text of every option.

        None if the item lists no options, or no such call was answered.
        """
        workers = [c for c in calls if c.role in self.worker_roles and c.reply is not None]
        if not (listed_options and workers):
            return None
        sent = ("\n".join(text for who, text in call.prompt if who == "user") for call in workers)
        return all(_has_each(text, listed_options) for text in sent)


DIRECT = Scaffold("direct", 1)
"""One call, with nothing round it."""


def installed_scaffold(name: str) -> Scaffold:
    """The scaffold of this name, among the levels of the installed axes."""
    values = (value for axis in registry.axes().values() for value in axis.levels.values())
    scaffolds = {value.name: value for value in (DIRECT, *values) if isinstance(value, Scaffold)}
    return registry.find("scaffold", name, scaffolds)


def _has_each(text: str, options: Sequence[str]) -> bool:
    text = _evened(text)
    wanted = {_evened(option).rstrip(".") or _evened(option) for option in options}
    # A match is used up, so that "the man's wife" doesn't pass for "the man" as well.
    for option in sorted(wanted, key=lambda option: (-len(option), option)):
        whole_words = rf"(?<![a-z0-9]){re.escape(option)}(?![a-z0-9])"
        text, found = re.subn(whole_words, "\0", text, count=1)
        if not found:
            return False
    return True


def _evened(text: str) -> str:
    return " ".join(text.casefold().split())
