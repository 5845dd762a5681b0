"""From anything that can be analyzed to its export."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from safetyrepro.analysis import Options
from safetyrepro.errors import InputError, located
from safetyrepro.export.bundle_files import check_bundle_folder, write_bundle
from safetyrepro.export.chosen import chosen_table, with_its_axes
from safetyrepro.export.csv_file import write_csv
from safetyrepro.export.destination import refuse_among_input
from safetyrepro.export.eee.export import export_eee
from safetyrepro.export.eee.facts import GivenFacts
from safetyrepro.export.eee.folder import ExportFolder
from safetyrepro.export.parquet_file import write_parquet
from safetyrepro.export.redacting import with_public_names
from safetyrepro.files import check_out, writing
from safetyrepro.importing.opening import Reading, Results, opened
from safetyrepro.text import count, some_of

_WRITERS = {"csv": write_csv, "parquet": write_parquet}


@dataclass(frozen=True)
class Exported:
    what: str
    notes: tuple[str, ...]


def export_table(path: Path, reading: Reading, out: Path, kind: str, *, text: bool) -> Exported:
    check_out(out, [path])
    refuse_among_input(out, path)
    with opened(path, reading) as results:
        table, notes = _chosen(results, reading, text)
    if not text:
        table, renamed = with_public_names(table, reading.layout.axes)
        notes += (
            [f"Named as on a card, with no path or key: {some_of([*renamed.values()])}."]
            if renamed
            else []
        )
    with writing(out) as partial:
        _WRITERS[kind](with_its_axes(table, reading.layout.axes), partial)
    return Exported(count(len(table), "row"), (*results.caveats, *notes))


def export_bundle(path: Path, reading: Reading, out: Path) -> Exported:
    refuse_among_input(out, path)
    check_bundle_folder(out)
    if reading.layout.axes is not None:
        raise InputError("a bundle has every axis that its card has. Remove --axes.")
    with opened(path, reading) as results:
        table, notes = _chosen(results, reading, text=False)
        write_bundle(replace(results, table=table), notes, out)
    return Exported(f"{count(len(table), 'row')} and the card", (*results.caveats, *notes))


def export_folder(
    path: Path, reading: Reading, out: Path, options: Options, given: GivenFacts, *, text: bool
) -> Exported:
    refuse_among_input(out, path)
    folder = ExportFolder(out)
    with opened(path, reading) as results:
        table, notes = _chosen(results, reading, text)
        cells, more = export_eee(results, table, folder, options, given)
    what = f"{count(cells, 'cell')} in {count(len(folder.written), 'file')}"
    return Exported(what, (*results.caveats, *notes, *more))


def _chosen(results: Results, reading: Reading, text: bool) -> tuple[pd.DataFrame, list[str]]:
    with located(str(results.path)):
        return chosen_table(
            results.table, reading.layout.axes, text=text, has_card=results.has_card
        )
