"""Stable identities for values."""

import dataclasses
import hashlib
import json
from typing import Any


def digest(*values: object) -> str:
    """A short hash of JSON values and dataclasses, the same on every machine and Python."""
    text = json.dumps(values, sort_keys=True, default=_fields)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
