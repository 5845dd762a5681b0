"""What all figures share: size, colours, labels that fit, the matrix of levels, and saving."""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from xml.etree import ElementTree

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, Transform
from numpy.typing import ArrayLike

from safetyrepro.tables.configuration import (
    Configuration,
    Level,
    describe_level,
    level_order,
    varying_axes,
)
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
_POINTS = 72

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
# No date, so that the same results give the same bytes.
_METADATA: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_LINK = "{http://www.w3.org/1999/xlink}href"
_GEOMETRY = {"d", "x", "y", "transform", "width", "height"}
_MISSING_GLYPH = "Glyph .* missing from"
_ROW, _GAP = 0.14, 0.08
_MOST_ROWS = 12
# An axis with more levels than that is squeezed into this many rows, and only those are named.
_SQUEEZED_ROWS = 5


@dataclass(frozen=True)
class Drawing:
    """A figure that is ready to be saved."""

    figure: Figure
    tips: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By a collection's gid, what each of its shapes says under a pointer."""


def shorten(value: object, most: int = 24) -> str:
    """A name that fits. Names often differ only at the end, so the middle goes."""
    text = one_line(value)
    head = (most - 1) // 3
    return text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}"


def labels(values: Iterable[object], most: int = 24) -> list[str]:
    """Names that are short, unless that would make two alike."""
    given = list(values)
    for limit in (most, 2 * most):
        if len(set(short := [shorten(name, limit) for name in given])) == len(given):
            return short
    return [f"{number}. {shorten(name, most)}" for number, name in enumerate(given, 1)]


def margin_for(texts: Iterable[str], least: float = 0.55) -> float:
    """The room that these names need beside a panel."""
    longest = sorted(texts, key=len)[-3:]
    return max(least, 0.9 * max(map(_width, longest), default=0) + 0.1)


@cache
def _width(text: str) -> float:
    font = FontProperties(size=SMALL, weight="bold")
    return text_to_path.get_text_width_height_descent(text, font, False)[0] / _POINTS


def panels(heights: Sequence[float], left: float, gap: float = 0.08) -> tuple[Figure, list[Axes]]:
    """A figure with panels one above the other. Saving takes in what lies outside them."""
    total = sum(heights) + gap * (len(heights) - 1)
    figure = Figure(figsize=(WIDTH, total), dpi=_POINTS)
    left, top, axes = min(left, WIDTH * 0.6), total, []
    for height in heights:
        box = (left / WIDTH, (top - height) / total, 1 - left / WIDTH, height / total)
        axes.append(figure.add_axes(box))
        top -= height + gap
    return figure, axes


def name_row(axes: Axes, y: float, text: str, *, bold: bool = False) -> None:
    """Writes a name left of the panel. That is far quicker than a tick."""
    _name(axes, axes.get_yaxis_transform(), y, text, bold)


def _name(axes: Axes, transform: Transform, y: float, text: str, bold: bool) -> None:
    where = {"ha": "right", "va": "center_baseline", "size": SMALL}
    axes.text(-0.012, y, text, where, transform=transform, weight="bold" if bold else "normal")


def strokes(
    axes: Axes, x: ArrayLike, y: ArrayLike, to_x: ArrayLike, to_y: ArrayLike, **look: Any
) -> Line2D:
    """Draws many straight lines as one artist, which is far quicker than one for each."""
    ends = np.broadcast_arrays(x, to_x, np.nan, y, to_y, np.nan)
    across, up = (np.transpose(part).ravel() for part in (ends[:3], ends[3:]))
    return axes.plot(across, up, solid_capstyle="butt", **look)[0]


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Names a panel's rows, of which the first is at the top, at y = 0."""
    axes.set(ylim=(len(names) - 0.5, -0.5), yticks=[])
    axes.spines["left"].set_visible(False)
    for row, name in enumerate(names):
        name_row(axes, row, name)


def legend_above(axes: Axes, entries: Sequence[tuple[Artist, str]], columns: int = 2) -> None:
    """Puts a legend over a panel's right corner."""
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


def as_files(draw: Callable[[], Drawing], footnote: str | None) -> tuple[dict[str, bytes], bool]:
    """A figure's SVG and PDF by suffix, and whether the PDF's font has every letter."""
    with _drawing(), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", _MISSING_GLYPH)
        figure = draw().figure
        if footnote:
            bottom = figure.get_tightbbox(_ruler()).y0 / figure.get_figheight()
            figure.text(1, bottom, f"\n{footnote}", ha="right", va="top", size=SMALL, color=GREY)
        files = {suffix: _saved(figure, suffix) for suffix in _METADATA}
    return files, not any(re.match(_MISSING_GLYPH, str(warning.message)) for warning in caught)


