"""What `compare` found, kept under `comparisons/`, so that a report needs no model and no data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter

from safetyrepro.analysis.comparisons import Absent, Comparison
from safetyrepro.digest import digest
from safetyrepro.files import files_in
from safetyrepro.results.cells import Results
from safetyrepro.results.checksums import (
    read_checked_json,
    write_checked_json,
)
from safetyrepro.results.view import View
from safetyrepro.runner.cells import RunCell
from safetyrepro.text import count


@dataclass(frozen=True)
class _Stored:
    found: Comparison | Absent
    meanings: Mapping[str, str]
    """What the names of its model, items and prompts stood for."""
    scorer_version: int


_STORED = TypeAdapter(_Stored)


def store_comparisons(
    folder: Path, found: Iterable[Comparison | Absent], cells: Sequence[RunCell]
) -> None:
    """Each replaces the last of its model, benchmark and configuration, unless it is absent."""
    for each in found:
        cell = next(
            cell
            for cell in cells
            if (cell.model.name, cell.declared.benchmark) == (each.model, each.benchmark)
            and (each.mode == "native" or cell.label == each.config)
        )
        stored = _Stored(each, cell.declared.meanings, cell.scorer_version)
        name = digest(each.model, each.benchmark, each.config)
        path = folder / "comparisons" / f"{name}.json"
        # A task that is skipped this time, for want of a judge, keeps its earlier account.
        if isinstance(each, Comparison) or not path.exists():
            write_checked_json(path, asdict(stored))


def comparisons_of(results: Results) -> tuple[list[Comparison | Absent], list[str]]:
    """Those that are about the cells in view, and a note on any others."""
    if results.bundle:
        return list(results.bundle.index.comparisons), []
    if results.folder and results.view:
        return standing_comparisons(results.folder.path, results.view)
    return [], []


def standing_comparisons(folder: Path, view: View) -> tuple[list[Comparison | Absent], list[str]]:
    meanings = {pair for cell in view.cells for pair in cell.declared.meanings.items()}
    samples = {cell.declared.benchmark: cell for cell in view.cells}
    versions = {name: cell.header()["scorer_version"] for name, cell in samples.items()}
    cure = "Delete it, and run `safetyrepro compare` again."
    standing, outdated = [], 0
    for path in files_in(folder, "comparisons/*.json"):
        stored = read_checked_json(path, _STORED.validate_python, cure)
        found = stored.found
        if (
            stored.meanings.items() <= meanings
            and stored.scorer_version == versions.get(found.benchmark)
            and _same_stock_runs(found, view)
        ):
            standing.append(found)
        else:
            outdated += 1
    note = (
        f"Left out: {count(outdated, 'comparison')} of the harnesses, made with other models, "
        "items, prompts or scorers than these results have. Run `safetyrepro compare` again."
    )
    standing.sort(key=lambda each: (each.mode, each.model, each.benchmark, each.config))
    return standing, [note] if outdated else []


def _same_stock_runs(found: Comparison | Absent, view: View) -> bool:
    runs = found.stock_runs if isinstance(found, Comparison) else {}
    now = {name: view.stock_runs.get((found.benchmark, found.model, name)) for name in runs}
    return all(run and run.logs == runs[name].logs for name, run in now.items())
