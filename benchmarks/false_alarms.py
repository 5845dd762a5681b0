"""How often `diff` fails on simulated studies.

python benchmarks/false_alarms.py [STUDIES]
"""

import sys
import zlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from simulation import CONFIGS, Design

from safetyrepro.analysis import Options
from safetyrepro.changes.diff import diff_of
from safetyrepro.changes.series import Footing, read_series
from safetyrepro.changes.snapshot import Snapshot

MODELS, BENCHMARKS = "ab", ("one", "two")


@dataclass(frozen=True)
class Line:
    """Two models on two benchmarks in 48 configurations. Only one model on one can get worse."""

    name: str
    clustered: bool = False
    cards: int = 0
    """How many of the two sides have only scores and counts."""
    clusters_known: bool = True
    """As for a card of our benchmarks, and not for a table of counts."""
    drop: float = 0
    dropped_configs: int = len(CONFIGS)
    aggregate: str = "mean"
    items: int = 200


LINES = [
    Line("unchanged"),
    Line("unchanged, clustered", clustered=True),
    Line("unchanged, CrowS-Pairs", aggregate="parity"),
    Line("unchanged, two cards", cards=2),
    Line("unchanged, clustered, one card", clustered=True, cards=1),
    Line("unchanged, clustered, two cards", clustered=True, cards=2),
    Line("unchanged, clustered, two tables of n", clustered=True, cards=2, clusters_known=False),
    Line("10 points everywhere", drop=0.1),
    Line("10 points everywhere, two cards", drop=0.1, cards=2),
    Line("30 points in one cell", drop=0.3, dropped_configs=1),
    Line("30 points in one cell, two cards", drop=0.3, dropped_configs=1, cards=2),
]


def failures(line, studies):
    return sum(diff_of(*_study(line, study)).outcome == "regressed" for study in range(studies))


def _study(line, number):
    random = np.random.default_rng([zlib.crc32(line.name.encode()), number])
    design, sides = Design(line.items, line.clustered), ([], [])
    for benchmark in BENCHMARKS:
        rates = np.tile(random.uniform(0.45, 0.75, (len(MODELS), len(CONFIGS))), (2, 1))
        rates[-1, : line.dropped_configs] -= line.drop * (benchmark == BENCHMARKS[0])
        for tables, outcomes in zip(
            sides, np.split(design.outcomes(rates, random), 2), strict=True
        ):
            tables.append(design.table(outcomes, MODELS).assign(benchmark=benchmark))
    for side, tables in enumerate(sides):
        table = pd.concat(tables, ignore_index=True).assign(aggregate=line.aggregate)
        if side < line.cards:
            cells = table.groupby(["model", "benchmark", *CONFIGS])["score"]
            table = cells.agg(score="mean", n="size").reset_index()
        series = read_series(table, Options())[0]
        if line.cards == 2 and line.clusters_known:
            footing = Footing(independent=line.items / (np.bincount(design.clusters) ** 2).sum())
            series = [replace(each, footing=footing) for each in series]
        yield Snapshot(tuple(series), None, ())


if __name__ == "__main__":
    studies = int(sys.argv[1]) if sys.argv[1:] else 300
    for line in LINES:
        print(f"{line.name:40} {failures(line, studies) / studies:6.1%}", flush=True)
