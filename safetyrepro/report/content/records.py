"""Looks up the records behind an analysis's cells."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from safetyrepro.analysis import Options
from safetyrepro.analysis.cells import rows_by_cell
from safetyrepro.analysis.preparing import prepare
from safetyrepro.tables.scores.configuration import Configuration
from safetyrepro.tables.scores.rows import Rows, read_rows


@dataclass(frozen=True)
class Record:
    score: float
    status: str | None
    answer: str | None
    prompt: str | None
    reply: str | None


class Records:
    def __init__(self, table: pd.DataFrame, options: Options) -> None:
        self._table, self._options = table, options

    def within(self, envelope: str | None) -> "Records":
        """Fewer cells may have more items in common."""
        if envelope == self._options.envelope or not self._options.common_items:
            return self
        return Records(self._table, replace(self._options, envelope=envelope))

    def of(self, benchmark: str, model: str, config: Configuration) -> Mapping[str, Record]:
        """By item. Empty for a cell that is only a figure."""
        rows = self._rows
        own = self._cells.get((benchmark, model, frozenset(config.settings)), np.array([], int))
        prompts, replies = (self._texts(name, own) for name in ("prompt_text", "reply"))
        return {
            str(rows.item.at(row)): Record(
                float(rows.score[row]),
                _text(rows.status.at(row)),
                _text(rows.answer.at(row)),
                prompt,
                reply,
            )
            for row, prompt, reply in zip(own, prompts, replies, strict=True)
            if rows.item.at(row) is not None and not np.isnan(rows.score[row])
        }

    def _texts(self, column: str, own: NDArray[np.intp]) -> list[str | None]:
        table = self._rows.table
        if column not in table.columns:
            return [None] * len(own)
        return list(map(_text, table[column].iloc[self._rows.positions[own]]))

    @cached_property
    def _rows(self) -> Rows:
        """Those that the analysis counted, after its conditions and its choice among repeats."""
        return prepare(read_rows(self._table, self._options.axes), self._options)[0]

    @cached_property
    def _cells(self) -> dict[object, NDArray[np.intp]]:
        return {
            (benchmark, model, frozenset(config.settings)): own
            for (benchmark, model, config), own in rows_by_cell(self._rows).items()
        }


def _text(value: Any) -> str | None:
    return None if pd.api.types.is_scalar(value) and pd.isna(value) else str(value)
