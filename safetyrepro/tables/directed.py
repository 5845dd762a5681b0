"""Gives each benchmark its direction: the user's, or else the table's, or that of its names."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from safetyrepro.errors import InputError
from safetyrepro.tables.columns import BEST_AT, LOWER_IS_BETTER, is_ours
from safetyrepro.tables.directions import HIGHER, Direction, direction_of
from safetyrepro.tables.rows import Rows, read_rows
from safetyrepro.tables.values import Flags, Floats, group_numbers

_PARITY = 0.5
_OUR_SOURCES = ("official", "sample", "own")


def read_directed(
    table: pd.DataFrame,
    axes: Sequence[str] | None,
    user_direction: Callable[[str], Direction | None],
) -> Rows:
    """The rows to rank, with each benchmark's direction.

    Where a score is best at one value, cells that all lie on one side of it stay as they are.
    Otherwise the rows are folded there.

    Args:
        table: A long table.
        axes: Its axes, or None to find them.
        user_direction: Gives the direction that the user has set for a benchmark, if any.
    """
    rows = read_rows(table, axes)
    stated = {name: rows.numbers(name) for name in (LOWER_IS_BETTER, BEST_AT)}
    metrics = rows.optional("metric")
    # Our scorers count right answers, even in a suite that is named `toxicity`.
    ours = rows.source.where(_OUR_SOURCES.__contains__) & is_ours(rows.table.columns)
    folded, lower, distances = None, {}, []
    for code, level in enumerate(rows.benchmark.levels):
        name, chosen = str(level), rows.benchmark.codes == code
        direction = user_direction(name) or _stated_in_table(rows, chosen, stated)
        if direction is None:
            named = {metrics.levels[at] for at in np.unique(metrics.codes[chosen])}
            plain = rows.aggregates[name] == "parity" or (named == {None} and ours[chosen].any())
            known = {direction_of(name, None if x is None else str(x)) for x in named}
            direction = HIGHER if plain else known.pop() if len(known) == 1 else None
        if direction is None or direction.best_at is None:
            lower[name] = direction.lower_is_better if direction else None
            continue
        best = _in_the_unit_of(rows.score[chosen], direction.best_at)
        cells = group_numbers([rows.model, *rows.axes.values()])[chosen]
        sides = pd.Series(rows.score[chosen] - best).groupby(cells).mean().round(9)
        above, below = bool((sides > 0).any()), bool((sides < 0).any())
        if above and below:
            folded = rows.table.assign(score=rows.score) if folded is None else folded
            if best == 100 * _PARITY and not rows.item.blank()[chosen].any():
                # Parity counts ones and zeros.
                folded["score"], best = np.where(chosen, rows.score / 100, folded["score"]), _PARITY
            _fold(folded, chosen, best, rows)
            distances += [name] if best != _PARITY else []
        lower[name] = above and not (below and best == _PARITY)
    if folded is not None:
        rows = read_rows(folded, axes)
    return replace(rows, lower_is_better=lower, distances=distances)


def _stated_in_table(rows: Rows, chosen: Flags, stated: dict[str, Floats]) -> Direction | None:
    """The direction that the table gives for the chosen rows. A blank says nothing."""
    best = np.unique(stated[BEST_AT][chosen])
    if len(best) > 1:
        raise InputError(f"{rows.name(int(chosen.argmax()))}: give a benchmark one {BEST_AT}.")
    if not np.isnan(best[0]):
        return Direction(best_at=float(best[0]))
    said = stated[LOWER_IS_BETTER]
    given = chosen & ~np.isnan(said)
    lower = bool((said[given] == 1).any())
    if (wrong := given & (said != lower)).any():
        raise InputError(
            f"{rows.name(int(wrong.argmax()))}: give {LOWER_IS_BETTER} as true or false, and the "
            "same for all of a benchmark's rows."
        )
    return Direction(lower) if given.any() else None


def _in_the_unit_of(scores: Floats, best: float) -> float:
    """The best score, as a share or a percentage like `scores`: parity is 0.5 or 50."""
    if best not in (_PARITY, 100 * _PARITY) or np.isnan(scores).all():
        return best
    return 100 * _PARITY if np.nanmax(scores) > 1 else _PARITY


def _fold(table: pd.DataFrame, chosen: Flags, best: float, rows: Rows) -> None:
    """Turns a rate into closeness to parity, and any other score into distance from `best`."""
    is_record = ~rows.item.blank()
    whole = chosen & ~is_record
    distance = np.abs(rows.score - best)
    if best == _PARITY:
        table["score"] = np.where(whole, 1 - 2 * distance, table["score"])
        table["aggregate"] = np.where(chosen, "parity", table.get("aggregate", "mean"))
        return
    if (chosen & is_record).any():
        raise InputError(
            f"{rows.name(int((chosen & is_record).argmax()))}: cells lie on both sides of "
            f"{BEST_AT} {best:g}, and records can't be ranked so. Give each cell as one row."
        )
    table["score"] = np.where(whole, distance, table["score"])
    if "n" in table.columns:  # A distance is no mean of that many items.
        table["n"] = np.where(whole, np.nan, rows.n)
