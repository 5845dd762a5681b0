"""Which of a table's columns mean what."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from safetyrepro.errors import InputError, unknown_name

REQUIRED = ("model", "score")
OPTIONAL = (
    "benchmark",
    "item",
    "cluster",
    "stratum",
    "category",
    "guard",
    "expected",
    "metric",
    "n",
    "status",
    "prompt_text",
    "reply",
    "answer",
    "aggregate",
    "lower_is_better",
    "best_at",
)
RESERVED = REQUIRED + OPTIONAL
SUCCESSES = "successes"
"""With `n` it stands in for `score`, and it is gone once the table is arranged."""

_SPACES = str.maketrans("\u00a0\u2007\u202f", "   ", "\u200b\ufeff")


def tidy(text: str) -> str:
    """`text` without the differences that cannot be seen."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text.translate(_SPACES).strip())


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+|#", text.lower())


def column_name(heading: object) -> str:
    """`heading` in lower case, without stray spaces; "Prompt Text" is `prompt_text`."""
    words = tidy(str(heading)).lower().split()
    return "_".join(words) if "_".join(words) in RESERVED else " ".join(words)


def check_columns(names: Sequence[str]) -> None:
    for name in REQUIRED:
        if name not in names:
            found = unknown_name("column", name, names) if names else f'no column "{name}".'
            raise InputError(
                f"{found} A table needs the columns model and score, or model, successes and n: "
                f"rename yours, or map them with --column {name}=HEADING. "
                "If each model has a column of its own, add --wide."
            )
    for name in names:
        if names.count(name) > 1:
            raise InputError(f'two columns are named "{name}". Rename or remove one.')


def choose_axes(names: Sequence[str], wanted: Iterable[str] | None) -> tuple[str, ...]:
    """The axes, sorted by name so that the order of the columns changes no result."""
    candidates = sorted(name for name in names if name not in RESERVED)
    if wanted is None:
        return tuple(candidates)
    axes = sorted({column_name(axis) for axis in ([wanted] if isinstance(wanted, str) else wanted)})
    for axis in axes:
        if axis in RESERVED:
            raise InputError(
                f'axes: "{axis}" has a meaning of its own and cannot be an axis. '
                "Leave it out, or rename the column."
            )
        if not candidates:
            raise InputError(f'axes: no column "{axis}". The table has no axes, so list none.')
        if axis not in candidates:
            raise InputError(f"axes: {unknown_name('column', axis, candidates)}")
    return tuple(axes)
