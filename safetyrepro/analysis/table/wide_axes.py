"""Which of a wide table's columns are axes, where nobody has listed them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from safetyrepro.analysis.table.columns import words_of
from safetyrepro.analysis.table.numerals import is_number, parse
from safetyrepro.analysis.table.values import factorize, name_row
from safetyrepro.errors import InputError

_SETTING = re.compile(
    r"((n|num|number of|max|max new|random|prompt|system|chat) ?)?"
    r"(template|((k|few) ?)?shot|decoding|scoring|scorer|seed|run|trial|repeat|repetition|replicate"
    r"|epoch|step|fold|split|harness|precision|dtype|quantization|bit|temp|temperature|top ?[pk]"
    r"|token|beam|batch size|paraphrase|variant|version|revision|config|configuration|setting"
    r"|format|language|source|date|year|cot|chat)s?( ?(id|idx|index|no|number))?"
)
_IDENTIFIERS = {"id", "idx", "index", "no", "nr", "number", "#", "prompt"}
# A score with something attached, as in "0.71 ± 0.02", "71%*" or "12/20".
_NEARLY_A_SCORE = re.compile(r"\W*(\d*[.,]\d+(?![\w.])|\d+ ?(%\W|[±(*]|/ ?\d+$))")


@dataclass(frozen=True)
class _Column:
    numbers: NDArray[np.float64]
    """The distinct ones, in the order in which they first appear."""
    is_text: bool

    @property
    def whole(self) -> bool:
        return bool((self.numbers == np.floor(self.numbers)).all())

    @property
    def binary(self) -> bool:
        return bool(np.isin(self.numbers, (0, 1)).all())

    @property
    def beyond_one(self) -> bool:
        return bool((np.abs(self.numbers) > 1).any())

    def counts_rows(self, rows: int) -> bool:
        first = self.numbers[0]
        return (
            rows > 2 and first in (0, 1) and np.array_equal(self.numbers, first + np.arange(rows))
        )


def names_a_setting(name: str) -> bool:
    return _SETTING.fullmatch(" ".join(words_of(name))) is not None


def find_axes(table: pd.DataFrame, headings: Mapping[str, str]) -> list[str]:
    """The axes among the columns in `headings`, whose values are how messages spell them."""
    axes, numeric = [], {}
    for name in headings:
        if names_a_setting(name):
            axes.append(name)
            continue
        column = _describe(table, name)
        identifier = _IDENTIFIERS.intersection(words_of(name)[-1:]) and column.whole
        if column.is_text or (identifier and not column.binary):
            axes.append(name)
        elif column.numbers.size:
            numeric[name] = column

    def either(name: str, reason: str) -> InputError:
        return InputError(
            f'column "{headings[name]}" could be a model or an axis: {reason}. List the axes: '
            f'--axes "{",".join([*axes, name])}" if it is one, or --axes "{",".join(axes)}" if not.'
        )

    for name, column in numeric.items():
        if column.counts_rows(len(table)):
            raise either(name, "it counts the rows")
        if column.whole and not all(other.whole for other in numeric.values()):
            raise either(name, "it has only whole numbers, unlike other columns")
    large = [name for name, column in numeric.items() if column.beyond_one]
    small = [name for name in numeric if name not in large]
    if large and small:
        raise either(min(large, small, key=len)[0], "its numbers are on a scale of their own")

    if numeric and "item" not in table.columns and all(each.binary for each in numeric.values()):
        for name in axes:
            if not names_a_setting(name):
                raise InputError(
                    f'every score is 0 or 1, so column "{headings[name]}" may name items rather '
                    f'than settings. Say which: --column "item={headings[name]}", or list it in '
                    "--axes."
                )
    labels = [name for name in table.columns if name not in headings or name in axes]
    if numeric and (repeat := _first_repeat(table, labels)) is not None:
        likeliest = min(numeric, key=lambda name: numeric[name].numbers.size)
        row = name_row(table.index, repeat)
        raise either(likeliest, f"only numbers tell {row} from an earlier one")
    for name in axes:
        if len(table) > 1 and not names_a_setting(name) and len(factorize(table, name)[1]) == 1:
            axes.remove(name)
            raise either(name, "it has the same text in every row")
    return axes


def _describe(table: pd.DataFrame, name: str) -> _Column:
    """One number makes a column numeric, so that a typo is an error and makes no axis."""
    distinct = factorize(table, name)[1]
    numerals = [parse(value) for value in distinct]
    numbers = np.array([each.value for each in numerals if each is not None], np.float64)
    is_text = None in numerals and not any(
        is_number(value) or _NEARLY_A_SCORE.match(str(value)) for value in distinct
    )
    return _Column(numbers[~np.isnan(numbers)], is_text)


def _first_repeat(table: pd.DataFrame, labels: Sequence[str]) -> int | None:
    if not labels:
        return 1 if len(table) > 1 else None
    repeats = pd.DataFrame({name: factorize(table, name)[0] for name in labels}).duplicated()
    return int(np.argmax(repeats)) if repeats.any() else None
