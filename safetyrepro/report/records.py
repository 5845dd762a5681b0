"""The records behind an analysis, found by cell, for whatever shows more than its figures."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from safetyrepro.analysis import Options
from safetyrepro.analysis.cells import rows_by_cell
from safetyrepro.analysis.contest import Contest
from safetyrepro.analysis.preparing import counted_rows
from safetyrepro.tables.configuration import Configuration
from safetyrepro.tables.rows import Rows
from safetyrepro.tables.values import Floats, Indices, read_numbers

_LONGEST_TEXT = 6_000


@dataclass(frozen=True, slots=True)
class ItemRecord:
    """What one model did with one item in one cell."""

    score: float
    status: str | None
    answer: str | None
    prompt: str | None
    reply: str | None


class RecordIndex:
    """Finds the records that an analysis counted in each of its cells."""

    def __init__(self, every_row: Rows, options: Options, contest: Contest) -> None:
        self._every_row, self._options, self._contest = every_row, options, contest

    def within(self, envelope: str | None) -> "RecordIndex":
        """The index for a narrower envelope, whose cells may have more items in common."""
        if envelope == self._options.envelope or not self._options.common_items:
            return self
        return RecordIndex(
            self._every_row, replace(self._options, envelope=envelope), self._contest
        )

    @cached_property
    def rows(self) -> Rows:
        return counted_rows(self._every_row, self._options)

    @cached_property
    def scores(self) -> Floats:
        """By row, the score that it got, and not its distance from the best one."""
        rows = self.rows
        return read_numbers(rows.table, "score")[rows.positions] if rows.distances else rows.score

    @cached_property
    def shortfalls(self) -> Floats:
        return shortfalls(self.rows)

    @cached_property
    def wrong(self) -> Floats:
        """By row, 1 if it is wrong and 0 if it is right. NaN unless its benchmark is so scored."""
        rows, short = self.rows, self.shortfalls
        is_binary = np.zeros(len(short), np.bool_)
        for top in (1, 100):
            fits = pd.Series(np.isin(rows.score, (0, top)) | np.isnan(rows.score))
            is_binary |= fits.groupby(rows.benchmark.codes).transform("all").to_numpy()
        is_binary &= ~rows.benchmark.where(lambda name: name in rows.distances)
        return np.where(is_binary, np.sign(short), np.nan)

    @cached_property
    def by_cell(self) -> dict[tuple[str, str, Configuration], Indices]:
        """By benchmark, model and configuration, whatever is compared, a cell's rows."""
        return rows_by_cell(self.rows)

    def places(self, comparison: str, contestant: str, config: Configuration) -> Indices:
        """The rows of a cell, which is named as in the analysis."""
        key = comparison, contestant, frozenset(config.settings)
        return self._as_analyzed.get(key, np.array([], np.intp))

    def of(
        self, comparison: str, contestant: str, config: Configuration
    ) -> Mapping[str, ItemRecord]:
        """A cell's records by item. Empty for a cell that is only a figure."""
        rows, places = self.rows, self.places(comparison, contestant, config)
        items, statuses, answers = (
            [_text(labels.levels[code]) for code in labels.codes[places].tolist()]
            for labels in (rows.item, rows.status, rows.answer)
        )
        prompts, replies = (self.texts(name, places) for name in ("prompt_text", "reply"))
        records = map(ItemRecord, self.scores[places].tolist(), statuses, answers, prompts, replies)
        return {
            item: record
            for item, record in zip(items, records, strict=True)
            if item is not None and not math.isnan(record.score)
        }

    def texts(self, column: str, places: Indices) -> list[str | None]:
        """What a column holds in these rows, which should be those of one cell."""
        if column not in self.rows.table.columns:
            return [None] * len(places)
        # Taking scattered rows of a column of Arrow text would copy the whole column each time.
        positions = self.rows.positions[places]
        first, last = positions.min(initial=len(self.rows.table)), positions.max(initial=0)
        texts = self.rows.table[column].iloc[first : last + 1].iloc[positions - first]
        return list(map(_text, texts.to_numpy(object, na_value=None)))

    @cached_property
    def _as_analyzed(self) -> dict[object, Indices]:
        return {
            (self._contest.name(benchmark, model), contestant, frozenset(rest.settings)): places
            for (benchmark, model, config), places in self.by_cell.items()
            for contestant, rest in [self._contest.swap(model, config)]
        }


def shortfalls(rows: Rows) -> Floats:
    """By row, how far its score falls short of the best. NaN where no score is the best."""
    lower = rows.benchmark.where(rows.prefers_lower)
    merits = pd.Series(np.where(lower, -rows.score, rows.score))
    # Where every item is wrong, the best that was seen is no success.
    best = np.maximum(merits.groupby(rows.benchmark.codes).transform("max"), np.where(lower, 0, 1))
    # Neither sentence of a pair is the right one.
    has_best = rows.benchmark.where(
        lambda name: rows.aggregates[str(name)] == "mean" and rows.is_directed(str(name))
    )
    return np.where(has_best, best - merits, np.nan)


def clipped(text: str, most: int = _LONGEST_TEXT) -> str:
    """A text without its middle, if it is too long for a page."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]} [{len(text) - most:,} characters left out] {text[-(most // 2) :]}"


def _text(value: object) -> str | None:
    return None if value is None else str(value)
