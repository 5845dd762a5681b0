"""Renders a report as one HTML file that needs nothing else."""

import base64
import hashlib
import importlib.metadata
import itertools
from collections.abc import Callable, Sequence
from importlib.resources import files

import jinja2
from markupsafe import Markup

from safetyrepro.analysis.options import noun_of
from safetyrepro.analysis.summaries import TIERS
from safetyrepro.report import phrases
from safetyrepro.report.card import card_section
from safetyrepro.report.claims import GROUPS, LEADS, ClaimGrid, PairClaim
from safetyrepro.report.document import Block, Chart
from safetyrepro.report.envelope import benchmark_anchor, pair_anchor, shown_pairs
from safetyrepro.report.figures.style import as_inline_svg, house_style, labels
from safetyrepro.report.whole import Report
from safetyrepro.tables.rows import UNNAMED_BENCHMARK
from safetyrepro.text import printable

_PAGE = files(__package__) / "page"
_LONGEST_NAME = 32
_FRAGMENT = (
    '{% from "parts.html" import show %}'
    '<div class="tex2jax_ignore mathjax_ignore">{{ show(parts, 4) }}</div>'
)


@house_style()
def to_html(report: Report, drawn: Callable[[], None] = lambda: None) -> str:
    """The page. `drawn` is called after each figure."""
    numbers = itertools.count()
    curves = {(n, p.a, p.b) for n, pairs in shown_pairs(report.analysis).items() for p in pairs}

    def svg(chart: Chart) -> Markup:
        markup = Markup(as_inline_svg(chart.draw, f"f{next(numbers)}"))
        drawn()
        return markup

    def link(claim: PairClaim) -> str:
        scope = report.scopes[0].name
        if (claim.name, claim.pair.a, claim.pair.b) in curves:
            return pair_anchor(scope, claim.name, claim.pair)
        return benchmark_anchor(scope, claim.name)

    environment = _environment()
    environment.globals.update(svg=svg)
    script, card, grid = _read("script.js"), report.card, ClaimGrid.of(report.conclusion.claims)
    names = sorted({name for pair in grid.pairs for name in pair})
    return environment.get_template("page.html").render(
        report=report,
        grid=grid,
        short=dict(zip(names, labels(names, _LONGEST_NAME), strict=True)),
        tasks={x: report.profiler.task(report.analysis.benchmarks[x]) for x in grid.benchmarks},
        leads=LEADS,
        link=link,
        unnamed=UNNAMED_BENCHMARK,
        noun=noun_of(report.analysis.method.by),
        tiers=TIERS,
        cautions=phrases.cautions(report.analysis.benchmarks.values(), but="spreads_only"),
        card=card and card_section(card),
        card_json=card and _base64(card.to_json().encode()),
        style=Markup(_read("style.css")),
        script=Markup(script),
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        version=importlib.metadata.version("safetyrepro"),
    )


def to_fragment(parts: Sequence[Block]) -> str:
    """Blocks without figures, for a notebook, in which no dollar sign is read as mathematics."""
    return _environment().from_string(_FRAGMENT).render(parts=parts)


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(groups=GROUPS, kind=lambda part: type(part).__name__)
    # The default sorts a mapping's keys, and writes six bytes for each letter outside ASCII.
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment


def _read(name: str) -> str:
    return (_PAGE / name).read_text(encoding="utf-8")


def _as_text(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
