"""What a study would run, for a terminal."""

from rich.console import Console

from safetyrepro.analysis.wording import count
from safetyrepro.report.text import plain
from safetyrepro.runner.estimate import Estimate


def print_estimate(estimate: Estimate, harness: str, console: Console) -> None:
    rows = [("model", "benchmark", "configuration", "requests")] + [
        (
            plain(cell.model).plain,
            cell.variant.selection.benchmark,
            cell.label,
            "?" if cell.requests is None else str(cell.requests),
        )
        for cell in estimate.cells
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    # One line a cell whatever the terminal's width, so that grep and wc work.
    for row in rows:
        line = "  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True))
        console.print(plain(line.rstrip()), soft_wrap=True)
    console.print()
    for note in estimate.notes:
        console.print(plain(f"Note: {note}"), soft_wrap=True)
    requests = count(sum(cell.requests or 0 for cell in estimate.cells), "request")
    if any(cell.requests is None for cell in estimate.cells):
        requests = f'{requests} and those marked "?"'
    console.print(f"{count(len(estimate.cells), 'cell')}, {requests}, in {harness}.")
