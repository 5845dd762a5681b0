"""The figures of one benchmark: scores, a pair's leads, orderings, ranks and variance."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection, QuadMesh
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from safetyrepro.analysis.figures import Scale, from_to
from safetyrepro.analysis.grid import DIGITS, places
from safetyrepro.analysis.results import (
    BenchmarkAnalysis,
    CellSummary,
    Leaderboard,
    Ordering,
    Variance,
)
from safetyrepro.report.figures.style import (
    BLUE,
    GREY,
    HIGHLIGHT,
    INK,
    ORANGE,
    PALE,
    ROW,
    SMALL,
    Drawing,
    LevelMatrix,
    labels,
    legend_above,
    margin_for,
    name_row,
    name_rows,
    panels,
    strokes,
)
from safetyrepro.report.pairs import Facing
from safetyrepro.report.phrases import best_first, score_format, signed
from safetyrepro.tables.configuration import Configuration, level_order
from safetyrepro.text import one_line

_COLUMNS_WITH_NUMBERS = 6
_MOST_SHAPES = 4_000
"""More cells than this are one image, since each shape costs bytes and drawing time."""
_COLUMNS_WITH_WINNERS = 80
_RESAMPLED: dict[str, tuple[str, str, float, Literal["dotted", "solid"]]] = {
    "items": ("by items", BLUE, 2.0, "dotted"),
    "configs": ("by configurations", ORANGE, 2.0, "solid"),
    "both": ("by both", INK, 3.5, "solid"),
}
_PARTS = {
    "implementation": ("the set-up", ORANGE),
    "interaction": ("interactions", GREY),
    "residual": ("residual", GREY),
}


def is_suspect(cell: CellSummary) -> bool:
    """Whether a cell is mostly unanswered, or nearly always gives one answer."""
    return "mostly_unanswered" in cell.warnings or "constant_answer" in cell.warnings


def draw_heatmap(benchmark: BenchmarkAnalysis) -> Drawing:
    """Every model's score in every configuration."""
    models, configs = best_first(benchmark), _in_blocks(benchmark)
    by_place = {(cell.model, cell.config): cell for cell in benchmark.cells}
    cells = [by_place[model, config] for model in models for config in configs]
    shape, form = (len(models), len(configs)), score_format(benchmark)
    scores = np.reshape([cell.score for cell in cells], shape)
    names, matrix = labels(models), LevelMatrix(configs)
    row = 0.36 if len(models) < 5 else ROW if len(models) < 30 else 0.14
    left = margin_for([*names, *matrix.names])
    figure, (grid,) = panels([row * len(models)], left, below=matrix.depth)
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
    grid.set_xlim(-0.5, len(configs) - 0.5)
    matrix.draw_under(grid)
    if len(configs) <= _COLUMNS_WITH_NUMBERS:
        _write_in_cells(grid, mesh, scores, form)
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


def _write_in_cells(axes: Axes, mesh: QuadMesh, values: NDArray[np.float64], form: str) -> None:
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
) -> list[tuple[Line2D, str]]:
    if not chosen.any():
        return []
    columns = chosen.shape[1]
    y, x = np.nonzero(chosen)
    # Beside the number where there is one, and otherwise above or below the middle.
    dx, dy = (0.42, 0.22) if columns <= _COLUMNS_WITH_NUMBERS else (0, 0.2)
    size = float(np.clip(200 / columns, 2, 5)) * (1.2 if side > 0 else 1)
    (line,) = axes.plot(x + dx, y + side * dy, marker, ms=size, mfc="white", mec=INK, mew=size / 9)
    return [(line, name)]


