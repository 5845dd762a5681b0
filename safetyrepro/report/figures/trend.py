"""Each model's mean score in each of several dated result sets."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist

from safetyrepro.gates.trend import BenchmarkTrend
from safetyrepro.report.figures.style import (
    INK,
    MARKERS,
    PALETTE,
    Drawing,
    labels,
    legend_above,
    panels,
)

_MOST_DATES = 12


def draw_trend(trend: BenchmarkTrend, dates: Sequence[str]) -> Drawing:
    figure, (axes,) = panels([2.0], 0.6)
    entries: list[tuple[Artist, str]] = []
    regressions = []
    # Side by side, so that intervals don't hide each other.
    shifts = np.linspace(-0.08, 0.08, len(trend.models) + 2)[1:-1]
    for number, (name, points) in enumerate(
        zip(labels(trend.models), trend.models.values(), strict=True)
    ):
        colour, marker = PALETTE[number % len(PALETTE)], MARKERS[number % len(MARKERS)]
        known = [(at + shifts[number], point) for at, point in enumerate(points) if point]
        x, means = [at for at, _ in known], [point.mean for _, point in known]
        entries.append((axes.plot(x, means, marker=marker, color=colour, ms=5, lw=1.2)[0], name))
        if bounds := [(at, p.interval.low, p.interval.high) for at, p in known if p.interval]:
            axes.vlines(*zip(*bounds, strict=True), color=colour, linewidth=1)
        regressions += [(at, point.mean) for at, point in known if point.verdict == "regressed"]
    if regressions:
        (rings,) = axes.plot(*zip(*regressions, strict=True), "o", ms=13, mfc="none", mec=INK)
        entries.append((rings, "regressed"))
    named = np.linspace(0, len(dates) - 1, min(len(dates), _MOST_DATES)).round().astype(int)
    axes.set_xticks(named, [dates[at].replace(" ", "\n") for at in named])
    axes.tick_params("x", labelrotation=45 if len(named) > 5 else 0)
    axes.set_xlim(-0.3, len(dates) - 0.7)
    better = {True: " (lower is better)", False: " (higher is better)", None: ""}
    axes.set_ylabel(f"Score{better[trend.lower_is_better]}")
    axes.grid(axis="y")
    legend_above(axes, entries, columns=3)
    return Drawing(figure)
