"""What a study would run, for a terminal."""

from collections.abc import Sequence

from rich.console import Console

from safetyrepro.runner.estimate import BYTES_PER_TOKEN, Estimate, TokenEstimate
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
