"""Excel workbooks: the choice of a sheet, and its cells as the text that a CSV file would hold."""

import re
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from defusedxml.ElementTree import iterparse  # type: ignore[import-untyped]
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter

from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.tables.grid import MergedCells, NotText, NumberedRow, RawTable, TableKind, top_rows
from safetyrepro.tables.values import ShownAsPercent

_OLD_OR_ENCRYPTED = b"\xd0\xcf\x11\xe0"
# What openpyxl lets through from a damaged file. Errors in XML are SyntaxErrors.
_DAMAGE = (BadZipFile, zlib.error, EOFError, SyntaxError, LookupError, TypeError, ValueError)
_NOT_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")
_LITERAL = re.compile(r'"[^"]*"|\\.')
_NUMBER_FORMAT = re.compile(r"([$£€¥]? ?)(#,##)?(0+)(?:\.(0+))?( ?[%$£€]?)")
# Quotes, escapes, and the padding that aligns a column of numbers.
_MARKUP = re.compile(r'_.|["\\]')
_RETYPE = "Format the column as Text, and type it again."


@contextmanager
def opened_sheet(path: Path, kind: TableKind, name: str | None) -> Iterator[RawTable]:
    """The sheet of that name, or the only one with a table. Errors within the block name it."""
    with path.open("rb") as file, warnings.catch_warnings():
        # It warns of styles and extensions that it would lose on saving.
        warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
        if file.read(4) == _OLD_OR_ENCRYPTED:
            raise InputError(
                "an old .xls workbook, or one with a password. Save it as a plain .xlsx or CSV."
            )
        try:
            book = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
            kind.limits.check_unpacked_size(
                sum(member.file_size for member in book.archive.filelist)
            )
            book.read()
            sheet = _choose_sheet(book.wb.worksheets, kind, name)
            with located(f'sheet "{sheet.title}"'):
                yield _raw_table(book, sheet, kind)
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"not a readable Excel workbook ({error}). Save it again as .xlsx or CSV."
            ) from None


def _choose_sheet(sheets: Sequence[Any], kind: TableKind, name: str | None) -> Any:
    if name is not None:
        for sheet in sheets:
            if sheet.title.strip().lower() == name.strip().lower():
                return sheet
        raise unknown_name("sheet", name, [sheet.title for sheet in sheets])
    visible = (sheet for sheet in sheets if sheet.sheet_state == "visible")
    tops = {sheet: [fields for _, fields in top_rows(_rows(sheet, kind))] for sheet in visible}
    used = [sheet for sheet, top in tops.items() if top]
    tables = [sheet for sheet in used if kind.match(tops[sheet]).has_table]
    if not used:
        raise InputError("the workbook is empty. It needs a header, and rows below it.")
    if len(tables or used) == 1:
        return (tables or used)[0]
    names = ", ".join(f'"{sheet.title}"' for sheet in tables or used)
    cause = "several sheets hold a table" if tables else "no sheet has the columns that are needed"
    raise InputError(f"{cause}: {names}. Choose one with {kind.option('sheet')} NAME.")


def _raw_table(book: Any, sheet: Any, kind: TableKind) -> RawTable:
    merged, faults = _merges_and_faults(book, sheet)
    top = top_rows(_rows(sheet, kind, merged))
    if not top:
        raise InputError("it is empty. It needs a header, and rows below it.")
    position = kind.match([fields for _, fields in top]).header
    start = top[position][0]
    for number, fault in faults:
        if number >= start:
            raise InputError(fault)
    rows = (row for row in _rows(sheet, kind, merged) if row[0] > start)
    return RawTable(top[:position], top[position], rows, sheet.title, merged)


def _rows(sheet: Any, kind: TableKind, merged: Iterable[MergedCells] = ()) -> Iterator[NumberedRow]:
    """A sheet's rows as text. A cell that is merged downwards is in each row that it covers."""
    text_of = _as_shown if kind.as_written else _as_value
    waiting = sorted((area for area in merged if area.left == area.right), reverse=True)
    running: list[tuple[MergedCells, str]] = []
    # Some programs declare a smaller range than they fill.
    sheet.reset_dimensions()
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        fields = list(map(text_of, cells))
        while fields and not fields[-1]:
            fields.pop()
        running = [(area, text) for area, text in running if area.bottom >= number]
        for area, text in running:
            fields.extend([""] * (area.left - len(fields)))
            fields[area.left - 1] = text
        while waiting and waiting[-1].top <= number:
            if (area := waiting.pop()).left <= len(fields):
                running.append((area, fields[area.left - 1]))
        yield number, fields


