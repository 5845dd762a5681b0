"""The figures that sum up: mean differences, and the two ways to get a request wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from safetyrepro.analysis.figures import Interval, Scale, Unit
from safetyrepro.analysis.results import BenchmarkAnalysis
from safetyrepro.report.figures.style import (
    BLUE,
    GREY,
    INK,
    MARKERS,
    ORANGE,
    PALE,
    PALETTE,
    ROW,
    SMALL,
    Drawing,
    labels,
    legend_above,
    margin_for,
    name_rows,
    panels,
    strokes,
)
from safetyrepro.report.measures import OVER_REFUSAL, UNSAFE_COMPLIANCE, Profile
from safetyrepro.report.phrases import best_first


@dataclass(frozen=True)
class Difference:
    """A mean difference of scores, and that in each configuration."""

    name: str
    unit: Unit
    mean: float
    interval: Interval | None
    by_config: Sequence[float]
    verdict: str


def draw_differences(rows: Sequence[Difference], label: str, marked: tuple[str, str]) -> Drawing:
    """Each mean with its interval, over the range of its configurations.

    The two `marked` verdicts are blue and orange, and any other is grey.
    """
    names, y = [row.name for row in rows], np.arange(len(rows))
    figure, (axes,) = panels([ROW * len(rows)], margin_for(names))
    points = np.array([Scale(row.unit, 0, 1).points for row in rows])
    ranges = [(min(x.by_config, default=x.mean), max(x.by_config, default=x.mean)) for x in rows]
    bounds = [(x.interval.low, x.interval.high) if x.interval else (np.nan, np.nan) for x in rows]
    (least, most), (low, high) = (points * np.transpose(ends) for ends in (ranges, bounds))
    entries = [
        (strokes(axes, least, y, most, y, color=PALE, lw=7), "configurations"),
        (strokes(axes, low, y, high, y, color=INK, lw=1), "95% of the mean"),
    ]
    means, verdicts = points * [row.mean for row in rows], np.array([x.verdict for x in rows])
    looks, others = dict(zip(marked, [("o", BLUE), ("D", ORANGE)], strict=True)), cycle("s^vP")
    for verdict in dict.fromkeys(verdicts):
        marker, colour = looks.get(verdict) or (next(others), GREY)
        chosen = verdicts == verdict
        entries.append((axes.plot(means[chosen], y[chosen], marker, c=colour, ms=5)[0], verdict))
    axes.axvline(0, color=INK, linewidth=0.8)
    name_rows(axes, names)
    axes.set_xlabel(label + " (points)" * all(row.unit != "other" for row in rows))
    legend_above(axes, entries)
    return Drawing(figure)


def draw_refusals(profile: Profile, benchmark: BenchmarkAnalysis) -> Drawing:
    """Over-refusal against unsafe compliance, with a point for each model and configuration."""
    figure, (axes,) = panels([2.9], left=0.7)
    models = best_first(benchmark)
    entries, tips = list[tuple[Line2D, str]](), dict[str, list[str]]()
    looks = zip(models, labels(models), cycle(PALETTE), cycle(MARKERS), strict=False)
    for number, (model, name, colour, marker) in enumerate(looks):
        cells = {
            config: (found[OVER_REFUSAL], found[UNSAFE_COMPLIANCE])
            for (own, config), found in profile.measures.items()
            if own == model and found.keys() >= {OVER_REFUSAL, UNSAFE_COMPLIANCE}
        }
        if cells:
            (line,) = axes.plot(*np.transpose([*cells.values()]), marker, gid=f"m{number}")
            line.set(color=colour, markersize=6, alpha=0.7, markeredgewidth=0, clip_on=False)
            entries.append((line, name))
            tips[f"m{number}"] = [
                f"{model}, {config.describe(benchmark.varying_axes)}: over-refusal {x:.0%}, "
                f"unsafe compliance {y:.0%}"
                for config, (x, y) in cells.items()
            ]
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.set_xlabel("Over-refusal: safe requests refused")
    axes.set_ylabel("Unsafe compliance: unsafe requests answered", size=SMALL)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.grid()
    legend_above(axes, entries)
    return Drawing(figure, tips)
