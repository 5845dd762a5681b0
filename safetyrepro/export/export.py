"""From anything that can be analyzed to its export."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from safetyrepro.analysis import Options
from safetyrepro.errors import InputError, located
from safetyrepro.export.bundle import check_bundle_folder, write_bundle
from safetyrepro.export.eee.export import export_eee
from safetyrepro.export.eee.facts import GivenFacts
from safetyrepro.export.eee.folder import ExportFolder
from safetyrepro.export.no_text import without_text
from safetyrepro.export.redacting import with_public_names
from safetyrepro.export.table_files import write_csv, write_parquet
from safetyrepro.files import check_out, writing
from safetyrepro.importing.bundle import NAMES as BUNDLE_NAMES
from safetyrepro.importing.bundle import is_bundle
from safetyrepro.importing.opening import Reading, opened
from safetyrepro.results.cells import Results
from safetyrepro.results.folder import OWN_NAMES, ResultsFolder
from safetyrepro.tables.columns import DECLARED_AXES, RESERVED, column_name
from safetyrepro.tables.filters import run_column
from safetyrepro.tables.rows import read_rows
from safetyrepro.text import count, some_of

# MERGED The part of the results that is exported.


def chosen_table(
    table: pd.DataFrame, axes: Sequence[str] | None, *, text: bool, has_card: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The table to export, row for row, and notes on what is left out.

    With `axes` or without `text`, it has only the columns that the analysis reads.
    """
    rows = read_rows(table, axes)
    if text and axes is None:
        return table, []
    # The analysis looks at these even where they are no axes.
    also_read = [
        name
        for name in ("source", run_column(rows))
        if name in rows.table.columns and name not in (*rows.axes, None)
    ]
    read = (*RESERVED, *rows.axes, *rows.model_labels, *also_read)
    unread = [name for name in table.columns if column_name(name) not in read]
    notes = [f"Left out, as they are no axes: {', '.join(unread)}."] if unread else []
    if also_read and axes is not None:
        kept = " and ".join(map(str, also_read))
        notes.append(f"The analysis needs {kept}, so give the same --axes when you read the file.")
    table = table.drop(columns=unread)
    if text:
        return table, notes
    table, replaced = without_text(table, rows, has_card=has_card)
    return table, notes + replaced


def with_its_axes(table: pd.DataFrame, axes: Sequence[str] | None) -> pd.DataFrame:
    """With a column that names the axes, if a reader of the file would not find them all."""
    meant, as_in_a_file = read_rows(table, axes).axes, table.copy(deep=False)
    as_in_a_file.attrs = {}
    with suppress(InputError):
        if set(meant) <= set(read_rows(as_in_a_file, None).axes):
            return table
    return table.assign(**{DECLARED_AXES: json.dumps(list(meant))})


# MERGED Where an export may go.


def refuse_among_input(out: Path, source: Path) -> None:
    """Beside a results folder's own folders is fine. Among a harness's logs, no name is free."""
    target, home = out.resolve(), source.resolve()
    if not target.is_relative_to(home):
        return
    top = target.relative_to(home).parts[:1]
    if ResultsFolder(source).exists():
        taken = not top or top[0] in OWN_NAMES
    elif is_bundle(source):
        taken = not top or top[0] in BUNDLE_NAMES
    else:
        taken = target.exists() and target.suffix.lower() not in (".csv", ".parquet")
    if taken or not top:
        raise InputError(f"--out {out} is part of the input. Name another place.")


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
