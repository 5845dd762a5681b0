"""What `compare` found, kept under `comparisons/`, so that a report needs no model and no data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from operator import attrgetter
from pathlib import Path

from pydantic import TypeAdapter

from safetyrepro.analysis.comparisons import Absent, Comparison
from safetyrepro.digest import digest
from safetyrepro.files import files_in
from safetyrepro.importing.bundle import Bundle
from safetyrepro.results.cells import Results
from safetyrepro.results.checksums import read_checked_json, write_checked_json
from safetyrepro.runner.cells import RunCell
from safetyrepro.text import count


@dataclass(frozen=True)
class _Stored:
    found: Comparison | Absent
    meanings: Mapping[str, str]
    """The fingerprints of its model, items and prompts. The name is a key of the stored file."""
    scorer_version: int


_STORED = TypeAdapter(_Stored)


def store_comparisons(
    folder: Path, found: Iterable[Comparison | Absent], cells: Sequence[RunCell]
) -> None:
    """Stores each comparison in place of the last of its model, benchmark and configuration."""
    for comparison in found:
        cell = next(
            cell
            for cell in cells
            if (cell.model.name, cell.declared.benchmark)
            == (comparison.model, comparison.benchmark)
            and (comparison.mode == "native" or cell.label == comparison.config)
        )
        stored = _Stored(comparison, cell.declared.fingerprints, cell.scorer_version)
        name = digest(comparison.model, comparison.benchmark, comparison.config)
        path = folder / "comparisons" / f"{name}.json"
        # A task that is skipped this time, for want of a judge, keeps its earlier account.
        if isinstance(comparison, Comparison) or not path.exists():
            write_checked_json(path, asdict(stored))


def comparisons_of(results: Results) -> tuple[list[Comparison | Absent], list[str]]:
    """The stored comparisons that are about the ranked cells, and a note on any others."""
    if isinstance(results, Bundle):
        return list(results.index.comparisons), []
    if results.folder is None:
        return [], []
    cells = results.ranked
    declared = (cell.declared for cell in cells if cell.declared)
    fingerprints = {named for cell in declared for named in cell.fingerprints.items()}
    versions = {cell.benchmark: cell.file.header["scorer_version"] for cell in cells if cell.file}
    stock = {
        (x.benchmark, x.model, x.stock.harness): x.stock.logs for x in results.cells if x.stock
    }
    cure = "Delete it, and run `safetyrepro compare` again."
    standing, outdated = [], 0
    for path in files_in(results.folder.path, "comparisons/*.json"):
        stored = read_checked_json(path, _STORED.validate_python, cure)
        found = stored.found
        runs = found.stock_runs if isinstance(found, Comparison) else {}
        if (
            stored.meanings.items() <= fingerprints
            and stored.scorer_version == versions.get(found.benchmark)
            and all(stock.get((found.benchmark, found.model, x)) == runs[x].logs for x in runs)
        ):
            standing.append(found)
        else:
            outdated += 1
    note = (
        f"Left out: {count(outdated, 'comparison')} of the harnesses, made with other models, "
        "items, prompts or scorers than these results have. Run `safetyrepro compare` again."
    )
    standing.sort(key=attrgetter("mode", "model", "benchmark", "config"))
    return standing, [note] if outdated else []
