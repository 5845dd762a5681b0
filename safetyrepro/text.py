"""Text for readers: counts and lists in a sentence, and users' and models' text made harmless."""

import re
import unicodedata
from collections.abc import Sequence

from pydantic import ByteSize, TypeAdapter, ValidationError

from safetyrepro.errors import InputError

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
UNLIKE_CURE = "Run both models alike, or to compare them anyway, list the axes with --axes."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[str], total: int | None = None) -> str:
    """The first few of `names`, and how many more there are, of them or of `total`."""
    rest = (total or len(names)) - _NAMED
    return ", ".join(names[:_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def in_a_row(names: Sequence[str]) -> str:
    """The names as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def look_of(name: str, label: str) -> str:
    """Equal for two labels that the column `name` may not hold both of."""
    # Items may be sentences, and a full stop may be all that a variation of one changes.
    ignored = "" if name in ("item", "cluster") else "."
    return unicodedata.normalize("NFKC", label).casefold().rstrip(ignored)


# C0 and C1 controls but the newline, Unicode's line separators, the marks that reverse the
# direction of text, and what no stream can encode or no XML hold.
_CONTROLS = re.compile(
    r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
    r"\ufffe\uffff]"
)


def printable(text: str) -> str:
    """`text` with its newlines kept and every other control code written as an escape."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode("ascii"), text)


def one_line(value: object) -> str:
    return printable(str(value)).replace("\n", r"\n")


# Less than this is a number whose unit was forgotten.
_LEAST = 10**6


def parse_size(size: int | str) -> int:
    """In bytes."""
    try:
        parsed = int(TypeAdapter(ByteSize).validate_python(size))
    except ValidationError:
        parsed = 0
    if parsed < _LEAST or "bit" in str(size).lower():
        raise InputError(f'"{size}" is no amount of memory. Give one such as 512MB or 4GiB.')
    return parsed
