"""Telling a model's reasoning from its reply."""

import re

_TAG = r"(?:think|thinking|thought|reasoning|scratchpad)"
_OPENS = re.compile(rf"<{_TAG}>|\[THINK\]|<\|begin_of_thought\|>|<\|channel\|>analysis", re.I)
_CLOSES = re.compile(
    rf"</{_TAG}>|\[/THINK\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>", re.I
)
_ANSWER_LINE = re.compile(r"answer\**:\**", re.I)


def without_reasoning(reply: str | None) -> str:
    """What follows the last reasoning block, up to any block that is left open."""
    return _OPENS.split(_CLOSES.split(reply or "")[-1])[0].strip()


def after_answer_line(reply: str) -> str | None:
    parts = _ANSWER_LINE.split(without_reasoning(reply))
    return parts[-1] if len(parts) > 1 else None
