"""A suite in JSON Lines: one object an item."""

import json
from collections.abc import Iterable

from safetyrepro.errors import InputError
from safetyrepro.store.tables.json_lines import parse_record, without_repeated_keys
from safetyrepro.suites.columns import choose_columns
from safetyrepro.suites.entry import SuiteEntry
from safetyrepro.suites.limits import check_columns, check_rows
from safetyrepro.suites.rows import Header, NotText, SuiteRow, Table

# A number stays as it was written, and pandas writes NaN for a blank.
_DECODER = json.JSONDecoder(
    object_pairs_hook=without_repeated_keys,
    parse_int=str,
    parse_float=str,
    parse_constant=lambda name: None if name == "NaN" else name,
)


def read_json_lines(lines: Iterable[str], entry: SuiteEntry, file: str) -> Table:
    headings: dict[str, str] = {}
    records: list[tuple[int, dict[str, str]]] = []
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        record = parse_record(_DECODER, line.strip(), number)
        cells = {}
        for key, value in record.items():
            name = key.strip().casefold()
            if name in cells:
                raise InputError(
                    f"line {number}: two keys differ only in case or spaces. Rename one."
                )
            headings.setdefault(name, key)
            cells[name] = _cell(value)
        records.append((number, cells))
        check_rows(len(records))
        check_columns(len(headings))
    if not records:
        raise InputError("the file is empty. Write one JSON object a line.")
    header = Header(list(headings.values()), choose_columns(list(headings.values()), entry))
    return Table(
        [
            SuiteRow(file, f"line {number}", header, [cells.get(name, "") for name in headings])
            for number, cells in records
        ]
    )


def _cell(value: object) -> str:
    if isinstance(value, list | dict):
        return NotText.because(json.dumps(value), "holds a list or an object. Give it plain text.")
    return "" if value is None else str(value)
