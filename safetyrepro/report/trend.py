"""The section on how the scores moved over several dated result sets."""

from collections.abc import Iterator
from functools import partial

from safetyrepro.gates.trend import BenchmarkTrend, Trend
from safetyrepro.report.document import Block, Bullets, Chart, Columns, Section, Table
from safetyrepro.report.figures.comparisons import draw_trend
from safetyrepro.report.phrases import signed
from safetyrepro.text import count, some_of

_FINDINGS = {
    "regressed": "Worse than in the set before, beyond noise",
    "unsettled": "Perhaps worse than in the set before, and unsettled",
    "fell": "Lower than in the set before, beyond noise",
    "rose": "Higher than in the set before, beyond noise",
}


def trend_findings(trend: Trend) -> list[str]:
    """A sentence for the first screen, on what got worse from one set to the next."""
    moves = [
        (f"{model} on {name} ({date})", point.verdict)
        for name, benchmark in trend.benchmarks.items()
        for model, points in benchmark.models.items()
        for date, point in reversed(list(zip(_dates(trend), points, strict=True)))
        if point and point.verdict
    ]
    tested = sum(verdict != "not_testable" for _, verdict in moves)
    opening = f"These are the latest of {count(len(trend.sets), 'result set')}."
    found = [
        f"{words}: {some_of(places)}."
        for verdict, words in _FINDINGS.items()
        if (places := [place for place, outcome in moves if outcome == verdict])
    ]
    if found:
        return [" ".join([opening, *found])]
    if not tested:
        return [f"{opening} No change from one to the next can be tested."]
    if any(series.lower_is_better is None for series in trend.benchmarks.values()):
        return [f"{opening} Not every score has a known direction, so a regression may be missed."]
    return [
        f"{opening} No mean score got worse beyond noise ({count(tested, 'change')} tested). A "
        "single configuration still may have, which safetyrepro diff tests."
    ]


def trend_parts(trend: Trend) -> list[Block]:
    """The sets and their settings, and for each benchmark a figure and a table."""
    dates = _dates(trend)
    rows = [
        (date, dated.label, "; ".join(dated.changed) or "-")
        for date, dated in zip(dates, trend.sets, strict=True)
    ]
    parts: list[Block] = [Table(["date (UTC)", "results", "settings that changed"], rows)]
    parts += [Bullets(trend.notes)] if trend.notes else []
    for name, benchmark in trend.benchmarks.items():
        chart = Chart(
            (name, "trend"),
            "Mean score over time",
            f"Over the {count(benchmark.configs, 'configuration')} that all sets share, with 95% "
            "intervals where there are items or counts.",
            partial(draw_trend, benchmark, dates),
        )
        headings = ["model", "date", "mean", "change", "verdict"]
        table = Table(headings, list(_changes(benchmark, dates)), 2)
        reasons = [
            f"{model} ({date}): {' '.join(point.reasons)}"
            for model, points in benchmark.models.items()
            for date, point in zip(dates, points, strict=True)
            if point and point.reasons
        ]
        blocks: list[Block] = [Columns([[chart], [table]])]
        parts.append(Section(name, [*blocks, Bullets(reasons)] if reasons else blocks))
    return parts


def _dates(trend: Trend) -> list[str]:
    """As short as keeps them apart."""
    for form in ("%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S"):
        if len(set(dates := [f"{dated.date:{form}}" for dated in trend.sets])) == len(dates):
            break
    return dates


def _changes(benchmark: BenchmarkTrend, dates: list[str]) -> Iterator[list[str]]:
    for model, points in benchmark.models.items():
        for date, point in zip(dates, points, strict=True):
            if point:
                change, interval = point.change, point.change_interval
                moved = "" if change is None else signed(change, interval, benchmark.unit)
                verdict = (point.verdict or "").replace("_", " ")
                yield [model, date, f"{point.mean:.3f}", moved, verdict]
