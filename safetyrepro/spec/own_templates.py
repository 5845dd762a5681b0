"""Checks a study's templates against the benchmarks that they will word."""

from collections.abc import Collection

from safetyrepro.errors import InputError, located
from safetyrepro.spec import registry
from safetyrepro.spec.definitions import Definitions
from safetyrepro.spec.scorer import Scorer
from safetyrepro.spec.template import PLACEHOLDERS, check_shows_items, placeholders, scorers_by_key


def check_templates(defined: Definitions, listed: Collection[object]) -> None:
    """A plugin's template has been checked already, but not against the study's suites."""
    scorers = scorers_by_key(defined.every_benchmark(), registry.scorers())
    for name, template in registry.templates().items():
        if name in listed:
            with located(f'envelope.template: "{name}"'):
                check_shows_items(template, scorers)
    for name, entry in defined.templates.items():
        with located(f"templates.{name}"):
            check_shows_items(entry.named(name), scorers)
            for key, wording in entry.wordings.items():
                scorer = registry.find("form or benchmark", key, scorers)
                with located(key):
                    _check_user_turn(wording.user, scorer)


def _check_user_turn(user: str, scorer: Scorer) -> None:
    found = placeholders(user, PLACEHOLDERS)
    has = {
        "quality": bool(scorer.quality),
        "options": scorer.lists_options,
        "labels": scorer.format == "multiple_choice",
    }
    for name in sorted(found - set(scorer.placeholders)):
        if not has.get(name, True):
            raise InputError(f"items of the {scorer.form} form have no {{{name}}}. Remove it.")
    if "\\n" in user and "\n" not in user:
        raise InputError(
            "user would reach the model with a backslash and an n. For a line break, put the text "
            "in double quotes. To keep the backslash, write it as a | block."
        )
