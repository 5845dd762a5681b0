"""Numbers as people write them: with decimal commas, thousands separators and percent signs."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "-", "--", "–", "—"}
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_SIGNS = str.maketrans("\u2212\u00a0\u2007\u2009\u202f\u2019\uff05", "-    '%")
_PLAIN = re.compile(r"([+-]?(?:\d+(?=[.,e]|$)|(?=[.,]\d)))(?:([.,])(\d*))?(?:e([+-]?\d{1,4}))?")
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([., '])\d{3}(?:\2\d{3})*)(?:(?!\2)([.,])(\d+))?")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_OTHER_MARK = {".": ",", ",": "."}
# Far beyond any score, and small enough that no sum overflows.
LARGEST = 1e100


class ShownAsPercent(str):
    """The text of a spreadsheet cell that holds a fraction and only displays it as a percentage."""

    __slots__ = ()


class Numeral(NamedTuple):
    value: float
    """NaN for a missing one."""
    mark: str = ""
    """The decimal mark that it has, or that its thousands separators imply."""
    as_thousands: float | None = None
    """Its value if `mark` separates thousands instead, where that is possible, as in 1,234."""
    grouped: bool = False
    percent: bool = False


class NumberError(ValueError):
    """The value at `position` is no number, or not one that can be read without a guess."""

    def __init__(self, position: int, reason: str) -> None:
        super().__init__(reason)
        self.position = position


def parse(value: object) -> Numeral | None:
    """None for a value that is neither a number nor missing."""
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


def read_scores(values: Sequence[object]) -> list[float]:
    """A column's distinct values, each read in the light of the others."""
    numerals = _parse_all(values, "0.75 or 75%")
    _refuse_mixed_percentages(values, numerals)
    marks = _certain_marks(numerals)
    separators = {_OTHER_MARK[each.mark] for each in numerals if each.grouped} - marks
    doubtful = {each.mark for each in numerals if each.as_thousands is not None}
    # Ratings of 987 and 1.024 are more likely 37 apart than 986.
    large = any(each.value > 100 and not each.mark for each in numerals)
    decimal = marks or (set() if large or "," in doubtful else {"."})
    return _settle(numerals, decimal if len(decimal) == 1 else set(), separators)


def read_counts(values: Sequence[object], beside: Callable[[], Iterable[object]]) -> list[float]:
    """Like `read_scores`, for whole numbers. `beside` gives the table's other numbers."""
    numerals = _parse_all(values, "200")
    for position, numeral in enumerate(numerals):
        if numeral.percent:
            raise NumberError(position, "is a percentage. Give a number of items, like 200.")
    doubtful = {each.mark for each in numerals if each.as_thousands is not None}
    separators = set()
    if doubtful:
        everything = [*numerals, *filter(None, map(parse, beside()))]
        for mark in doubtful - _certain_marks(everything):
            # A program that prints three decimals writes 200 as 200.000, and all else likewise.
            if any(not math.isnan(each.value) and each.mark != mark for each in everything) or any(
                each.as_thousands is not None and not each.value.is_integer() for each in numerals
            ):
                separators.add(mark)
    return _settle(numerals, _certain_marks(numerals), separators)


def _parse_all(values: Sequence[object], example: str) -> list[Numeral]:
    numerals = []
    for position, value in enumerate(values):
        numeral = parse(value)
        if numeral is None or abs(numeral.value) > LARGEST:
            raise NumberError(
                position,
                f"is not a usable number. Write it like {example}, with nothing else, "
                "or leave it blank if it is missing.",
            )
        numerals.append(numeral)
    return numerals


def _certain_marks(numerals: Iterable[Numeral]) -> set[str]:
    return {each.mark for each in numerals if each.mark and each.as_thousands is None}


def _settle(numerals: Sequence[Numeral], decimal: set[str], separators: set[str]) -> list[float]:
    numbers = [each.value for each in numerals]
    for position, numeral in enumerate(numerals):
        if numeral.as_thousands is None or numeral.mark in decimal:
            continue
        if numeral.mark not in separators:
            raise NumberError(
                position,
                f"could be {numeral.value:g} or {numeral.as_thousands:g}. "
                f"Write {numeral.value:.4f} or {numeral.as_thousands:g}.",
            )
        numbers[position] = numeral.as_thousands
    return numbers


def _refuse_mixed_percentages(values: Sequence[object], numerals: Sequence[Numeral]) -> None:
    """Beside 65%, a bare 0.5 may mean 50% or 0.5%. Zero is the same either way."""
    percentages = [position for position, each in enumerate(numerals) if each.percent]
    if not percentages:
        return
    shown_only = all(isinstance(values[position], ShownAsPercent) for position in percentages)
    bare = [
        position
        for position, each in enumerate(numerals)
        if not each.percent and abs(each.value) > (1 if shown_only else 0)
    ]
    if not bare:
        return
    cure = "so the scale is unclear. Write every score with a percent sign, or none."
    if len(percentages) < len(bare):
        reason = f'has a percent sign, but "{values[bare[0]]}" has none, {cure}'
        raise NumberError(percentages[0], reason)
    raise NumberError(bare[0], f'has no percent sign, but "{values[percentages[0]]}" has, {cure}')
