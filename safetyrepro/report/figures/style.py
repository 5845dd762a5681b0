"""What all figures share: size, colours, and labels that fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from safetyrepro.text import one_line

# From Okabe and Ito's palette for colour-blind readers. Shape always says the same as colour.
BLUE, ORANGE = "#0072B2", "#D55E00"
PALETTE = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
INK, GREY, PALE = "#1b1f24", "#6b7280", "#d5d9df"
HIGHLIGHT = "#FBF3B0"

WIDTH = 5.0
"""In inches, as are all lengths here. Any wider, and a phone would shrink the text too far."""
FONT_SIZE = 9
SMALL = 8.5
ROW = 0.22

SETTINGS = {
    "font.size": FONT_SIZE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": "#eceef1",
    "legend.fontsize": SMALL,
    "legend.frameon": False,
    "xtick.labelsize": SMALL,
    "ytick.labelsize": SMALL,
    # A dollar sign in a name is text.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "safetyrepro",
    # Publishers refuse Type 3 fonts.
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Drawing:
    figure: Figure
    tips: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By a collection's gid, what each of its shapes says under a pointer."""


def shorten(value: object, most: int = 24) -> str:
    """Names often differ only at the end, so the middle goes."""
    text = one_line(value)
    head = (most - 1) // 3
    return text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}"


def labels(values: Iterable[object], most: int = 24) -> list[str]:
    """Short, unless that would make two alike."""
    given = list(values)
    for limit in (most, 2 * most):
        if len(set(short := [shorten(each, limit) for each in given])) == len(given):
            return short
    return [f"{number}. {shorten(each, most)}" for number, each in enumerate(given, 1)]


def margin_for(texts: Iterable[str], least: float = 0.55) -> float:
    font = FontProperties(size=SMALL, weight="bold")
    longest = sorted(texts, key=len)[-3:]
    widths = (text_to_path.get_text_width_height_descent(t, font, False)[0] for t in longest)
    return max(least, 0.9 * max(widths, default=0) / 72 + 0.1)


def panels(heights: Sequence[float], left: float, gap: float = 0.08) -> tuple[Figure, list[Axes]]:
    """One above the other. Saving widens the page to whatever lies outside them."""
    total = sum(heights) + gap * (len(heights) - 1)
    figure = Figure(figsize=(WIDTH, total))
    left, top, axes = min(left, WIDTH * 0.6), total, []
    for height in heights:
        box = (left / WIDTH, (top - height) / total, 1 - left / WIDTH, height / total)
        axes.append(figure.add_axes(box))
        top -= height + gap
    return figure, axes


def name_row(axes: Axes, y: float, text: str, *, bold: bool = False) -> None:
    """Far quicker than a tick, of which a report would have thousands."""
    axes.text(
        -0.012,
        y,
        text,
        transform=axes.get_yaxis_transform(),
        ha="right",
        va="center_baseline",
        size=SMALL,
        weight="bold" if bold else "normal",
    )


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """The first is at the top, at y = 0."""
    axes.set(ylim=(len(names) - 0.5, -0.5), yticks=[])
    axes.spines["left"].set_visible(False)
    for row, name in enumerate(names):
        name_row(axes, row, name)


def legend_above(axes: Axes, entries: Sequence[tuple[Artist, str]], columns: int = 2) -> None:
    legend = axes.legend(
        *zip(*entries, strict=True),
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=columns,
        borderaxespad=0.2,
        columnspacing=1.2,
        handletextpad=0.5,
        handlelength=1.4,
    )
    for handle in legend.legend_handles:
        if isinstance(handle, Line2D):
            handle.set_markersize(max(handle.get_markersize(), 5))
