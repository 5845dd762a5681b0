"""Scores from counts: so many successes out of n."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from safetyrepro.errors import InputError
from safetyrepro.tables.scores.columns import SUCCESSES
from safetyrepro.tables.scores.values import name_row, read_labels, read_numbers

# A published rate has as few as two decimals.
_ROUNDING = 0.005 + 1e-9


def scores_from_counts(table: pd.DataFrame) -> NDArray[np.float64]:
    """successes / n. A table that has a score as well keeps it, if the two agree."""
    successes, n = read_numbers(table, SUCCESSES), read_numbers(table, "n")

    def refuse(wrong: NDArray[np.bool_], cure: str) -> None:
        if wrong.any():
            at = int(np.argmax(wrong))
            raise InputError(
                f"{name_row(table.index, at)}: successes is {_show(successes[at])} "
                f"and n is {_show(n[at])}. {cure}"
            )

    for counts in (successes, n):
        refuse((counts < 0) | (counts > np.floor(counts)), "Give whole numbers, from 0 up.")
    refuse(~np.isnan(successes) & np.isnan(n), "Give the number of items as n.")
    refuse(successes > n, "There cannot be more successes than items. Correct one of them.")
    rates = successes / np.where(n > 0, n, np.nan)
    if "score" not in table.columns:
        _refuse_other_aggregates(table)
        return rates

    scores = read_numbers(table, "score")
    scale = 100 if (np.abs(scores) > 1).any() else 1
    refuse(
        (np.abs(scores / scale - rates) > _ROUNDING) | (np.isnan(scores) & ~np.isnan(rates)),
        "The row's score is not their ratio. Correct it, or remove the score or successes column.",
    )
    return scores


def _show(count: float) -> str:
    return "blank" if np.isnan(count) else f"{count:.15g}"


def _refuse_other_aggregates(table: pd.DataFrame) -> None:
    """A whole cell's score is taken as it is, so a rate would pass for, say, its parity."""
    if "aggregate" not in table.columns:
        return
    labels = read_labels(table, "aggregate", as_text=True)
    for level in labels.levels:
        if level is not None and str(level).lower() != "mean":
            raise InputError(
                f"{name_row(table.index, labels.rows_with(level)[0])}: the aggregate is "
                f'"{level}", but successes / n is a mean. Give a score in place of successes.'
            )
