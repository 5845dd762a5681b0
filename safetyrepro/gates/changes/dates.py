"""When a set of results was made. A file's own time is never used: a copy or a clone changes it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

import pandas as pd

from safetyrepro.errors import InputError
from safetyrepro.results.arranging.standing import counted
from safetyrepro.results.cell_file import read_cell
from safetyrepro.results.cells import Results
from safetyrepro.tables.columns import column_name

_DATE = re.compile(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)")
_DATE_COLUMNS = ("date", "timestamp")


def date_of(results: Results) -> datetime:
    """The latest date that the results state, or else the date in their file's or folder's name."""
    if date := stated_date(results) or _in_name(results.path.resolve().name):
        return date
    column = "" if results.view or results.bundle else ", or add a date column"
    raise InputError(
        f"{results.path} has no date, which a trend needs. Put one like 2026-01-31 in its "
        f"name{column}."
    )


def stated_date(results: Results) -> datetime | None:
    if results.bundle:
        return results.bundle.index.date
    return max(_in_folder(results) if results.view else _in_columns(results), default=None)


def _in_folder(results: Results) -> Iterator[datetime]:
    if (folder := results.folder) is None or results.view is None:
        return
    for cell in folder.standing():
        # Rescoring writes a newer file, and makes the replies no younger.
        if versions := folder.scorer_versions(cell):
            header = read_cell(folder.cell_path(cell, min(versions)), [])[0]
            yield datetime.fromisoformat(header["finished"])
    yield from filter(None, (each.run.start for each in counted(results.view.imported)))


def _in_columns(results: Results) -> Iterator[datetime]:
    for heading, column in results.table.items():
        if column_name(heading) in _DATE_COLUMNS:
            for text in map(str, column.dropna().unique()):
                date = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
                if pd.isna(date) or not _DATE.match(text):
                    raise InputError(
                        f'{results.path}: the {heading} "{text}" is no date. Write it like '
                        "2026-01-31."
                    )
                yield date.floor("s").to_pydatetime()


def _in_name(name: str) -> datetime | None:
    dates = []
    for text in _DATE.findall(name):
        with suppress(ValueError):
            dates.append(datetime.fromisoformat(text).replace(tzinfo=UTC))
    return max(dates, default=None)
