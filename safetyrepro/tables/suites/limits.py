"""How large a suite may be. Its items are held in memory, and copied to each worker."""

from safetyrepro.errors import InputError

MAX_FILE_BYTES = 100 * 10**6
MAX_UNPACKED_BYTES = 200 * 10**6
MAX_ROWS = 100_000
MAX_COLUMNS = 200
MAX_OPTIONS = 26
"""One for each letter."""
MAX_TEXT = 100_000
"""Characters in a cell that a model sees."""
MAX_NAME = 200
"""Characters in an id, a cluster or a category."""
MAX_CATEGORIES = 200
"""Each has a figure in every cell."""
MAX_EXAMPLES = 5

_CURE = "Split it into several suites."


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"the file has {size:,} bytes, and the limit is {MAX_FILE_BYTES / 1e6:g} MB. {_CURE}"
        )


def check_unpacked_size(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"the workbook unpacks to {size:,} bytes, and the limit is "
            f"{MAX_UNPACKED_BYTES / 1e6:g} MB. Save the sheet as CSV."
        )


def check_rows(rows: int, columns: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"the file has more than {MAX_ROWS:,} rows, which is the limit. {_CURE}")
    if columns > MAX_COLUMNS:
        raise InputError(
            f"the file has more than {MAX_COLUMNS} columns, which is the limit. "
            "Remove those that the suite doesn't use."
        )
