"""Stable identities for values."""

import hashlib
import json
from pathlib import Path
from typing import Any

_ENCODER = json.JSONEncoder(sort_keys=True)


def digest(*values: object) -> str:
    """A short hash of JSON values, the same on every machine and Python.

    It takes no other object, since a new field of its class would then change every key.
    """
    return digest_of_json(as_json(values))


def as_json(value: object) -> str:
    """The JSON of which a digest is taken."""
    return _ENCODER.encode(value)


def digest_of_json(text: str) -> str:
    """The digest of values whose JSON is already at hand."""
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def fields_of(value: object, *names: str) -> dict[str, Any]:
    """The named attributes of a value, for a digest.

    Keys spell their fields out, so that a new field changes none. A new field that can alter a
    reply joins its key only where it differs from its default: then stored replies stay in use.
    """
    return {name: getattr(value, name) for name in names}


def file_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
