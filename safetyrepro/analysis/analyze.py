"""The whole analysis of a table."""

import pandas as pd
from threadpoolctl import threadpool_limits

from safetyrepro.analysis.benchmark import analyze_benchmark
from safetyrepro.analysis.direction import read_directed
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.overall import across_benchmarks
from safetyrepro.analysis.pairs.verdicts import coverage
from safetyrepro.analysis.preparing import prepare
from safetyrepro.analysis.results import Analysis, Method, Note
from safetyrepro.analysis.variation.effects import reference_levels
from safetyrepro.text import some_of


def analyze_table(table: pd.DataFrame, options: Options | None = None) -> Analysis:
    """How far the ranking of the models in `table` depends on the configuration.

    A row is one item's record if it has an `item`, and a whole cell otherwise. The columns that are
    settings are the axes, unless the options list them. `table` is left as it is, and the order of
    its columns changes nothing; nor does that of its rows, unless it orders repeated runs.

    Raises:
        InputError: The table is empty, lacks a column, repeats a row or holds a bad value.
    """
    every_row, options = read_directed(table, options or Options())
    options.check_benchmarks([str(name) for name in every_row.benchmark.levels])
    rows, prepared = prepare(every_row, options)
    references = reference_levels(rows, options.reference)
    # On a busy machine, threads make these many small products tens of times slower.
    with threadpool_limits(1, "blas"):
        analyzed = {
            name: analyze_benchmark(own, rows, references, options)
            for name, own in prepared.items()
        }
        overall, notes = across_benchmarks(list(analyzed.values()), options)
    if gone := [str(name) for name in every_row.benchmark.levels if name not in prepared]:
        notes.append(Note("left_out", f"No row of {some_of(gone)} is among those chosen."))
    notes += [Note("not_axes", text) for text in rows.notes_on_axes()]
    results = {name: each.result for name, each in analyzed.items()}
    all_pairs = [each.all_pairs for each in results.values() if each.pairs]
    method = Method(
        coverage=coverage(all_pairs),
        all_pairs=any(all_pairs),
        resamples=int(options.resamples),
        seed=int(options.seed),
        envelope=options.envelope,
        where=tuple(options.where),
        repeats=options.repeats,
        common_items=bool(options.common_items),
        references=references,
    )
    return Analysis(tuple(rows.axes), method, results, overall, tuple(notes))
