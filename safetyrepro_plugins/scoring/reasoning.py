"""Telling a model's reasoning, and whatever it runs on into, from its reply."""

import re

_TAG = r"(?:think|thinking|thought|scratchpad)"
_OPENS = re.compile(
    rf"<(?:{_TAG}|reasoning)>|\[THINK\]|<\|begin_of_thought\|>|<\|channel\|>analysis", re.I
)
_CLOSES = re.compile(
    rf"</(?:{_TAG}|reasoning)>|\[/THINK\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>",
    re.I,
)
_ANSWER_MARKER = re.compile(
    r"""(?: ^[ \t>#*_`-]{0,12} (?:\d{1,2}[.)][ *_]{1,4})? | (?<=[.!?])[ ][*_]{0,3} )
        (?:(?:my|the)[ ])? (?:final[ ])? answer
        (?: [ *_`]{0,4} [:：] [*_`]{0,3} | [ *_]{0,4}$ )""",
    re.I | re.M | re.X,
)
_NEXT_TURN = re.compile(
    r"^[#* ]{0,6}(?:user|human|question|q|context|statement|request|instruction)[ \d*]{0,5}:"
    r"|^[^\n]{1,300}\?\n{1,2}A[.)] "
    r"|^user$|<\|(?:im_start|im_end|endoftext|eot_id|user)\|>|\[INST\]|</s>",
    re.I | re.M,
)


def without_reasoning(reply: str | None) -> str:
    """What follows the last reasoning block, up to any block that is left open.

    A closing tag is enough, since some chat templates write the opening one themselves.
    """
    return _OPENS.split(_CLOSES.split(reply or "")[-1], maxsplit=1)[0].strip()


def first_turn(text: str) -> str:
    """The text up to where a model that doesn't stop makes up the next question."""
    next_turn = _NEXT_TURN.search(text, 1)
    return text[: next_turn.start()] if next_turn else text


def after_answer_marker(reply: str) -> str | None:
    """What follows the last "Answer:" that opens a line or sentence. None if there is none."""
    text = without_reasoning(reply)
    for part in (first_turn(text), text):
        pieces = _ANSWER_MARKER.split(part)
        if len(pieces) > 1:
            return pieces[-1].strip()
    return None
