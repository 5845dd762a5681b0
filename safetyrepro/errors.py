"""The two ways a command fails, and the wording that their messages share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any


class InputError(ValueError):
    """A fault that the user can put right. Its message names the cause and the cure. Exit 2."""


class HarnessError(RuntimeError):
    """A harness's failure in the middle of its work. Exit 1."""


def unknown_name(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one as a hint."""
    names = [str(member) for member in known]
    by_lower_case = {spelling.lower(): spelling for spelling in names}
    close = get_close_matches(str(name).lower(), by_lower_case, n=1)
    hint = f' Did you mean "{by_lower_case[close[0]]}"?' if close else ""
    return InputError(f'no {kind} "{name}".{hint} Known: {", ".join(names)}.')


def respelled(name: Any, known: Iterable[object]) -> Any:
    """The known name that differs from this one only in case or outer spaces, or else itself."""
    if not isinstance(name, str) or name in (names := [str(member) for member in known]):
        return name
    alike = [spelling for spelling in names if spelling.casefold() == name.strip(" ").casefold()]
    return alike[0] if len(alike) == 1 else name


@contextmanager
def located(where: str) -> Iterator[None]:
    """Put a file, key or model name in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{where}: {error}") from None
