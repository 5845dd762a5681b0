"""A table checked row by row, and held as arrays."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from safetyrepro.aggregates import AGGREGATES
from safetyrepro.analysis.columns import check_columns, choose_axes, column_name
from safetyrepro.analysis.values import Labels, name_row, read_labels, read_numbers
from safetyrepro.errors import InputError, unknown_name

UNNAMED_BENCHMARK = "all"
DEFAULT_AGGREGATE = "mean"


@dataclass(frozen=True)
class Rows:
    """A column that the table lacks is blank here."""

    table: pd.DataFrame
    benchmark: Labels
    model: Labels
    axes: Mapping[str, Labels]
    item: Labels
    status: Labels
    source: Labels
    score: NDArray[np.float64]
    n: NDArray[np.float64]
    aggregates: Mapping[str, str]
    """The name of each benchmark's aggregate."""

    def name(self, position: int) -> str:
        return name_row(self.table.index, position)


def read_rows(table: pd.DataFrame, axes: Sequence[str] | None) -> Rows:
    names = [column_name(heading) for heading in table.columns]
    if len(table) == 0:
        raise InputError("the table has no rows. Give it at least one, with a model and a score.")
    check_columns(names)
    table = table.copy(deep=False)
    table.columns = pd.Index(names)

    model = _read_names(table, "model")
    benchmark = (
        _read_names(table, "benchmark")
        if "benchmark" in names
        else Labels.constant(UNNAMED_BENCHMARK, len(table))
    )
    score = read_numbers(table, "score")
    if np.isnan(score).all():
        raise InputError("no row has a score. Fill in the score column with numbers.")
    return Rows(
        table=table,
        benchmark=benchmark,
        model=model,
        axes={axis: read_labels(table, axis) for axis in choose_axes(names, axes)},
        item=_read_optional(table, "item"),
        status=_read_optional(table, "status"),
        source=_read_optional(table, "source"),
        score=score,
        n=_read_counts(table),
        aggregates=_read_aggregates(table, benchmark),
    )


def _read_optional(table: pd.DataFrame, name: str) -> Labels:
    if name not in table.columns:
        return Labels.constant(None, len(table))
    return read_labels(table, name, as_text=True)


def _read_names(table: pd.DataFrame, name: str) -> Labels:
    labels = read_labels(table, name, as_text=True)
    if None in labels.levels:
        row = name_row(table.index, labels.rows_with(None)[0])
        raise InputError(f"{row}: {name} is blank. Name the {name} on every row.")
    _refuse_lookalikes(table, name, labels)
    return labels


def _refuse_lookalikes(table: pd.DataFrame, name: str, labels: Labels) -> None:
    """Taking "BBQ" and "bbq" as two benchmarks, or as one, would be a guess."""
    spellings: dict[str, str] = {}
    for level in map(str, labels.levels):
        folded = unicodedata.normalize("NFKC", level).casefold().rstrip(".")
        if (other := spellings.setdefault(folded, level)) != level:
            here, there = (name_row(table.index, labels.rows_with(x)[0]) for x in (level, other))
            raise InputError(
                f'{here}: {name} "{level}" looks like "{other}" on {there}. '
                "Spell them the same, or give them clearly different names."
            )


def _read_counts(table: pd.DataFrame) -> NDArray[np.float64]:
    if "n" not in table.columns:
        return np.full(len(table), np.nan)
    counts = read_numbers(table, "n")
    wrong = np.flatnonzero((counts < 0) | (counts > np.floor(counts)))
    if wrong.size:
        raise InputError(
            f"{name_row(table.index, wrong[0])}: n is {counts[wrong[0]]:g}. "
            "Give the whole number of items behind the score, or leave it blank."
        )
    return counts


def _read_aggregates(table: pd.DataFrame, benchmark: Labels) -> dict[str, str]:
    labels = _read_optional(table, "aggregate")
    _, firsts = np.unique(benchmark.codes * len(labels.levels) + labels.codes, return_index=True)
    chosen: dict[str, tuple[str, int]] = {}
    for position in sorted(firsts.tolist()):
        row = name_row(table.index, position)
        name = str(labels.at(position) or DEFAULT_AGGREGATE).lower()
        if name not in AGGREGATES:
            raise InputError(f"{row}: {unknown_name('aggregate', name, AGGREGATES)}")
        earlier, earlier_position = chosen.setdefault(str(benchmark.at(position)), (name, position))
        if name != earlier:
            raise InputError(
                f'{row}: the aggregate is "{name}", but {name_row(table.index, earlier_position)} '
                f'of the same benchmark has "{earlier}". Use one aggregate for a benchmark.'
            )
    return {name: aggregate for name, (aggregate, _) in chosen.items()}
