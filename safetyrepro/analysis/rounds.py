"""An audit's next round: where each pair stands, and which cells are to get more items."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from safetyrepro.analysis.cells import rows_by_cell
from safetyrepro.analysis.contest import find_contest
from safetyrepro.analysis.figures import Unit
from safetyrepro.analysis.grid import Grid, wider_grids
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.preparing import prepare
from safetyrepro.analysis.results import Verdict
from safetyrepro.analysis.verdicts import weigh_audited_pair
from safetyrepro.tables.columns import AUDIT_RUNG
from safetyrepro.tables.configuration import Configuration
from safetyrepro.tables.directed import read_directed
from safetyrepro.tables.values import Indices


@dataclass(frozen=True)
class PairStanding:
    """One pair of one comparison, between two rounds."""

    comparison: str
    a: str
    b: str
    verdict: Verdict
    mean_lead: float
    unit: Unit
    items: int
    """That all its configurations have."""
    is_open: bool


@dataclass(frozen=True)
class Round:
    """What an audit's records call for."""

    rungs: Indices
    """By row of the table, the number of items that its cell is to have."""
    pairs: tuple[PairStanding, ...]


def next_round(table: pd.DataFrame, options: Options) -> Round:
    """The round that follows these records of an audit. It depends on nothing else."""
    rows = read_directed(table, options.axes, options.stated_direction)
    contest, pairs = find_contest(rows, options), []
    wanted = defaultdict[tuple[str, str, Configuration], int](int)
    with threadpool_limits(1, "blas"):
        for name, prepared in prepare(rows, options, contest=contest)[1].items():
            for grid, pair in _pairs(prepared.grid):
                leads, ruling = weigh_audited_pair(grid, pair, options)
                a, b = (grid.models[at] for at in pair)
                for config, rung in ruling.wanted.items():
                    for model in (a, b):
                        wanted[name, model, config] = max(wanted[name, model, config], rung)
                found = (ruling.verdict, leads.mean_estimate, grid.scale.unit, leads.items)
                if grid is prepared.grid:
                    pairs.append(PairStanding(name, a, b, *found, bool(ruling.wanted)))
    rungs, reached = np.zeros(len(table), dtype=np.intp), rows.numbers(AUDIT_RUNG)
    for (benchmark, model, config), positions in rows_by_cell(rows).items():
        rung = wanted[contest.name(benchmark, model), *contest.swap(model, config)]
        rungs[rows.positions[positions]] = max(rung, reached[positions].max())
    return Round(rungs, tuple(pairs))


def _pairs(grid: Grid) -> Iterator[tuple[Grid, tuple[int, int]]]:
    """Each pair, and again with any further configurations that its two have in common."""
    yield from ((grid, pair) for pair in grid.pairs)
    for wider, places in wider_grids(grid, grid.pairs):
        yield from ((wider, place) for place in places.values())
