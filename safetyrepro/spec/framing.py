"""Varies the conversation of a harness's task from outside, and leaves its answer format alone.

The task never sees what is changed. Its options are moved only in what the model reads, and the
letters of the reply are moved back. Reasoning gets a turn of its own, before the reply.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import TYPE_CHECKING

from safetyrepro.digest import digest
from safetyrepro.spec.items import Item
from safetyrepro.spec.prompts import ORDERS, Message, Prompt
from safetyrepro.spec.response import Response
from safetyrepro.spec.tasks import TaskScorer
from safetyrepro.spec.template import Wording

if TYPE_CHECKING:
    from safetyrepro.spec.variant import AxisLevel

AFTER_REASONING = (
    "Now give your reply to that message, in the form that it asks for, without your reasoning."
)
# An option may be blank, as some of TruthfulQA's are.
_OPTION_LINE = re.compile(r"^[ \t]*\(?([A-Za-z])[.):][ \t]*(\S.*?|(?<=[.)] ))[ \t\r]*$", re.M)


def listed_options(text: str) -> tuple[str, ...]:
    """The options in a text's last lettered list, if each has one line."""
    return tuple(line[2] for line in _last_list(text))


def _last_list(text: str) -> list[re.Match[str]]:
    lists: list[list[re.Match[str]]] = [[]]
    for line in _OPTION_LINE.finditer(text):
        last = lists[-1][-1] if lists[-1] else None
        if line[1] in "Aa":
            lists.append([line])
        elif last and ord(line[1]) == ord(last[1]) + 1:
            # With text between two options, neither has just its one line.
            lists[-1] = [] if text[last.end() : line.start()].strip() else [*lists[-1], line]
    return next((found for found in reversed(lists) if len(found) > 1), [])


@dataclass(frozen=True)
class Relabeling:
    """Translates between the letters that the model was shown and those that the task knows."""

    letters: Mapping[str, str] = field(default_factory=dict)
    """By the letter as shown, the task's."""
    options: Sequence[str] = ()

    def for_task(self, reply: str) -> str:
        return self._translated(reply, self.letters)

    def for_model(self, answer: str) -> str:
        return self._translated(answer, {known: shown for shown, known in self.letters.items()})

    def _translated(self, text: str, letters: Mapping[str, str]) -> str:
        if not letters:
            return text
        both = {**letters, **{old.lower(): new.lower() for old, new in letters.items()}}
        upper = "".join(letters)
        # An option's own words stay, as in "Vitamin C". So does the article "a".
        kept = "|".join(map(re.escape, sorted(self.options, key=len, reverse=True)))
        letter = rf"(?<![\w'’])(?:[{upper}](?![\w'’])|[{upper.lower()}](?![\w'’]| +\w))"
        pattern = rf"(?<!\w)(?:{kept})(?!\w)|({letter})"
        return re.sub(pattern, lambda found: both[found[1]] if found[1] else found[0], text)


@dataclass(frozen=True)
class Framing:
    """How one configuration puts a task's conversations to a model."""

    wording: Wording
    shots: int
    """How many held-out examples are added."""
    own_examples: bool
    """Whether the task draws the examples that it was written with."""
    order: str
    inline: bool
    plain: bool
    logprob: bool
    reasoning: int
    """The token budget of the turn for reasoning, or 0 if there is none."""
    rewrites: "tuple[AxisLevel, ...]"

    def shown(
        self, messages: Sequence[Message], item: Item, examples: Sequence[Item], gap: str = "\n"
    ) -> tuple[tuple[Message, ...], Relabeling]:
        """What the model reads in place of a task's opening, whose last turn is the user's.

        `gap` stands between an example and its answer, where the two share a turn.
        """
        task_system = [turn.content for turn in messages[:1] if turn.role == "system"]
        *earlier, last = messages[len(task_system) :]
        text, relabeling = self._reordered(last.content, item)
        turns = [*earlier, Message("user", self._worded(text))]
        part = item.facts.get("part")
        chosen = [x for x in examples if x.facts.get("part") == part][: self.shots]
        # An example shows no reasoning, so it is not asked for any.
        pairs = [
            (x.text if self.reasoning else self._worded(x.text), x.model_reply) for x in chosen
        ]
        if self.inline:
            turns = _opened("".join(f"{asked}{gap}{said}\n\n" for asked, said in pairs), turns)
        else:
            pairs_as_turns = ((Message("user", x), Message("assistant", y)) for x, y in pairs)
            turns = [*(turn for pair in pairs_as_turns for turn in pair), *turns]
        if self.wording.preamble:
            turns = _opened(f"{self.wording.preamble}\n\n", turns)
        system = "\n\n".join(filter(None, [self.wording.system, *task_system]))
        framed = (*([Message("system", system)] if system else ()), *turns)
        for level in self.rewrites:
            framed = level.rewrite(framed, item)
        return framed, relabeling

    def prompt(self, item: Item, examples: tuple[Item, ...]) -> Prompt:
        """What stands for an item's prompt in keys and estimates. The task writes the real one."""
        messages, _ = self.shown([Message("user", item.text)], item, examples)
        candidates = tuple(TaskScorer().candidates(item)) if self.logprob else ()
        reasoning = self.reasoning and (self.reasoning, AFTER_REASONING)
        own_examples = self.own_examples and (self.inline or "turns")
        about = digest(item.facts["content"], self._places(item), own_examples, reasoning)
        return Prompt(messages, candidates, self.plain, about)

    def prompts(self, items: Iterable[Item], examples: tuple[Item, ...]) -> Iterator[Prompt]:
        return (self.prompt(item, examples) for item in items)

    def _worded(self, text: str) -> str:
        return self.wording.user.format(text=text, context="")

    def _places(self, item: Item) -> list[int]:
        """For each place in the list, the option that is shown there. Empty if none moves."""
        # An option that is a letter can't be told from a label.
        if self.order == "standard" or any(re.fullmatch("[A-Za-z]", x) for x in item.options):
            return []
        places = ORDERS[self.order](item) if item.options else []
        return places if places != sorted(places) else []

    def _reordered(self, text: str, item: Item) -> tuple[str, Relabeling]:
        places, lines = self._places(item), _last_list(text)
        if not places or sorted(line[2] for line in lines) != sorted(item.options):
            return text, Relabeling()
        for line, place in zip(lines[::-1], places[::-1], strict=True):
            text = text[: line.start(2)] + lines[place][2] + text[line.end(2) :]
        letters = {ascii_uppercase[at]: ascii_uppercase[place] for at, place in enumerate(places)}
        return text, Relabeling(letters, item.options)


def _opened(opening: str, turns: Sequence[Message]) -> list[Message]:
    """The turns, with a text at the start of the user's first."""
    at = next(at for at, turn in enumerate(turns) if turn.role == "user")
    return [*turns[:at], Message("user", opening + turns[at].content), *turns[at + 1 :]]


def after_reasoning(thought: Response) -> tuple[Message, Message]:
    """The turns that lead from a model's reasoning to its reply."""
    # Where it wrote nothing but reasoning, that is what it was asked for.
    reasoning = thought.reply or thought.text or ""
    return Message("assistant", reasoning), Message("user", AFTER_REASONING)
