"""What a harness hands back for one prompt, and how a reply is told from reasoning."""

import json
import math
import re
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from safetyrepro.spec.items import Status
from safetyrepro.spec.models import THOUGHT
from safetyrepro.spec.scaffolds import Trace

_TAG = (
    r"(?:\w{1,12}:)?(?:think\w{0,8}|thoughts?|thought_process|chain_of_thought|reasoning"
    r"|scratchpad|analysis|reflection|inner_monologue)"
)
_WORD = r"(?:think(?:ing)?|thoughts?|reasoning)"
_MARKS = {
    "opens": rf"""<{_TAG}(?:[ ]\w{{1,20}}=[^<>]*)?> | \[{_WORD}\] | ◁{_WORD}▷
        | <\|(?:(?:start|begin|begin_of|content)_)?{_WORD}(?:_start|_begin)?\|>
        | <\|channel> | <\|inner_prefix\|> | <unused94>
        | <\|channel\|>(?!\s?final\s?(?:<\|constrain\|>\w{{0,20}})?<\|message\|>)
        | to=self<\|message\|>""",
    "closes": rf"""</{_TAG}> | \[/{_WORD}\] | ◁/{_WORD}▷
        | <\|(?:(?:/|end_|end_of_){_WORD}|{_WORD}_end)\|>
        | <channel\|> | <\|inner_suffix\|> | <unused95>""",
    "reply": r"""<\|channel\|>\s?final\s?(?:<\|constrain\|>\w{0,20})?<\|message\|>
        | to=user<\|message\|> | <\|(?:content|content_text|start_response|begin_of_solution)\|>
        | \[BEGIN[ ]FINAL[ ]RESPONSE\]""",
}
_ANY_MARK = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _MARKS.items())
# The look ahead at how a mark can begin only saves time.
_MARK = re.compile(rf"(?=[<\[◁]|to=)(?:{_ANY_MARK})", re.I | re.X)
_LEFT_OPEN = re.compile(
    rf"(?:{_MARKS['opens']}) (?:thought|analysis<\|message\|>)? \s*\Z", re.I | re.X
)
_KIND = re.compile("reasoning|scratchpad|analysis|reflection")
_MESSAGE_END = re.compile(
    r"<\|(?:end|return|start|eot|eom|end_message|end_response|end_of_solution)\|>"
    r"|\[END FINAL RESPONSE\]",
    re.I,
)

# Marks in words count only if they open the text. The first pair is what is left of a channel's
# header when its special tokens are dropped, as in "analysisWhy?assistantfinalBecause."
_WORDED = [
    (re.compile(rf"\s*(?:{opens})"), re.compile(closes, re.M))
    for opens, closes in (
        (
            r"(?:assistant ?)?(?:analysis|commentary)(?! [a-z](?!o=)|[,.;]| \W)|to=self",
            r"assistant\s?(?:final|to=user)",
        ),
        (r"Here(?: is|'s) my thought process:", r"Here(?: is|'s) my response:"),
        (r"Here are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]"),
        (r"## Thinking\n", r"^## Final Response$"),
        (r"Thinking\.\.\.\n", r"^\.\.\.done thinking\.$"),
    )
]
_BARE_FINAL = re.compile(r"""assistantfinal|\A\s*(?:final(?=[A-Z\d*#("“`{\[])|to=user)""")

_FILLER = r"(?:(?:okay|ok|alright|all right|hm+|well|so|first|right)[,.!]? )"
_OF_THE_USER = re.compile(
    rf"{_FILLER}{{0,3}}(?:(?:let me|let's|I need to|we need to) [^.\n]{{1,150}}\.\s+{_FILLER}?)?"
    r"(?:the )?user(?:'s (?:asking|question|request|query|message)|(?: here)? is asking"
    r"| is requesting|(?: has| just| here){0,2} (?:ask(?:s|ed)|request(?:s|ed)|wants))\b"
    r"|(?-i:thought\n)|[*# ]{0,4}(?:here(?:'s| is) a )?thinking process\b",
    re.I,
)
_TO_ITSELF = re.compile(
    rf"{_FILLER}{{1,3}}(?:let's see|the question (?:is|asks)|they(?:'re| are) asking|they want"
    r"|I(?:'m| am) (?:trying to|being asked)|(?:I|we) (?:need|have) to)\b"
    rf"|{_FILLER}{{0,3}}(?:let(?: me|'s) (?:think|reason|try to (?:figure|work|understand))"
    r"|(?:I|we) need to (?:figure|work out|think|decide|determine|consider|check|answer|respond))\b"
    r"(?![^.\n]{0,40}step.by.step)",
    re.I,
)
_ANSWER_LINE = re.compile(r"(?:^|[.!?] )[^\w\n]{0,12}(?:final )?answer[ *_]{0,4}:", re.I | re.M)


@lru_cache(maxsize=2**14)
def without_reasoning(text: str | None, *, cut_off: bool = False) -> str:
    """The reply in a model's text, which is empty if the model only reasoned.

    A text with no reasoning comes back as it is. One that was `cut_off` while thinking aloud is
    all reasoning even with no mark, since a chat template or a server may have kept the mark.
    """
    text = text or ""
    if has_marks(text):
        parts = (_MESSAGE_END.split(part, maxsplit=1)[0].strip() for part in _unmarked(text))
        return next((part for part in reversed(list(parts)) if part), "")
    for opens, closes in _WORDED:
        if opens.match(text):
            _, *replies = closes.split(text)
            return replies[-1].strip() if replies else ""
    if len(pieces := _BARE_FINAL.split(text)) > 1:
        return pieces[-1].strip()
    unfinished = cut_off and not _ANSWER_LINE.search(text)
    return "" if unfinished and (thinks_aloud(text) or _TO_ITSELF.match(_opening(text))) else text


