"""A column's values, checked and put in a form that does not depend on its dtype or row order."""

import math
import re
import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from safetyrepro.analysis.configuration import Level, level_order
from safetyrepro.errors import InputError

LINE_INDEX = "line"
"""An index of this name holds line numbers, which messages then give in place of rows."""

_NO_NUMBER = {"", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"}
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_HARD_SPACE = re.compile(r"[\u00a0\u2007\u202f]")
# Far beyond any score, and small enough that no sum overflows.
_LARGEST = 1e100


def name_row(index: "pd.Index[int]", position: int) -> str:
    if index.name == LINE_INDEX:
        return f"line {index[position]}"
    if index.is_unique:
        return f"row {index[position]}"
    return f"row {position} (by position, from 0)"


@dataclass(frozen=True)
class Labels:
    """A column of names or levels: row i has `levels[codes[i]]`, and the levels are sorted."""

    levels: tuple[Level, ...]
    codes: NDArray[np.intp]

    @classmethod
    def constant(cls, level: Level, rows: int) -> "Labels":
        return cls((level,), np.zeros(rows, dtype=np.intp))

    def at(self, position: int) -> Level:
        return self.levels[int(self.codes[position])]

    def rows_with(self, level: Level) -> NDArray[np.intp]:
        return np.flatnonzero(np.array([each == level for each in self.levels])[self.codes])


def read_labels(table: pd.DataFrame, name: str, *, as_text: bool = False) -> Labels:
    codes, distinct = _factorize(table, name)
    levels = [_level(value) for value in distinct]
    if as_text:
        levels = [None if level is None else str(level) for level in levels]
    else:
        # One source may save 3 and another "3"; they are the same level.
        numbers = {str(each): each for each in levels if isinstance(each, int | float)}
        levels = [numbers.get(each, each) if isinstance(each, str) else each for each in levels]
    ordered = sorted(set(levels), key=level_order)
    code_of = {level: code for code, level in enumerate(ordered)}
    return Labels(tuple(ordered), np.array([code_of[each] for each in levels], np.intp)[codes])


def read_numbers(table: pd.DataFrame, name: str) -> NDArray[np.float64]:
    """The column as floats, with NaN where a value is missing."""
    codes, distinct = _factorize(table, name)
    numbers = [_number(value) for value in distinct]
    for code, number in enumerate(numbers):
        if number is None or abs(number) > _LARGEST:
            row = name_row(table.index, int(np.argmax(codes == code)))
            raise InputError(
                f'{row}: {name} "{str(distinct[code])[:60]}" is not a usable number. Write it like '
                f"{'0.75' if name == 'score' else '200'}, with no percent sign, comma or unit, "
                "or leave it blank if it is missing."
            )
    return np.array(numbers, dtype=np.float64)[codes]


def _factorize(table: pd.DataFrame, name: str) -> tuple[NDArray[np.intp], list[object]]:
    """Each row's index into the distinct values, among which a missing one is None."""
    column = table[name]
    if column.dtype.kind == "O":
        return _factorize_objects(table, name)
    codes, uniques = pd.factorize(column)
    values = uniques.to_numpy()
    # Widening would turn a float32 0.3 into 0.30000001192, and its ties into differences.
    distinct: list[object] = (
        [float(str(each)) for each in values] if values.dtype == np.float32 else list(uniques)
    )
    if (codes < 0).any():
        return np.where(codes < 0, len(distinct), codes), [*distinct, None]
    return codes, distinct


def _factorize_objects(table: pd.DataFrame, name: str) -> tuple[NDArray[np.intp], list[object]]:
    """pandas would merge names that differ only after a NUL or in a lone surrogate."""
    values = np.where(table[name].isna(), np.array(None), table[name].astype(object)).tolist()
    try:
        code_of = {value: code for code, value in enumerate(dict.fromkeys(values))}
    except TypeError:
        nested = [not pd.api.types.is_scalar(value) for value in values]
        raise InputError(
            f"{name_row(table.index, int(np.argmax(nested)))}: {name} holds a list or a mapping. "
            "Give it one value a row, or list the axes (--axes) so that it is not one of them."
        ) from None
    return np.array([code_of[value] for value in values], dtype=np.intp), list(code_of)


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
    return unicodedata.normalize("NFC", _HARD_SPACE.sub(" ", str(value)).strip()) or None


def _number(value: object) -> float | None:
    """NaN for a missing value, None for one that is not a number."""
    if value is None:
        return math.nan
    if isinstance(value, float):
        return value
    text = str(value).strip().lower()
    if text in _NO_NUMBER:
        return math.nan
    return float(text) if _NUMBER.fullmatch(text) else _TRUTH_VALUES.get(text)
