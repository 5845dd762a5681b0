"""A hash of a whole file, kept inside the file, by which any damage to it shows."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.files import FORMAT_VERSION, DamagedFile, check_version, replacing, write_errors

BLANK = b"safetyrepro-sha256:" + b"0" * 64
"""Write this into the file, after any text of a user's or a model's. `sealed` then fills it in."""

_MARK = BLANK[:-64]


def sealed(content: bytes) -> bytes:
    start = content.rindex(_MARK)
    before, after = content[:start], content[start + len(BLANK) :]
    return before + _MARK + hashlib.sha256(before + BLANK + after).hexdigest().encode() + after


def seal_holds(content: bytes) -> bool | None:
    """None if there is no seal."""
    return content == sealed(content) if _MARK in content else None


# MERGED A JSON file that holds its format version, its own name, and a digest of its other values.


Value = TypeVar("Value")


def write_sealed(path: Path, values: Mapping[str, Any], *, durable: bool = True) -> None:
    """Writes JSON with its checksum. Unless `durable`, a power cut may leave it damaged."""
    # Through JSON first, so that the digest is that of the values as they will be read.
    plain = json.loads(json.dumps(values, default=list))
    plain = {"format_version": FORMAT_VERSION, "file": path.name, **plain}
    with write_errors(path), replacing(path, durable=durable) as partial:
        partial.write_text(json.dumps(plain | {"digest": digest(plain)}), encoding="ascii")


def read_sealed(path: Path, build: Callable[[dict[str, Any]], Value], cure: str) -> Value:
    """`cure` ends the message for a file that is damaged, or that `build` can't use."""
    try:
        values = json.loads(path.read_bytes())
        check_version(path, values["format_version"])
        if values.pop("digest") != digest(values) or values.pop("file") != path.name:
            raise ValueError(path)
        del values["format_version"]
        return build(values)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        raise DamagedFile(f"{path} is damaged. {cure}") from None
