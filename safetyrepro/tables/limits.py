"""How large a table may be, so that a long table takes no more than about 16 GB of memory."""

from safetyrepro.errors import InputError

MAX_ROWS = 20_000_000
"""Of the long table: a wide table counts once for each model."""
MAX_VALUES = 400_000_000
"""Rows times columns."""
MAX_FILE_BYTES = 10 * 10**9
MAX_WORKBOOK_BYTES = 10**9
"""Unpacked. A sheet full to Excel's last row takes about half of it."""

_CURE = "Split it by benchmark, leave out long text, or give a row a cell with successes and n."


def most_rows(columns: int) -> int:
    return min(MAX_ROWS, MAX_VALUES // max(columns, 1))


def check_rows(rows: int, columns: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"the table has more than {MAX_ROWS:,} rows, which is the limit. {_CURE}")
    if rows > most_rows(columns):
        raise InputError(
            f"the table has more than {MAX_VALUES:,} values (rows times its {columns:,} columns), "
            f"which is the limit. {_CURE}"
        )


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"the file has {size:,} bytes, and the limit is {MAX_FILE_BYTES / 1e9:g} GB. {_CURE}"
        )


def check_unpacked_size(size: int) -> None:
    if size > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"the workbook unpacks to {size:,} bytes, and the limit is "
            f"{MAX_WORKBOOK_BYTES / 1e9:g} GB. Save the sheet as CSV."
        )
