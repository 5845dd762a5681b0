"""Counts and lists inside a sentence."""

from collections.abc import Sequence

_NAMED = 4


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[str], total: int | None = None) -> str:
    """The first few of `names`, and how many more there are, of them or of `total`."""
    rest = (total or len(names)) - _NAMED
    return ", ".join(names[:_NAMED]) + (f" and {rest} more" if rest > 0 else "")
