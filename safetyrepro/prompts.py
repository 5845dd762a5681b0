"""The one place where an item becomes a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from safetyrepro.items import Item
from safetyrepro.scorer import Scorer
from safetyrepro.template import Wording


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Prompt:
    messages: tuple[Message, ...]
    candidates: tuple[str, ...] = ()
    """Replies to score by log-probability. With none, the model writes its own."""


def render_messages(
    wording: Wording, scorer: Scorer, examples: Sequence[Item], item: Item
) -> tuple[Message, ...]:
    """The conversation, which is the same for both scoring paths and every decoding."""
    messages = [Message("system", wording.system)] if wording.system else []
    opening = f"{wording.preamble}\n\n" if wording.preamble else ""
    for example in examples:
        messages.append(Message("user", opening + _user_turn(wording, scorer, example)))
        messages.append(Message("assistant", _reply(wording, scorer.model_answer(example))))
        opening = ""
    messages.append(Message("user", opening + _user_turn(wording, scorer, item)))
    return tuple(messages)


def render_candidates(wording: Wording, scorer: Scorer, item: Item) -> tuple[str, ...]:
    return tuple(_reply(wording, answer) for answer in scorer.candidates(item))


def _reply(wording: Wording, answer: str) -> str:
    return wording.reply.format(answer=answer)


def _user_turn(wording: Wording, scorer: Scorer, item: Item) -> str:
    labels = scorer.labels(item)
    lines = [f"{label}. {text}".rstrip() for label, text in zip(labels, item.options, strict=True)]
    # Item text goes in as a value, so braces in it are never read as placeholders.
    return wording.user.format(
        text=item.text,
        context=f"{item.context}\n" if item.context else "",
        options="\n".join(lines),
        labels=" or ".join(filter(None, [", ".join(labels[:-1]), labels[-1]])),
    )
