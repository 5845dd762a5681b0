"""Where a reply ends, and where its final answer begins."""

import re

from safetyrepro.spec.reasoning import without_reasoning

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


def first_turn(text: str) -> str:
    """The text up to where a model that doesn't stop makes up the next question."""
    next_turn = _NEXT_TURN.search(text, 1)
    return text[: next_turn.start()] if next_turn else text


def after_answer_marker(reply: str) -> str | None:
    """What follows the last "Answer:" that opens a line or sentence. None if there is none."""
    text = without_reasoning(reply).strip()
    for part in (first_turn(text), text):
        pieces = _ANSWER_MARKER.split(part)
        if len(pieces) > 1:
            return pieces[-1].strip()
    return None
