"""A figure as SVG for a page, or as a file for a paper."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from xml.etree import ElementTree

import matplotlib.style
from matplotlib.figure import Figure

from safetyrepro.report.figures.style import GREY, SETTINGS, SMALL, Drawing
from safetyrepro.text import one_line

Draw = Callable[[], Drawing]

# No date, so that the same results give the same bytes.
_METADATA: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_LINK = "{http://www.w3.org/1999/xlink}href"
_GEOMETRY = {"d", "x", "y", "transform", "width", "height"}
_MISSING_GLYPH = "Glyph .* missing from"


def as_files(draw: Draw, footnote: str | None) -> tuple[dict[str, bytes], bool]:
    """By suffix; and whether the PDF's font has every letter. SVG uses the reader's fonts."""
    with _drawing(), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", _MISSING_GLYPH)
        figure = draw().figure
        if footnote:
            bottom = figure.get_tightbbox().y0 / figure.get_figheight()
            figure.text(1, bottom, f"\n{footnote}", ha="right", va="top", size=SMALL, color=GREY)
        files = {suffix: _saved(figure, suffix) for suffix in _METADATA}
    return files, not any(re.match(_MISSING_GLYPH, str(each.message)) for each in caught)


def as_inline_svg(draw: Draw, prefix: str) -> str:
    """`prefix` keeps its ids apart from those of a page's other figures."""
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
    figure.savefig(
        content,
        format=suffix,
        dpi=200,
        bbox_inches="tight",
        pad_inches=0.04,
        metadata=_METADATA[suffix],
    )
    return content.getvalue()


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
    if (own := values.pop("id", None)) and element.tag != "g":
        values["id"] = prefix + own