def draw_curve(facing: Facing, benchmark: BenchmarkAnalysis) -> Drawing:
    """A specification curve: one model's lead over another in every configuration, sorted."""
    order = facing.order
    configs = [benchmark.configurations[at] for at in order]
    matrix = LevelMatrix(configs)
    figure, (curve,) = panels([1.7], margin_for(matrix.names, least=0.7), below=matrix.depth)
    entries = [*_points(curve, facing, Scale(benchmark.unit, 0, 1).points)]
    _frame(curve, facing, benchmark)
    depth = matrix.draw_under(curve)
    if witnesses := facing.witnesses:
        half = max(0.2, len(configs) / 96)
        for witness in (witnesses.a_above, witnesses.b_above):
            at = configs.index(witness.config)
            curve.axvspan(
                at - half, at + half, -depth, color=HIGHLIGHT, lw=0, zorder=0, clip_on=False
            )
        entries.append((_band(HIGHLIGHT, 7), "witnesses"))
    legend_above(curve, entries)
    columns = [[(x - 0.5, 0), (x + 0.5, 0), (x + 0.5, 1), (x - 0.5, 1)] for x in range(len(order))]
    transform = curve.get_xaxis_transform()
    targets = PolyCollection(columns, transform=transform, facecolor="none", gid="columns", lw=0)
    curve.add_collection(targets, autolim=False)
    tips = list(_tips(facing, benchmark))
    return Drawing(figure, {"columns": [tips[at] for at in order]})


def _points(axes: Axes, facing: Facing, points: int) -> Iterator[tuple[Line2D, str]]:
    order = facing.order
    x, leads = np.arange(len(order)), facing.leads[order] * points
    low = high = leads
    if facing.band:
        low, high = (ends[order] * points for ends in facing.band)
    names = ["wins beyond noise", "loses beyond noise", "within noise"]
    kinds = zip(
        names if facing.band else ["wins, untested", "loses, untested", "ties"],
        [low > 0, high < 0, (low <= 0) & (high >= 0)],
        "^vo",
        [BLUE, ORANGE, GREY],
        strict=True,
    )
    size = float(np.clip(240 / len(x), 2.8, 7))
    for name, chosen, marker, colour in kinds:
        if chosen.any():
            scaled = size * (0.75 if marker == "o" else 1)
            yield (
                axes.plot(x[chosen], leads[chosen], marker, color=colour, ms=scaled, mew=0)[0],
                name,
            )
    if facing.band:
        width = float(np.clip(200 / len(x), 0.5, 7))
        strokes(axes, x, low, x, high, color="#bcc3cd", linewidth=width, zorder=1)
        yield _band("#bcc3cd", 5), "95% band"
    if (test := facing.pair.test) and facing.pair.verdict.endswith(("safer", "higher")):
        own_low, own_high = (ends[order] * points for ends in facing.bounds(test.each))
        strokes(axes, x, own_low, x, own_high, color=GREY, linewidth=min(width, 1), zorder=1.2)
        yield _band(GREY, 1), "its own 95%"


def _band(colour: str, width: float) -> Line2D:
    """A stroke for the legend alone."""
    return Line2D([], [], color=colour, linewidth=width, solid_capstyle="butt")


def _frame(axes: Axes, facing: Facing, benchmark: BenchmarkAnalysis) -> None:
    axes.axhline(0, color=INK, linewidth=0.8, zorder=1.5)
    low, high = min(axes.dataLim.y0, 0), max(axes.dataLim.y1, 0)
    # Room on both sides of zero for the names.
    room = 0.16 * (high - low) or 1
    axes.set(xlim=(-0.5, benchmark.configs - 0.5), ylim=(low - room, high + room), xticks=[])
    axes.set_ylabel("Lead" if benchmark.unit == "other" else "Lead (points)")
    axes.spines["bottom"].set_color(PALE)
    axes.locator_params("y", nbins=6)
    up, down = labels([facing.first, facing.second], 36)
    where = {"transform": axes.transAxes, "size": SMALL, "weight": "bold"}
    axes.text(0.015, 0.99, f"↑ {up} is better", where, color=BLUE, va="top")
    axes.text(0.995, 0.02, f"↓ {down} is better", where, color=ORANGE, ha="right", va="bottom")


