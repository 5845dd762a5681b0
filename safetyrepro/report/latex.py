"""Renders tables as LaTeX, for a paper."""

import re
from collections.abc import Iterable, Iterator, Sequence
from string import Template

from safetyrepro.report.document import Bullets, Section, Table
from safetyrepro.text import one_line

_PREAMBLE = (
    "% Tables made by SafetyRepro. They need \\usepackage{booktabs,graphicx}.\n"
    "% Names outside the Latin alphabet need LuaLaTeX or XeLaTeX, and a font that has them."
)
_ROWS_ON_A_PAGE = 35
_TABLE = Template(r"""\begin{table}[htbp]
\centering\small
\caption{$caption}\smallskip
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%
\begin{tabular}{$columns}
\toprule
$headings
\midrule
$rows
\bottomrule
\end{tabular}}
\end{table}""")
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
    """Text as LaTeX shows it, in which two hyphens or apostrophes stay two signs."""
    return _SPECIAL.sub(lambda found: _ESCAPES.get(found[0], f"{found[0]}{{}}"), one_line(text))


def to_latex(sections: Iterable[Section], alerts: Sequence[str]) -> str:
    """Sections that each open with a table. The rest, and `alerts`, go into its caption."""
    tables = (table for section in sections for table in _tables(section, alerts))
    return "\n\n".join([_PREAMBLE, *tables]) + "\n"


def _tables(section: Section, alerts: Sequence[str]) -> Iterator[str]:
    """One for each page that it fills."""
    table, *rest = section.parts
    assert isinstance(table, Table)
    remarks = [str(s) for p in rest for s in (p.sentences if isinstance(p, Bullets) else [p])]
    names = table.text_columns
    for start in range(0, len(table.rows), _ROWS_ON_A_PAGE):
        title = section.title + (", continued." if start else ".")
        yield _TABLE.substitute(
            caption=escape(" ".join([title, *remarks, *alerts])),
            columns="l" * names + "r" * (len(table.headings) - names),
            headings=_row(table.headings),
            rows="\n".join(map(_row, table.rows[start : start + _ROWS_ON_A_PAGE])),
        )


def _row(cells: Sequence[str]) -> str:
    return " & ".join(map(escape, cells)) + r" \\"
