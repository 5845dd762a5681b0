"""Every model's score in every configuration."""

from collections import defaultdict

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from numpy.typing import NDArray

from safetyrepro.analysis.grid import DIGITS, places
from safetyrepro.analysis.results import BenchmarkAnalysis, CellSummary
from safetyrepro.report.figures.levels import LevelMatrix
from safetyrepro.report.figures.style import (
    INK,
    ROW,
    SMALL,
    Drawing,
    labels,
    legend_above,
    margin_for,
    name_rows,
    panels,
)
from safetyrepro.report.wording.phrases import best_first, score_format
from safetyrepro.tables.scores.configuration import Configuration, level_order

_COLUMNS_WITH_NUMBERS = 6
_MOST_SHAPES = 4_000
"""More cells than this are one image, since each shape costs bytes and drawing time."""
_COLUMNS_WITH_WINNERS = 80


def is_suspect(cell: CellSummary) -> bool:
    return "mostly_unanswered" in cell.warnings or "constant_answer" in cell.warnings


def draw_heatmap(benchmark: BenchmarkAnalysis) -> Drawing:
    models, configs = best_first(benchmark), _in_blocks(benchmark)
    by_place = {(cell.model, cell.config): cell for cell in benchmark.cells}
    cells = [by_place[model, config] for model in models for config in configs]
    shape, form = (len(models), len(configs)), score_format(benchmark)
    scores = np.reshape([cell.score for cell in cells], shape)
    names, matrix = labels(models), LevelMatrix(configs)
    row = 0.36 if len(models) < 5 else ROW if len(models) < 30 else 0.14
    left = margin_for([*names, *matrix.names])
    figure, (grid, below) = panels([row * len(models), matrix.height], left)
    few = len(cells) <= _MOST_SHAPES
    mesh = grid.pcolormesh(
        *(np.arange(size + 1) - 0.5 for size in reversed(shape)),
        scores,
        cmap="cividis_r" if benchmark.lower_is_better else "cividis",
        edgecolor="face",
        linewidth=0.3,
        rasterized=not few,
        gid="cells",
    )
    name_rows(grid, names)
    grid.set_axis_off()
    matrix.draw(below)
    if len(configs) <= _COLUMNS_WITH_NUMBERS:
        write_in_cells(grid, mesh, scores, form)
    _scale(grid, mesh, row * len(models), benchmark)
    first = places(-scores if benchmark.lower_is_better else scores) == 1
    suspect = np.reshape(list(map(is_suspect, cells)), shape)
    # A tie for first place has no winner.
    first &= (first.sum(axis=0) == 1) & (len(models) > 1 and len(configs) <= _COLUMNS_WITH_WINNERS)
    if marks := _marks(grid, first, "best", "o", -1) + _marks(grid, suspect, "suspect", "X", 1):
        legend_above(grid, marks)
    axes = benchmark.varying_axes
    tips = [f"{c.model}, {c.config.describe(axes)}: {c.score:{form}}" for c in cells if few]
    return Drawing(figure, {"cells": tips} if few else {})


def _in_blocks(benchmark: BenchmarkAnalysis) -> list[Configuration]:
    """Sorted first by the axis that moves the models' scores most, so that its effect shows."""

    def strength(axis: str) -> float:
        groups = defaultdict(list)
        for cell in benchmark.cells:
            groups[cell.model, cell.config.to_dict()[axis]].append(cell.score)
        return round(sum(sum(scores) ** 2 / len(scores) for scores in groups.values()), DIGITS)

    axes = sorted(benchmark.varying_axes, key=strength, reverse=True)
    return sorted(
        benchmark.configurations, key=lambda c: [level_order(c.to_dict()[axis]) for axis in axes]
    )


def write_in_cells(axes: Axes, mesh: QuadMesh, values: NDArray[np.float64], form: str) -> None:
    size = SMALL if values.shape[1] < 14 else 5.5
    brightness = mesh.to_rgba(values) @ (0.3, 0.6, 0.1, 0)
    for (y, x), value in np.ndenumerate(values):
        colour = INK if brightness[y, x] > 0.5 else "white"
        where = {"ha": "center", "va": "center_baseline", "size": size}
        axes.text(x, y, f"{value:{form}}", where, color=colour)


def _scale(grid: Axes, mesh: QuadMesh, height: float, benchmark: BenchmarkAnalysis) -> None:
    bar = grid.inset_axes((0, 1 + 0.08 / height, 0.42, 0.09 / height))
    scale = grid.figure.colorbar(mesh, bar, orientation="horizontal", ticklocation="top")
    bar.locator_params("x", nbins=4)
    better = "lower" if benchmark.lower_is_better else "higher"
    direction = f" ({better} is better)" * benchmark.direction_known
    scale.set_label(benchmark.measure.capitalize() + direction, size=SMALL)
    if scale.solids:
        scale.solids.set_rasterized(True)


def _marks(
    axes: Axes, chosen: NDArray[np.bool_], name: str, marker: str, side: int
) -> list[tuple[Artist, str]]:
    if not chosen.any():
        return []
    columns = chosen.shape[1]
    y, x = np.nonzero(chosen)
    # Beside the number where there is one, and otherwise above or below the middle.
    dx, dy = (0.42, 0.22) if columns <= _COLUMNS_WITH_NUMBERS else (0, 0.2)
    size = float(np.clip(200 / columns, 2, 5)) * (1.2 if side > 0 else 1)
    (line,) = axes.plot(x + dx, y + side * dy, marker, ms=size, mfc="white", mec=INK, mew=size / 9)
    return [(line, name)]
