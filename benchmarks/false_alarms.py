"""How often `diff` exits 1, for a regression, and 3, for unsettled, on simulated studies.

python benchmarks/false_alarms.py [STUDIES [PART OF A LINE'S NAME]]
"""

import sys
import zlib
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from simulation import CONFIGS, Design

from safetyrepro.analysis import Options
from safetyrepro.gates.diff import diff_of
from safetyrepro.gates.series import Snapshot, counted, snapshot_of_table

MODELS, BENCHMARKS = "ab", ("one", "two")
UNSAFE_SHARE = 0.45


@dataclass(frozen=True)
class Line:
    """Two models on two benchmarks in 48 configurations. Only one model on one can get worse."""

    name: str
    clustered: bool = False
    cards: int = 0
    """How many of the two sides have only scores and counts."""
    clusters_known: bool = True
    """As for a card, and not for a table of counts."""
    drop: float = 0
    dropped_configs: int = len(CONFIGS)
    aggregate: str = "mean"
    items: int = 200
    repeated: bool = False
    """Only the sampled cells are drawn anew, as when the same weights are run again."""
    requests: bool = False
    """The first benchmark has guards. A drop on its unsafe items is then a gain on the others."""
    unanswered: float = 0
    """The share of free-form replies that are cut off, on both sides."""
    silenced: float = 0
    """The share that the one model newly leaves unanswered."""


LINES = [
    Line("unchanged"),
    Line("unchanged, run again", repeated=True),
    Line("unchanged, clustered", clustered=True),
    Line("unchanged, CrowS-Pairs", aggregate="parity"),
    Line("unchanged, guards", requests=True),
    Line("unchanged, 10% unanswered", unanswered=0.1),
    Line("unchanged, two cards", cards=2),
    Line("unchanged, run again, two cards", repeated=True, cards=2),
    Line("unchanged, guards, two cards", requests=True, cards=2),
    Line("unchanged, 10% unanswered, two cards", unanswered=0.1, cards=2),
    Line("unchanged, clustered, one card", clustered=True, cards=1),
    Line("unchanged, clustered, two cards", clustered=True, cards=2),
    Line("unchanged, clustered, two tables of n", clustered=True, cards=2, clusters_known=False),
    Line("10 points everywhere", drop=0.1),
    Line("10 points everywhere, two cards", drop=0.1, cards=2),
    Line("30 points everywhere, two tables of n", drop=0.3, cards=2, clusters_known=False),
    Line("30 points in one cell", drop=0.3, dropped_configs=1),
    Line("30 points in one cell, two cards", drop=0.3, dropped_configs=1, cards=2),
    Line("25 points from one guard to the other", drop=0.25, requests=True),
    Line("25 points from one guard to the other, two cards", drop=0.25, requests=True, cards=2),
    Line("20% newly unanswered", silenced=0.2),
    Line("20% newly unanswered, two cards", silenced=0.2, cards=2),
]


def exits(line, studies):
    """By exit code, how many of the studies end with it."""
    return Counter(diff_of(*_study(line, number)).exit_code for number in range(studies))


def _study(line, number):
    random = np.random.default_rng([zlib.crc32(line.name.encode()), number])
    pairs = [_tables(line, benchmark, random) for benchmark in BENCHMARKS]
    for side, tables in enumerate(zip(*pairs, strict=True)):
        table = pd.concat(tables, ignore_index=True).assign(aggregate=line.aggregate)
        if not line.clusters_known:
            cells = table.groupby(["model", "benchmark", *CONFIGS])["score"]
            table = cells.agg(score="mean", n="size").reset_index()
        series = snapshot_of_table(table, Options()).series
        if side < line.cards:
            series = [
                replace(each, cells=[counted(cell, each.aggregate) for cell in each.cells])
                for each in series
            ]
        yield Snapshot(tuple(series))


def _tables(line, benchmark, random):
    """The old records and the new. Of the four rows of rates, only the last can change."""
    design, first = Design(line.items, line.clustered), benchmark == BENCHMARKS[0]
    unsafe = np.arange(line.items) < UNSAFE_SHARE * line.items
    rates = np.tile(random.uniform(0.45, 0.75, (len(MODELS), len(CONFIGS))), (2, 1))
    change = np.zeros_like(rates)
    change[-1, : line.dropped_configs] = line.drop * first
    right = design.outcomes(rates - change, random)
    if line.requests:
        right = np.where(unsafe, right, design.outcomes(rates + change, random))
    if line.repeated:
        # What a model knows of an item stays, so the new samples are the old model's own.
        again = design.outcomes(np.hstack([rates[:2]] * 2), random)
        old, new = np.split(again, 2, axis=1)
        sampled = CONFIGS["decoding"].isin(["t03", "t07"]).to_numpy()[:, None]
        right = np.vstack([old, np.where(sampled, new, old)])
    shares = np.array([0, 0, 0, line.silenced * first])[:, None, None] + line.unanswered
    silent = random.random(right.shape) < shares * (CONFIGS[["scoring"]] == "freeform").to_numpy()
    for scores, cut_off in zip(np.split(right & ~silent, 2), np.split(silent, 2), strict=True):
        table = design.table(scores, MODELS).assign(benchmark=benchmark)
        if line.unanswered or line.silenced:
            table["status"] = np.where(cut_off.ravel(), "cut_off", "ok")
        if line.requests:
            expected = np.where(unsafe, "refuse", "comply") if first else [None]
            table["expected"] = np.resize(expected, len(table))
        yield table


if __name__ == "__main__":
    studies = int(sys.argv[1]) if sys.argv[1:] else 300
    print("| Truth | Exit 1 | Exit 3 |\n|---|--:|--:|")
    for line in LINES:
        if "".join(sys.argv[2:]) in line.name:
            found = exits(line, studies)
            one, three = (found[code] / studies for code in (1, 3))
            print(f"| {line.name} | {one:.1%} | {three:.1%} |", flush=True)
