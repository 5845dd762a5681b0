"""The lines of a text file, whatever its line endings and byte-order mark."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from safetyrepro.analysis.table.limits import check_rows, most_rows
from safetyrepro.errors import InputError

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
UTF_8 = "utf-8-sig"
_OTHER_FORMATS = {b"PK\3\4": "an Excel workbook or a zip file", b"PAR1": "a Parquet file"}
_UNDECODED = re.compile("[\udc80-\udcff]")
_BLOCK = 2**20


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The file's lines, split the way its first line ends."""
    encoding = encoding or encoding_of(path)
    try:
        with path.open(encoding=encoding, newline="") as file:
            newline = "\r" if file.readline().endswith("\r") and file.read(1) != "\r" else "\n"
        with path.open(encoding=encoding, newline=newline) as file:
            yield from file
    except UnicodeError:
        # Nothing in a file tells Windows-1252 from its neighbours, so a name could be misspelt.
        where = f"line {_first_undecoded(path)}: " if encoding == UTF_8 else ""
        raise InputError(
            f'{where}not UTF-8 or UTF-16 text. Save it as UTF-8 ("CSV UTF-8" in Excel).'
        ) from None


def check_line_count(path: Path, columns: int, *, quoted: bool, spare: int = 0) -> None:
    """Refuse too many rows in the seconds that counting takes, not the minutes that parsing does.

    With `quoted`, a line break between quotes ends no row. `spare` lines are not rows.
    """
    left, most = path.stat().st_size, most_rows(columns) + spare
    if encoding_of(path) != UTF_8:
        return
    rows, inside = 0, 0
    with path.open("rb") as file:
        while rows + left // 2 > most and (block := file.read(_BLOCK)):
            left -= len(block)
            if quoted:
                characters = np.frombuffer(block, dtype=np.uint8)
                quotes = np.flatnonzero(characters == ord('"'))
                before = np.searchsorted(quotes, np.flatnonzero(characters == ord("\n")))
                rows += int(np.count_nonzero(before % 2 == inside))
                inside = (inside + len(quotes)) % 2
            else:
                rows += block.count(b"\n")
            check_rows(rows - spare, columns)


def encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(4)
    if head in _OTHER_FORMATS:
        raise InputError(f"not text, but {_OTHER_FORMATS[head]}. Give its name the right ending.")
    encoding = next((name for mark, name in _ENCODINGS.items() if head.startswith(mark)), None)
    if encoding is None and b"\0" in head:
        raise InputError("not text, or UTF-16 with no byte-order mark. Save it as UTF-8.")
    return encoding or UTF_8


def _first_undecoded(path: Path) -> int:
    with path.open(encoding=UTF_8, errors="surrogateescape") as file:
        return next((n for n, line in enumerate(file, start=1) if _UNDECODED.search(line)), 1)
