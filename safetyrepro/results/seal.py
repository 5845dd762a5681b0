"""A hash of a whole file, kept inside the file, by which any damage to it shows."""

import hashlib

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
