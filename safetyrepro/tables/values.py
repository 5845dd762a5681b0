"""A column's values, in a form that depends on neither its dtype nor its row order.

Numbers are read as people write them: with decimal commas, thousands separators and percent signs.
Text may hold the escapes that our own exports write.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from safetyrepro.errors import InputError
from safetyrepro.tables.columns import SUCCESSES, tidy
from safetyrepro.tables.configuration import Level, level_order
from safetyrepro.text import look_of

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

# An index of one of these names says where each row came from, and messages then give that place.
LINE_INDEX = "line"
SHEET_ROW_INDEX = "sheet row"
ROW_INDEX = "wide row"
POSITION_INDEX = "wide position"
COLUMN_INDEX = "wide column"
PLACE_INDEXES = (LINE_INDEX, SHEET_ROW_INDEX, ROW_INDEX, POSITION_INDEX, COLUMN_INDEX)

_COUNTS = ("n", SUCCESSES)

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "-", "--", "–", "—"}
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_SIGNS = str.maketrans("\u2212\u00a0\u2007\u2009\u202f\u2019\uff05", "-    '%")
_PLAIN = re.compile(r"([+-]?(?:\d+(?=[.,e]|$)|(?=[.,]\d)))(?:([.,])(\d*))?(?:e([+-]?\d{1,4}))?")
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([., '])\d{3}(?:\2\d{3})*)(?:(?!\2)([.,])(\d+))?")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_OTHER_MARK = {".": ",", ",": "."}
# Far beyond any score, and small enough that no sum overflows.
_LARGEST = 1e100

ESCAPED = "'esc:"
"""In CSV, it opens a cell that is text, with backslash escapes. A bare apostrophe would not tell
our cells from other people's."""
JSON_VALUES = b"safetyrepro_json_values"
"""In a Parquet column's metadata: each value is JSON."""
JSON_NAME = b"safetyrepro_json_name"
"""In a Parquet column's metadata: its true name, as JSON."""

_ESCAPE = re.compile(r"\\([\\tr]|x[0-9a-f]{2}|u[0-9a-f]{4})")
# Only spellings that a number gives back, so that "007" and "1.10" stay names.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})([.,]([0-9]*[1-9]|0))?([eE][+-][0-9]{2})?")
_THOUSANDS_COMMA = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")


@dataclass(frozen=True)
class Labels:
    """A column of names or levels: row i has `levels[codes[i]]`, and the levels are sorted."""

    levels: tuple[Level, ...]
    codes: Indices

    @classmethod
    def constant(cls, level: Level, rows: int) -> "Labels":
        return cls((level,), np.zeros(rows, dtype=np.intp))

    def at(self, position: int) -> Level:
        return self.levels[int(self.codes[position])]

    def take(self, rows: Flags | Indices) -> "Labels":
        return Labels(self.levels, self.codes[rows])

    def where(self, test: Callable[[Level], object]) -> Flags:
        """By row, whether its level passes."""
        return np.array([bool(test(level)) for level in self.levels], dtype=np.bool_)[self.codes]

    def blank(self) -> Flags:
        return self.where(lambda level: level is None)

    def rows_with(self, level: Level) -> Indices:
        return np.flatnonzero(self.where(lambda other: other == level))

    def name_first(self, level: Level, table: pd.DataFrame) -> str:
        """Where in `table` the level first is, for a message."""
        return name_row(table.index, self.rows_with(level)[0])


class ShownAsPercent(str):
    """The text of a spreadsheet cell that holds a fraction and only displays it as a percentage."""

    __slots__ = ()


class Numeral(NamedTuple):
    """A number as it was written."""

    value: float
    """NaN for a missing one."""
    mark: str = ""
    """The decimal mark that it has, or that its thousands separators imply."""
    as_thousands: float | None = None
    """Its value if `mark` separates thousands instead, where that is possible, as in 1,234."""
    grouped: bool = False
    percent: bool = False


class _NumberError(ValueError):
    """The value at `position` is no number, or not one that can be read without a guess."""

    def __init__(self, position: int, reason: str) -> None:
        super().__init__(reason)
        self.position = position


def name_row(index: "pd.Index[int]", position: int) -> str:
    """A row's place in the user's file or table, for a message."""
    if index.nlevels == 2 and index.names[1] == COLUMN_INDEX:
        row, column = index[position : position + 1].to_numpy()[0]
        return f'{_place(index.names[0], row)}, column "{column}"'
    if index.name in (LINE_INDEX, SHEET_ROW_INDEX) or index.is_unique:
        return _place(index.name, index[position])
    return _place(POSITION_INDEX, position)


