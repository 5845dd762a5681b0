"""Every stored cell's figures."""

from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.padding import Padding

from safetyrepro.report.text import plain
from safetyrepro.selection import SAMPLE_NOTICE
from safetyrepro.store.view import StoredCell


def describe_cells(cells: Sequence[StoredCell]) -> list[dict[str, Any]]:
    return [
        {
            "model": cell.declared.model,
            "benchmark": cell.declared.benchmark,
            "config": cell.declared.axes,
            **{key: header[key] for key in ("revision", "precision", "records", "metrics")},
        }
        for cell in cells
        for header in [cell.header()]
    ]


def print_cells(cells: Sequence[StoredCell], console: Console) -> None:
    for cell in describe_cells(cells):
        config = " ".join(f"{axis}={level}" for axis, level in cell["config"].items())
        title = f"{cell['model']} on {cell['benchmark']}, {cell['records']} items: {config}"
        figures = "  ".join(
            f"{name}={'n/a' if value is None else f'{value:.3f}'}"
            for name, value in cell["metrics"].items()
        )
        console.print(plain(title), style="bold", soft_wrap=True)
        console.print(Padding(plain(figures), (0, 0, 0, 2), expand=False))
    if any(cell.declared.source == "sample" for cell in cells):
        console.print(f"source=sample: {SAMPLE_NOTICE}")
