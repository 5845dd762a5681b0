"""What a study would run, for a terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table

from safetyrepro.runner.estimate import BYTES_PER_TOKEN, Estimate, TokenEstimate
from safetyrepro.spec import registry
from safetyrepro.spec.axes import AXES
from safetyrepro.spec.configuration import expand
from safetyrepro.spec.definitions import in_force
from safetyrepro.spec.envelopes import ENVELOPES
from safetyrepro.tables.study_file import shipped_studies
from safetyrepro.text import count, plain

_FIGURES = ("requests", "prompt tokens", "reply tokens")
_METHOD = (
    f"Prompt tokens are an estimate, at {BYTES_PER_TOKEN} bytes a token. Reply tokens are the most "
    "that the budgets allow. A cell includes its judge, and a scaffold counts with its most calls."
)


def print_estimate(estimate: Estimate, harness: str, console: Console) -> None:
    rows = [
        (
            cell.model,
            cell.variant.selection.benchmark,
            cell.label,
            *(("not run", "", "") if cell.unserved else _figures(cell.demand + cell.judging)),
        )
        for cell in estimate.cells
    ]
    _print_rows([("model", "benchmark", "configuration", *_FIGURES), *rows], console)
    totals = [(name, *_figures(each)) for name, each in estimate.by_model().items()]
    _print_rows([("in all", *_FIGURES), *totals], console)
    for note in (_METHOD, *estimate.notes):
        console.print(plain(f"Note: {note}"), soft_wrap=True)
    each_cell = [(c.demand + c.judging).requests for c in estimate.cells if not c.unserved]
    requests = count(sum(each or 0 for each in each_cell), "request")
    if None in each_cell:
        requests = f'{requests} and those marked "?"'
    console.print(f"{count(len(each_cell), 'cell')}, {requests}, in {harness}.")


def _figures(demand: TokenEstimate) -> list[str]:
    return ["?" if each is None else str(each) for each in vars(demand).values()]


def _print_rows(rows: Sequence[Sequence[str]], console: Console) -> None:
    rows = [[plain(text).plain for text in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    # One line a cell whatever the terminal's width, so that grep and wc work.
    for row in rows:
        line = "  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True))
        console.print(plain(line.rstrip()), soft_wrap=True)
    console.print()


# MERGED What `list` prints.


def print_catalogue(console: Console) -> None:
    for title, rows in _sections():
        console.print(title, style="bold")
        table = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
        table.add_column(min_width=12, no_wrap=True)
        for name, description in rows.items():
            table.add_row(plain(name), plain(description))
        console.print(table)


def _sections() -> Iterator[tuple[str, dict[str, str]]]:
    defined = in_force()
    yield "Benchmarks", {name: each.description for name, each in defined.every_benchmark().items()}
    levels = {axis: ", ".join(map(str, own(defined))) for axis, own in AXES.items()}
    yield "Axes", levels | {"seed": "any whole number"}
    yield (
        "Envelopes",
        {name: f"{len(expand(ENVELOPES[name]))} configurations" for name in ENVELOPES},
    )
    harnesses = registry.harnesses().values()
    yield (
        "Harnesses",
        {each.name: each.installed_release() or "not installed" for each in harnesses},
    )
    # Each study file opens with a comment that says what it is.
    texts = {name: path.read_text(encoding="utf-8") for name, path in shipped_studies().items()}
    yield "Studies", {name: text.partition("\n")[0].lstrip("# ") for name, text in texts.items()}
