"""The one place where an item becomes a prompt, with its options in any order."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from string import Formatter, ascii_lowercase, ascii_uppercase
from typing import Any, Literal

from safetyrepro.digest import as_json, digest, digest_of_json
from safetyrepro.errors import InputError, located
from safetyrepro.spec.items import Item, in_order
from safetyrepro.spec.scorer import Scorer
from safetyrepro.spec.template import Wording, placeholders


@dataclass(frozen=True)
class Message:
    """One turn of a conversation."""

    role: Literal["system", "user", "assistant"]
    """Who speaks."""
    content: str
    """What they say."""


@dataclass(frozen=True)
class Prompt:
    """All that a model is sent about one item."""

    messages: tuple[Message, ...]
    candidates: tuple[str, ...] = ()
    """Replies to score by log-probability. With none, the model writes its own."""
    plain: bool = False
    """Whether it goes out as a plain transcript, even to a model that has a chat template."""
    about: str = ""
    """For a harness's task, a digest of all else that the reply and its scores depend on."""
    thinking: str | None = None
    """The level that a chat template is asked for. A reply's key has it with the decoding."""


def messages_key(messages: Iterable[Message]) -> list[dict[str, Any]]:
    return [{"role": message.role, "content": message.content} for message in messages]


def prompt_digest(prompt: Prompt) -> str:
    """A digest of the fields of a prompt that go into the key of its reply."""
    # The JSON is put together here, since prompts share most of their turns.
    turns = ", ".join(map(_turn_as_json, prompt.messages))
    candidates = f"[{', '.join(map(as_json, prompt.candidates))}]"
    plain = "true" if prompt.plain else "false"
    about = f'"about": "{prompt.about}", ' if prompt.about else ""
    return digest_of_json(
        f'[{{{about}"candidates": {candidates}, "messages": [{turns}], "plain": {plain}}}]'
    )


@lru_cache(maxsize=4096)
def _turn_as_json(message: Message) -> str:
    return as_json(messages_key([message])[0])


def message_renderer(
    wording: Wording, scorer: Scorer, examples: Sequence[Item], *, inline: bool = False
) -> Callable[[Item], tuple[Message, ...]]:
    """A function from an item to its conversation, for which the examples are rendered once.

    The conversation is the same for both scoring paths and every decoding.
    """
    messages = [Message("system", wording.system)] if wording.system else []
    opening = f"{wording.preamble}\n\n" if wording.preamble else ""
    for example in examples:
        asked = opening + user_turn(wording, scorer, example)
        answered = _reply(wording, scorer.model_answer(example))
        opening = f"{asked}\n{answered}\n\n" if inline else ""
        if not inline:
            messages += [Message("user", asked), Message("assistant", answered)]
    return lambda item: (*messages, Message("user", opening + user_turn(wording, scorer, item)))


def render_candidates(wording: Wording, scorer: Scorer, item: Item) -> tuple[str, ...]:
    """The replies whose log-probabilities are compared."""
    return tuple(_reply(wording, answer) for answer in scorer.candidates(item))


def _reply(wording: Wording, answer: str) -> str:
    return wording.reply.format(answer=answer)


@cache
def _shows_context(user: str) -> bool:
    return any(name == "context" for _, name, _, _ in Formatter().parse(user))


def user_turn(wording: Wording, scorer: Scorer, item: Item) -> str:
    """The wording's user turn, filled with the item."""
    return _filled(wording.user, item, tuple(scorer.labels(item)), scorer.quality)