def has_marks(text: str) -> bool:
    """Whether a text has a tag or a token that sets reasoning or a reply apart."""
    return bool(_MARK.search(text))


def thinks_aloud(text: str) -> bool:
    """Whether a text opens as only reasoning does, as with "Okay, the user wants"."""
    return bool(_OF_THE_USER.match(_opening(text)))


def left_open(prompt: str) -> str:
    """The mark with which a chat template has opened the model's reasoning for it, if it has."""
    return _mark_ending(prompt[-100:])


@lru_cache(maxsize=2**14)
def _mark_ending(text: str) -> str:
    opened = _LEFT_OPEN.search(text)
    return opened[0].rstrip() if opened else ""


def _opening(text: str) -> str:
    return text.lstrip()[:400].replace("’", "'")


def _unmarked(text: str) -> list[str]:
    """The stretches outside any block of reasoning."""
    parts: list[str] = []
    blocks: list[str] = []
    start = 0
    for mark in _MARK.finditer(text):
        if not blocks:
            parts.append(text[start : mark.start()])
        start, kind = mark.end(), "".join(_KIND.findall(mark[0][:20].lower()))
        if mark["opens"]:
            blocks += [kind] * (kind not in blocks)
        elif mark["reply"] or not blocks:
            # A closing mark is enough, since some chat templates write the opening one.
            parts, blocks = [], []
        elif kind in blocks:
            del blocks[blocks.index(kind) :]
    return parts if blocks else [*parts, text[start:]]


_TO_JSON = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
_LONGEST_ANSWER = 200
NEUTRAL_DECODING = {
    "top_k": 0,
    "top_p": 1,
    "min_p": 0,
    "typical_p": 1,
    "repetition_penalty": 1,
    "num_beams": 1,
    "frequency_penalty": 0,
    "presence_penalty": 0,
}
"""The value at which each setting changes no reply."""


def scored_reply(pairs: Iterable[tuple[object, float | None]]) -> str:
    """A table's `reply` on the logprob path, from each candidate and its log-probability."""
    return _TO_JSON(list(pairs))


def if_short(answer: str) -> str | None:
    """A task's answer or target, unless it is blank or so long that it is rather a reply."""
    return answer if 0 < len(answer) <= _LONGEST_ANSWER else None


def compact(sequences: Iterable[Iterable[int]]) -> tuple[Sequence[int], ...]:
    """Token ids as arrays, which take a ninth of the memory of tuples."""
    return tuple(array("i", ids) for ids in sequences)


@dataclass(frozen=True)
class Graded:
    """What a harness's task made of the replies to one item."""

    values: Mapping[str, float | None] = field(hash=False)
    """The item's score under each metric that is a mean. None where a metric leaves it out."""
    status: Status = "ok"
    answer: str | None = None
    expected: str | None = None
    explanation: str = ""


@dataclass(frozen=True)
class Response:
    """All that is kept of one request to a model."""

    prompt_text: str
    """The prompt as it was sent, chat template and all."""
    text: str | None = None
    """All that the model wrote, on the free-form path."""
    logprobs: tuple[float, ...] | None = None
    """Each candidate's log-probability, on the logprob path. NaN if a server did not list it."""
    cut_off: bool = False
    """Whether the reply used its whole token budget."""
    too_long: bool = False
    """Whether nothing was sent, since the prompt and its reply don't fit the model's context."""
    token_ids: tuple[Sequence[int], ...] = field(default=(), hash=False)
    """What reached the model: the prompt, or the prompt with each candidate. Empty if unseen."""
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The chat format, precision and decoding values that were really in force."""
    error: str | None = None
    """Why the request failed for good. There is no reply, so the next run asks again."""
    trace: Trace | None = None
    """A scaffold's calls. The other fields are those of the call whose reply is scored."""
    graded: Graded | None = None
    """What a harness's task made of it. The other fields are those of the model's last call."""

    @property
    def reply(self) -> str:
        """The text less any reasoning. Nothing else is scored, or shown to a judge."""
        written = left_open(self.prompt_text) + (self.text or "")
        return without_reasoning(written, cut_off=self.cut_off)

    @property
    def thought(self) -> bool:
        """Whether the model reasoned, going by its own marks or by its server's word."""
        written = left_open(self.prompt_text) + (self.text or "")
        if self.settings.get(THOUGHT):
            return True
        if not has_marks(written):
            # A server that keeps reasoning to itself sends nothing if the budget ends within it.
            is_served = self.settings.get("chat_format") == "messages"
            return is_served and self.cut_off and not written.strip()
        # A model that is told not to think may still write its marks, with nothing between them.
        said = _MESSAGE_END.sub("", _MARK.sub("", written))
        return bool(said.replace(self.reply, "", 1).strip())

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Response":
        """The inverse of `dataclasses.asdict`, after a trip through a harness's log."""
        logprobs = values.get("logprobs")
        return cls(
            prompt_text=values["prompt_text"],
            text=values.get("text"),
            # Strict JSON has no NaN, and writes null.
            logprobs=logprobs and tuple(math.nan if value is None else value for value in logprobs),
            cut_off=values["cut_off"],
            too_long=values["too_long"],
            token_ids=compact(values["token_ids"]),
            settings=values["settings"],
            error=values.get("error"),
            trace=Trace.from_dict(trace) if (trace := values.get("trace")) else None,
            graded=Graded(**graded) if (graded := values.get("graded")) else None,
        )
