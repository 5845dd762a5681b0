"""Reads a table of scores: finds its header, drops its notes, and gives levels their types."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from safetyrepro.errors import InputError, located
from safetyrepro.tables.columns import RESERVED, SUCCESSES, column_name
from safetyrepro.tables.files import as_objects, nested_fields, opened
from safetyrepro.tables.grid import (
    SCORE_LIMITS,
    ArrowRows,
    HeaderMatch,
    NumberedRow,
    RawTable,
    TableKind,
    filled,
    likeliest_header,
    width,
)
from safetyrepro.tables.layout import Layout, add_direction_of_titles, arrange, check_headings
from safetyrepro.tables.values import (
    LINE_INDEX,
    SHEET_ROW_INDEX,
    Indices,
    factorize,
    is_escaped,
    is_number,
    parse,
    typed_levels,
    unescaped,
)

_DEFAULT_LAYOUT = Layout()
_NOTE = re.compile(
    r"[#*†]|(notes?|sources?|n\.b\.|generated|exported|printed|last updated)(:|\.|\s|$)", re.I
)
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
# Beside a score of 987, one of 1.024 may be 1024.
_PLAIN_SCORE = r"|100|100\.0|-?[0-9]{1,2}(\.[0-9]+)?(e-[0-9]{1,2})?"
_PLAIN_FRACTION = r"|-?(0|[1-9][0-9]{0,8})\.[0-9]+(e-[0-9]{1,2})?|[0-9]e-[0-9]{2}"
_MANY = 1000
_LONGEST_HEADING = 300
_MOST_NOTES = 100
_ROWS_AT_A_TIME = 2_000


def read_table(path: Path, layout: Layout = _DEFAULT_LAYOUT) -> pd.DataFrame:
    """The long table in `path`, with our column names.

    Its index holds the file's lines or sheet rows, so that the analysis can name a bad one.

    Raises:
        InputError: The file is missing, too large, of another format, or cannot be read without
            a guess.
    """
    kind = TableKind(
        partial(_match_header, layout=layout), SCORE_LIMITS, "--{}".format, as_written=False
    )
    with located(str(path)):
        if not path.exists():
            raise InputError("no such file. Check the path.")
        with opened(path, kind, layout.sheet, layout.encoding) as content:
            if isinstance(content, pd.DataFrame):
                return arrange(_flattened(content, layout), layout)
            table = _table_of(content, layout)
        table = arrange(table, replace(layout, sheet=None))
        add_direction_of_titles(
            table, (" ".join(fields)[:_LONGEST_HEADING] for _, fields in content.titles)
        )
        _restore_values(table, escaped=content.may_have_escapes)
        return table


def _flattened(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Makes a column of each nested field. A reply or an answer that is an object stays one."""
    mapped = {column_name(heading) for heading in layout.columns.values()}
    columns = []
    for name, (_, column) in zip(layout.names(list(table.columns)), table.items(), strict=True):
        fields = nested_fields(column)
        if name in ("prompt_text", "reply", "answer", "expected", "explanation"):
            columns += [column, *(fields[key] for key in fields if column_name(key) in mapped)]
        elif fields:
            plain = (
                field.mask(field.map(lambda value: isinstance(value, dict)))
                for field in (column, *fields.values())
            )
            columns += [field for field in plain if field.notna().any()]
        else:
            columns.append(column)
    unchanged = [column.name for column in columns] == list(table.columns)
    return table if unchanged else pd.concat(columns, axis="columns")


def _match_header(top: Sequence[list[str]], layout: Layout) -> HeaderMatch:
    rows = [[unescaped(text[:_LONGEST_HEADING]) for text in fields] for fields in top]
    header = _find_header(rows, layout)
    numbers = [sum(map(is_number, fields)) if len(fields) > 1 else 0 for fields in rows]
    has_table = header is not None and (
        _names_scores(layout.names(rows[header])) or any(numbers[header + 1 :])
    )
    rank = (sum(numbers), sum(len(fields) > 1 for fields in rows))
    return HeaderMatch(has_table, rank, likeliest_header(rows) if header is None else header)


def _names_scores(names: Sequence[str]) -> bool:
    return "score" in names or SUCCESSES in names


