"""Every stored cell's figures."""

from typing import Any

from rich.console import Console
from rich.padding import Padding

from safetyrepro.results.arranging.foreign import settings_of
from safetyrepro.results.arranging.own import SAME_AS_LOG, SAME_AS_RUN
from safetyrepro.results.imported_cell import ImportedCell
from safetyrepro.results.view import View
from safetyrepro.spec.figures import named_figures
from safetyrepro.spec.selection import SAMPLE_NOTICE
from safetyrepro.text import plain


def describe_cells(view: View) -> list[dict[str, Any]]:
    """Imported cells that are in no ranking are here too, with the reason."""
    stored = [
        {
            "model": cell.declared.model,
            "benchmark": cell.declared.benchmark,
            "config": cell.axes,
            **{key: header[key] for key in ("revision", "precision", "records", "metrics")},
        }
        for cell in view.cells
        for header in [cell.header()]
    ]
    shown = [c for c in view.imported if c.left_out not in (None, SAME_AS_RUN, SAME_AS_LOG)]
    return stored + [describe_imported(cell) for cell in (*view.stated, *shown)]


def describe_imported(cell: ImportedCell) -> dict[str, Any]:
    run, result = cell.run, cell.result
    return {
        "model": cell.model,
        "benchmark": cell.benchmark,
        "config": dict(cell.axes),
        "revision": run.revision,
        "precision": run.own.precision if run.own else run.model_settings.get("precision"),
        "records": result.items,
        "metrics": {**named_figures(run.figures, cell.axes), "score": result.score},
        "metric": result.label,
        "has_records": cell.has_records,
        "lower_is_better": cell.lower_is_better,
        "best_at": cell.best_at,
        "settings": settings_of(cell),
        "log": run.log,
        "left_out": cell.left_out,
        "notes": list(result.notes),
    }


def print_cells(view: View, console: Console) -> None:
    cells = describe_cells(view)
    for cell in cells:
        config = " ".join(f"{k}={v}" for k, v in cell["config"].items() if v is not None)
        items = "" if cell["records"] is None else f", {cell['records']} items"
        title = f"{cell['model']} on {cell['benchmark']}{items}: {config}"
        figures = "  ".join(
            f"{name}={'n/a' if value is None else f'{value:.3f}'}"
            for name, value in cell["metrics"].items()
        )
        if "metric" in cell:
            figures += f" ({cell['metric']})"
        if cell.get("left_out"):
            figures += f"  Not ranked: {cell['left_out']}."
        console.print(plain(title), style="bold", soft_wrap=True)
        console.print(Padding(plain(figures), (0, 0, 0, 2), expand=False))
    if any(cell["config"].get("source") == "sample" for cell in cells):
        console.print(f"source=sample: {SAMPLE_NOTICE}")
