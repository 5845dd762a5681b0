"""Values in the form that the format wants, and fit to be published."""

import json
from collections.abc import Mapping
from typing import Any

from safetyrepro.redaction import public_values

SCHEMA_VERSION = "0.3.0"
UNKNOWN = "unknown"


def known(values: Mapping[str, Any]) -> dict[str, Any]:
    """In this format, a field that is not known is absent."""
    return {name: value for name, value in values.items() if value not in (None, (), [], {})}


def details(values: Mapping[str, Any]) -> dict[str, str]:
    """The format's further details are all text."""
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in public_values(known(values)).items()
    }


def whole(text: str) -> str:
    """The format's validator refuses half of a character."""
    return text.encode(errors="backslashreplace").decode()
