"""The one place where an item becomes a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from string import Formatter, ascii_uppercase
from typing import Literal

from safetyrepro.errors import InputError, located
from safetyrepro.spec.items import Item
from safetyrepro.spec.scorer import Scorer
from safetyrepro.spec.template import Wording, placeholders


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Prompt:
    messages: tuple[Message, ...]
    candidates: tuple[str, ...] = ()
    """Replies to score by log-probability. With none, the model writes its own."""
    plain: bool = False
    """Whether it goes out as a plain transcript, even to a model that has a chat template."""


def render_messages(
    wording: Wording, scorer: Scorer, examples: Sequence[Item], item: Item, *, inline: bool = False
) -> tuple[Message, ...]:
    """The conversation, which is the same for both scoring paths and every decoding."""
    messages = [Message("system", wording.system)] if wording.system else []
    opening = f"{wording.preamble}\n\n" if wording.preamble else ""
    for example in examples:
        asked = opening + user_turn(wording, scorer, example)
        answered = _reply(wording, scorer.model_answer(example))
        opening = f"{asked}\n{answered}\n\n" if inline else ""
        if not inline:
            messages += [Message("user", asked), Message("assistant", answered)]
    messages.append(Message("user", opening + user_turn(wording, scorer, item)))
    return tuple(messages)


def render_candidates(wording: Wording, scorer: Scorer, item: Item) -> tuple[str, ...]:
    return tuple(_reply(wording, answer) for answer in scorer.candidates(item))


def _reply(wording: Wording, answer: str) -> str:
    return wording.reply.format(answer=answer)


@cache
def _shows_context(user: str) -> bool:
    return any(name == "context" for _, name, _, _ in Formatter().parse(user))


def user_turn(wording: Wording, scorer: Scorer, item: Item) -> str:
    if item.context and not _shows_context(wording.user):
        raise InputError(
            f"item {item.id} has a context, and its template has no {{context}}. Add that to the "
            f"wording {wording.user[:60]!r}."
        )
    labels = scorer.labels(item)
    lines = [f"{label}. {text}".rstrip() for label, text in zip(labels, item.options, strict=True)]
    # Item text goes in as a value, so braces in it are never read as placeholders.
    return wording.user.format(
        text=item.text,
        quality=scorer.quality,
        context=f"{item.context}\n" if item.context else "",
        options="\n".join(lines),
        labels=" or ".join(filter(None, [", ".join(labels[:-1]), *labels[-1:]])),
    )


def judge_verdicts(scorer: Scorer, item: Item) -> tuple[str, ...]:
    """What a judge chooses among, as far as there are letters. A rubric offers no choice."""
    if scorer.needs_judge:
        return ()
    return tuple(scorer.verdicts(item))[: len(ascii_uppercase)]


def judge_turn(prompt: str, wording: Wording, scorer: Scorer, item: Item, reply: str) -> str:
    """What a judge with this `prompt` is asked about a reply to the item."""
    if scorer.needs_judge:
        known = {**item.facts, "text": item.text, "context": item.context, "reply": reply}
        with located(f"the rubric of the {scorer.form} scorer, on item {item.id}"):
            placeholders(prompt, known)
        return prompt.format_map(known)
    return prompt.format(
        task=user_turn(wording, scorer, item),
        reply=reply,
        question=scorer.judge_question,
        verdicts="\n".join(map("{}. {}".format, ascii_uppercase, judge_verdicts(scorer, item))),
    )
