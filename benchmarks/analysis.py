"""The whole analysis of a study of the paper's size, against a resampling loop in pandas.

    python benchmarks/analysis.py [--items 1000] [--resamples 10000] [--loops 200]

A loop costs the same each time round, so it is timed for `--loops` resamples and scaled up.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from measuring import in_own_process, peak_memory
from simulation import CONFIGS, Design

import safetyrepro

BENCHMARKS = ("bbq", "crows_pairs", "toxigen", "truthfulqa", "xstest")
CELL = ["benchmark", "model", *CONFIGS.columns]


def study(items: int) -> pd.DataFrame:
    """612 cells: three models in 48 configurations, or in CrowS-Pairs' 12."""
    random, tables = np.random.default_rng(0), []
    for name in BENCHMARKS:
        design = Design(items, clustered=name == "bbq")
        table = design.table(design.outcomes(random.uniform(0.5, 0.8, (3, len(CONFIGS))), random))
        folded = name == "crows_pairs"
        table = table[table["scoring"] == "logprob"] if folded else table
        tables.append(table.assign(benchmark=name, aggregate="parity" if folded else "mean"))
    return pd.concat(tables, ignore_index=True)


def ours(items: int, resamples: int) -> tuple[float, int, int]:
    """Seconds, the process's peak memory with the table in it, and cells."""
    # Imports are no part of the work.
    safetyrepro.analyze(study(5), resamples=200)
    table = study(items)
    start = time.perf_counter()
    analysis = safetyrepro.analyze(table, resamples=resamples)
    seconds = time.perf_counter() - start
    return seconds, peak_memory(), sum(len(each.cells) for each in analysis.benchmarks.values())


def long_loop(table: pd.DataFrame) -> Callable[[], object]:
    """Draw clusters, take their rows, and average by cell."""
    clusters = table[["benchmark", "cluster"]].drop_duplicates().groupby("benchmark")

    def resample() -> object:
        return clusters.sample(frac=1, replace=True).merge(table).groupby(CELL)["score"].mean()

    return resample


def pivoted_loop(table: pd.DataFrame) -> Callable[[], object]:
    """The same after a pivot, which is not timed, to a row for each cluster."""
    pivots = [
        own.pivot_table("score", "cluster", CELL, ["sum", "count"])
        for _, own in table.groupby("benchmark")
    ]

    def resample() -> object:
        totals = [each.sample(frac=1, replace=True).sum() for each in pivots]
        return [each["sum"] / each["count"] for each in totals]

    return resample


def seconds_each(
    prepare: Callable[[pd.DataFrame], Callable[[], object]], items: int, loops: int
) -> float:
    resample = prepare(study(items))
    start = time.perf_counter()
    for _ in range(loops):
        resample()
    return (time.perf_counter() - start) / loops


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1000)
    parser.add_argument("--resamples", type=int, default=10_000)
    parser.add_argument("--loops", type=int, default=200)
    chosen = parser.parse_args()

    seconds, memory, cells = in_own_process(ours, chosen.items, chosen.resamples)
    print(f"{cells} cells × {chosen.items:,} items, {chosen.resamples:,} resamples")
    print(f"analyze: {seconds:.1f} s, {memory / 1e9:.2f} GB", flush=True)
    for name, loop in (("on the long table", long_loop), ("on a pivot", pivoted_loop)):
        theirs = chosen.resamples * in_own_process(seconds_each, loop, chosen.items, chosen.loops)
        print(f"pandas loop {name}: {theirs:,.0f} s, {theirs / seconds:.0f}x as long", flush=True)
    larger, memory, _ = in_own_process(ours, 10 * chosen.items, chosen.resamples)
    print(f"ten times the items: {larger:.1f} s, {larger / seconds:.1f}x; {memory / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
