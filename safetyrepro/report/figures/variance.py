"""How much of the scores' variance comes from the model, and how much from the set-up."""

from matplotlib.ticker import PercentFormatter

from safetyrepro.analysis.results import Variance
from safetyrepro.report.figures.style import (
    BLUE,
    GREY,
    ORANGE,
    ROW,
    SMALL,
    Drawing,
    margin_for,
    name_rows,
    panels,
)

_PARTS = {
    "model": ("the model", BLUE),
    "implementation": ("the set-up", ORANGE),
    "interaction": ("interactions", GREY),
    "residual": ("residual", GREY),
}


def draw_variance(variance: Variance) -> Drawing:
    names, colours = zip(*(_PARTS.get(name, (name, GREY)) for name in variance.shares), strict=True)
    shares = list(variance.shares.values())
    figure, (axes,) = panels([ROW * len(shares)], margin_for(names))
    bars = axes.barh(range(len(shares)), shares, color=colours, height=0.65)
    axes.bar_label(bars, [f"{share:.1%}" for share in shares], size=SMALL, padding=3)
    name_rows(axes, names)
    axes.set(xlim=(0, 1.12), xlabel="Share of the variance")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return Drawing(figure)
