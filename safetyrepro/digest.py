"""Stable identities for values."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any


def digest(*values: object) -> str:
    """A short hash of JSON values and dataclasses, the same on every machine and Python."""
    text = json.dumps(values, sort_keys=True, default=_fields)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def file_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
