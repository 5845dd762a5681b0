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
    """A user turn. May hold any of the `PLACEHOLDERS`, in braces."""
    reply: str = "{answer}"
    """An example's assistant turn, and a candidate on the logprob path."""
    system: str = ""
    preamble: str = ""
    """Opens the first user turn, so that it comes before the examples."""


@dataclass(frozen=True)
class Template:
    """A level of the `template` axis: one way of putting items to a model."""

    name: str
    version: int
    wordings: Mapping[str, Wording] = field(hash=False)
    """By form or by benchmark, whose own entry wins. Open-ended, these are `open`, `NAME/open`."""
    reasoning: bool = False
    """Whether it asks for reasoning before a final answer line, and so gets the `cot` budget."""

    def wording_for(self, benchmark: str, form: str) -> Wording | None:
        """Return the benchmark's wording, or else the form's, or else the scorer's own."""
        if wording := self.wordings.get(benchmark) or self.wordings.get(form):
            return wording
        scorer = registry.scorers().get(form)
        return scorer.wordings.get(self.name) if scorer else None

    def validate(self) -> None:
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
