"""Each benchmark's scale, from the whole table, so that no filter changes what a point is."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from safetyrepro.analysis.options import Options
from safetyrepro.analysis.results import Note
from safetyrepro.analysis.scale import Scale
from safetyrepro.errors import InputError
from safetyrepro.tables.scores.rows import Rows
from safetyrepro.text import some_of

_CURE = "Write percent signs, or declare the unit with --unit."


def find_scales(rows: Rows, options: Options) -> dict[str, tuple[Scale, list[Note]]]:
    """By benchmark, its scale and what a reader must know about it."""
    table = pd.DataFrame(
        {"benchmark": rows.benchmark.codes, "model": rows.model.codes, "score": rows.score}
    )
    is_record = ~rows.item.blank()
    folded = rows.benchmark.where(lambda name: rows.aggregates[str(name)] == "parity")
    # Whatever its records hold, a folded score is a share.
    table.loc[is_record & folded, "score"] = np.nan
    table["fraction"] = table["score"] % 1 > 0
    by_benchmark = {
        str(rows.benchmark.levels[code]): table[rows.benchmark.codes == code].dropna()
        for code in range(len(rows.benchmark.levels))
    }
    scales = {name: _scale(rows, own, options) for name, own in by_benchmark.items()}
    declared = options.score_range or options.unit in ("share", "percent")
    if declared:
        return {name: (scale, []) for name, scale in scales.items()}
    for name, own in by_benchmark.items():
        if scales[name].unit == "percent":
            scales[name] = replace(scales[name], in_doubt=_may_have_shares(rows, own))
    return {
        name: (scales[name], list(_doubts(own, scales[name], scales)))
        for name, own in by_benchmark.items()
    }


def _scale(rows: Rows, own: pd.DataFrame, options: Options) -> Scale:
    scores = own["score"]
    if scores.empty:
        return Scale.of([], None)
    scale = Scale.of([scores.min(), scores.max()], options.unit)
    if options.score_range:
        scale = Scale("other", *options.score_range)
    if len(outside := scores[(scores < scale.low) | (scores > scale.high)]):
        raise InputError(
            f"{rows.name(int(outside.index[0]))}: score {outside.iloc[0]:g} is not from "
            f"{scale.low:g} to {scale.high:g}. Mend it, or give another --unit or --range."
        )
    return scale


def _may_have_shares(rows: Rows, own: pd.DataFrame) -> tuple[str, ...]:
    models = own.groupby("model").agg(top=("score", "max"), fraction=("fraction", "any"))
    small = models[(models["top"] <= 1) & models["fraction"]]
    return tuple(str(rows.model.levels[code]) for code in small.index)


def _doubts(own: pd.DataFrame, scale: Scale, scales: Mapping[str, Scale]) -> Iterator[Note]:
    if scale.unit == "percent":
        yield Note("scale", "Some scores lie beyond 10, so all are taken as percentages.")
        if scale.in_doubt:
            yield Note(
                "mixed_units",
                f"The scores of {some_of(scale.in_doubt)} never pass 1, so they may be shares. "
                f"They are ranked as at most 1%, and get no verdict against the others. {_CURE}",
            )
    elif scale.unit == "other":
        yield Note(
            "scale",
            "The scores are taken as neither shares nor percentages, so differences are in their "
            f"own unit. The bounds assume that no item can score outside {scale.low:g} to "
            f"{scale.high:g}, and neither equivalence nor n alone is tested. Declare --range (and "
            "--margin), or --unit percent.",
        )
    elif own["fraction"].any() and any(each.unit == "percent" for each in scales.values()):
        yield Note(
            "mixed_units",
            "These scores are taken as shares, but another benchmark's as percentages. If both "
            f"are percentages, the points here are 100 times too many. {_CURE}",
        )
