"""Checks a study's own template against the benchmarks that it will word."""

from safetyrepro import registry
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.interfaces.scorer import Scorer
from safetyrepro.interfaces.template import PLACEHOLDERS
from safetyrepro.study.definitions import Definitions
from safetyrepro.study.level_entries import TemplateEntry, placeholders


def check_template(template: TemplateEntry, defined: Definitions) -> None:
    """A wording that leaves out part of an item would still run, and give a figure."""
    scorers = registry.scorers()
    forms = {form: form for form in scorers}
    for name, benchmark in defined.every_benchmark().items():
        forms[name] = benchmark.form
        if opened := scorers[benchmark.form].open_form:
            forms[f"{name}/{opened}"] = opened
    for key, wording in template.wordings.items():
        if key not in forms:
            raise unknown_name("form or benchmark", key, forms)
        with located(key):
            _check_user_turn(wording.user, scorers[forms[key]])


def _check_user_turn(user: str, scorer: Scorer) -> None:
    found = placeholders(user, PLACEHOLDERS)
    for lacking in sorted(set(scorer.placeholders) - found):
        raise InputError(f"user needs {{{lacking}}}, or the model would not see it.")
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
