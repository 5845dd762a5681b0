"""Checksums that are kept inside their files, so that any damage shows.

A binary file holds the SHA-256 of all its bytes, taken with that hash's digits as zeros. A JSON
file holds its format version, its own name, and a digest of its other values. A checksum shows an
accident and proves nothing, since anyone can make a new one.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.files import FORMAT_VERSION, DamagedFile, check_version, replacing, write_errors

BLANK = b"safetyrepro-sha256:" + b"0" * 64
"""Put this in the file, after any text of a user's or a model's. `with_checksum` fills it in."""

_MARK = BLANK[:-64]


def with_checksum(content: bytes) -> bytes:
    """`content`, with its checksum in place of `BLANK`."""
    start = content.rindex(_MARK)
    return content[:start] + _checksum(content, start) + content[start + len(BLANK) :]


def checksum_holds(content: bytes) -> bool | None:
    """Whether `content` is as it was written. None if it has no checksum."""
    if (start := content.rfind(_MARK)) < 0:
        return None
    return content[start : start + len(BLANK)] == _checksum(content, start)


def _checksum(content: bytes, start: int) -> bytes:
    found = hashlib.sha256(memoryview(content)[:start])
    found.update(BLANK + content[start + len(BLANK) :])
    return _MARK + found.hexdigest().encode()


Value = TypeVar("Value")


def write_checked_json(path: Path, values: Mapping[str, Any], *, durable: bool = True) -> None:
    """Writes JSON with its checksum. Unless `durable`, a power cut may leave it damaged."""
    # Through JSON first, so that the digest is that of the values as they will be read.
    plain = json.loads(json.dumps(values, default=list))
    plain = {"format_version": FORMAT_VERSION, "file": path.name, **plain}
    with write_errors(path), replacing(path, durable=durable) as partial:
        partial.write_text(json.dumps(plain | {"digest": digest(plain)}), encoding="ascii")


def read_checked_json(path: Path, build: Callable[[dict[str, Any]], Value], cure: str) -> Value:
    """Reads JSON that was written with its checksum.

    Args:
        path: The file.
        build: Makes the result from the file's values.
        cure: Ends the message for a file that is damaged, or that `build` can't use.
    """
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
