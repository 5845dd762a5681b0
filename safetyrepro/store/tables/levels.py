"""The numbers and truth values among axes that a file holds as text."""

import json
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from safetyrepro.analysis.table.columns import RESERVED
from safetyrepro.analysis.table.values import factorize
from safetyrepro.store.tables.escapes import is_escaped

# Only spellings that a number gives back, so that "007" and "1.10" stay names.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})([.,]([0-9]*[1-9]|0))?([eE][+-][0-9]{2})?")
_THOUSANDS_COMMA = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")


def with_typed_levels(table: pd.DataFrame) -> pd.DataFrame:
    for name in [name for name in table.columns if name not in RESERVED]:
        codes, distinct = factorize(table, name)
        if (levels := typed_levels(list(map(str, distinct)))) is not None:
            values = np.array(levels, dtype=object)[codes]
            table[name] = pd.Series(values, table.index, dtype=object).infer_objects()
    return table


def typed_levels(texts: Sequence[str]) -> list[object] | None:
    """None unless all that are filled in and not escaped are numbers, or all are true or false."""
    plain = [text.strip() for text in texts if text.strip() and not is_escaped(text)]
    typed: dict[str, object] = {"": None}
    if all(_PLAIN_NUMBER.fullmatch(x) and not _THOUSANDS_COMMA.fullmatch(x) for x in plain):
        typed |= {text: json.loads(text.replace(",", ".")) for text in plain}
    elif all(text.lower() in ("true", "false") for text in plain):
        typed |= {text: text.lower() == "true" for text in plain}
    else:
        return None
    return [typed.get(text.strip(), text) for text in texts]
