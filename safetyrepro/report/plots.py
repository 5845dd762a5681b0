"""Chooses and draws the figure that a result's `plot` asks for."""

from collections.abc import Callable, Sequence
from functools import partial

from matplotlib.figure import Figure

from safetyrepro.errors import InputError, unknown_name
from safetyrepro.gates.verdicts import ModelChange
from safetyrepro.report.claims import LEADS, group_of
from safetyrepro.report.conclusion import Conclusion
from safetyrepro.report.document import Chart, walk
from safetyrepro.report.envelope import benchmark_parts, curve_chart
from safetyrepro.report.figures.claims import Difference, draw_differences
from safetyrepro.report.figures.style import Drawing, house_style, shorten
from safetyrepro.report.pairs import Facing
from safetyrepro.text import some_of

_MOST_ROWS = 200


def plot_analysis(
    conclusion: Conclusion, kind: str, name: str | None, pair: Sequence[str] | None
) -> Figure:
    """One figure of an analysis. `AnalysisResult.plot` explains the arguments."""
    benchmarks = conclusion.analysis.benchmarks
    if name is not None and name not in benchmarks:
        raise unknown_name("benchmark", name, benchmarks)
    claims = [
        claim
        for claim in conclusion.claims
        if name in (None, claim.name) and (pair is None or {claim.pair.a, claim.pair.b} == {*pair})
    ]
    if not claims and (pair is not None or kind in ("leads", "curve")):
        if not conclusion.claims:
            raise InputError(f'{conclusion.headline} plot("scores") shows the scores.')
        models = dict.fromkeys(model for found in benchmarks.values() for model in found.models)
        raise InputError(f"no such pair was compared. Name two of {some_of(list(models))}.")
    if kind == "leads":
        return plot_leads([lead_of(claim.name, claim.facing) for claim in claims])
    if name is None and len(benchmarks) > 1:
        raise InputError(f"this plot is of one benchmark. Name one of {some_of(list(benchmarks))}.")
    name = name or next(iter(benchmarks))
    if kind == "curve" and len(claims) > 1:
        raise InputError('this plot is of one pair. Name it, as in pair=("A", "B").')
    parts = benchmark_parts("", name, benchmarks[name], conclusion.profile(name))
    charts = {part.name[-1]: part for part in walk(parts) if isinstance(part, Chart)}
    if claims and benchmarks[name].configs > 1:
        charts["curve"] = curve_chart("", name, claims[0].facing, benchmarks[name])
    if kind not in charts:
        raise InputError(f"{name} has no plot of {kind}. It has {', '.join(['leads', *charts])}.")
    return _drawn(charts[kind].draw)


def lead_of(name: str, facing: Facing) -> Difference:
    """A pair's row in the plot of leads."""
    group = group_of(facing.pair)
    return Difference(
        f"{shorten(name, 14)}: {shorten(facing.first, 16)} over {shorten(facing.second, 16)}",
        facing.pair.unit,
        facing.mean_lead,
        facing.mean_interval,
        facing.leads.tolist(),
        "one leads" if group in LEADS else "reverses" if group == "reversed" else "neither",
    )


def plot_leads(leads: Sequence[Difference]) -> Figure:
    return _differences(leads, "Lead of the first", ("one leads", "reverses"))


def plot_changes(changes: Sequence[ModelChange]) -> Figure:
    rows = [
        Difference(
            f"{shorten(x.benchmark, 14)}: {shorten(x.new_model)}",
            x.unit,
            x.mean.change,
            x.mean.interval,
            [cell.change for cell in x.cells],
            x.verdict.replace("_", " "),
        )
        for x in changes
    ]
    return _differences(rows, "New score less old", ("improved", "regressed"))


def _differences(rows: Sequence[Difference], label: str, marked: tuple[str, str]) -> Figure:
    if len(rows) > _MOST_ROWS:
        raise InputError(
            f"a plot has at most {_MOST_ROWS} rows. Choose a benchmark, or some models."
        )
    return _drawn(partial(draw_differences, rows, label, marked))


def _drawn(draw: Callable[[], Drawing]) -> Figure:
    with house_style():
        return draw().figure
