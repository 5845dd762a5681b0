"""Opens the two sides of a diff, each of which is results or a card."""

from pathlib import Path
from typing import Literal

from safetyrepro.analysis.options import Options
from safetyrepro.errors import InputError
from safetyrepro.gates.changes.series import benchmarks_of
from safetyrepro.gates.changes.snapshot import Snapshot, snapshot_of, snapshot_of_card
from safetyrepro.importing.bundle import is_bundle
from safetyrepro.importing.finding import is_log
from safetyrepro.importing.opening import Reading, opened
from safetyrepro.results.card_reading import is_card
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.tables.scores.layout import Layout

Kind = Literal["card", "bundle", "folder", "table"]


def open_pair(old: Path, new: Path, reading: Reading, options: Options) -> list[Snapshot]:
    """An option of `reading` goes to the sides that it fits, and must fit one."""
    sides = [(path, _kind(path)) for path in (old, new)]
    kinds, layout = {kind for _, kind in sides}, reading.layout
    if "table" not in kinds and (layout.columns or layout.wide or layout.sheet is not None):
        raise InputError("--column, --wide and --sheet are for tables, and neither side is one.")
    if "folder" not in kinds and reading.scorer_version is not None:
        raise InputError("--scorer-version is for results folders, and neither side is one.")
    snapshots = []
    for path, kind in sides:
        if kind == "card":
            snapshots.append(snapshot_of_card(path, options))
            continue
        own = Reading(
            layout if kind == "table" else Layout(),
            reading.scorer_version if kind == "folder" else None,
        )
        with opened(path, own) as results:
            snapshot = snapshot_of(results, options)
        snapshots.append(snapshot.named_as_on_a_card() if "card" in kinds else snapshot)
    options.check_benchmarks(benchmarks_of(x for each in snapshots for x in each.series))
    return snapshots


def _kind(path: Path) -> Kind:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Give results, a table or a card's JSON.")
    if is_card(path):
        return "card"
    if is_bundle(path) and not ResultsFolder(path).exists():
        return "bundle"
    return "folder" if path.is_dir() or is_log(path) else "table"
