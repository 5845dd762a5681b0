"""Which of a table's columns mean what."""

import re
import unicodedata
from collections.abc import Sequence

from safetyrepro.errors import InputError, unknown_name

ITEM_ORDER = "item_order"
"""In an export that names items by digests, their place in the order of the real names."""
DECLARED_AXES = "declared_axes"
"""Columns that are known to be settings: a key of a table's `attrs`, and a column of an export."""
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
    ITEM_ORDER,
    DECLARED_AXES,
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