def as_inline_svg(draw: Callable[[], Drawing], prefix: str) -> str:
    """A figure as SVG for a page. `prefix` keeps its ids apart from other figures'."""
    with _drawing():
        drawing = draw()
        root = ElementTree.fromstring(_saved(drawing.figure, "svg"))
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    _add_tips(root, drawing.tips)
    for element in root.iter():
        element[:] = [child for child in element if child.tag not in ("metadata", "style")]
        _slim(element, prefix)
    root.attrib = {"viewBox": root.attrib["viewBox"], "aria-hidden": "true"}
    return ElementTree.tostring(root, encoding="unicode")


@contextmanager
def _drawing() -> Iterator[None]:
    """The user's own Matplotlib settings play no part."""
    with matplotlib.style.context(["default", SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", _MISSING_GLYPH)
        yield


def _saved(figure: Figure, suffix: str) -> bytes:
    content = io.BytesIO()
    # Asking for "tight" would draw the figure twice.
    page = figure.get_tightbbox(_ruler()).padded(0.04)
    figure.savefig(content, format=suffix, dpi=200, bbox_inches=page, metadata=_METADATA[suffix])
    return content.getvalue()


@cache
def _ruler() -> RendererSVG:
    """Measures all figures, since Matplotlib remembers the sizes of texts for each renderer."""
    return RendererSVG(1, 1, io.StringIO())  # type: ignore[no-untyped-call]


def _add_tips(root: ElementTree.Element, tips: Mapping[str, Sequence[str]]) -> None:
    for gid, texts in tips.items():
        (group,) = root.findall(f".//g[@id='{gid}']")
        group.set("class", "tips")
        shapes = [*group.findall("path"), *group.iter("use")]
        for shape, text in zip(shapes, texts, strict=True):
            shape.attrib.pop("clip-path", None)
            ElementTree.SubElement(shape, "title").text = one_line(text)


def _slim(element: ElementTree.Element, prefix: str) -> None:
    """A report has hundreds of figures, and a hundredth of a point can't be seen."""
    values = element.attrib
    element.tail = None
    if element.tag not in ("text", "title", "tspan"):
        element.text = None
    for name in _GEOMETRY & values.keys():
        values[name] = " ".join(re.sub(r"(\.\d\d)\d+", r"\1", values[name]).split())
    if "style" in values:
        values["style"] = re.sub(r"font-family:[^;]*;?", "", values["style"])
    if link := values.pop(_LINK, None):
        values["href"] = re.sub("^#", f"#{prefix}", link)
    if "clip-path" in values:
        values["clip-path"] = values["clip-path"].replace("#", f"#{prefix}")
    if (name := values.pop("id", "")) and element.tag != "g":
        values["id"] = prefix + name


class LevelMatrix:
    """The matrix under a figure whose columns are configurations: a dot for each one's levels."""

    def __init__(self, columns: Sequence[Configuration]) -> None:
        self._columns = len(columns)
        self._names: list[tuple[float, str, bool]] = []
        self._dots: list[tuple[int, float]] = []
        self._rows = 0.0
        for axis in varying_axes(columns):
            self._add(axis, [config.to_dict()[axis] for config in columns])

    @property
    def names(self) -> list[str]:
        return [name for _, name, _ in self._names]

    def draw_under(self, axes: Axes) -> float:
        """Returns how far down it reaches, in heights of the panel."""
        # A second panel would cost a tenth of a figure's time.
        height = axes.bbox.height / axes.figure.dpi
        below = Affine2D().scale(1, -_ROW / height).translate(0, -(_GAP + _ROW / 2) / height)
        for y, name, is_axis in self._names:
            _name(axes, below + axes.transAxes, y, name, is_axis)
        place: dict[str, Any] = {"transform": below + axes.get_xaxis_transform(), "clip_on": False}
        rows = [y for y, _, is_axis in self._names if not is_axis]
        strokes(axes, -0.5, rows, self._columns - 0.5, rows, color=PALE, lw=0.5, **place)
        size = float(np.clip(180 / self._columns, 1.8, 5))
        axes.plot(*zip(*self._dots, strict=True), "o", color=INK, ms=size, mew=0, **place)
        return (_GAP + _ROW * (self._rows - 0.3)) / height

    def _add(self, axis: str, column_levels: Sequence[Level]) -> None:
        levels = sorted(set(column_levels), key=level_order)
        rows = len(levels) if len(levels) <= _MOST_ROWS else _SQUEEZED_ROWS
        places = self._rows + 1 + np.linspace(0, rows - 1, len(levels))
        named = np.linspace(0, len(levels) - 1, rows).round().astype(int)
        names = labels((describe_level(levels[at]) for at in named), 20)
        self._names.append((self._rows, shorten(axis, 20), True))
        self._names += [(places[at], name, False) for at, name in zip(named, names, strict=True)]
        place_of = dict(zip(levels, places, strict=True))
        self._dots += [(column, place_of[level]) for column, level in enumerate(column_levels)]
        self._rows += rows + 1.3
