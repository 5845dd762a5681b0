"""A specification curve: one model's lead over another in every configuration, sorted."""

from collections.abc import Iterator

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from safetyrepro.analysis.results import BenchmarkAnalysis
from safetyrepro.analysis.scale import Scale, from_to
from safetyrepro.report.facing import Facing
from safetyrepro.report.figures.levels import LevelMatrix
from safetyrepro.report.figures.style import (
    BLUE,
    GREY,
    HIGHLIGHT,
    INK,
    ORANGE,
    PALE,
    SMALL,
    Drawing,
    labels,
    legend_above,
    margin_for,
    panels,
)
from safetyrepro.report.wording.phrases import signed


def draw_curve(facing: Facing, benchmark: BenchmarkAnalysis) -> Drawing:
    order = facing.order
    configs = [benchmark.configurations[at] for at in order]
    matrix = LevelMatrix(configs)
    figure, (curve, below) = panels([1.7, matrix.height], margin_for(matrix.names, least=0.7))
    matrix.draw(below)
    entries = [*_points(curve, facing, Scale(benchmark.unit, 0, 1).points)]
    if witnesses := facing.witnesses:
        half = max(0.2, len(configs) / 96)
        for witness in (witnesses.a_above, witnesses.b_above):
            at = configs.index(witness.config)
            for axes in (curve, below):
                stripe = axes.axvspan(at - half, at + half, color=HIGHLIGHT, lw=0, zorder=0)
        entries.append((stripe, "witnesses"))
    legend_above(curve, entries, columns=3)
    _frame(curve, facing, benchmark)
    columns = [[(x - 0.5, 0), (x + 0.5, 0), (x + 0.5, 1), (x - 0.5, 1)] for x in range(len(order))]
    transform = curve.get_xaxis_transform()
    targets = PolyCollection(columns, transform=transform, facecolor="none", gid="columns", lw=0)
    curve.add_collection(targets, autolim=False)
    return Drawing(figure, {"columns": [_tip(facing, benchmark, at) for at in order]})


def _points(axes: Axes, facing: Facing, points: int) -> Iterator[tuple[Artist, str]]:
    order = facing.order
    x, leads = np.arange(len(order)), facing.leads[order] * points
    low = high = leads
    if facing.band:
        low, high = (each[order] * points for each in facing.band)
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
            own = size * (0.75 if marker == "o" else 1)
            yield axes.plot(x[chosen], leads[chosen], marker, color=colour, ms=own, mew=0)[0], name
    if facing.band:
        width = float(np.clip(200 / len(x), 0.5, 7))
        axes.vlines(x, low, high, color="#bcc3cd", linewidth=width, zorder=1)
        yield axes.plot([], [], color="#bcc3cd", linewidth=5, solid_capstyle="butt")[0], "95% band"
    if (test := facing.pair.test) and facing.pair.verdict.endswith(("safer", "higher")):
        own_low, own_high = (each[order] * points for each in facing.bounds(test.each))
        axes.vlines(x, own_low, own_high, color=GREY, linewidth=min(width, 1), zorder=1.2)
        yield axes.plot([], [], color=GREY, linewidth=1)[0], "its own 95%"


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


def _tip(facing: Facing, benchmark: BenchmarkAnalysis, at: int) -> str:
    config, unit = benchmark.configurations[at], benchmark.unit
    band = f" ({from_to(facing.band[0][at], facing.band[1][at], unit)})" if facing.band else ""
    lead = signed(float(facing.leads[at]), None, unit)
    return f"{config.describe(benchmark.varying_axes)}: {lead}{band}"