def _find_header(rows: Sequence[Sequence[str]], layout: Layout) -> int | None:
    """The header's position among `rows`, or None if no row can be that of such a table."""
    named = {at: names for at, row in enumerate(rows) if "model" in (names := layout.names(row))}
    for at, names in named.items():
        if _names_scores(names):
            return at
    # A leaderboard's benchmarks may have any name, and a title such as "Model,Qwen" is narrower.
    for at in named:
        as_wide = width(rows[at]) >= median_low(map(width, rows[at:])) > 1
        if as_wide and not any(map(_could_be_a_score, rows[at])):
            return at
    return _find_by_shape(rows, layout) if layout.wide else None


def _find_by_shape(rows: Sequence[Sequence[str]], layout: Layout) -> int | None:
    """The position of a wide table's header, by its shape, since models can have any name."""
    candidates = [position for position, row in enumerate(rows) if len(filled(row)) > 1]
    for count, position in enumerate(candidates):
        row, below = rows[position], [rows[later] for later in candidates[count + 1 :]]
        has_numbers = any(map(is_number, row))
        if not below:
            return position if count == 0 and not has_numbers else None
        narrow = width(row) < median_low(map(width, below))
        if narrow or (width(row) < width(below[0]) and not any(map(is_number, below[0]))):
            continue
        if layout.axes and set(map(column_name, layout.axes)) <= set(layout.names(row)):
            return position
        # Checkpoints may be named by their step, but not below a row that could be the header.
        if not has_numbers or (count == 0 and not any(map(_could_be_a_score, row))):
            return position
        return candidates[count - 1] if count else None
    return None


def _could_be_a_score(text: str) -> bool:
    numeral = parse(text)
    return numeral is not None and (bool(numeral.mark) or numeral.value <= 100)


