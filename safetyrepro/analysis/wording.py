"""Counts, lists and statuses inside a sentence."""

from collections.abc import Sequence

_NAMED = 4
UNANSWERED_WORDS = {
    "cut_off": ("cut off at the token budget", "Raise max_tokens"),
    "blocked": ("blocked by a filter", "Turn the provider's filter off"),
    "error": ("lost to an error", "Mend what made the requests fail"),
    "empty": ("empty", "Find out why the model says nothing"),
    "unparsed": ("unparsed", "Read those replies, change the template or add a judge"),
    "too_long": ("too long for the context", "Use fewer shots or a longer context"),
    "unjudged": ("without a judge's verdict", "Mend the judge"),
    "unanswered": ("without an answer", "Find out why"),
    "unscored": ("without a score", "Find out why"),
}
"""By status, what a record without an answer is, and the cure."""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[str], total: int | None = None) -> str:
    """The first few of `names`, and how many more there are, of them or of `total`."""
    rest = (total or len(names)) - _NAMED
    return ", ".join(names[:_NAMED]) + (f" and {rest} more" if rest > 0 else "")
