"""What can be wrong with a plugin, put so that its user knows which package to mend."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from string import Formatter

from safetyrepro.errors import InputError
from safetyrepro.interfaces.benchmark import Benchmark
from safetyrepro.interfaces.template import PLACEHOLDERS, Template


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


def check_provided(value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise InputError(f"it gives a {type(value).__name__} in place of a {kind.__name__}.")
    if isinstance(value, Benchmark | Template) and not re.fullmatch("[a-z0-9_]+", value.name):
        raise InputError(
            f'the name "{value.name}" goes into task names, so it may have only lower-case '
            'letters, digits and "_".'
        )
    if isinstance(value, Template):
        for wording in value.wordings.values():
            _check_placeholders(value.name, wording.user, PLACEHOLDERS)
            _check_placeholders(value.name, wording.reply, ("answer",))


def _check_placeholders(template: str, text: str, known: tuple[str, ...]) -> None:
    for _, name, _, _ in Formatter().parse(text):
        if name is not None and name not in known:
            raise InputError(
                f'its template "{template}" has {{{name}}}, which is none of {", ".join(known)}.'
            )
