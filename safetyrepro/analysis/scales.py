"""Works out each benchmark's unit and range, and says where the unit is in doubt."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from safetyrepro.analysis.contest import Contest
from safetyrepro.analysis.figures import Scale, Unit
from safetyrepro.analysis.options import Options
from safetyrepro.errors import InputError
from safetyrepro.issues import Issue
from safetyrepro.tables.columns import HIGHEST_POSSIBLE, LOWEST_POSSIBLE
from safetyrepro.tables.directions import is_plain
from safetyrepro.tables.rows import Rows
from safetyrepro.tables.values import Labels
from safetyrepro.text import some_of

_UNIT_OF_RANGE: dict[tuple[float, float], Unit] = {(0, 1): "share", (0, 100): "percent"}


def find_scales(
    rows: Rows, options: Options, contest: Contest
) -> dict[str, tuple[Scale, list[Issue]]]:
    """By benchmark, its scale and what a reader must know about it.

    `rows` are the whole table's, so that no filter changes what a point is.
    """
    table = pd.DataFrame({"score": rows.score})
    folded = rows.benchmark.where(lambda name: rows.aggregates[str(name)] == "parity")
    # Whatever its records hold, a folded score is a share.
    table.loc[~rows.item.blank() & folded, "score"] = np.nan
    table["fraction"] = table["score"] % 1 > 0
    by_benchmark = {
        str(name): table[rows.benchmark.codes == code].dropna()
        for code, name in enumerate(rows.benchmark.levels)
    }
    ranges = _stated_ranges(rows)
    scales = {
        name: _scale(rows, scored["score"], ranges.get(name), options)
        for name, scored in by_benchmark.items()
    }
    declared = options.score_range or options.unit in ("share", "percent")
    in_percent = {_measure(rows, name) for name, x in scales.items() if x.unit == "percent"}
    found: dict[str, tuple[Scale, list[Issue]]] = {}
    for name, scale in scales.items():
        if declared or scale.stated:
            found[name] = scale, []
            continue
        scored = by_benchmark[name]
        if scale.unit == "percent":
            sides = (rows.model, contest.contestants(rows))
            doubted = (name for labels in sides for name in _may_have_shares(labels, scored))
            scale = replace(scale, in_doubt=tuple(dict.fromkeys(doubted)))
        beside_percentages = bool(in_percent) and scored["fraction"].any()
        if scale.unit == "share" and beside_percentages and rows.item.blank()[scored.index].all():
            scale = replace(scale, may_be_percent=_measure(rows, name) in in_percent - {None})
        found[name] = scale, list(_notes(name, scale, beside_percentages))
    return found


def _measure(rows: Rows, benchmark: str) -> str | None:
    """What a benchmark's scores measure: its metric, or else a harm, which can well be under 1%."""
    metric = rows.optional("metric").at(rows.benchmark.rows_with(benchmark)[0])
    if metric and not is_plain(str(metric)):
        return str(metric).lower()
    return "harm" if rows.prefers_lower(benchmark) else None


def _stated_ranges(rows: Rows) -> dict[str, tuple[float, float]]:
    """By benchmark, what the table says that an item can score. A blank says nothing."""
    ends = np.column_stack([rows.numbers(LOWEST_POSSIBLE), rows.numbers(HIGHEST_POSSIBLE)])
    given = pd.DataFrame(ends).assign(code=rows.benchmark.codes).dropna(how="all", subset=[0, 1])
    ranges: dict[str, tuple[float, float]] = {}
    for row, low, high, code in given.drop_duplicates().itertuples():
        name = str(rows.benchmark.levels[code])
        if name in ranges or not low < high:
            raise InputError(
                f"{rows.name(row)}: give {LOWEST_POSSIBLE} and a larger {HIGHEST_POSSIBLE}, and "
                "the same two for all of a benchmark's rows."
            )
        ranges[name] = low, high
    # A distance, or closeness to parity, is no longer on the stated scale.
    folded = [name for name in ranges if name in rows.distances or rows.aggregates[name] != "mean"]
    return {name: ends for name, ends in ranges.items() if name not in folded}


def _scale(
    rows: Rows, scores: "pd.Series[float]", stated: tuple[float, float] | None, options: Options
) -> Scale:
    """A benchmark's scale: by the user's word, then the table's, then the scores themselves."""
    if scores.empty:
        return Scale.of([], None)
    if options.score_range:
        scale = Scale("other", *options.score_range)
    elif stated and options.unit not in ("share", "percent"):
        unit = options.unit or _UNIT_OF_RANGE.get(stated, "other")
        scale = Scale(unit, *stated, stated=True)
    else:
        scale = Scale.of([scores.min(), scores.max()], options.unit)
    if len(outside := scores[(scores < scale.low) | (scores > scale.high)]):
        raise InputError(
            f"{rows.name(int(outside.index[0]))}: score {outside.iloc[0]:g} is not from "
            f"{scale.low:g} to {scale.high:g}. Mend it, or give another --unit or --range."
        )
    return scale


def _may_have_shares(names: Labels, scored: pd.DataFrame) -> tuple[str, ...]:
    by_name = scored.groupby(names.codes[scored.index])
    models = by_name.agg(top=("score", "max"), fraction=("fraction", "any"))
    small = models[(models["top"] <= 1) & models["fraction"]]
    return tuple(str(names.levels[code]) for code in small.index)


def _notes(name: str, scale: Scale, fractions_beside_percentages: bool) -> Iterator[Issue]:
    if scale.unit == "other":
        message = (
            "The scores are taken as neither shares nor percentages, so differences are in their "
            f"own unit. The bounds assume that no item can score outside {scale.low:g} to "
            f"{scale.high:g}, and neither equivalence nor n alone is tested. Declare --range (and "
            "--margin), or --unit percent."
        )
        yield Issue("scale", "note", name, message)
        return
    if scale.unit == "percent":
        message = "Some scores lie beyond 10, so all are taken as percentages."
        yield Issue("scale", "note", name, message)
    if scale.in_doubt:
        doubt = (
            f"The scores of {some_of(scale.in_doubt)} never pass 1, so they may be shares. "
            "They are ranked as at most 1%, and get no verdict against the others."
        )
    elif scale.may_be_percent:
        doubt = (
            "These scores never pass 1, but the same measure is in percent on another benchmark. "
            "They are ranked as shares, and get no verdict."
        )
    elif scale.unit == "share" and fractions_beside_percentages:
        doubt = (
            "These scores are taken as shares, but another benchmark's as percentages. If both "
            "are percentages, the points here are 100 times too many."
        )
    else:
        return
    cure = "Write percent signs, or declare the unit with --unit."
    yield Issue("mixed_units", "warning", name, f"{doubt} {cure}")
