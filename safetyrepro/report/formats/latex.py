"""Tables for a paper."""

import re
from collections.abc import Iterator, Sequence

from safetyrepro.report.content.tables import table_sections
from safetyrepro.report.content.whole import Report
from safetyrepro.report.document import Bullets, Section, Table
from safetyrepro.report.text import one_line

_PREAMBLE = (
    "% Tables made by SafetyRepro. They need \\usepackage{booktabs,longtable,graphicx}.\n"
    "% Names outside the Latin alphabet need LuaLaTeX or XeLaTeX, and a font that has them."
)
_ROWS_ON_A_PAGE = 35
_ESCAPES = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    # After a row's end, these would be read as its options.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "–": "--",
    "ρ_flip": r"$\rho_\mathrm{flip}$",
    "τ_R": r"$\tau_R$",
}
_SPECIAL = re.compile("|".join([*map(re.escape, _ESCAPES), "-(?=-)", "'(?=')"]))


def escape(text: str) -> str:
    """Two hyphens or apostrophes are kept from becoming one sign."""
    return _SPECIAL.sub(lambda found: _ESCAPES.get(found[0], f"{found[0]}{{}}"), one_line(text))


def to_latex(report: Report) -> str:
    sections = table_sections(report.analysis, report.comparisons)
    return "\n\n".join([_PREAMBLE, *(_table(each, report.alerts) for each in sections)]) + "\n"


def _table(section: Section, alerts: Sequence[str]) -> str:
    """A table is copied out alone, so each caption has the alerts."""
    table, *rest = section.parts
    assert isinstance(table, Table)
    remarks = [s for p in rest for s in (p.sentences if isinstance(p, Bullets) else [str(p)])]
    caption = rf"\caption{{{escape(' '.join([f'{section.title}.', *remarks, *alerts]))}}}"
    names = table.figures_from or 0
    columns = "l" * names + "r" * (len(table.headings) - names)
    head = [r"\toprule", _row(table.headings), r"\midrule"]
    body = [*map(_row, table.rows), r"\bottomrule"]
    if len(table.rows) <= _ROWS_ON_A_PAGE:
        return "\n".join(_floating(caption, columns, [*head, *body]))
    opening = [r"{\footnotesize", rf"\begin{{longtable}}{{{columns}}}", rf"{caption}\\"]
    heads = [*head, r"\endfirsthead", *head, r"\endhead"]
    return "\n".join([*opening, *heads, *body, r"\end{longtable}}"])


def _floating(caption: str, columns: str, lines: Sequence[str]) -> Iterator[str]:
    yield from (r"\begin{table}[htbp]", r"\centering\small", caption)
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield from (rf"\begin{{tabular}}{{{columns}}}", *lines, r"\end{tabular}}", r"\end{table}")


def _row(cells: Sequence[str]) -> str:
    return " & ".join(map(escape, cells)) + r" \\"