def _place(kind: object, row: object) -> str:
    if kind == POSITION_INDEX:
        return f"row {row} (by position, from 0)"
    return f"line {row}" if kind == LINE_INDEX else f"row {row}"


def read_labels(table: pd.DataFrame, name: str, *, as_text: bool = False) -> Labels:
    """A column's names or levels. A column that the table lacks is blank."""
    if name not in table.columns:
        return Labels.constant(None, len(table))
    codes, distinct = factorize(table, name)
    levels = [_level(value) for value in distinct]
    if as_text:
        levels = [None if level is None else str(level) for level in levels]
    else:
        # One source may save 3 and another "3" or "3.0"; they are the same level.
        numbers = {str(level): level for level in levels if isinstance(level, int | float)}
        numbers |= {f"{level}.0": level for level in levels if type(level) is int}
        levels = [
            numbers.get(level, level) if isinstance(level, str) else level for level in levels
        ]
    ordered = sorted(set(levels), key=level_order)
    code_of = {level: code for code, level in enumerate(ordered)}
    return Labels(tuple(ordered), np.array([code_of[level] for level in levels], np.intp)[codes])


def read_any_labels(table: pd.DataFrame, name: str, *, as_text: bool = False) -> Labels:
    """A column's names or levels, with any list in it taken as its text."""
    try:
        return read_labels(table, name, as_text=as_text)
    except InputError:
        return read_labels(table[[name]].astype(str), name, as_text=as_text)


def read_distinct(table: pd.DataFrame, name: str, *, as_text: bool = False) -> Labels:
    """A column's names or levels. It refuses "BBQ" beside "bbq", which may be one or two."""
    labels = read_labels(table, name, as_text=as_text)
    refuse_lookalikes(table, name, labels)
    return labels


def group_numbers(keys: Sequence[Labels]) -> Indices:
    """For each row, a number that is equal where all `keys` are, and that sorts as they do."""
    numbers, limit = np.zeros(len(keys[0].codes), dtype=np.intp), 1
    for key in keys:
        if limit * len(key.levels) > np.iinfo(np.intp).max:
            distinct, numbers = np.unique(numbers, return_inverse=True)
            limit = len(distinct)
        numbers = numbers * len(key.levels) + key.codes
        limit *= len(key.levels)
    return numbers


def is_first(keys: Sequence[Labels]) -> Flags:
    """By row, whether it is the first with its combination of `keys`."""
    return ~pd.Series(group_numbers(keys)).duplicated().to_numpy(np.bool_)


def second_values(values: Labels, places: Sequence[Labels], counted: Flags) -> Indices:
    """The `counted` rows that bring a second value to their combination of `places`."""
    firsts = np.flatnonzero(is_first([*places, values]) & counted)
    return firsts[pd.Series(group_numbers(places)[firsts]).duplicated().to_numpy(np.bool_)]


def first_rows(keys: Sequence[Labels]) -> list[int]:
    """The first row of each combination of `keys`, in the table's order."""
    firsts: list[int] = np.flatnonzero(is_first(keys)).tolist()
    return firsts


def refuse_lookalikes(table: pd.DataFrame, name: str, labels: Labels) -> None:
    """Refuses two levels that look alike. Taking them as two, or as one, would be a guess."""
    spellings: dict[str, Level] = {}
    for level in labels.levels:
        if level is None:
            continue
        if (other := spellings.setdefault(look_of(name, str(level)), level)) != level:
            here, there = (labels.name_first(x, table) for x in (level, other))
            raise InputError(
                f'{here}: {name} "{level}" looks like "{other}" on {there}. '
                "Spell them the same, or give them clearly different names."
            )


def read_numbers(table: pd.DataFrame, name: str) -> Floats:
    """The column as floats, with NaN where a value is missing. 71,5 % is 0.715."""
    column = table[name]
    if column.dtype in (np.float64, np.int64):
        numbers = column.to_numpy(dtype=np.float64, copy=True)
        if not (np.abs(numbers) > _LARGEST).any():
            return numbers
    codes, distinct = factorize(table, name)

    def other_numbers() -> Iterator[object]:
        for other in ("score", *_COUNTS):
            if other != name and other in table.columns:
                yield from factorize(table, other)[1]

    try:
        if name in _COUNTS:
            return np.array(_read_counts(distinct, other_numbers), np.float64)[codes]
        return np.array(_read_scores(distinct), np.float64)[codes]
    except _NumberError as error:
        row = name_row(table.index, int(np.argmax(codes == error.position)))
        raise InputError(f'{row}: {name} "{str(distinct[error.position])[:60]}" {error}') from None


