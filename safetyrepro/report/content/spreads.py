"""The spreads that an analysis finds between harnesses, whatever made the results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from safetyrepro.analysis.results import Analysis, Spread
from safetyrepro.analysis.scale import Unit
from safetyrepro.grouping import grouped
from safetyrepro.report.document import Chart, Table
from safetyrepro.report.figures.harnesses import draw_spreads
from safetyrepro.report.wording.phrases import spread_size
from safetyrepro.tables.scores.configuration import varying_axes
from safetyrepro.text import count

_ROWS_DRAWN, _ROWS_LISTED = 24, 200


@dataclass(frozen=True)
class Placed:
    benchmark: str
    spread: Spread
    unit: Unit
    axes: tuple[str, ...]
    """Those on which the spreads of its kind differ."""

    @property
    def setting(self) -> str:
        return "stock tasks" if self.spread.stock else self.spread.config.describe(self.axes)

    @property
    def size(self) -> str:
        return spread_size(self.spread.spread_pp, self.unit)

    @property
    def scale(self) -> tuple[bool, str]:
        """Only spreads that agree in this can be set side by side."""
        return self.spread.stock, f"on {self.benchmark}" if self.unit == "other" else self.unit


def spreads_of(analysis: Analysis) -> list[Placed]:
    every = [(name, own, s) for name, own in analysis.benchmarks.items() for s in own.spreads]
    axes = varying_axes(spread.config for *_, spread in every if not spread.stock)
    return [Placed(name, s, own.unit, () if s.stock else axes) for name, own, s in every]


def widest(spreads: Sequence[Placed], most: int) -> list[Placed]:
    """Those in points come first."""
    return sorted(spreads, key=lambda each: (each.unit == "other", -each.spread.spread_pp))[:most]


def spread_findings(analysis: Analysis) -> Iterator[str]:
    for stock, own in sorted(grouped(spreads_of(analysis), lambda x: x.spread.stock).items()):
        (first,) = widest([each for each in own if each.spread.spread_pp] or own, 1)
        gap = f"are up to {first.size} apart, on {first.benchmark}"
        gap = gap if first.spread.spread_pp else "give the same scores"
        where = "On their own stock tasks" if stock else "In the same configuration"
        yield f"{where}, the harnesses {gap} ({count(len(own), 'comparison')})."


def spread_charts(spreads: Sequence[Placed]) -> Iterator[Chart]:
    for (stock, _), own in sorted(grouped(spreads, lambda each: each.scale).items()):
        drawn = widest(own, _ROWS_DRAWN)
        groups = grouped((each for each in own if each in drawn), lambda each: each.benchmark)
        rows = {name: [(_row_name(x), x.spread) for x in group] for name, group in groups.items()}
        yield Chart(
            ("spreads", "stock" if stock else "matched"),
            f"{'Its own stock task' if stock else 'The same configuration'} in each harness",
            "The spread, on the right, is the highest score less the lowest."
            + f" These are the {len(drawn)} widest of {len(own):,}." * (len(drawn) < len(own)),
            partial(draw_spreads, rows, own[0].unit),
        )


def _row_name(placed: Placed) -> str:
    levels = [str(level) for axis, level in placed.spread.config.settings if axis in placed.axes]
    return ", ".join([placed.spread.model, *levels])


def spread_table(spreads: Sequence[Placed]) -> Iterator[Table | str]:
    names = sorted({harness for each in spreads for harness in each.spread.scores})
    rows = []
    for each in widest(spreads, _ROWS_LISTED):
        scores = each.spread.scores
        figures = [f"{scores[name]:.3f}" if name in scores else "-" for name in names]
        rows.append([each.benchmark, each.spread.model, each.setting, *figures, each.size])
    yield Table(["benchmark", "model", "configuration", *names, "spread"], rows, 3)
    if len(rows) < len(spreads):
        yield f"safetyrepro analyze --json has all {len(spreads):,}."
