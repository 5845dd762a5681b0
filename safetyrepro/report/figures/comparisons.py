"""The figures that set results side by side: harnesses, and dated sets."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from safetyrepro.analysis.comparisons import Attribution
from safetyrepro.analysis.figures import Unit
from safetyrepro.analysis.results import Spread
from safetyrepro.gates.trend import BenchmarkTrend
from safetyrepro.report.figures.style import (
    INK,
    MARKERS,
    PALE,
    PALETTE,
    SMALL,
    Drawing,
    labels,
    legend_above,
    margin_for,
    name_row,
    name_rows,
    panels,
)
from safetyrepro.report.phrases import spread_size

_MOST_DATES = 12


def draw_spreads(groups: Mapping[str, Sequence[tuple[str, Spread]]], unit: Unit) -> Drawing:
    """Each harness's score, in a row for each spread. `groups` has named rows by benchmark."""
    rows: list[tuple[str, Spread | None]] = []
    for title, group in zip(labels(groups, 28), groups.values(), strict=True):
        names = labels((name for name, _ in group), 28)
        rows += [(title, None), *zip(names, (spread for _, spread in group), strict=True)]
    figure, (axes,) = panels([0.2 * len(rows)], margin_for(name for name, _ in rows))
    spreads = {y: spread for y, (_, spread) in enumerate(rows) if spread}
    for y, (name, spread) in enumerate(rows):
        name_row(axes, y, name, bold=spread is None)
    for y, spread in spreads.items():
        axes.hlines(y, min(spread.scores.values()), max(spread.scores.values()), PALE, lw=3)
        where = {"transform": axes.get_yaxis_transform(), "va": "center_baseline", "size": SMALL}
        axes.text(1, y, spread_size(spread.spread_pp, unit), where, ha="right")
    harnesses = sorted({name for spread in spreads.values() for name in spread.scores})
    entries: list[tuple[Line2D, str]] = []
    for number, (harness, name) in enumerate(zip(harnesses, labels(harnesses), strict=True)):
        points = [(s.scores[harness], y) for y, s in spreads.items() if harness in s.scores]
        (line,) = axes.plot(*zip(*points, strict=True), linestyle="", **_look(number))
        entries.append((line, name))
    low, high = axes.get_xlim()
    axes.set(xlim=(low, high + 0.2 * (high - low)), ylim=(len(rows) - 0.4, -0.5), yticks=[])
    axes.set_xticks([x for x in axes.get_xticks() if low <= x <= high])
    axes.set_xlabel("Score")
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    legend_above(axes, entries)
    return Drawing(figure)


def draw_attributions(accounts: Mapping[str, Attribution]) -> Drawing:
    """Each harness's score after each step from its stock task to the anchor."""
    first = next(iter(accounts.values()))
    steps = labels(["stock task", *(f"after {step.name}" for step in first.steps)], 32)
    figure, (axes,) = panels([0.3 * len(steps)], margin_for(steps))
    entries: list[tuple[Line2D, str]] = []
    for number, (harness, account) in enumerate(sorted(accounts.items())):
        scores = [account.native, *(step.score for step in account.steps)]
        known = [(100 * score, y) for y, score in enumerate(scores) if score is not None]
        (line,) = axes.plot(*np.transpose(known), linewidth=1.2, **_look(number))
        entries.append((line, labels([harness])[0]))
    name_rows(axes, steps)
    axes.set_xlabel("Score (points)")
    axes.grid(axis="x")
    legend_above(axes, entries)
    return Drawing(figure)


def _look(number: int) -> dict[str, Any]:
    """Hollow and of unequal sizes, so that harnesses with one score can all be seen."""
    return {
        "marker": MARKERS[number % len(MARKERS)],
        "color": PALETTE[number % len(PALETTE)],
        "markersize": (10, 6.2, 3.6)[number % 3],
        "markerfacecolor": "none",
        "markeredgewidth": 1.2,
    }


def draw_trend(trend: BenchmarkTrend, dates: Sequence[str]) -> Drawing:
    """Each model's mean score in each of several dated result sets."""
    figure, (axes,) = panels([2.0], 0.6)
    entries: list[tuple[Line2D, str]] = []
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
    legend_above(axes, entries)
    return Drawing(figure)
