"""One sheet's cells as text, and what openpyxl's read-only mode does not tell about them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from typing import Any, NamedTuple
from zipfile import ZipFile

from defusedxml.ElementTree import iterparse  # type: ignore[import-untyped]
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import get_column_letter
from openpyxl.utils.cell import coordinate_to_tuple

from safetyrepro.analysis.table.numerals import ShownAsPercent
from safetyrepro.errors import InputError
from safetyrepro.store.tables.grid import Row

_LITERAL = re.compile(r'"[^"]*"|\\.')
_NOT_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")


class Area(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int


class Fault(NamedTuple):
    row: int
    message: str


@dataclass(frozen=True)
class Survey:
    merged: Sequence[Area]
    faults: Sequence[Fault]
    """Error values, and formulas that have no value."""

    def refuse_faults(self, first_row: int) -> None:
        for fault in self.faults:
            if fault.row >= first_row:
                raise InputError(fault.message)

    def merged_by_row(self) -> dict[int, list[Area]]:
        """By their first row."""
        areas: dict[int, list[Area]] = {}
        for area in self.merged:
            areas.setdefault(area.top, []).append(area)
        return areas

    def fill_merged(self, rows: Iterable[Row]) -> Iterator[Row]:
        """`rows`, with the text of a cell that is merged downwards in each row that it covers."""
        starting = self.merged_by_row()
        running: list[tuple[Area, str]] = []
        for number, fields in rows:
            running = [(area, text) for area, text in running if area.bottom >= number]
            for area, text in running:
                fields.extend([""] * (area.left - len(fields)))
                fields[area.left - 1] = text
            for area in starting.get(number, []):
                if area.left == area.right <= len(fields):
                    running.append((area, fields[area.left - 1]))
            yield number, fields


@dataclass(frozen=True)
class Sheet:
    name: str
    visible: bool
    worksheet: Any
    archive: ZipFile
    member: str
    calculated: bool
    """False if the program that wrote it left its formulas for Excel to work out."""

    def rows(self, text_of: Callable[[Any], str] | None = None) -> Iterator[Row]:
        # Some programs declare a smaller range than they fill.
        self.worksheet.reset_dimensions()
        for number, cells in enumerate(self.worksheet.iter_rows(), start=1):
            yield number, list(map(text_of or cell_text, cells))

    def survey(self) -> Survey:
        merged, faults, number = [], [], 0
        with self.archive.open(self.member) as source:
            for _, element in iterparse(source):
                if element.tag.endswith("}row"):
                    number = int(element.get("r", number + 1))
                    for column, cell in enumerate(element, start=1):
                        if problem := self._problem(cell):
                            name = cell.get("r") or f"{get_column_letter(column)}{number}"
                            faults.append(Fault(number, f"cell {name} {problem}"))
                            break
                    element.clear()
                elif element.tag.endswith("}mergeCell"):
                    first, _, last = element.attrib["ref"].partition(":")
                    corners = (*coordinate_to_tuple(first), *coordinate_to_tuple(last or first))
                    merged.append(Area(*corners))
        return Survey(merged, faults)

    def _problem(self, cell: Any) -> str | None:
        if cell.get("t") == "e":
            return f"holds the error {cell.findtext('{*}v')}. Correct it, or leave it blank."
        if len(cell) == 0 or not cell[0].tag.endswith("}f"):
            return None
        value = cell.findtext("{*}v")
        # XlsxWriter saves 0 as the value of every formula.
        if (value == "0" and not self.calculated) or (not value and cell.get("t") != "str"):
            return "has a formula with no saved value. Open the workbook in Excel and save it."
        return None


def sheets_of(reader: ExcelReader) -> list[Sheet]:
    parser: Any = reader.parser
    calculated = not _NOT_CALCULATED.search(reader.archive.read(parser.workbook_part_name))
    members = {sheet.name: relation.target for sheet, relation in parser.find_sheets()}
    return [
        Sheet(
            name=each.title,
            visible=each.sheet_state == "visible",
            worksheet=each,
            archive=reader.archive,
            member=members[each.title],
            calculated=calculated,
        )
        for each in reader.wb.worksheets
    ]


def cell_text(cell: Any) -> str:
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
