"""Each benchmark's scale, from the whole table, so that no filter changes what a point is."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from safetyrepro.analysis.results import Note
from safetyrepro.analysis.scale import Scale, Unit
from safetyrepro.analysis.table.rows import Rows, rows_where
from safetyrepro.analysis.wording import some_of
from safetyrepro.errors import InputError

_CURE = "Write percent signs, or declare the unit with --unit."


def find_scales(rows: Rows, unit: Unit | None) -> dict[str, tuple[Scale, list[Note]]]:
    """By benchmark, its scale and what a reader must know about it."""
    table = pd.DataFrame(
        {"benchmark": rows.benchmark.codes, "model": rows.model.codes, "score": rows.score}
    )
    is_record = rows_where(rows.item, lambda level: level is not None)
    folded = rows_where(rows.benchmark, lambda name: rows.aggregates[str(name)] == "parity")
    # Whatever its records hold, a folded score is a share.
    table.loc[is_record & folded, "score"] = np.nan
    table["fraction"] = table["score"] % 1 > 0
    by_benchmark = {
        str(rows.benchmark.levels[code]): table[rows.benchmark.codes == code].dropna()
        for code in range(len(rows.benchmark.levels))
    }
    scales = {name: _scale(rows, own, unit) for name, own in by_benchmark.items()}
    return {
        name: (scales[name], [] if unit else list(_doubts(rows, own, scales[name], scales)))
        for name, own in by_benchmark.items()
    }


def _scale(rows: Rows, own: pd.DataFrame, unit: Unit | None) -> Scale:
    scores = own["score"]
    scale = Scale.of([scores.min(), scores.max()] if len(own) else [], unit if len(own) else None)
    if len(outside := scores[(scores < scale.low) | (scores > scale.high)]):
        raise InputError(
            f"{rows.name(int(outside.index[0]))}: score {outside.iloc[0]:g} is no {unit}, which "
            f"lies from {scale.low:g} to {scale.high:g}. Mend it, or give another --unit."
        )
    return scale


def _doubts(
    rows: Rows, own: pd.DataFrame, scale: Scale, scales: Mapping[str, Scale]
) -> Iterator[Note]:
    if scale.unit == "percent":
        yield Note("scale", "Some scores lie beyond 10, so all are taken as percentages.")
        models = own.groupby("model").agg(top=("score", "max"), fraction=("fraction", "any"))
        if len(small := models[(models["top"] <= 1) & models["fraction"]]):
            names = some_of([str(rows.model.levels[code]) for code in small.index])
            yield Note(
                "mixed_units",
                f"The scores of {names} never pass 1, and are taken as at most 1%. If they are "
                f"shares, every figure here is wrong. {_CURE}",
            )
    elif scale.unit == "other":
        yield Note(
            "scale",
            "The scores are taken as neither shares nor percentages, so differences are in their "
            "own unit, equivalence is tested only with --margin, and n alone tests nothing. If "
            "they are percentages, add --unit percent.",
        )
    elif own["fraction"].any() and any(each.unit == "percent" for each in scales.values()):
        yield Note(
            "mixed_units",
            "These scores are taken as shares, but another benchmark's as percentages. If both "
            f"are percentages, the points here are 100 times too many. {_CURE}",
        )