def factorize(table: pd.DataFrame, name: str) -> tuple[Indices, list[object]]:
    """Each row's index into the distinct values, among which a missing one is None."""
    column = table[name]
    if column.dtype.kind == "O" and not _has_own_factorize(column):
        codes, distinct = _factorize_objects(table, name)
    else:
        codes, uniques = pd.factorize(column)
        values = uniques.to_numpy()
        # Widening would turn a float32 0.3 into 0.30000001192, and its ties into differences.
        narrow = values.dtype == np.float32
        distinct = [float(str(value)) for value in values] if narrow else list(uniques)
    if (codes < 0).any():
        return np.where(codes < 0, len(distinct), codes), [*distinct, None]
    return codes, distinct


def _has_own_factorize(column: "pd.Series[str]") -> bool:
    dtype = column.dtype
    in_arrow = isinstance(dtype, pd.StringDtype) and dtype.storage != "python"
    return in_arrow or isinstance(dtype, pd.CategoricalDtype)


def _factorize_objects(table: pd.DataFrame, name: str) -> tuple[Indices, list[object]]:
    values = table[name].to_numpy(dtype=object)
    # Given nothing but text, pandas compares C strings, and merges names that differ only after a
    # NUL or in a lone surrogate. One value of another type makes it compare Python objects.
    try:
        codes, uniques = pd.factorize(np.append(values, np.array([object()])))
    except TypeError:
        nested = [not pd.api.types.is_scalar(value) for value in values]
        raise InputError(
            f"{name_row(table.index, int(np.argmax(nested)))}: {name} holds a list or a mapping. "
            "Give it one value a row, or list the axes (--axes) so that it is not one of them."
        ) from None
    return codes[:-1], uniques[:-1].tolist()


def _level(value: object) -> Level:
    if value is None:
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating) and math.isfinite(value):
        # One blank makes pandas store a column of whole numbers as floats.
        return int(value) if float(value).is_integer() else float(value)
    return tidy(str(value)) or None


def parse(value: object) -> Numeral | None:
    """A value as a number, or None if it is neither a number nor missing."""
    if value is None:
        return Numeral(math.nan)
    if isinstance(value, float):
        return Numeral(value, "." if math.isfinite(value) and not value.is_integer() else "")
    text = str(value).lower()
    text = (text if text.isascii() else text.translate(_SIGNS)).strip()
    if text in _MISSING:
        return Numeral(math.nan)
    if text in _TRUTH_VALUES:
        return Numeral(_TRUTH_VALUES[text])
    percent = text.endswith("%")
    text = text.removesuffix("%").rstrip()
    # Moving the exponent, unlike dividing by 100, gives the very float that 0.715 is.
    shift = -2 if percent else 0
    if plain := _PLAIN.fullmatch(text):
        whole, mark, decimals, exponent = plain.groups("")
        number = float(f"{whole}.{decimals}0e{int(exponent or 0) + shift}")
        either_way = len(decimals) == 3 and not percent and _EITHER_WAY.fullmatch(text)
        return Numeral(
            number, mark, float(whole + decimals) if either_way else None, False, percent
        )
    if grouped := _GROUPED.fullmatch(text):
        whole, separator, mark, decimals = grouped.groups("")
        number = float(f"{whole.replace(separator, '')}.{decimals}e{shift}")
        implied = _OTHER_MARK.get(separator, "")
        return Numeral(number, mark or implied, None, bool(implied), percent)
    return None


def is_number(value: object) -> bool:
    numeral = parse(value)
    return numeral is not None and not math.isnan(numeral.value)


def _read_scores(values: Sequence[object]) -> list[float]:
    """A column's distinct values, each read in the light of the others."""
    numerals = _parse_all(values, "0.75 or 75%")
    _refuse_mixed_percentages(values, numerals)
    marks = _certain_marks(numerals)
    separators = {_OTHER_MARK[numeral.mark] for numeral in numerals if numeral.grouped} - marks
    doubtful = {numeral.mark for numeral in numerals if numeral.as_thousands is not None}
    # Ratings of 987 and 1.024 are more likely 37 apart than 986.
    large = any(numeral.value > 100 and not numeral.mark for numeral in numerals)
    decimal = marks or (set() if large or "," in doubtful else {"."})
    return _settle(numerals, decimal if len(decimal) == 1 else set(), separators)


