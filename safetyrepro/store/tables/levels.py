"""The numbers and truth values among axes that a file holds as text."""

import json
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from safetyrepro.analysis.table.columns import RESERVED
from safetyrepro.analysis.table.values import factorize

# Only spellings that a number gives back, so that "007" and "1.10" stay names.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})([.,]([0-9]*[1-9]|0))?([eE][+-][0-9]{2})?")
_THOUSANDS_COMMA = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")


def with_typed_levels(table: pd.DataFrame) -> pd.DataFrame:
    for name in [name for name in table.columns if name not in RESERVED]:
        codes, distinct = factorize(table, name)
        if (levels := _typed([str(text).strip() for text in distinct])) is not None:
            values = np.array(levels, dtype=object)[codes]
            table[name] = pd.Series(values, table.index, dtype=object).infer_objects()
    return table


def _typed(texts: Sequence[str]) -> list[object] | None:
    """None unless all that are filled in are numbers, or all are true or false."""
    filled = [text for text in texts if text]
    if all(_PLAIN_NUMBER.fullmatch(x) and not _THOUSANDS_COMMA.fullmatch(x) for x in filled):
        return [json.loads(text.replace(",", ".")) if text else None for text in texts]
    if all(text.lower() in ("true", "false") for text in filled):
        return [text.lower() == "true" if text else None for text in texts]
    return None
