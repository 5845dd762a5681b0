"""From a path to a suite's rows, by way of the reader for its format."""

from pathlib import Path

from safetyrepro.errors import InputError, located
from safetyrepro.store.tables.reading import DELIMITED, JSON_LINES, WORKBOOKS
from safetyrepro.suites.decoding import suite_lines
from safetyrepro.suites.delimited import read_delimited
from safetyrepro.suites.entry import SuiteEntry
from safetyrepro.suites.json_lines import read_json_lines
from safetyrepro.suites.limits import check_file_size
from safetyrepro.suites.rows import Table


def read_file(base: Path, file: str, sheet: str | None, entry: SuiteEntry) -> Table:
    """Messages call it `file`, as the study does."""
    with located(file):
        try:
            return _read(path_of(base, file), file, sheet, entry)
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror or error}.") from None


def path_of(base: Path, file: str) -> Path:
    return base / (Path(file).expanduser() if file.startswith("~/") else file)


def _read(path: Path, file: str, sheet: str | None, entry: SuiteEntry) -> Table:
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"no such file as {path}. A path starts from the study file's folder.")
    if not path.is_file() or suffix not in DELIMITED + JSON_LINES + WORKBOOKS:
        raise InputError(
            "not a kind of file that a suite can be. Save it as .csv, .jsonl or .xlsx."
        )
    check_file_size(path.stat().st_size)
    if suffix in WORKBOOKS:
        # Importing openpyxl would slow down every other suite.
        from safetyrepro.suites.workbook import read_workbook

        return read_workbook(path, sheet, entry, file)
    if sheet is not None:
        raise InputError("only an Excel workbook has sheets. Remove the key sheet.")
    read = read_delimited if suffix in DELIMITED else read_json_lines
    return read(suite_lines(path, entry.encoding), entry, file)