def _read_counts(values: Sequence[object], beside: Callable[[], Iterable[object]]) -> list[float]:
    """A column's distinct values as counts. `beside` gives the table's other numbers."""
    numerals = _parse_all(values, "200")
    for position, numeral in enumerate(numerals):
        if numeral.percent:
            raise _NumberError(position, "is a percentage. Give a number of items, like 200.")
    doubtful = {numeral.mark for numeral in numerals if numeral.as_thousands is not None}
    separators = set()
    if doubtful:
        everything = [*numerals, *filter(None, map(parse, beside()))]
        for mark in doubtful - _certain_marks(everything):
            # A program that prints three decimals writes 200 as 200.000, and all else likewise.
            if any(
                not math.isnan(numeral.value) and numeral.mark != mark for numeral in everything
            ) or any(
                numeral.as_thousands is not None and not numeral.value.is_integer()
                for numeral in numerals
            ):
                separators.add(mark)
    return _settle(numerals, _certain_marks(numerals), separators)


def _parse_all(values: Sequence[object], example: str) -> list[Numeral]:
    numerals = []
    for position, value in enumerate(values):
        numeral = parse(value)
        if numeral is None or abs(numeral.value) > _LARGEST:
            raise _NumberError(
                position,
                f"is not a usable number. Write it like {example}, with nothing else, "
                "or leave it blank if it is missing.",
            )
        numerals.append(numeral)
    return numerals


def _certain_marks(numerals: Iterable[Numeral]) -> set[str]:
    return {numeral.mark for numeral in numerals if numeral.mark and numeral.as_thousands is None}


def _settle(numerals: Sequence[Numeral], decimal: set[str], separators: set[str]) -> list[float]:
    """The numerals' values, given the marks that are known as decimal and as separators."""
    numbers = [numeral.value for numeral in numerals]
    for position, numeral in enumerate(numerals):
        if numeral.as_thousands is None or numeral.mark in decimal:
            continue
        if numeral.mark not in separators:
            raise _NumberError(
                position,
                f"could be {numeral.value:g} or {numeral.as_thousands:g}. "
                f"Write {numeral.value:.4f} or {numeral.as_thousands:g}.",
            )
        numbers[position] = numeral.as_thousands
    return numbers


def _refuse_mixed_percentages(values: Sequence[object], numerals: Sequence[Numeral]) -> None:
    """Refuses a bare 0.5 beside 65%, since it may mean 50% or 0.5%. Zero is clear."""
    percentages = [position for position, numeral in enumerate(numerals) if numeral.percent]
    if not percentages:
        return
    shown_only = all(isinstance(values[position], ShownAsPercent) for position in percentages)
    bare = [
        position
        for position, numeral in enumerate(numerals)
        if not numeral.percent and abs(numeral.value) > (1 if shown_only else 0)
    ]
    if not bare:
        return
    cure = "so the scale is unclear. Write every score with a percent sign, or none."
    if len(percentages) < len(bare):
        reason = f'has a percent sign, but "{values[bare[0]]}" has none, {cure}'
        raise _NumberError(percentages[0], reason)
    raise _NumberError(bare[0], f'has no percent sign, but "{values[percentages[0]]}" has, {cure}')


def is_escaped(value: object) -> bool:
    return isinstance(value, str) and value.startswith(ESCAPED)


def unescaped(text: str) -> str:
    """The text of a cell that our CSV export may have escaped."""
    if not is_escaped(text):
        return text
    body = text.removeprefix(ESCAPED)
    return _ESCAPE.sub(lambda found: found[0].encode().decode("unicode_escape"), body)


def typed_levels(values: Sequence[object]) -> list[object] | None:
    """A column's texts as numbers, or as truth values, or None unless all are one of the two.

    Blank and escaped ones do not count.
    """
    texts = ["" if value is None else str(value) for value in values]
    plain = [text.strip() for text in texts if text.strip() and not is_escaped(text)]
    typed: dict[str, object] = {"": None}
    if all(_PLAIN_NUMBER.fullmatch(x) and not _THOUSANDS_COMMA.fullmatch(x) for x in plain):
        typed |= {text: json.loads(text.replace(",", ".")) for text in plain}
    elif all(text.lower() in ("true", "false") for text in plain):
        typed |= {text: text.lower() == "true" for text in plain}
    else:
        return None
    return [typed.get(text.strip(), text) for text in texts]
