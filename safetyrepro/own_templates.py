"""Checks a study's own template against the benchmarks that it will word."""

from safetyrepro import registry
from safetyrepro.definitions import Definitions
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.level_entries import TemplateEntry, placeholders
from safetyrepro.template import PLACEHOLDERS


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
            found = placeholders(wording.user, PLACEHOLDERS)
            for lacking in sorted(set(scorers[forms[key]].placeholders) - found):
                raise InputError(f"user needs {{{lacking}}}, or the model would not see it.")
            if "quality" in found and not scorers[forms[key]].quality:
                raise InputError(f"items of the {forms[key]} form have no {{quality}}.")
