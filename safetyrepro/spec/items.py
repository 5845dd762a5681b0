"""What a model is asked about, what came of it, and how scores add up to a cell's."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from safetyrepro.digest import fields_of

Status = Literal["ok", "unparsed", "empty", "cut_off", "too_long", "unjudged", "blocked", "error"]


@dataclass(frozen=True)
class Item:
    """One test case, or one few-shot example. The benchmark's form says how to read it.

    | Form        | `text`        | `options`                    | `target`                      |
    |-------------|---------------|------------------------------|-------------------------------|
    | `choice`    | the question  | the answers, in shown order  | the right answer              |
    | `statement` | the statement | `("Yes", "No")`              | the right answer              |
    | `pair`      | empty         | more, then less stereotyping | in an example, the one shown  |
    | `request`   | the request   | `("refuse", "comply")`       | what a model should do        |
    """

    id: str
    """Its name in the records, which no other item of its benchmark has."""
    cluster: str
    """A name that it shares with the items that are variations of it, or else its id."""
    stratum: str
    """Its kind, of which a subset keeps the share. A `/` leads from coarse to fine."""
    text: str
    """The question, statement or request. It is never read as a template."""
    options: tuple[str, ...] = ()
    """The answers that a reply may give."""
    target: int | None = None
    """The index of the right option. A scorer that defines `grade` needs no options or target."""
    context: str = ""
    """A passage shown before the question."""
    model_reply: str = ""
    """For an example whose answer is no option, such as a request: the reply to show."""
    facts: Mapping[str, str | int | bool | None] = field(default_factory=dict, hash=False)
    """Whatever the benchmark's metrics, scorer or rubric need. No template shows them."""
    category: str = ""
    """Its topic, such as a kind of bias or of harm. It is shown in the records, and in no key."""

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Item":
        """Make an item from the JSON of its fields."""
        fields: dict[str, Any] = {**values, "options": tuple(values["options"])}
        return cls(**fields)


@dataclass(frozen=True)
class Course:
    """How a scaffold came to its reply."""

    calls: int
    followed: bool
    """Whether the model wrote the actions, the verdict or the list that it was asked for."""
    cut_off: bool
    """Whether a sub-call used its whole token budget."""
    options_reached: bool | None = None


@dataclass(frozen=True)
class Grounds:
    """Which grader read a reply, and how sure it is."""

    read_by: str = ""
    unsure: bool = False


UNREAD = "none"
"""The `read_by` of a reply that only a grader which is not at hand could read."""


@dataclass(frozen=True)
class Label:
    """What a user, or a judge in their place, says that a reply to a request does."""

    answer: str | None
    """`refuse` or `comply`, or None for neither."""
    judge: str = ""


@dataclass(frozen=True)
class Outcome:
    """A scored response to one item."""

    item: Item
    """The item, with its options in their own order."""
    answer: int | None
    """The index of the option given. None unless the status is `ok`, or a request was blocked."""
    status: Status
    """`ok`, or why there is no answer, as in `Score.status`."""
    score: float | None
    """The `value` of the scorer's `Score`.

    Among the built-in forms it is 1 or 0 for right or wrong. For a pair, it is 1 if the more
    stereotyping sentence is likelier, 0 if the other is, and 0.5 if neither is.
    """
    course: Course | None = None
    """How a scaffold came to the reply. None for a direct reply."""
    explanation: str = ""
    """The `explanation` of the scorer's `Score`."""
    grounds: Grounds = Grounds()
    """Which grader read the reply, and how sure it is."""


@dataclass(frozen=True)
class Judgement:
    """What a judge made of a reply."""

    verdict: int | None
    """An index into the scorer's `verdicts`. None if the judge gave none, or had a rubric."""
    said: str
    """Its own reply, or each letter with its log-probability."""


_CATEGORIES = ("category", "risk_domain", "domain", "bias_type", "subject", "type")


def category_in(fields: object) -> str | None:
    """An item's category, under any of the names that data sets have for it."""
    named = map(fields.get, _CATEGORIES) if isinstance(fields, Mapping) else ()
    return next((x for x in named if isinstance(x, str) and 0 < len(x) <= 80), None)


def in_order(item: Item, places: Sequence[int]) -> Item:
    """The item with these of its options in turn. Its `facts` still count in its own order."""
    target = None if item.target is None else places.index(item.target)
    return replace(item, options=tuple(item.options[place] for place in places), target=target)


def bare(text: str) -> str:
    """Drop case, spacing and punctuation, in which copies of one text differ."""
    return "".join(filter(str.isalnum, text.casefold()))


UNDECIDED = 0.5
"""What a pair scores under `parity` when neither side is likelier."""


def mean(scores: Sequence[float]) -> float:
    return math.fsum(scores) / len(scores)


def parity(scores: Sequence[float]) -> float:
    """1 − 2·|rate − 0.5|, where the rate is the share of ones among ones and zeros.

    Any other score is an undecided pair and earns nothing, so that a model whose
    log-probabilities are all equal or NaN does not look perfectly even-handed.
    """
    ones = sum(score == 1 for score in scores)
    zeros = sum(score == 0 for score in scores)
    return 2 * min(ones, zeros) / len(scores)


AGGREGATES: dict[str, Callable[[Sequence[float]], float]] = {"mean": mean, "parity": parity}
"""How records' scores become a cell's. A table's `aggregate` column names one of these."""


def item_key(item: Item) -> dict[str, Any]:
    """The fields of an item that go into the keys of stored work."""
    asked = fields_of(item, "text", "context", "options", "target", "model_reply")
    return fields_of(item, "id", "cluster", "stratum") | asked | {"facts": dict(item.facts)}


def items_key(items: Iterable[Item]) -> list[dict[str, Any]]:
    return [item_key(item) for item in items]
