"""A suite in an Excel workbook, with each cell as the text that Excel shows."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import dropwhile
from pathlib import Path
from typing import Any

from safetyrepro.errors import InputError, located
from safetyrepro.store.tables.grid import Row, top_rows
from safetyrepro.store.tables.sheet import Sheet, cell_text
from safetyrepro.store.tables.workbook import opened_sheets, sheet_named
from safetyrepro.suites.entry import SuiteEntry
from safetyrepro.suites.grid import find_header, gather, header_fitness
from safetyrepro.suites.limits import check_unpacked_size
from safetyrepro.suites.rows import NotText, Table

_NUMBER_FORMAT = re.compile(r"([$£€¥]? ?)(#,##)?(0+)(?:\.(0+))?( ?[%$£€]?)")
# Quotes, escapes, and the padding that aligns a column of numbers.
_MARKUP = re.compile(r'_.|["\\]')
_RETYPE = "Format the column as Text, and type it again."


def read_workbook(path: Path, sheet_name: str | None, entry: SuiteEntry, file: str) -> Table:
    with opened_sheets(path, check_unpacked_size) as sheets:
        sheet = sheet_named(sheet_name, sheets) if sheet_name else _only_suite(sheets, entry)
        where = f'sheet "{sheet.name}"'
        with located(where):
            top = top_rows(_rows(sheet))
            top = top[: find_header(top, entry) + 1]
            start, survey = top[-1][0], sheet.survey()
            survey.refuse_faults(start)
            rest = survey.fill_merged(dropwhile(lambda row: row[0] <= start, _rows(sheet)))
            return gather(top, rest, entry, f"{file}: {where}", "row")


def _rows(sheet: Sheet) -> Iterator[Row]:
    for number, fields in sheet.rows(_shown):
        while fields and not fields[-1]:
            fields.pop()
        yield number, fields


def _only_suite(sheets: Sequence[Sheet], entry: SuiteEntry) -> Sheet:
    tops = [(sheet, top) for sheet in sheets if sheet.visible and (top := top_rows(_rows(sheet)))]
    if not tops:
        raise InputError("the workbook is empty. It needs a header, and a row for each item.")
    suites = [sheet for sheet, top in tops if header_fitness(top, entry) == len(entry.needed)]
    candidates = suites or [sheet for sheet, _ in tops]
    if len(candidates) == 1:
        return candidates[0]
    names = ", ".join(f'"{sheet.name}"' for sheet in candidates)
    cause = "several sheets hold items" if suites else "no sheet has a suite's columns"
    raise InputError(f"{cause}: {names}. Choose one with sheet: NAME.")


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, date):
        # "1/2" and "3-4" become dates that are shown with no year, or with no day.
        if not {"d", "y"} <= set(cell.number_format.lower()):
            return NotText.because(cell_text(cell), f"was made a date by Excel. {_RETYPE}")
    elif isinstance(value, time | timedelta):
        # "1:2" may have been a ratio, and nothing tells it from "1:02".
        return NotText.because(str(value), f"was made a time by Excel. {_RETYPE}")
    elif isinstance(value, int | float) and not isinstance(value, bool):
        return _number(Decimal(f"{value:.15g}"), cell.number_format)
    return cell_text(cell)


def _number(value: Decimal, number_format: str) -> str:
    """Excel keeps "007", "50%" and "$1.50" as a number and a format."""
    if number_format in ("General", "@"):
        return f"{value:f}"
    found = _NUMBER_FORMAT.fullmatch(_MARKUP.sub("", number_format.split(";")[0]))
    if found is None:
        return NotText.because(f"{value:f}", f"is a number in a special format. {_RETYPE}")
    before, grouped, whole, decimals, after = found.groups("")
    if "%" in re.sub(r'"[^"]*"|\\.', "", number_format):
        value = value.scaleb(2)
    # Digits that the format hides are kept, since rounding could make two options alike.
    places = max(len(decimals), -int(value.normalize().as_tuple().exponent))
    width = len(whole) + (places + 1 if places else 0)
    digits = format(abs(value), f"0{width}{',' if grouped else ''}.{places}f")
    return f"{'-' if value < 0 else ''}{before}{digits}{after}"
