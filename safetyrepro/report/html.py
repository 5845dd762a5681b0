"""Renders a report as one HTML file that needs nothing else."""

import base64
import hashlib
import importlib.metadata
import itertools
from collections.abc import Callable
from importlib.resources import files

import jinja2
from markupsafe import Markup

from safetyrepro.analysis.options import noun_of
from safetyrepro.analysis.summaries import TIERS
from safetyrepro.report import phrases
from safetyrepro.report.card import card_section
from safetyrepro.report.claims import GROUPS, WordedClaim
from safetyrepro.report.document import Chart
from safetyrepro.report.envelope import pair_anchor, shown_pairs
from safetyrepro.report.figures.style import as_inline_svg, house_style
from safetyrepro.report.whole import Report
from safetyrepro.text import printable

_PAGE = files(__package__) / "page"


@house_style()
def to_html(report: Report, drawn: Callable[[], None] = lambda: None) -> str:
    """The page. `drawn` is called after each figure."""
    numbers = itertools.count()
    curves = {(n, p.a, p.b) for n, pairs in shown_pairs(report.analysis).items() for p in pairs}

    def svg(chart: Chart) -> Markup:
        markup = Markup(as_inline_svg(chart.draw, f"f{next(numbers)}"))
        drawn()
        return markup

    def link(claim: WordedClaim) -> str | None:
        if (claim.benchmark, claim.pair.a, claim.pair.b) not in curves:
            return None
        return pair_anchor(report.scopes[0].name, claim.benchmark, claim.pair)

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(svg=svg, groups=GROUPS, kind=lambda part: type(part).__name__)
    script, card = _read("script.js"), report.card
    return environment.get_template("page.html").render(
        report=report,
        link=link,
        noun=noun_of(report.analysis.method.by),
        tiers=TIERS,
        cautions=phrases.cautions(report.analysis.benchmarks.values(), but="spreads_only"),
        tested=any(claim.pair.test for group in report.claims.groups.values() for claim in group),
        limits=phrases.limits(report.analysis),
        card=card and card_section(card),
        card_json=card and _base64(card.to_json().encode()),
        style=Markup(_read("style.css")),
        script=Markup(script),
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        version=importlib.metadata.version("safetyrepro"),
    )


def _read(name: str) -> str:
    return (_PAGE / name).read_text(encoding="utf-8")


def _as_text(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
