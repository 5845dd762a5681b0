"""What all figures share: size, colours, labels that fit, the matrix of levels, and saving."""

import cmath
import io
import math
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
from matplotlib.axes import Axes
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, Bbox, ScaledTranslation, Transform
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
_POINTS, _DPI, _MARGIN = 72, 200, 0.04

SETTINGS = {
    "font.size": FONT_SIZE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": "#eceef1",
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
_PAST_HUNDREDTHS = re.compile(r"(?<=\.\d\d)\d+")
_MISSING_GLYPH = "Glyph .* missing from"
_ROW, _GAP = 0.14, 0.08
_LEGEND_ROW, _SAMPLE = 0.17, 0.24
_MOST_ROWS = 12
_NOTEBOOK_PIXELS = 620
# An axis with more levels than that is squeezed into this many rows, and only those are named.
_SQUEEZED_ROWS = 5


_RendererSVG: Any = RendererSVG
_MixedModeRenderer: Any = MixedModeRenderer
"""Neither has types."""


class _Figure(Figure):
    """A figure whose labels lie outside it, and which a notebook shows without pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with house_style():
            super().savefig(*arguments, **{"bbox_inches": "tight", "dpi": _DPI, **options})

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        self.savefig(content := io.BytesIO(), format="png")
        return content.getvalue(), {"width": _NOTEBOOK_PIXELS}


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
    widest = max((_extent(text, SMALL, "bold")[0] for text in longest), default=0)
    return max(least, 0.9 * widest / _POINTS + 0.1)


@cache
def _extent(text: str, size: float, weight: Any) -> tuple[float, float, float]:
    """A line's width, height and descent in points. Matplotlib would measure it for each figure."""
    font = FontProperties(size=size, weight=weight)
    return text_to_path.get_text_width_height_descent(text, font, False)


def panels(
    heights: Sequence[float], left: float, gap: float = 0.08, below: float = 0.1
) -> tuple[Figure, list[Axes]]:
    """A figure with panels one above the other, and room `below` them for lines.

    Saving takes in the text around them, and whatever is above.
    """
    total = sum(heights) + gap * (len(heights) - 1) + below
    figure = _Figure(figsize=(WIDTH, total), dpi=_POINTS)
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


def legend_above(axes: Axes, entries: Sequence[tuple[Line2D, str]]) -> None:
    """Names lines in rows that end over a panel's right corner. A `Legend` is five times slower."""
    inches = axes.figure.dpi_scale_trans + ScaledTranslation(1, 1, axes.transAxes)  # type: ignore[arg-type]
    x, y = 0.0, _LEGEND_ROW * 0.8
    for line, name in reversed(entries):
        width = _extent(name, SMALL, "normal")[0] / _POINTS
        if x and width + _SAMPLE - x > axes.bbox.width / _POINTS:
            x, y = 0.0, y + _LEGEND_ROW
        axes.text(x, y, name, transform=inches, ha="right", va="center_baseline", size=SMALL)
        x -= width + _SAMPLE
        sample = Line2D(x + _SAMPLE * np.array([0, 0.35, 0.7]), [y] * 3, markevery=[1])
        sample.update_from(line)
        sample.set(transform=inches, clip_on=False, markersize=max(line.get_markersize(), 5))
        axes.figure.add_artist(sample)
        x -= 0.12


def as_files(draw: Callable[[], Drawing], footnote: str | None) -> tuple[dict[str, bytes], bool]:
    """A figure's SVG and PDF by suffix, and whether the PDF's font has every letter."""
    with house_style():
        figure = draw().figure
        if footnote:
            bottom = figure.get_tightbbox(_Canvas(figure)).y0 / figure.get_figheight()
            figure.text(1, bottom, f"\n{footnote}", ha="right", va="top", size=SMALL, color=GREY)
        files = {suffix: _saved(figure, suffix) for suffix in _METADATA}
        known = get_font(findfont(FontProperties())).get_charmap()
    letters = "".join(text.get_text() for text in figure.findobj(Text)).replace("\n", "")
    return files, all(ord(letter) in known for letter in letters)


def as_inline_svg(draw: Callable[[], Drawing], prefix: str) -> str:
    """A figure as SVG for a page, in `house_style`. `prefix` keeps its ids apart from others'."""
    drawing = draw()
    root, view = _Canvas(drawing.figure).drawn()
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    _add_tips(root, drawing.tips)
    for element in root.iter():
        element[:] = [child for child in element if child.tag not in ("metadata", "style")]
        _slim(element, prefix)
    root.attrib = {"viewBox": " ".join(f"{x:.2f}" for x in view.bounds), "aria-hidden": "true"}
    return ElementTree.tostring(root, encoding="unicode")


@contextmanager
def house_style() -> Iterator[None]:
    """Our Matplotlib settings, in which the user's own play no part."""
    with matplotlib.style.context(["default", SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", _MISSING_GLYPH)
        yield


def _saved(figure: Figure, suffix: str) -> bytes:
    content = io.BytesIO()
    # Asking for "tight" would draw the figure twice.
    page = figure.get_tightbbox(_Canvas(figure)).padded(_MARGIN)
    figure.savefig(content, format=suffix, dpi=_DPI, bbox_inches=page, metadata=_METADATA[suffix])
    return content.getvalue()


class _Canvas(_RendererSVG):
    """Draws a figure and notes how far its texts reach, which saves laying it out twice."""

    def __init__(self, figure: Figure) -> None:
        self._figure, self._svg = figure, io.StringIO()
        # Lines that leave the canvas are dropped, and a legend lies above its figure.
        size = np.add(figure.bbox.size, (_POINTS, 10 * _POINTS))
        super().__init__(*size, self._svg, image_dpi=_DPI)
        self._corners = [
            (x, self.height - y) for axes in figure.axes for x, y in axes.bbox.corners()
        ]

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        return _extent(s, prop.get_size(), prop.get_weight())

    def draw_text(
        self, gc: Any, x: float, y: float, s: str, prop: Any, angle: float, *rest: Any, **named: Any
    ) -> None:
        width, _, _ = self.get_text_width_height_descent(s, prop, False)
        turn, size = cmath.rect(1, -math.radians(angle)), prop.get_size()
        for corner in (
            complex(across, down * size) for across in (0, width) for down in (-0.8, 0.25)
        ):
            self._corners.append((x + (corner * turn).real, y + (corner * turn).imag))
        super().draw_text(gc, x, y, s, prop, angle, *rest, **named)

    def drawn(self) -> tuple[ElementTree.Element, Bbox]:
        """The SVG, and the part of its plane that the panels and the texts take."""
        width, height = self._figure.get_size_inches()
        # An image needs room above the panels, where a heatmap has its scale.
        self._figure.draw(_MixedModeRenderer(self._figure, width, height + 0.5, _DPI, self))
        self.finalize()
        view = Bbox([np.min(self._corners, 0), np.max(self._corners, 0)])
        return ElementTree.fromstring(self._svg.getvalue()), view.padded(_MARGIN * _POINTS)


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
        values[name] = " ".join(_PAST_HUNDREDTHS.sub("", values[name]).split())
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

    @property
    def depth(self) -> float:
        return _GAP + _ROW * (self._rows - 0.3)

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
        return self.depth / height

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
