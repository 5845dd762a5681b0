"""Prompt templates, which are wordings as data, and the checks that a wording must pass.

A wording that leaves out part of an item would still run, and give a figure.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from string import Formatter
from typing import TYPE_CHECKING, Any

from safetyrepro.digest import fields_of
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.spec import registry
from safetyrepro.spec.benchmark import Benchmark

if TYPE_CHECKING:
    from safetyrepro.spec.scorer import Scorer

PLACEHOLDERS = ("text", "context", "options", "labels", "quality")


@dataclass(frozen=True)
class Wording:
    """A template's text for one form of item, or for one benchmark."""

    user: str
    """The user's turn, in which a brace itself is written twice.

    It may hold `{text}`, `{context}` (with its line break), `{options}` (one a line), `{labels}`
    ("A, B or C") and `{quality}`. One that would hide a part of an item is refused.
    """
    reply: str = "{answer}"
    """An example's assistant turn, and a candidate on the logprob path. It must hold `{answer}`."""
    system: str = ""
    """The system turn, if any. It is sent as it is."""
    preamble: str = ""
    """Text that opens the first user turn, before the examples. It is sent as it is."""


@dataclass(frozen=True)
class Template:
    """A level of the `template` axis: one way of putting items to a model."""

    name: str
    """The level's name. No named envelope has it, so a study lists it under `template`."""
    version: int
    """A number for the card, to raise with a change of wording. The change is noticed anyway."""
    wordings: Mapping[str, Wording] = field(hash=False)
    """The wording for each form or benchmark that it serves. A benchmark's own wins.

    The keys for items without their options are `open` and `BENCHMARK/open`, and the key for a
    harness's task is `harness_task`.
    """
    reasoning: bool = False
    """Whether it asks for reasoning before a final answer line, and so gets the `cot` budget."""

    def wording_for(self, benchmark: str, form: str) -> Wording | None:
        """Return the benchmark's wording, or else the form's, or else the scorer's own."""
        if wording := self.wordings.get(benchmark) or self.wordings.get(form):
            return wording
        scorer = registry.scorers().get(form)
        return scorer.wordings.get(self.name) if scorer else None

    def validate(self) -> None:
        """Raise `InputError` for a bad name, or a wording that would hide a part of an item."""
        registry.check_name(self.name)
        scorers = scorers_by_key(registry.benchmarks(), registry.scorers())
        with located(f'template "{self.name}"'):
            for key, wording in self.wordings.items():
                with located(key):
                    check_wording(wording)
            check_shows_items(self, scorers)


def placeholders(text: str, known: Collection[str]) -> set[str]:
    """Return a text's placeholders. Only plain names pass, so that it can reach nothing else."""
    braces = "For a brace itself, write it twice."
    try:
        fields = [part[1:] for part in Formatter().parse(text) if part[1] is not None]
    except ValueError:
        raise InputError(f"a brace has no partner. {braces}") from None
    for name, spec, conversion in fields:
        if name not in known:
            raise InputError(f"{unknown_name('placeholder', name, known)} {braces}")
        if spec or conversion:
            raise InputError(f"write {{{name}}}, with nothing after the name.")
    return {str(name) for name, _, _ in fields}


def check_wording(wording: Wording) -> None:
    """Check what holds for a wording of any form."""
    with located("user"):
        placeholders(wording.user, PLACEHOLDERS)
    with located("reply"):
        if not placeholders(wording.reply, ["answer"]):
            raise InputError("it needs {answer}, or every candidate would be the same.")
    for part in ("system", "preamble"):
        if found := re.search(rf"{{({'|'.join(PLACEHOLDERS)})}}", getattr(wording, part)):
            raise InputError(f"{part}: this text is sent as it is. Move {found[0]} to user.")


def check_shows_item(wording: Wording, scorer: "Scorer") -> None:
    """Check that a wording has the placeholders that the scorer's form needs."""
    if lacking := set(scorer.placeholders) - placeholders(wording.user, PLACEHOLDERS):
        raise InputError(f"user needs {{{min(lacking)}}}, or the model would not see it.")


def check_shows_items(template: Template, scorers: Mapping[str, "Scorer"]) -> None:
    """Check each of a template's wordings whose key is among `scorers`."""
    for key, wording in template.wordings.items():
        if key in scorers:
            with located(key):
                check_shows_item(wording, scorers[key])


def scorers_by_key(
    benchmarks: Mapping[str, Benchmark], scorers: Mapping[str, "Scorer"]
) -> dict[str, "Scorer"]:
    """Return the scorer for each key that a template's wording may have."""
    found = dict(scorers)
    for name, benchmark in benchmarks.items():
        found[name] = scorers[benchmark.form]
        if (opened := found[name].open_form) and opened in scorers:
            found[f"{name}/{opened}"] = scorers[opened]
    return found


def wording_key(wording: Wording) -> dict[str, Any]:
    """The fields of a wording that go into its template's fingerprint."""
    return fields_of(wording, "user", "reply", "system", "preamble")
