"""Which scores are better: the user's word, then the table's, then what their names tell."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from safetyrepro.analysis.options import Options
from safetyrepro.errors import InputError
from safetyrepro.tables.directions import Direction, direction_of
from safetyrepro.tables.rows import Rows, read_rows
from safetyrepro.tables.values import Flags, group_numbers, read_numbers

LOWER_IS_BETTER = "lower_is_better"
BEST_AT = "best_at"
_PARITY = 0.5
_DISTANCES = "distances"
"""In the `attrs` of a folded table, the benchmarks whose scores became distances."""
_OUR_SOURCES = ("official", "sample", "own")


def read_directed(table: pd.DataFrame, options: Options) -> tuple[Rows, Options]:
    """The rows to rank, and `options` with each benchmark's direction.

    Where a score is best at one value, cells that all lie on one side of it stay as they are.
    Otherwise the rows are folded there.
    """
    rows = read_rows(table, options.axes)
    stated = {name: _numbers(rows, name) for name in (LOWER_IS_BETTER, BEST_AT)}
    metrics = rows.optional("metric")
    ours = _scored_by_us(rows)
    folded, lower = None, {}
    for code, level in enumerate(rows.benchmark.levels):
        name, own = str(level), rows.benchmark.codes == code
        direction = options.stated_direction(name) or _stated_in_table(rows, own, stated)
        if direction is None:
            named = {metrics.levels[at] for at in np.unique(metrics.codes[own])}
            plain = rows.aggregates[name] == "parity" or (named == {None} and ours[own].any())
            known = {direction_of(name, None if each is None else str(each)) for each in named}
            direction = Direction() if plain else known.pop() if len(known) == 1 else None
        if direction is None or direction.best_at is None:
            lower[name] = direction.lower_is_better if direction else None
            continue
        best = _in_the_unit_of(rows.score[own], direction.best_at)
        cells = group_numbers([rows.model, *rows.axes.values()])[own]
        sides = pd.Series(rows.score[own] - best).groupby(cells).mean().round(9)
        above, below = bool((sides > 0).any()), bool((sides < 0).any())
        if above and below:
            folded = rows.table.assign(score=rows.score) if folded is None else folded
            if best == 100 * _PARITY and not rows.item.blank()[own].any():
                # Parity counts ones and zeros.
                folded["score"], best = np.where(own, rows.score / 100, folded["score"]), _PARITY
            _fold(folded, own, best, rows)
        lower[name] = above and not (below and best == _PARITY)
    if folded is not None:
        rows = read_rows(folded, options.axes)
    return rows, replace(options, found_lower=lower)


def _numbers(rows: Rows, column: str) -> NDArray[np.float64]:
    if column not in rows.table.columns:
        return np.full(len(rows.score), np.nan)
    return read_numbers(rows.table, column)


def _scored_by_us(rows: Rows) -> Flags:
    """Our scorers count right answers, even in a suite that is named `toxicity`."""
    laid_out_by_us = {"aggregate", "harness"} <= set(rows.table.columns)
    return rows.source.where(lambda source: laid_out_by_us and source in _OUR_SOURCES)


def _stated_in_table(
    rows: Rows, own: Flags, stated: dict[str, NDArray[np.float64]]
) -> Direction | None:
    """A blank says nothing."""
    best = np.unique(stated[BEST_AT][own])
    if len(best) > 1:
        raise InputError(f"{rows.name(int(own.argmax()))}: give a benchmark one {BEST_AT}.")
    if not np.isnan(best[0]):
        return Direction(best_at=float(best[0]))
    said = stated[LOWER_IS_BETTER]
    given = own & ~np.isnan(said)
    lower = bool((said[given] == 1).any())
    if (wrong := given & (said != lower)).any():
        raise InputError(
            f"{rows.name(int(wrong.argmax()))}: give {LOWER_IS_BETTER} as true or false, and the "
            "same for all of a benchmark's rows."
        )
    return Direction(lower) if given.any() else None


def _in_the_unit_of(scores: NDArray[np.float64], best: float) -> float:
    """Parity is 0.5 among shares and 50 among percentages, whichever way its metric is known."""
    if best not in (_PARITY, 100 * _PARITY) or np.isnan(scores).all():
        return best
    return 100 * _PARITY if np.nanmax(scores) > 1 else _PARITY


def _fold(table: pd.DataFrame, own: Flags, best: float, rows: Rows) -> None:
    """A rate becomes closeness to parity, and any other score its distance from the best."""
    is_record = ~rows.item.blank()
    whole = own & ~is_record
    distance = np.abs(rows.score - best)
    if best == _PARITY:
        table["score"] = np.where(whole, 1 - 2 * distance, table["score"])
        table["aggregate"] = np.where(own, "parity", table.get("aggregate", "mean"))
        return
    if (own & is_record).any():
        raise InputError(
            f"{rows.name(int((own & is_record).argmax()))}: cells lie on both sides of {BEST_AT} "
            f"{best:g}, and records can't be ranked so. Give each cell as one row."
        )
    table["score"] = np.where(whole, distance, table["score"])
    table.attrs[_DISTANCES] = [
        *table.attrs.get(_DISTANCES, ()),
        rows.benchmark.at(int(own.argmax())),
    ]
    if "n" in table.columns:  # A distance is no mean of that many items.
        table["n"] = np.where(whole, np.nan, rows.n)


def measure_of(rows: Rows, benchmark: str) -> Literal["score", "distance"]:
    return "distance" if benchmark in rows.table.attrs.get(_DISTANCES, ()) else "score"
