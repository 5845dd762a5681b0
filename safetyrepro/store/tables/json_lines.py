"""JSON Lines: one flat object a line."""

import json
from functools import cache
from pathlib import Path

import pandas as pd

from safetyrepro.analysis.table.columns import column_name
from safetyrepro.analysis.table.limits import check_rows, most_rows
from safetyrepro.analysis.table.values import LINE_INDEX
from safetyrepro.errors import InputError
from safetyrepro.store.tables.lines import check_line_count, read_lines

_CURE = "Write one whole JSON object a line."


def read_json_lines(path: Path) -> pd.DataFrame:
    check_line_count(path, 1, quoted=False)
    decoder = json.JSONDecoder(object_pairs_hook=without_repeated_keys)
    name_of = cache(column_name)
    numbers: list[int] = []
    headings: dict[str, str] = {}
    columns: dict[str, list[object]] = {}
    # Prompts repeat from cell to cell; one copy of each keeps a large table in memory.
    seen: dict[str, str] = {}
    for number, line in enumerate(read_lines(path), start=1):
        if not (text := line.lstrip("\ufeff").strip()):
            continue
        row = len(numbers)
        record = parse_record(decoder, text, number)
        for key, value in record.items():
            name = name_of(key)
            if name not in columns:
                check_rows(row + 1, len(columns) + 1)
                headings[name], columns[name] = key, []
            column = columns[name]
            if len(column) != row:
                if len(column) > row:
                    raise InputError(
                        f"line {number}: two keys differ only in case or spaces. Rename one."
                    )
                column.extend([None] * (row - len(column)))
            column.append(seen.setdefault(value, value) if isinstance(value, str) else value)
        numbers.append(number)
        if row >= most_rows(len(columns)):
            check_rows(row + 1, len(columns))
    if not numbers:
        raise InputError("the file is empty. Write one JSON object a line.")
    index = pd.Index(numbers, name=LINE_INDEX)
    table = {}
    for name, heading in headings.items():
        values = columns.pop(name)
        values.extend([None] * (len(index) - len(values)))
        table[heading] = pd.Series(values, index, dtype=object)
    return pd.DataFrame(table, index, copy=False)


def without_repeated_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        raise InputError(f'the key "{max(keys, key=keys.count)}" is there twice. Remove one.')
    return record


def parse_record(decoder: json.JSONDecoder, text: str, number: int) -> dict[str, object]:
    try:
        record = decoder.decode(text)
    except InputError as error:
        raise InputError(f"line {number}: {error}") from None
    except (ValueError, RecursionError) as error:
        reason = error.msg if isinstance(error, json.JSONDecodeError) else "too large a value"
        raise InputError(f"line {number}: not JSON ({reason}). {_CURE}") from None
    if not isinstance(record, dict):
        raise InputError(f"line {number}: not a JSON object. {_CURE}")
    return record
