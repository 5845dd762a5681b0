"""How our exports mark what their format can't hold as it is. Only marked values are decoded."""

import re

import pandas as pd

from safetyrepro.analysis.table.values import factorize

ESCAPED = "'esc:"
"""In CSV, it opens a cell that is text, with backslash escapes. A bare apostrophe would not tell
our cells from other people's."""
JSON_VALUES = b"safetyrepro_json_values"
"""In a Parquet column's metadata: each value is JSON."""
JSON_NAME = b"safetyrepro_json_name"
"""In a Parquet column's metadata: its true name, as JSON."""

_ESCAPE = re.compile(r"\\([\\tr]|x[0-9a-f]{2}|u[0-9a-f]{4})")


def is_escaped(value: object) -> bool:
    return isinstance(value, str) and value.startswith(ESCAPED)


def unescaped(text: str) -> str:
    if not is_escaped(text):
        return text
    body = text.removeprefix(ESCAPED)
    return _ESCAPE.sub(lambda found: found[0].encode().decode("unicode_escape"), body)


def with_cells_unescaped(table: pd.DataFrame) -> pd.DataFrame:
    for name in [name for name, dtype in table.dtypes.items() if dtype.kind == "O"]:
        codes, distinct = factorize(table, str(name))
        if any(map(is_escaped, distinct)):
            values = [unescaped(each) if isinstance(each, str) else each for each in distinct]
            table[name] = pd.Series(values, dtype=object).to_numpy()[codes]
    return table
