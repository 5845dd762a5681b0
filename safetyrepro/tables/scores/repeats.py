"""Several runs of one cell, and which of them counts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from safetyrepro.errors import InputError
from safetyrepro.tables.scores.configuration import Level, describe_level
from safetyrepro.tables.scores.headings import RUN_AXES
from safetyrepro.tables.scores.rows import Rows
from safetyrepro.tables.scores.values import group_numbers

Repeats = Literal["first", "latest"]

_YEAR_FIRST = re.compile(r"\d{4}-\d\d-\d\d.*")
_NUMBERED = re.compile(r"(\D*)(\d+)")


class UnorderedRuns(InputError):
    """The runs' names do not tell which came first."""


def run_column(rows: Rows) -> str | None:
    """It orders the runs even where it is left out of the axes."""
    return next((name for name in RUN_AXES if name in rows.table.columns), None)


def pick_runs(rows: Rows, which: Repeats) -> Rows:
    """Each cell's first or latest run that has a score, with the axis that names the runs gone.

    Where no such axis tells two records apart, the later row is the later run.
    """
    axis = run_column(rows)
    direction = 1 if which == "latest" else -1
    if axis is not None:
        runs = rows.column(axis)
        used = np.unique(runs.codes)
        times = np.zeros(len(runs.levels))
        times[used] = _in_time(axis, [runs.levels[code] for code in used])
        rows = replace(rows, axes={name: own for name, own in rows.axes.items() if name != axis})
        cells = group_numbers([rows.benchmark, rows.model, *rows.axes.values()])
        rows = rows.take(_foremost(rows, cells, direction * times[runs.codes]))
    records = group_numbers([rows.benchmark, rows.model, *rows.axes.values(), rows.item])
    return rows.take(_foremost(rows, records, direction * rows.positions.astype(np.float64)))


def _foremost(
    rows: Rows, groups: NDArray[np.intp], priority: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """The rows with their group's highest priority, among those with a score if there are any."""
    shifted = np.where(np.isnan(rows.score), priority - np.ptp(priority) - 1, priority)
    best = pd.Series(shifted).groupby(groups).transform("max").to_numpy()
    chosen: NDArray[np.bool_] = (priority == best) | (shifted == best)
    return chosen


def _in_time(axis: str, levels: Sequence[Level]) -> NDArray[np.intp]:
    """Each level's place in time."""
    texts = [describe_level(level) for level in levels]
    numbered = [found for text in texts if (found := _NUMBERED.fullmatch(text))]
    keys: object = None
    if len(levels) == 1 or all(isinstance(level, int | float) for level in levels):
        keys = range(len(levels))
    elif all(_YEAR_FIRST.fullmatch(text) for text in texts):
        dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        keys = None if dates.hasnans else dates.tz_localize(None)
    elif len(numbered) == len(texts) and len({found[1] for found in numbered}) == 1:
        keys = [int(found[2]) for found in numbered]
    if keys is None:
        raise UnorderedRuns(
            f'the {axis} column does not tell which run came first ("{texts[0]}", "{texts[-1]}"). '
            "Number the runs, or write dates like 2026-01-31."
        )
    return np.unique(np.asarray(keys), return_inverse=True)[1]
