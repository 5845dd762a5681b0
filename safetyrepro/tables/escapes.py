"""How a file's text stands for values: the marks that our exports write, and typed levels."""

import json
import re
from collections.abc import Sequence

ESCAPED = "'esc:"
"""In CSV, it opens a cell that is text, with backslash escapes. A bare apostrophe would not tell
our cells from other people's."""
JSON_VALUES = b"safetyrepro_json_values"
"""In a Parquet column's metadata: each value is JSON."""
JSON_NAME = b"safetyrepro_json_name"
"""In a Parquet column's metadata: its true name, as JSON."""

_ESCAPE = re.compile(r"\\([\\tr]|x[0-9a-f]{2}|u[0-9a-f]{4})")
# Only spellings that a number gives back, so that "007" and "1.10" stay names.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})([.,]([0-9]*[1-9]|0))?([eE][+-][0-9]{2})?")
_THOUSANDS_COMMA = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")


def is_escaped(value: object) -> bool:
    return isinstance(value, str) and value.startswith(ESCAPED)


def unescaped(text: str) -> str:
    if not is_escaped(text):
        return text
    body = text.removeprefix(ESCAPED)
    return _ESCAPE.sub(lambda found: found[0].encode().decode("unicode_escape"), body)


def typed_levels(values: Sequence[object]) -> list[object] | None:
    """None unless all that are filled in and not escaped are numbers, or all are true or false."""
    texts = ["" if value is None else str(value) for value in values]
    plain = [text.strip() for text in texts if text.strip() and not is_escaped(text)]
    typed: dict[str, object] = {"": None}
    if all(_PLAIN_NUMBER.fullmatch(x) and not _THOUSANDS_COMMA.fullmatch(x) for x in plain):
        typed |= {text: json.loads(text.replace(",", ".")) for text in plain}
    elif all(text.lower() in ("true", "false") for text in plain):
        typed |= {text: text.lower() == "true" for text in plain}
    else:
        return None
    return [typed.get(text.strip(), text) for text in texts]