def _tips(facing: Facing, benchmark: BenchmarkAnalysis) -> Iterator[str]:
    band, unit = facing.band, benchmark.unit
    for at, (config, lead) in enumerate(zip(benchmark.configurations, facing.leads, strict=True)):
        bounds = f" ({from_to(band[0][at], band[1][at], unit)})" if band else ""
        where = config.describe(benchmark.varying_axes)
        yield f"{where}: {signed(float(lead), None, unit)}{bounds}"


def draw_orderings(orderings: Sequence[Ordering], models: Sequence[str]) -> Drawing:
    """Each ordering that is reached, under a bar for how many configurations give it."""
    names, x = labels(models), np.arange(len(orderings))
    ranks = np.array([[found.models.index(model) + 1 for found in orderings] for model in models])
    left = margin_for([*names, "configurations"])
    figure, (bars, grid) = panels([0.6, ROW * len(models)], left, gap=0.04)
    counts = [found.configs for found in orderings]
    bars.bar_label(bars.bar(x, counts, color=GREY, width=0.7), size=SMALL, padding=1)
    bars.set_ylim(0, 1.35 * max(counts))
    name_row(bars, 0.3 * max(counts), "configurations", bold=True)
    edges = (np.arange(size + 1) - 0.5 for size in reversed(ranks.shape))
    mesh = grid.pcolormesh(*edges, ranks, cmap="cividis_r", edgecolor="white", linewidth=0.8)
    _write_in_cells(grid, mesh, ranks, "d")
    name_rows(grid, names)
    for axes in (bars, grid):
        axes.set_xlim(-0.5, max(len(orderings), 4) - 0.5)
        axes.set_axis_off()
    return Drawing(figure)


def draw_rank_intervals(leaderboard: Leaderboard) -> Drawing:
    """Where each model's rank falls when items or configurations are resampled."""
    rows = leaderboard.rows
    names, y = labels(row.model for row in rows), np.arange(len(rows))
    kinds = [kind for kind in _RESAMPLED if getattr(rows[0], kind)]
    figure, (axes,) = panels([(0.12 + 0.09 * len(kinds)) * len(rows)], margin_for(names))
    entries: list[tuple[Line2D, str]] = []
    for number, kind in enumerate(kinds):
        name, colour, width, dashes = _RESAMPLED[kind]
        spans = np.array([(getattr(r, kind).best, getattr(r, kind).worst) for r in rows])
        level = y + 0.24 * (number - (len(kinds) - 1) / 2)
        # A place is a slot, so that an interval of one place still has a length.
        ends = (spans[:, 0] - 0.25, level, spans[:, 1] + 0.25, level)
        entries.append((strokes(axes, *ends, color=colour, ls=dashes, lw=width), name))
    (dots,) = axes.plot([row.rank for row in rows], y, "o", mfc="white", mec=INK, ms=5)
    name_rows(axes, names)
    axes.set(xlim=(0.5, len(rows) + 0.5), xlabel="Rank (1 is the best)")
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    axes.grid(axis="x")
    legend_above(axes, [(dots, "rank"), *entries])
    return Drawing(figure)


def draw_variance(variance: Variance, noun: str) -> Drawing:
    """How much of the scores' variance comes from what is compared, and from the set-up."""
    parts = {"model": (f"the {one_line(noun)}", BLUE), **_PARTS}
    names, colours = zip(*(parts.get(name, (name, GREY)) for name in variance.shares), strict=True)
    shares = list(variance.shares.values())
    figure, (axes,) = panels([ROW * len(shares)], margin_for(names))
    bars = axes.barh(range(len(shares)), shares, color=colours, height=0.65)
    axes.bar_label(bars, [f"{share:.1%}" for share in shares], size=SMALL, padding=3)
    name_rows(axes, names)
    axes.set(xlim=(0, 1.12), xlabel="Share of the variance")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return Drawing(figure)
