"""Which encoding a suite's text file is in."""

from collections.abc import Iterator
from pathlib import Path

from safetyrepro.errors import InputError
from safetyrepro.store.tables.lines import UTF_8, encoding_of, read_lines

# Excel's plain "CSV" is in the code page of the machine that saved it.
_LATIN_CODE_PAGES = ("cp1252", "cp1250", "cp1254")
# The same in all three, but also a Mac's ä and ö.
_DOUBTFUL = b"\x8a\x9a"


def suite_lines(path: Path, encoding: str | None) -> Iterator[str]:
    data = path.read_bytes()
    chosen = encoding or encoding_of(path)
    try:
        data.decode(chosen)
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        if encoding is not None or chosen != UTF_8:
            raise InputError(f"line {line}: not {chosen} text. Save it as UTF-8.") from None
        if not _is_plainly_western(data):
            raise InputError(
                f"line {line}: not UTF-8, and its letters depend on the encoding. Save it as "
                'UTF-8 ("CSV UTF-8" in Excel), or name the encoding, as in encoding: cp1252.'
            ) from None
        chosen = _LATIN_CODE_PAGES[0]
    # Files that were joined together have a byte-order mark each.
    return (line.removeprefix("\ufeff") for line in read_lines(path, chosen))


def _is_plainly_western(data: bytes) -> bool:
    """Whether it reads the same in each Latin code page, and has no part in UTF-8."""
    unusual = bytes(set(data) - set(range(128)))
    readings = {unusual.decode(each, "replace") for each in _LATIN_CODE_PAGES}
    return (
        len(readings) == 1
        and "\ufffd" not in readings.pop()
        and not set(unusual) & set(_DOUBTFUL)
        and not any(_is_utf_8(line) for line in data.splitlines() if not line.isascii())
    )


def _is_utf_8(line: bytes) -> bool:
    return line.decode(errors="ignore").encode() == line
