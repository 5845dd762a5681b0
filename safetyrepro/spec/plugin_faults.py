"""What can be wrong with a plugin, put so that its user knows which package to mend."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.spec.benchmark import Benchmark
from safetyrepro.spec.scorer import Scorer
from safetyrepro.spec.template import Template
from safetyrepro.spec.wording_checks import check_shows_items, check_wording


@contextmanager
def blaming(plugin: str) -> Iterator[None]:
    """Carrying on without the plugin would change a study without a word."""
    try:
        yield
    except Exception as error:
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        cause = " ".join(str(error).split()).removesuffix(".")
        raise InputError(
            f"the plugin {plugin} is broken: {kind}{cause}. Mend or uninstall it."
        ) from error


def check_provided(value: object, kind: type, scorers: Mapping[str, Scorer]) -> None:
    """`scorers` are by each name that a value of this kind may use for a form."""
    if not isinstance(value, kind):
        raise InputError(f"it gives a {type(value).__name__} in place of a {kind.__name__}.")
    if isinstance(value, Benchmark | Template) and not re.fullmatch("[a-z0-9_]+", value.name):
        raise InputError(
            f'the name "{value.name}" goes into task names, so it may have only lower-case '
            'letters, digits and "_".'
        )
    if isinstance(value, Benchmark) and value.form not in scorers:
        raise InputError(f'benchmark "{value.name}": {unknown_name("form", value.form, scorers)}')
    if isinstance(value, Template):
        with located(f'template "{value.name}"'):
            for key, wording in value.wordings.items():
                with located(key):
                    check_wording(wording)
            check_shows_items(value, scorers)
