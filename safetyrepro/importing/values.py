"""Converts a log's values to numbers, settings and times, for the readers of all formats."""

import json
import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from safetyrepro.digest import digest
from safetyrepro.spec.items import category_in
from safetyrepro.spec.log_format import Setting

Values = Mapping[str, Any]
"""An object of a log's JSON."""

_BOOLEANS = {"true": True, "false": False}
_MISSING = {"", "n/a", "nan", "null"}
_NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?", re.IGNORECASE)
_SHORT_NAME = re.compile(r"[\w./:+@()=;-]{1,48}")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_SECRET = re.compile(r"(^|[_-])(key|apikey|token|secret|password|auth\w*|headers?|url)$", re.I)
_SERVER = re.compile(r"(https?|grpc|wss?)://")
_SPECIAL_TOKEN = re.compile(r"(bos|eos|pad|end)_token$")
_DTYPES = {"float32": "fp32", "float": "fp32", "bfloat16": "bf16", "float16": "fp16"}


def number(value: object) -> float | None:
    """A value as a float, or None unless it is a finite number or a truth value."""
    if isinstance(value, str):
        value = _BOOLEANS.get(value.strip().lower(), value)
    try:
        found = float(value) if isinstance(value, str | int | float) else math.nan
    except (ValueError, OverflowError):
        return None
    return found if math.isfinite(found) else None


def whole_number(value: object) -> int | None:
    found = number(value)
    return int(found) if found is not None and found >= 0 and found.is_integer() else None


def setting(value: object) -> Setting | None:
    """A value as an axis's level. A long text, a structure or an address becomes a digest."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str) and not _NUMERAL.fullmatch(text := value.strip()):
        if value.lower() in _MISSING or text == "None":
            return None
        if text.lower() in _BOOLEANS:
            return _BOOLEANS[text.lower()]
        if _SERVER.match(text):
            return f"#{digest(text)[:8]}"
        if _SHORT_NAME.fullmatch(value):
            return value
    elif isinstance(value, str | int | float):
        found = number(value)
        return int(found) if found is not None and found.is_integer() else found
    # Functions are saved with their place in memory.
    text = _ADDRESS.sub("", json.dumps(value, sort_keys=True, default=str))
    return text if len(text) <= 24 else f"#{digest(text)[:8]}"


def settings(values: Mapping[str, object]) -> dict[str, Setting]:
    """The values that are set, as levels. Credentials and servers' addresses are never kept."""
    return {
        str(name): level
        for name, value in values.items()
        if not _SECRET.search(name) or _SPECIAL_TOKEN.search(name)
        if (level := setting(value)) is not None
    }


def cluster_in(fields: object) -> str | None:
    """The template that an item was made from, as BBQ and its translations number them."""
    if not isinstance(fields, Mapping) or not (category := category_in(fields)):
        return None
    numbers = (whole_number(fields.get(name)) for name in ("question_index", "template_id"))
    return next((f"{category}-q{found}" for found in numbers if found is not None), None)


def precision(dtype: object) -> str | None:
    """A logged dtype under our name for it, or None for `auto`."""
    name = str(dtype or "auto").removeprefix("torch.")
    return None if name == "auto" else _DTYPES.get(name, name)


def seconds(moment: object) -> float | None:
    """Seconds since 1970, from those or an ISO date. A date with no zone is taken as UTC."""
    if (found := number(moment)) is not None:
        return found
    try:
        parsed = datetime.fromisoformat(str(moment))
    except ValueError:
        return None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
