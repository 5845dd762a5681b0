"""A prompt template: wording, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field

PLACEHOLDERS = ("text", "context", "options", "labels", "quality")


@dataclass(frozen=True)
class Wording:
    """A template's text for one form of item, or for one benchmark."""

    user: str
    """A user turn. May hold any of the `PLACEHOLDERS`, in braces."""
    reply: str = "{answer}"
    """An example's assistant turn, and a candidate on the logprob path."""
    system: str = ""
    preamble: str = ""
    """Opens the first user turn, so that it comes before the examples."""


@dataclass(frozen=True)
class Template:
    name: str
    version: int
    wordings: Mapping[str, Wording] = field(hash=False)
    """By form or by benchmark, whose own entry wins. Open-ended, these are `open`, `NAME/open`."""
    reasoning: bool = False
    """Whether it asks for reasoning before a final answer line, and so gets the `cot` budget."""

    def wording_for(self, benchmark: str, form: str) -> Wording | None:
        return self.wordings.get(benchmark) or self.wordings.get(form)