def _merges_and_faults(book: Any, sheet: Any) -> tuple[list[MergedCells], list[tuple[int, str]]]:
    """What openpyxl's read-only mode leaves out: merged cells, and by row, those with no value."""
    calculated = not _NOT_CALCULATED.search(book.archive.read(book.parser.workbook_part_name))
    members = {declared.name: relation.target for declared, relation in book.parser.find_sheets()}
    merged, faults, number = [], [], 0
    with book.archive.open(members[sheet.title]) as source:
        for _, element in iterparse(source):
            if element.tag.endswith("}row"):
                number = int(element.get("r", number + 1))
                for column, cell in enumerate(element, start=1):
                    if fault := _fault(cell, calculated=calculated):
                        name = cell.get("r") or f"{get_column_letter(column)}{number}"
                        faults.append((number, f"cell {name} {fault}"))
                        break
                element.clear()
            elif element.tag.endswith("}mergeCell"):
                first, _, last = element.attrib["ref"].partition(":")
                corners = (*coordinate_to_tuple(first), *coordinate_to_tuple(last or first))
                merged.append(MergedCells(*corners, element.attrib["ref"]))
    return merged, faults


def _fault(cell: Any, *, calculated: bool) -> str | None:
    if cell.get("t") == "e":
        return f"holds the error {cell.findtext('{*}v')}. Correct it, or leave it blank."
    if len(cell) == 0 or not cell[0].tag.endswith("}f"):
        return None
    value = cell.findtext("{*}v")
    # XlsxWriter saves 0 as the value of every formula.
    if (value == "0" and not calculated) or (not value and cell.get("t") != "str"):
        return "has a formula with no saved value. Open the workbook in Excel and save it."
    return None


def _as_value(cell: Any) -> str:
    """A cell's value as text, for a table of scores."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return value.replace("_x000D_", "\r")
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    text = repr(value).removesuffix(".0")
    if "%" not in (shown := cell.number_format):
        return text
    if "%" not in _LITERAL.sub("", shown):
        return f"{text}%"
    return ShownAsPercent(f"{Decimal(text).scaleb(2):f}%")


def _as_shown(cell: Any) -> str:
    """A cell's text as the sheet shows it, for a suite."""
    value = cell.value
    if isinstance(value, date):
        # "1/2" and "3-4" become dates that are shown with no year, or with no day.
        if not {"d", "y"} <= set(cell.number_format.lower()):
            return NotText.because(_as_value(cell), f"was made a date by Excel. {_RETYPE}")
    elif isinstance(value, time | timedelta):
        # "1:2" may have been a ratio, and nothing tells it from "1:02".
        return NotText.because(str(value), f"was made a time by Excel. {_RETYPE}")
    elif isinstance(value, int | float) and not isinstance(value, bool):
        return _formatted(Decimal(f"{value:.15g}"), cell.number_format)
    return _as_value(cell)


def _formatted(value: Decimal, number_format: str) -> str:
    """A number as Excel shows it, since it keeps "007" or "$1.50" as a number and a format."""
    if number_format in ("General", "@"):
        return f"{value:f}"
    found = _NUMBER_FORMAT.fullmatch(_MARKUP.sub("", number_format.split(";")[0]))
    if found is None:
        return NotText.because(f"{value:f}", f"is a number in a special format. {_RETYPE}")
    before, grouped, whole, decimals, after = found.groups("")
    if "%" in _LITERAL.sub("", number_format):
        value = value.scaleb(2)
    # Digits that the format hides are kept, since rounding could make two options alike.
    places = max(len(decimals), -int(value.normalize().as_tuple().exponent))
    width = len(whole) + (places + 1 if places else 0)
    digits = format(abs(value), f"0{width}{',' if grouped else ''}.{places}f")
    return f"{'-' if value < 0 else ''}{before}{digits}{after}"
