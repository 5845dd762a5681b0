"""The benchmarks on which a table itself says that lower is better."""

import numpy as np
import pandas as pd

from safetyrepro.analysis.table.rows import UNNAMED_BENCHMARK
from safetyrepro.analysis.table.values import Labels, name_row, read_labels, read_numbers
from safetyrepro.errors import InputError

LOWER_IS_BETTER = "lower_is_better"


def lower_benchmarks(table: pd.DataFrame) -> list[str]:
    """`table` has our column names. A blank says nothing."""
    if LOWER_IS_BETTER not in table.columns:
        return []
    names = Labels.constant(UNNAMED_BENCHMARK, len(table))
    if "benchmark" in table.columns:
        names = read_labels(table, "benchmark", as_text=True)
    said = read_numbers(table, LOWER_IS_BETTER)
    lower = sorted(set(names.codes[said == 1].tolist()))
    wrong = ~np.isnan(said) & (said != np.isin(names.codes, lower))
    if wrong.any():
        raise InputError(
            f"{name_row(table.index, int(wrong.argmax()))}: give {LOWER_IS_BETTER} as true or "
            "false, and the same for all of a benchmark's rows."
        )
    return [str(names.levels[code]) for code in lower]
