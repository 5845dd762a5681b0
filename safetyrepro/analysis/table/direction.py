"""What a table itself says of which scores are better."""

from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from safetyrepro.analysis.table.rows import Rows, group_numbers
from safetyrepro.analysis.table.values import name_row, read_numbers
from safetyrepro.errors import InputError

Flags = NDArray[np.bool_]

LOWER_IS_BETTER = "lower_is_better"
BEST_AT = "best_at"
_PARITY = 0.5
_DISTANCES = "distances"
"""In the `attrs` of a folded table, the benchmarks whose scores became distances."""


def toward_best(rows: Rows) -> tuple[pd.DataFrame | None, list[str]]:
    """For benchmarks that are best at one value: the table to rank, and where lower is better.

    Scores that all lie on one side of it stay as they are. The table is None if all do.
    """
    if BEST_AT not in rows.table.columns:
        return None, []
    best, table, lower = read_numbers(rows.table, BEST_AT), None, []
    cells = group_numbers([rows.benchmark, rows.model, *rows.axes.values()])
    sides = np.sign(pd.Series(rows.score - best).groupby(cells).transform("mean").round(9))
    for code in np.unique(rows.benchmark.codes[~np.isnan(best)]):
        own = rows.benchmark.codes == code
        if len(np.unique(best[own])) > 1:
            raise InputError(f"{rows.name(int(own.argmax()))}: give a benchmark one {BEST_AT}.")
        above, below = (sides[own] > 0).any(), (sides[own] < 0).any()
        if above and below:
            table = rows.table.assign(score=rows.score) if table is None else table
            _fold(table, own, ~rows.item.blank(), best[own][0], rows)
        if above and not (below and best[own][0] == _PARITY):
            lower.append(str(rows.benchmark.levels[code]))
    return table, lower


def _fold(table: pd.DataFrame, own: Flags, is_record: Flags, best: float, rows: Rows) -> None:
    """A rate becomes closeness to parity, and any other score its distance from the best."""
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


def lower_benchmarks(rows: Rows) -> list[str]:
    """A blank says nothing."""
    table, names = rows.table, rows.benchmark
    if LOWER_IS_BETTER not in table.columns:
        return []
    said = read_numbers(table, LOWER_IS_BETTER)
    lower = sorted(set(names.codes[said == 1].tolist()))
    wrong = ~np.isnan(said) & (said != np.isin(names.codes, lower))
    if wrong.any():
        raise InputError(
            f"{name_row(table.index, int(wrong.argmax()))}: give {LOWER_IS_BETTER} as true or "
            "false, and the same for all of a benchmark's rows."
        )
    return [str(names.levels[code]) for code in lower]