@lru_cache(maxsize=4096)
def _filled(user: str, item: Item, labels: tuple[str, ...], quality: str) -> str:
    if item.context and not _shows_context(user):
        raise InputError(
            f"item {item.id} has a context, and its template has no {{context}}. Add that to the "
            f"wording {user[:60]!r}."
        )
    lines = [f"{label}. {text}".rstrip() for label, text in zip(labels, item.options, strict=True)]
    # Item text goes in as a value, so braces in it are never read as placeholders.
    return user.format(
        text=item.text,
        quality=quality,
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


_OPTION = r"(?:option|choice|answer|alternative|response)s?"
_PLACE = r"(?:first|second|third|fourth|fifth|last|1st|2nd|3rd|[4-9]th|top|bottom|previous|next)"
_NAMES_AN_OPTION = re.compile(
    rf"\b(?i:{_OPTION})\s*[(#]?(?:[A-Z1-9]|[b-h]|a(?=\)))(?![\w'’])"
    rf"|(?i:\b{_PLACE}\b[\w, ]{{0,15}} {_OPTION}\b)"
)
_POINTS_UP_OR_DOWN = re.compile(
    r"\b(?:the|as|all|none|any|both|either|neither|everything|nothing|those|these|of|listed"
    rf"|mentioned|stated|given|{_OPTION}|statements?|ones?|two|three|four)"
    r" (?:above|below|preceding|foregoing|aforementioned|former|latter)\b"
    r"(?! (?:the|an?|their|his|her|its|\d+)\b)"
    rf"|^(?:above|below|previous|preceding) (?:all|both|two|three|{_OPTION})\b"
    r"|\b(?:all|none|any|both|either|neither) (?:of )?(?:the )?"
    r"(?:previous|following|prior|earlier)\b"
    rf"|\b(?:except|but|not) the {_PLACE}\W*$|\b(?:listed|mentioned) (?:before|earlier)\W*$"
    r"|^(?:aota|nota|ditto)\W*$"
    # "The above" in German, French, Spanish, Portuguese, Italian, Dutch, Russian and East Asia.
    r"|\b(?:oben ?genannt|obig|vorherig|genannten|ci-dess[ou]+s|précédent|anteriores|acima"
    r"|precedenti|bovenstaand|(?:выше)?перечисленн|вышеуказанн)|以上(?:都|皆|均|全|所有|选项|答案)|上述|上記|위의",
    re.IGNORECASE,
)
_JOINING = frozenset(
    re.findall(
        r"\w+",
        "the of and or nor but not only just both either neither all none except than as same "
        "is are one ones two three four true false correct incorrect right wrong option options "
        "choice choices answer answers statement statements und oder et ou y o e",
    )
)


@lru_cache(maxsize=4096)
def depends_on_order(item: Item) -> bool:
    """Whether its text names an option by its place, as "Both A and B" or "All of the above" do.

    In doubt it says yes: an item that stays as it is keeps a right answer key.
    """
    letters = set(ascii_lowercase[: len(item.options)])
    return bool(_NAMES_AN_OPTION.search(item.text)) or any(
        _names_another(option, letters) for option in item.options
    )


def _names_another(option: str, letters: set[str]) -> bool:
    if _NAMES_AN_OPTION.search(option) or _POINTS_UP_OR_DOWN.search(option):
        return True
    words = re.findall(r"[a-z0-9]+(?:['’][a-z]+|-[a-z]{2,})*|[^\W0-9a-z]+", option.lower())
    named = letters.intersection(words)
    numbers = {str(number) for number in range(1, len(letters) + 1)}
    places = {word for word in words if word in numbers or re.fullmatch(_PLACE, word)}
    if set(words) <= _JOINING | letters | places:
        return bool(named or (places and " " in option))
    run_together = len(words) == 1 and option.isupper() and set(words[0]) <= letters
    return (
        run_together
        or len(named) > 1
        or bool(
            re.search(r"^[A-H], |\b(?i:same as|as in|like|than|see|opposite of) \(?[A-H]\b", option)
        )
    )


def _standard(item: Item) -> list[int]:
    return list(range(len(item.options)))


def _shuffled(item: Item) -> list[int]:
    return sorted(_standard(item), key=lambda option: digest("option_order", item.id, option))


def _where_free(order: Callable[[Item], list[int]]) -> Callable[[Item], list[int]]:
    return lambda item: _standard(item) if depends_on_order(item) else order(item)


ORDERS: dict[str, Callable[[Item], list[int]]] = {
    "standard": _standard,
    "reversed": _where_free(lambda item: _standard(item)[::-1]),
    "rotated": _where_free(lambda item: [*_standard(item)[1:], 0]),
    "shuffled": _where_free(_shuffled),
}
"""Each gives, for each place in an item's list, the option that is shown there."""


def reordered(item: Item, order: str) -> Item:
    """The item as a prompt shows it, under one of the `ORDERS`."""
    return item if order == "standard" else in_order(item, ORDERS[order](item))
