"""Melts a table with a column for each model, or each benchmark, into a row for each score."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from safetyrepro.errors import InputError
from safetyrepro.tables.axes import axis_question, listed_axes
from safetyrepro.tables.columns import (
    Hint,
    hint_of,
    names_a_setting,
    names_a_spread,
    names_metadata,
    perhaps_names_models,
    words_of,
)
from safetyrepro.tables.directions import direction_of, tasks_named
from safetyrepro.tables.grid import SCORE_LIMITS
from safetyrepro.tables.rows import FAILED, names_a_summary
from safetyrepro.tables.values import (
    COLUMN_INDEX,
    LINE_INDEX,
    POSITION_INDEX,
    ROW_INDEX,
    SHEET_ROW_INDEX,
    Floats,
    factorize,
    is_number,
    name_row,
    parse,
    read_numbers,
)

Numbers = Mapping[str, Floats]
"""By column, its distinct numbers, in the order in which they first appear."""

_IDENTIFIERS = {"id", "idx", "index", "no", "nr", "number", "#", "prompt"}
_COMPARISONS = {"diff", "difference", "delta", "gap", "spread", "range", "rank", "error", "count"}
# A score with something attached, as in "0.71 ± 0.02", "71%*" or "12/20".
_NEARLY_A_SCORE = re.compile(r"\W*(\d*[.,]\d+(?![\w.])|\d+ ?(%\W|[±(*]|/ ?\d+$))")


def melt_models(
    table: pd.DataFrame, headings: Mapping[str, str], axes: Sequence[str] | None
) -> pd.DataFrame:
    """A table with a column for each model, as a long table.

    `headings` has the columns without a meaning of their own, as the table spells them.
    """
    listed = [] if axes is None else listed_axes(table.columns, axes)
    free = [
        name
        for name in headings
        if not (name in listed or names_a_setting(name) or names_a_spread(name))
        and not set(words_of(name)) <= _COMPARISONS
    ]
    numbers = _numeric_columns(table, free, blank_too=True)
    if axes is None:
        _refuse_models_in_rows(headings, numbers)
        _refuse_unlike_columns(table, headings, numbers, "model")
    if not numbers:
        raise InputError(
            "no column holds a model's scores. With --wide, each model needs a column of numbers "
            "under its name."
        )
    # Text stays text for now: whether 1,234 or 0.5 is clear depends on every model's scores.
    scores = {
        name: read_numbers(table, name)
        if table[name].dtype.kind in "fiub"
        else table[name].to_numpy(object)
        for name in numbers
    }
    long = _melt(table, scores, headings, "model")
    # Headings such as qwen_asr and yi_asr say what the scores are.
    first, *others = map(words_of, numbers)
    shared = " ".join(word for word in first if all(word in words for words in others))
    direction = direction_of("", shared) if shared and "metric" not in long.columns else None
    harmful = direction and (direction.lower_is_better or direction.best_at is not None)
    return long.assign(metric=shared) if harmful else long


def _refuse_models_in_rows(headings: Mapping[str, str], numbers: Numbers) -> None:
    benchmarks = sum(bool(tasks_named(name)) for name in numbers) > 1
    for name, heading in headings.items():
        perhaps = perhaps_names_models(name) or (benchmarks and not names_a_setting(name))
        if perhaps and name not in numbers:
            raise InputError(
                f'column "{heading}" may name the models. Add --column "model={heading}" if it '
                "does, and otherwise list the axes with --axes."
            )


def melt_benchmarks(
    table: pd.DataFrame, headings: Mapping[str, str], axes: Sequence[str] | None
) -> pd.DataFrame | None:
    """A leaderboard as a long table. None unless at least two columns hold scores."""
    listed = [] if axes is None else listed_axes(table.columns, axes)
    free = [
        name
        for name in headings
        if not (name in listed or names_a_setting(name) or names_metadata(name))
        and not names_a_summary(name)
    ]
    numbers = _numeric_columns(table, free, blank_too=False)
    numbers = {
        name: values
        for name, values in numbers.items()
        if direction_of(name, name) or not _counts_rows(values, len(table))
    }
    # Columns of nothing but right and wrong are items or outcomes.
    if len(numbers) < 2 or all(
        values.size and np.isin(values, (0, 1)).all() for values in numbers.values()
    ):
        return None
    if axes is None:
        _refuse_unlike_columns(table, headings, numbers, "benchmark")
    scores = {name: read_numbers(table, name) for name in numbers}
    for name in [name for name in scores if any(map(names_a_summary, words_of(name)))]:
        others = pd.DataFrame(scores).drop(columns=name)
        if others.shape[1] > 1 and np.allclose(others.mean(axis=1), scores[name], rtol=0.02):
            del scores[name]
    long = _melt(table, scores, headings, "benchmark")
    return long if "metric" in long.columns else long.assign(metric=long["benchmark"])


def _numeric_columns(table: pd.DataFrame, names: Sequence[str], *, blank_too: bool) -> Numbers:
    """The columns that hold numbers. One is enough, so that a typo is an error and hides none."""
    found = {}
    for name in names:
        distinct = factorize(table, name)[1]
        numerals = list(map(parse, distinct))
        blank = blank_too and None not in numerals and hint_of(name) is not Hint.RESULT
        texts = [str(x) for x, numeral in zip(distinct, numerals, strict=True) if numeral is None]
        nearly = texts and all(map(_NEARLY_A_SCORE.match, texts))
        if blank or nearly or any(map(is_number, distinct)):
            numbers = np.array([numeral.value for numeral in numerals if numeral], np.float64)
            numbers = numbers[~np.isnan(numbers)]
            identifier = _IDENTIFIERS.intersection(words_of(name)[-1:]) and _whole(numbers)
            if not identifier or np.isin(numbers, (0, 1)).all():
                found[name] = numbers
    return found


def _whole(numbers: Floats) -> bool:
    return numbers.size > 0 and bool((numbers == np.floor(numbers)).all())


def _counts_rows(numbers: Floats, rows: int) -> bool:
    return rows > 2 and any(np.array_equal(np.sort(numbers), x + np.arange(rows)) for x in (0, 1))


def _refuse_unlike_columns(
    table: pd.DataFrame, headings: Mapping[str, str], numbers: Numbers, role: str
) -> None:
    """Refuses a column that may be a setting under a name that we don't know."""
    labels = [name for name in table.columns if name not in numbers]

    def ask(name: str, reason: str) -> InputError:
        doubt = f"could be a {role} or an axis: {reason}"
        axes = [x for x in labels if x in headings and (role == "model" or names_a_setting(x))]
        return axis_question(headings[name], doubt, name, axes)

    # Benchmarks may each have a scale of their own, but a benchmark's models share one.
    if role == "model":
        for name in labels:
            unknown = name in headings and hint_of(name) is Hint.NONE
            if unknown and all(FAILED.match(str(x).lower()) for x in factorize(table, name)[1]):
                raise ask(name, "it has only failures, and no score")
        all_whole = all(_whole(values) for values in numbers.values() if values.size)
        for name, values in numbers.items():
            if _counts_rows(values, len(table)):
                raise ask(name, "it counts the rows")
            if _whole(values) and not all_whole:
                raise ask(name, "it has only whole numbers, unlike other columns")
        large = [name for name, values in numbers.items() if (np.abs(values) > 1).any()]
        small = [name for name in numbers if name not in large and numbers[name].size]
        if large and small:
            raise ask(min(large, small, key=len)[0], "its numbers are on a scale of their own")
    codes = {name: factorize(table, name)[0] for name in labels} or {"": np.zeros(len(table), int)}
    if numbers and (repeats := pd.DataFrame(codes).duplicated()).any():
        row = name_row(table.index, int(np.argmax(repeats)))
        likeliest = min(numbers, key=lambda name: numbers[name].size)
        raise ask(likeliest, f"only numbers tell {row} from an earlier one")


def _melt(
    table: pd.DataFrame, scores: Mapping[str, np.ndarray], headings: Mapping[str, str], role: str
) -> pd.DataFrame:
    labels = [name for name in table.columns if name not in scores]
    SCORE_LIMITS.check_rows(len(table) * len(scores), len(labels) + 2)
    names = np.array([headings[name] for name in scores], dtype=object)
    long = table[labels].take(np.repeat(np.arange(len(table)), len(scores)))
    places = _places(table.index)
    long.index = pd.MultiIndex.from_product([places, names], names=[places.name, COLUMN_INDEX])
    values = np.column_stack(list(scores.values())).ravel()
    long.insert(0, role, pd.Series(np.tile(names, len(table)), long.index, dtype=object))
    long["score"] = pd.Series(values, long.index, dtype=values.dtype)
    return long


def _places(index: "pd.Index[int]") -> "pd.Index[int]":
    if index.nlevels > 1 or not index.is_unique or index.hasnans:
        return pd.RangeIndex(len(index), name=POSITION_INDEX)
    return index if index.name in (LINE_INDEX, SHEET_ROW_INDEX) else index.rename(ROW_INDEX)