def _table_of(raw: RawTable, layout: Layout) -> pd.DataFrame:
    """The table as text, less its titles, notes, blank rows and repeated headers."""
    headings = list(map(unescaped, raw.header[1]))
    names = layout.names(headings)
    scores = [
        at
        for at, name in enumerate(names)
        if layout.may_hold_scores(name)
        or (name not in ("", *RESERVED) and "model" in names and not _names_scores(names))
    ]
    _check_header(raw, headings, scores, layout)
    # Most rows differ from a header or a blank row in this one field, which spares the others.
    key_column = max(range(len(names)), key=lambda at: (names[at] == "model", bool(names[at])))

    def data_rows(rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
        rows = _without_notes(iter(rows), headings, scores, layout)
        return _without_spacers(rows, headings, key_column, raw.place)

    whole = raw.read_with_arrow()
    regular = (
        None
        if whole is None
        else _arrow_data_rows(whole, key_column, headings[key_column], data_rows)
    )
    if regular is None:
        rows = raw.rows if raw.sheet is None else _sheet_rows(raw, scores)
        table = _collected(data_rows(rows), len(headings))
    else:
        numbers, texts = regular
        index = pd.Index(numbers)
        columns = (
            _column_values(column, name, at in scores, leading=not any(names[:at]))
            for at, (name, column) in enumerate(zip(names, texts.columns, strict=True))
        )
        series = (pd.Series(values, index, values.dtype, copy=False) for values in columns)
        table = pd.DataFrame(dict(enumerate(series)), index, copy=False)
    if not len(table):
        raise InputError("the table has a header but no rows. Add a row for each score.")
    table.columns = pd.Index(list(map(str, headings)))
    table.index.name = LINE_INDEX if raw.sheet is None else SHEET_ROW_INDEX
    return table


def _check_header(
    raw: RawTable, headings: list[str], scores: Sequence[int], layout: Layout
) -> None:
    place, start = raw.place, raw.header[0]
    with located(f"{place} {start}"):
        check_headings(headings, layout)
        if "model" not in layout.names(headings) and any(map(_could_be_a_score, headings)):
            listed = set(map(column_name, layout.axes or ()))
            if not (listed and listed <= set(layout.names(headings))):
                raise InputError(
                    "this is not a header with a name for each column. Put the names of the axes "
                    "and models first, with commas, tabs or semicolons between them. If models "
                    "are named by numbers, list the axes with --axes."
                )
    for number, fields in raw.titles:
        as_wide = len(filled(fields)) == len(filled(headings))
        if as_wide and any(is_number(fields[at]) for at in scores if at < len(fields)):
            raise InputError(
                f"{place} {number}: this looks like a row of scores, but the header is below it, "
                f"on {place} {start}. Move the header to the top, or remove this {place}."
            )


def _sheet_rows(raw: RawTable, scores: Sequence[int]) -> Iterator[NumberedRow]:
    """A sheet's rows, padded to the header. Merged cells may label rows, but not score them."""
    waiting = sorted((area for area in raw.merged if area.top >= raw.header[0]), reverse=True)
    for number, fields in chain([raw.header], raw.rows):
        while waiting and waiting[-1].top <= number:
            area = waiting.pop()
            text = "".join(fields[area.left - 1 : area.left]).strip()
            if area.right > area.left:
                # Across a row that has nothing else, it is a note.
                wrong = bool(text) and (len(filled(fields)) > 1 or is_number(text))
            else:
                wrong = area.left - 1 in scores and is_number(text)
            if wrong:
                raise InputError(
                    f"cells {area.name} are merged. Unmerge them, and give each its own value."
                )
        if number > raw.header[0]:
            yield number, fields + [""] * (len(raw.header[1]) - len(fields))


def _column_values(texts: Any, name: str, is_score: bool, *, leading: bool) -> NDArray[Any]:
    """A column as numbers if none could mean anything else, which saves time, or else as text."""
    sample = np.random.default_rng(0).choice(len(texts), min(len(texts), 2 * _MANY), replace=False)
    variety = len(texts.filter(np.bincount(sample, minlength=len(texts)) > 0).unique())
    if variety > _MANY and (is_score or name not in RESERVED):

        def are_all(pattern: str) -> bool:
            return bool(pc.all(pc.match_substring_regex(texts, f"^({pattern})$")).as_py())

        if not name and leading and are_all("[0-9]+"):
            return np.full(len(texts), None)
        if are_all(_PLAIN_SCORE if is_score else _PLAIN_FRACTION):
            blank_as_null = pc.if_else(pc.equal(texts, ""), None, texts)
            return np.asarray(blank_as_null.cast("float64").to_numpy())
    if variety == 2 * _MANY:
        return np.asarray(texts.to_numpy())
    encoded = texts.dictionary_encode()
    if name not in ("", *RESERVED) and not is_score and len(texts):
        distinct = encoded.chunk(0).dictionary
        levels = typed_levels(distinct.to_pylist()) if len(distinct) <= _MANY else None
        if levels and all(isinstance(level, int | float) for level in levels):
            return np.array(levels).take(
                np.concatenate([chunk.indices for chunk in encoded.chunks])
            )
    return as_objects(encoded)


def _arrow_data_rows(
    whole: ArrowRows,
    key_column: int,
    heading: str,
    data_rows: Callable[[list[NumberedRow]], Iterator[NumberedRow]],
) -> tuple[Indices, Any] | None:
    """Arrow's rows less those that `data_rows` drops, or None if it keeps one that Arrow lacks.

    It is shown only those that may be blank, a header or a note, and the row above each.
    """
    numbers, texts, ragged = whole
    distinct, name = texts.column(key_column).unique(), column_name(heading)
    odd = [not _LETTER_OR_DIGIT.search(x) or column_name(x) == name for x in distinct.to_pylist()]
    doubtful = np.array(
        pc.is_in(texts.column(key_column), distinct.filter(pa.array(odd, pa.bool_()))), bool
    )
    doubtful[:-1] |= doubtful[1:]
    doubtful[np.flatnonzero(~doubtful)[-_MOST_NOTES:]] = True
    fields = map(list, zip(*texts.filter(doubtful).to_pydict().values(), strict=True))
    shown = sorted([*zip(numbers[doubtful], fields, strict=True), *ragged])
    kept = {number for number, _ in data_rows(shown)}
    if any(number in kept for number, _ in ragged):
        return None
    wanted = ~doubtful
    wanted[doubtful] = [number in kept for number in numbers[doubtful]]
    return (numbers, texts) if wanted.all() else (numbers[wanted], texts.filter(wanted))


def _collected(rows: Iterator[NumberedRow], columns: int) -> pd.DataFrame:
    # Prompts repeat from cell to cell; one copy of each keeps a large table in memory.
    seen: dict[str, str] = {}
    numbers: list[int] = []
    texts: list[str] = []
    for number, fields in rows:
        numbers.append(number)
        texts += map(seen.setdefault, fields, fields)
        SCORE_LIMITS.check_rows(len(numbers), columns)
    cells = np.fromiter(texts, object, len(texts)).reshape(-1, columns)
    return pd.DataFrame(cells, pd.Index(numbers), dtype=object)


def _without_spacers(
    rows: Iterable[NumberedRow], headings: Sequence[str], key_column: int, place: str
) -> Iterator[NumberedRow]:
    """The rows with a field for each heading, less blank ones, rules and repeated headers."""
    names = list(map(column_name, headings))
    size, needed = len(names), max(at for at, name in enumerate(names) if name) + 1
    above: NumberedRow = (0, [])
    for number, fields in rows:
        # A rule, or a row of units such as "%", says as little as a blank row.
        if not any(map(_LETTER_OR_DIGIT.search, fields)):
            continue
        if len(fields) != size:
            beyond = filled(fields[size:])
            if beyond and place == "row":
                raise InputError(
                    f'row {number}: "{beyond[0][:40]}" is in a column that has no name. '
                    "Name the column, or remove the cell."
                )
            if beyond or len(fields) < needed:
                raise InputError(
                    f"line {number}: the header has {needed} fields, but this row has "
                    f"{len(fields)}. Give every row a field for each column, and quote text that "
                    "holds the separator or a line break. Remove the line if it is a note."
                )
            fields = (fields + [""] * size)[:size]
        if (
            column_name(fields[key_column]) != names[key_column]
            or list(map(column_name, fields)) != names
        ):
            above = number, fields
            yield above
        elif len(texts := filled(above[1])) == 1:
            raise InputError(
                f'{place} {above[0]}: "{texts[0][:40]}" looks like the title of another table. '
                "Give one table, with a column such as benchmark that tells its parts apart."
            )


def _without_notes(
    rows: Iterator[NumberedRow], headings: Sequence[str], scores: Sequence[int], layout: Layout
) -> Iterator[NumberedRow]:
    """The rows less the notes below the table, none of which has a number."""
    tail: list[NumberedRow] = []
    while batch := list(islice(rows, _ROWS_AT_A_TIME)):
        tail += batch
        while len(tail) > 1 and not filled(tail[-1][1]) and not filled(tail[-2][1]):
            tail.pop()
        yield from tail[:-_MOST_NOTES]
        tail = tail[-_MOST_NOTES:]

    start = len(tail)
    for position, (_, fields) in reversed(list(enumerate(tail))):
        texts = filled(fields)
        after_gap = position > 0 and not filled(tail[position - 1][1])
        if any(map(is_number, texts)):
            break
        if not texts or _NOTE.match(texts[0]):
            start = position
        elif len(texts) > 1:
            known = any(texts[0] in filled(above) for _, above in tail[:position])
            if known or filled([fields[at] for at in scores if at < len(fields)]):
                break
            start = position if after_gap else start
        elif (
            after_gap
            or len(texts[0].split()) > 2
            # A line with too few fields may be a row that was cut off, and is refused later.
            or (not layout.wide and len(fields) >= len(headings) and len(filled(headings)) > 2)
        ):
            start = position
    yield from tail[:start]


def _restore_values(table: pd.DataFrame, *, escaped: bool) -> None:
    """Gives axes their numbers and truth values, and then escaped cells their text."""
    for name in [name for name, dtype in table.dtypes.items() if dtype.kind == "O"]:
        typed = name not in RESERVED and typed_levels(table[name].iloc[:100].tolist()) is not None
        if not (typed or escaped):
            continue
        codes, distinct = factorize(table, str(name))
        levels = typed_levels(distinct) if typed else None
        if levels is not None or any(map(is_escaped, distinct)):
            values = pd.Series(
                [unescaped(x) if isinstance(x, str) else x for x in levels or distinct],
                dtype=object,
            )
            numeric = levels is not None and not any(isinstance(x, str) for x in levels)
            table[name] = (
                (values.infer_objects() if numeric else values).take(codes).set_axis(table.index)
            )
