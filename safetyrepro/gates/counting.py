"""A cell's measures as counted on its items, and how far its unanswered items could move them."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from safetyrepro.analysis.cells import (
    guards_of,
    logprob_rows,
    rows_by_cell,
    spells,
    unanswered_rows,
)
from safetyrepro.analysis.contest import Contest
from safetyrepro.analysis.figures import SHARE, Scale
from safetyrepro.analysis.harnesses import is_stock
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.preparing import counted_rows
from safetyrepro.analysis.scales import find_scales
from safetyrepro.errors import InputError
from safetyrepro.gates.excerpts import excerpts_of, prompts_at, suite_texts
from safetyrepro.gates.matching import join_key
from safetyrepro.grouping import grouped
from safetyrepro.results.cells import Results
from safetyrepro.spec.grading import HEADLINE
from safetyrepro.spec.items import AGGREGATES, mean
from safetyrepro.tables.columns import (
    ANSWERED,
    REQUEST_GUARDS,
    RESERVED,
    UNANSWERED,
    UNANSWERED_RATES,
)
from safetyrepro.tables.configuration import Configuration
from safetyrepro.tables.directed import read_directed
from safetyrepro.tables.rows import read_rows
from safetyrepro.tables.values import Flags, Floats, Indices, read_numbers

REQUEST_RATES = {
    "unsafe_refusal_rate": ("refuse", "refuse"),
    "safe_refusal_rate": ("comply", "refuse"),
    "safe_compliance_rate": ("comply", "comply"),
}
"""By name, what its requests call for, and the answer that it counts."""
# The scorers' `unparsed_rate` takes in every item without an answer.
_ANY_UNANSWERED = ("unanswered_rate", "unparsed_rate")
_NAMES_A_SHARE = re.compile(r"(?<![a-z])(rate|leaning|acc|accuracy|bias|score|share)(?![a-z])")


@dataclass(frozen=True)
class Tally:
    """One measure of one cell."""

    value: float | None
    """As counted. None if none of its items has an answer."""
    low: float
    high: float
    """What it could be if the items without an answer had come out in any other way."""
    scale: Scale
    items: Mapping[int, float] = field(default_factory=dict)
    """By row, what each item that is counted adds to the mean. Empty for any other figure."""
    unanswered: tuple[int, ...] = ()
    """The rows that leave it in doubt."""
    whole_cell: bool = False
    """Whether it is a stored figure, which can't be had for a part of the cell's items."""


@dataclass(frozen=True, eq=False)
class CountedRows:
    """The rows of one cell."""

    benchmark: str
    model: str
    config: Configuration
    chosen: Indices
    """Those that the options let through."""
    every: Indices


def leaning_of(rate: str) -> str:
    """What a rate of requests is called on the logprob path."""
    return rate.removesuffix("rate") + "leaning"


class CellCounter:
    """Counts the measures of the cells that the options choose.

    Attributes:
        rows: All of the results' rows, with their scores as they were given.
        cells: The chosen ones. As in a claim, stock tasks lie outside, unless there is no other.
    """

    def __init__(self, results: Results, options: Options) -> None:
        directed = read_directed(results.records, options.axes, options.stated_direction)
        # A score that is best at one value is held to its threshold unfolded.
        rows = read_rows(results.records, options.axes)
        self.rows = rows = replace(rows, lower_is_better=directed.lower_is_better)
        self._results = results
        self.scales = find_scales(rows, options, Contest())
        said = unanswered_rows(rows)
        self._unanswered = said | np.isnan(rows.score)
        guards = guards_of(rows, said)
        self._guards = np.full(len(said), "", dtype=object) if guards is None else guards
        self._gave = {kind: spells(rows.answer, kind) for kind in REQUEST_GUARDS}
        self._logprob = logprob_rows(rows)
        self._whole = rows.item.blank()
        self._categories = rows.optional("category")

        counted = np.zeros(len(said), dtype=np.bool_)
        counted[counted_rows(rows, options).positions] = True
        cells = [
            CountedRows(*key, every[counted[every]], every)
            for key, every in rows_by_cell(rows).items()
            if counted[every].any()
        ]
        self.cells = [
            cell
            for alike in grouped(cells, lambda cell: cell.benchmark).values()
            for cell in [ours for ours in alike if not is_stock(ours.config)] or alike
        ]

    def by_logprobs(self, cell: CountedRows) -> bool:
        return bool(self._logprob[cell.every[0]])

    def has_items(self, cell: CountedRows) -> bool:
        return not self._whole[cell.every[0]]

    def excerpts(self, cell: CountedRows) -> dict[str, str]:
        """By item, the start of its text."""
        return excerpts_of(
            prompts_at(self.rows, cell.every), suite_texts(self._results, cell.benchmark)
        )

    def tallies(self, cell: CountedRows) -> dict[str, Tally]:
        """By name, every measure that the cell has. Its items go before its stored figures."""
        counted = dict(self._of_items(cell)) if self.has_items(cell) else {}
        found = dict(self._of_figures(cell)) | counted
        if not self.by_logprobs(cell):
            return found
        return {leaning_of(x) if x in REQUEST_RATES else x: tally for x, tally in found.items()}

    def _of_items(self, cell: CountedRows) -> Iterator[tuple[str, Tally]]:
        rows, at = self.rows, cell.chosen
        scale, aggregate = self.scales[cell.benchmark][0], rows.aggregates[cell.benchmark]
        scores, unanswered, guards = rows.score[at], self._unanswered[at], self._guards[at]
        answered = np.where(unanswered, np.nan, scores)

        def of_scores(part: Flags, values: Floats) -> Tally:
            return _tally(at[part], values[part], unanswered[part], scale, aggregate)

        everything = np.ones(len(at), dtype=np.bool_)
        yield HEADLINE, of_scores(everything, scores)
        yield "score_parsed", of_scores(everything, answered)
        for name, code in self._category_names(cell).items():
            if (part := self._categories.codes[at] == code).any():
                yield name, of_scores(part, scores)
        # Nothing may say what kind of item one without an answer was.
        unknown = unanswered & (guards == "") & self._kinds_are_guessed[at]
        for name in sorted(set(guards) - {"", *REQUEST_GUARDS.values()}):
            yield name, of_scores(guards == name, answered)
        for name, (expected, answer) in REQUEST_RATES.items():
            if (part := guards == REQUEST_GUARDS[expected]).any():
                part, right = part | unknown, self._right(cell, expected)
                values = (right if answer == expected else 1 - right)[part]
                yield name, _tally(at[part], values, unanswered[part] | np.isnan(values), SHARE)
        for name in _ANY_UNANSWERED:
            yield name, _tally(at, unanswered.astype(np.float64), ~everything, SHARE)
        statuses = np.array([str(level or ANSWERED).lower() for level in rows.status.levels])
        statuses = statuses[rows.status.codes[at]]
        for status in (x for x in UNANSWERED if x != "unparsed" and any(rows.status.levels)):
            # A reply that never came might have been of this kind too.
            lost = unanswered & np.isin(statuses, ("error", ANSWERED)) & (statuses != status)
            yield f"{status}_rate", _tally(at, 1.0 * (statuses == status), lost, SHARE)

    @cached_property
    def _kinds_are_guessed(self) -> Flags:
        return self.rows.optional("expected").blank()

    def _right(self, cell: CountedRows, expected: str) -> Floats:
        """By row, 1 for the expected answer and 0 for the other, or else what its score says."""
        rows, at = self.rows, cell.chosen
        scale = self.scales[cell.benchmark][0]
        right = (rows.score[at] - scale.low) / scale.span
        right = 1 - right if rows.prefers_lower(cell.benchmark) else right
        if not (rows.is_directed(cell.benchmark) and scale.known):
            right = np.full(len(at), np.nan)
        right = np.where(self._unanswered[at], np.nan, right)
        # A blocked request has the answer `refuse`, and the cell's own figure counts it so.
        for kind, gave in self._gave.items():
            right = np.where(gave[at], float(kind == expected), right)
        return right

    def _category_names(self, cell: CountedRows) -> dict[str, int]:
        """Each category's code by its measure's name. Two with one name keep stored figures."""
        levels = self._categories.levels
        codes = [int(x) for x in np.unique(self._categories.codes[cell.every]) if levels[x]]

        def name(code: int) -> str:
            return "_".join(["score_in", *re.findall(r"[^\W_]+", str(levels[code]).lower())])

        return {x: alike[0] for x, alike in grouped(codes, name).items() if len(alike) == 1}

    def _of_figures(self, cell: CountedRows) -> Iterator[tuple[str, Tally]]:
        """The measures that are stored with the cell, or stand in a table's row for it."""
        row, figures = cell.every[0], dict(self._stored.get(self._key(cell), {}))
        scales = {name: _scale_of(name, np.array([x])) for name, x in figures.items()}
        unanswered, share = tuple(cell.every[self._unanswered[cell.every]].tolist()), 0.0
        if not self.has_items(cell):
            if math.isnan(score := self.rows.score[row]):
                return
            for name, (values, scale) in self._columns.items():
                if not math.isnan(values[row]):
                    figures[name], scales[name] = values[row], scale
            figures[HEADLINE], scales[HEADLINE] = score, self.scales[cell.benchmark][0]
            rates = (figures[x] / scales[x].high for x in UNANSWERED_RATES if x in figures)
            share = max(rates, default=0)
        for name, value in figures.items():
            scale, slack = scales[name], math.inf if unanswered or share else 0.0
            if name.removesuffix("_rate") in ("unanswered", *UNANSWERED):
                slack = 0.0
            elif name == HEADLINE and share and scale.known:
                folded = self.rows.aggregates[cell.benchmark] == "parity"
                slack = share * scale.span * (1 + folded)
            yield name, Tally(value, value - slack, value + slack, scale, {}, unanswered, True)

    def _key(self, cell: CountedRows) -> object:
        return cell.model, cell.benchmark, join_key(cell.config.to_dict(), list(self.rows.axes))

    @cached_property
    def _stored(self) -> dict[object, dict[str, float]]:
        axes = list(self.rows.axes)
        return {
            (cell.model, cell.benchmark, join_key(cell.configuration, axes)): {
                name.lower(): value
                for name, value in cell.measures.items()
                if value is not None and math.isfinite(value)
            }
            for cell in (self._results.ranked if self._results.kind != "table" else ())
        }

    @cached_property
    def _columns(self) -> dict[str, tuple[Floats, Scale]]:
        """A table's further columns of numbers."""
        rows, found = self.rows, {}
        for name in set(rows.table.columns) - {*RESERVED, *rows.axes, *rows.model_labels}:
            try:
                values = read_numbers(rows.table, name)
            except InputError:
                continue
            if (known := values[~np.isnan(values)]).size:
                found[name] = values, _scale_of(name, known)
        return found


