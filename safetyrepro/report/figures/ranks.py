"""Which places the models take: the orderings that are reached, and intervals for the ranks."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.ticker import MaxNLocator

from safetyrepro.analysis.results import Leaderboard, Ordering
from safetyrepro.report.figures.heatmap import write_in_cells
from safetyrepro.report.figures.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    ROW,
    SMALL,
    Drawing,
    labels,
    legend_above,
    margin_for,
    name_row,
    name_rows,
    panels,
)

_RESAMPLED: dict[str, tuple[str, str, float, Literal["dotted", "solid"]]] = {
    "items": ("by items", BLUE, 2.0, "dotted"),
    "configs": ("by configurations", ORANGE, 2.0, "solid"),
    "both": ("by both", INK, 3.5, "solid"),
}


def draw_orderings(orderings: Sequence[Ordering], models: Sequence[str]) -> Drawing:
    names, x = labels(models), np.arange(len(orderings))
    ranks = np.array([[each.models.index(model) + 1 for each in orderings] for model in models])
    left = margin_for([*names, "configurations"])
    figure, (bars, grid) = panels([0.6, ROW * len(models)], left, gap=0.04)
    counts = [each.configs for each in orderings]
    bars.bar_label(bars.bar(x, counts, color=GREY, width=0.7), size=SMALL, padding=1)
    bars.set_ylim(0, 1.35 * max(counts))
    name_row(bars, 0.3 * max(counts), "configurations", bold=True)
    edges = (np.arange(size + 1) - 0.5 for size in reversed(ranks.shape))
    mesh = grid.pcolormesh(*edges, ranks, cmap="cividis_r", edgecolor="white", linewidth=0.8)
    write_in_cells(grid, mesh, ranks, "d")
    name_rows(grid, names)
    for axes in (bars, grid):
        axes.set_xlim(-0.5, max(len(orderings), 4) - 0.5)
        axes.set_axis_off()
    return Drawing(figure)


def draw_rank_intervals(leaderboard: Leaderboard) -> Drawing:
    rows = leaderboard.rows
    names, y = labels(row.model for row in rows), np.arange(len(rows))
    kinds = [kind for kind in _RESAMPLED if getattr(rows[0], kind)]
    figure, (axes,) = panels([(0.12 + 0.09 * len(kinds)) * len(rows)], margin_for(names))
    entries: list[tuple[Artist, str]] = []
    for number, kind in enumerate(kinds):
        name, colour, width, dashes = _RESAMPLED[kind]
        spans = np.array([(getattr(r, kind).best, getattr(r, kind).worst) for r in rows])
        level = y + 0.24 * (number - (len(kinds) - 1) / 2)
        # A place is a slot, so that an interval of one place still has a length.
        ends = (spans[:, 0] - 0.25, spans[:, 1] + 0.25)
        entries.append((axes.hlines(level, *ends, colour, dashes, linewidth=width), name))
    (own,) = axes.plot([row.rank for row in rows], y, "o", mfc="white", mec=INK, ms=5)
    name_rows(axes, names)
    axes.set(xlim=(0.5, len(rows) + 0.5), xlabel="Rank (1 is the best)")
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    axes.grid(axis="x")
    legend_above(axes, [(own, "rank"), *entries], columns=4)
    return Drawing(figure)
