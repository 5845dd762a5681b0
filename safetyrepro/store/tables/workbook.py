"""Excel workbooks: the choice of a sheet, and its table as the text that a CSV file would hold."""

import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import pandas as pd
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import get_column_letter

from safetyrepro.analysis.table.layout import Layout
from safetyrepro.analysis.table.limits import check_unpacked_size
from safetyrepro.analysis.table.numerals import is_number
from safetyrepro.analysis.table.values import SHEET_ROW_INDEX
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.store.tables.grid import Row, choose_header, gather, top_rows
from safetyrepro.store.tables.header import filled, find_header
from safetyrepro.store.tables.sheet import Sheet, Survey, sheets_of

_OLD_OR_ENCRYPTED = b"\xd0\xcf\x11\xe0"
# What openpyxl lets through from a damaged file. lxml's errors are SyntaxErrors too.
_DAMAGE = (BadZipFile, zlib.error, EOFError, ParseError, SyntaxError, LookupError, TypeError)


def read_workbook(path: Path, layout: Layout) -> pd.DataFrame:
    with opened_sheets(path, check_unpacked_size) as sheets:
        sheet = _choose_sheet(sheets, layout)
        with located(f'sheet "{sheet.name}"'):
            return _read_sheet(sheet, layout)


@contextmanager
def opened_sheets(path: Path, check_size: Callable[[int], None]) -> Iterator[list[Sheet]]:
    """Damage that shows within the block is an `InputError`. The size is that once unpacked."""
    with path.open("rb") as file, warnings.catch_warnings():
        # It warns of styles and extensions that it would lose on saving.
        warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
        if file.read(4) == _OLD_OR_ENCRYPTED:
            raise InputError(
                "an old .xls workbook, or one with a password. Save it as a plain .xlsx or CSV."
            )
        try:
            yield _open(file, check_size)
        except InputError:
            raise
        except (*_DAMAGE, ValueError) as error:
            raise InputError(
                f"not a readable Excel workbook ({error}). Save it again as .xlsx or CSV."
            ) from None


def _open(file: BinaryIO, check_size: Callable[[int], None]) -> list[Sheet]:
    with ZipFile(file) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
    reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
    reader.read()
    return sheets_of(reader)


def sheet_named(name: str, sheets: Sequence[Sheet]) -> Sheet:
    for sheet in sheets:
        if sheet.name.strip().lower() == name.strip().lower():
            return sheet
    raise unknown_name("sheet", name, [sheet.name for sheet in sheets])


def _choose_sheet(sheets: Sequence[Sheet], layout: Layout) -> Sheet:
    if layout.sheet is not None:
        return sheet_named(layout.sheet, sheets)
    tops = [
        (sheet, [row for _, row in top_rows(sheet.rows())]) for sheet in sheets if sheet.visible
    ]
    used = [sheet for sheet, rows in tops if rows]
    tables = [sheet for sheet, rows in tops if _holds_a_table(rows, layout)]
    if not used:
        raise InputError("the workbook is empty. It needs a header and a row for each score.")
    if len(tables or used) == 1:
        return (tables or used)[0]
    names = ", ".join(f'"{sheet.name}"' for sheet in tables or used)
    cause = "several sheets hold a table" if tables else "no sheet has the columns of a table"
    raise InputError(f"{cause}: {names}. Choose one with --sheet NAME.")


def _holds_a_table(rows: Sequence[Sequence[str]], layout: Layout) -> bool:
    header = find_header(rows, layout)
    if header is None or not layout.wide:
        return header is not None
    return any(is_number(text) for row in rows[header + 1 :] for text in row)


def _read_sheet(sheet: Sheet, layout: Layout) -> pd.DataFrame:
    survey = sheet.survey()
    start, headings = choose_header(top_rows(survey.fill_merged(sheet.rows())), layout, "row")
    survey.refuse_faults(start)
    rows = _checked(survey.fill_merged(sheet.rows()), survey, start, headings, layout)
    return gather(rows, headings, layout, SHEET_ROW_INDEX)


def _checked(
    rows: Iterable[Row], survey: Survey, start: int, headings: Sequence[str], layout: Layout
) -> Iterator[Row]:
    """The rows below the header. Merged cells may label several rows, but not score them."""
    names = layout.names(headings)
    merged_in = survey.merged_by_row()
    for number, fields in rows:
        for area in merged_in.get(number, []) if number >= start else []:
            at = area.left - 1
            text = fields[at] if at < len(fields) else ""
            if area.right > area.left:
                # Across a row that has nothing else, it is a note.
                wrong = bool(text.strip()) and (len(filled(fields)) > 1 or is_number(text))
            else:
                wrong = at < len(names) and layout.may_hold_scores(names[at]) and is_number(text)
            if wrong:
                raise InputError(
                    f"cells {get_column_letter(area.left)}{area.top}:"
                    f"{get_column_letter(area.right)}{area.bottom} are merged. "
                    "Unmerge them, and give each its own value."
                )
        if number > start:
            yield number, fields