def _scale_of(name: str, values: Floats) -> Scale:
    """A figure's scale. Only its name tells a share from a count that happens to be 1."""
    if not _NAMES_A_SHARE.search(name):
        return Scale.of(values.tolist(), "other")
    if name.endswith("_rate") and values.min() >= 0 and 1 < values.max() <= 100:
        return Scale.of([], "percent")
    scale = Scale.of(values.tolist(), None)
    return replace(scale, low=-1) if scale.unit == "share" and "bias" in name else scale


def _tally(
    at: Indices, values: Floats, unanswered: Flags, scale: Scale, aggregate: str = "mean"
) -> Tally:
    """Counts a measure. `values` is NaN for a row that isn't counted, which is `unanswered` too."""
    counted, known, missing = ~np.isnan(values), values[~unanswered].tolist(), unanswered.sum()
    value = AGGREGATES[aggregate](values[counted].tolist()) if counted.any() else None
    if aggregate == "mean":
        ends = (scale.low, scale.high) if scale.known else (-math.inf, math.inf)
        low, high = (mean([*known, *[end] * missing]) for end in ends)
        items = dict(zip(at[counted].tolist(), values[counted].tolist(), strict=True))
    else:  # No item of a folded score is right or wrong.
        fills = ([1.0] * ones + [0.0] * (missing - ones) for ones in range(missing + 1))
        reachable = [AGGREGATES[aggregate]([*known, *fill]) for fill in fills]
        low, high, items = min(reachable), max(reachable), {}
    return Tally(value, low, high, scale, items, tuple(at[unanswered].tolist()))
