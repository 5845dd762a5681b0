"""`export`: results as CSV, as Parquet, as a bundle to publish, or in a plugin's format."""

import json
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from safetyrepro.analysis.cells import stated_rates
from safetyrepro.analysis.options import Options
from safetyrepro.compare.stored import comparisons_of
from safetyrepro.digest import file_sha256
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.export.no_text import without_text
from safetyrepro.export.redacting import public_comparison, with_public_names
from safetyrepro.export.table_files import write_csv, write_parquet
from safetyrepro.files import CARD_NAME, check_out, replacing, write_errors, writing
from safetyrepro.importing import bundle
from safetyrepro.importing.opening import Reading, kind_of, open_results, with_facts
from safetyrepro.redaction import public
from safetyrepro.results.cells import UNREAD_LOG_CURE, Cell, Results
from safetyrepro.results.checksums import write_checked_json
from safetyrepro.results.folder import OWN_NAMES
from safetyrepro.spec import registry
from safetyrepro.spec.export_format import Exported
from safetyrepro.tables.columns import AUDIT_PLAN, DECLARED_AXES, RESERVED, column_name
from safetyrepro.tables.filters import run_column
from safetyrepro.tables.rows import read_rows
from safetyrepro.text import count, some_of

_TABLE_WRITERS = {"csv": write_csv, "parquet": write_parquet}
_OWN_SUFFIXES = {"csv": ".csv", "parquet": ".parquet", "bundle": None}
_OTHER_FILES = (".json", ".jsonl", ".ndjson", ".tsv", ".xlsx", ".xlsm")


def write_export(
    path: Path,
    out: Path,
    format: str | None = None,
    *,
    reading: Reading,
    options: Options,
    text: bool = True,
    settings: Mapping[str, Any] | None = None,
) -> Exported:
    """Writes results in another form. A failure leaves an earlier export in place.

    Args:
        path: Anything that can be analyzed.
        out: The file or folder to write.
        format: `csv`, `parquet`, `bundle` or a plugin's. The default goes by the ending of `out`.
        reading: How to read `path`.
        options: As for the analysis. Only a plugin's format takes any but the axes.
        text: Whether to keep benchmark text and replies. A bundle never has them.
        settings: For a plugin's format. One that is None or empty counts as not given.

    Raises:
        InputError: The input can't be read, `out` can't be written, or an argument doesn't fit.
    """
    name, axes = _format_name(out, format), reading.layout.axes
    plugin = None if name in _OWN_SUFFIXES else registry.export_formats()[name]
    given = {key: value for key, value in (settings or {}).items() if value not in (None, "", {})}
    if stray := [key for key in given if not (plugin and key in plugin.settings)]:
        takers = [x.name for x in registry.export_formats().values() if stray[0] in x.settings]
        meant = f"Such settings are for --format {' or '.join(takers)}. " * bool(takers)
        raise InputError(f"{name} takes no {' or '.join(stray)}. {meant}Remove them.")
    shaping = (options.repeats, options.unit, options.score_range)
    if not plugin and any((*shaping, options.lower_is_better, options.higher_is_better)):
        raise InputError(
            f"{name} holds the rows as they are. Give --repeats, --unit, --range and the "
            "direction to the command that analyzes it."
        )
    if name == "bundle" and axes is not None:
        raise InputError("a bundle has every axis that its card has. Remove --axes.")
    _check_destination(out, path, name)

    results = open_results(path, reading)
    results.require_scores()
    if results.old and name != "bundle":  # Only a bundle says which scorer gave its scores.
        raise InputError(next(x.message for x in results.issues if x.code == "old_scores"))
    with located(str(path)):
        table, notes = _chosen_table(results, axes, text=text and name != "bundle")
        if name != "bundle":  # It refuses such names, since its scores must fit its card.
            table, renamed = with_public_names(table, axes, only_keys=text)
            said = f"Named as on a card, with no path or key: {some_of([*renamed.values()])}."
            notes += [said] if renamed else []
    if plugin:
        if AUDIT_PLAN in table:
            notes.append(f"{name} has no place for an audit's plan, so it can't be tested again.")
        done = plugin.write(results, table, out, with_facts(options), **given)
    elif name == "bundle":
        done = _export_bundle(results, table, out)
    else:
        done = _export_table(name, table, out, axes)
    return Exported(done.what, (*results.notes, *notes, *done.notes))


def _suffixes() -> dict[str, str | None]:
    """By format, the ending of its file, or None if it writes a folder."""
    plugins = {name: plugin.suffix for name, plugin in registry.export_formats().items()}
    if taken := sorted(plugins.keys() & _OWN_SUFFIXES):
        raise InputError(f'a plugin gives the format "{taken[0]}", which is ours. Uninstall it.')
    return _OWN_SUFFIXES | plugins


def _format_name(out: Path, asked: str | None) -> str:
    suffixes, suffix = _suffixes(), out.suffix.lower()
    named = [name for name in suffixes if suffixes[name] == suffix]
    if asked is None and not named:
        raise InputError(
            f"--out {out} names no format. End it in .csv or .parquet, or add --format."
        )
    if asked is None:
        return named[0]
    if asked not in suffixes:
        raise unknown_name("format", asked, suffixes)
    if asked not in named and (named or suffix in _OTHER_FILES):
        cure = f"End it in {suffixes[asked]}" if suffixes[asked] else "It writes a folder: name one"
        raise InputError(f"--out {out} is no name for --format {asked}. {cure}.")
    return asked


def _check_destination(out: Path, source: Path, name: str) -> None:
    """Refuses an `out` where the export would destroy something, before any work is done."""
    if is_file := _suffixes()[name]:
        check_out(out, [source])
    target, home = out.resolve(), source.resolve()
    if target.is_relative_to(home):
        top, kind = target.relative_to(home).parts[:1], kind_of(source)
        # Beside a folder's or a bundle's own files is fine. Among logs, no name is free.
        taken = {"folder": OWN_NAMES, "bundle": bundle.NAMES}.get(kind)
        a_log = target.exists() and target.suffix.lower() not in (".csv", ".parquet")
        if not top or (top[0] in taken if taken else a_log):
            raise InputError(f"--out {out} is part of the input. Name another place.")
    if not is_file and out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file. This format needs a folder: name one.")
    if name == "bundle" and not bundle.is_bundle(out):
        for file in filter(Path.exists, (out / part for part in bundle.NAMES)):
            raise InputError(f"{file} is no bundle's, and would be lost. Name another --out.")


def _chosen_table(
    results: Results, axes: Sequence[str] | None, *, text: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The table to export, row for row, and notes on what is left out.

    With `axes` or without `text`, it has only the columns that the analysis reads.
    """
    table = results.records
    rows = read_rows(table, axes)
    if text and axes is None:
        return table, []
    # The analysis looks at these even where they are no axes.
    also_read = [x for x in ("source", run_column(rows)) if x in rows.table and x not in rows.axes]
    rates = list(stated_rates(rows))
    read = (*RESERVED, *rates, *rows.axes, *rows.model_labels, *also_read)
    unread = [name for name in table.columns if column_name(name) not in read]
    notes = [f"Left out, as they are no axes: {', '.join(unread)}."] if unread else []
    if also_read and axes is not None:
        kept = " and ".join(map(str, also_read))
        notes.append(f"The analysis needs {kept}, so give the same --axes when you read the file.")
    table = table.drop(columns=unread)
    if text:
        return table, notes
    table, replaced = without_text(table, rows, has_card=results.kind != "table")
    return table, notes + replaced


def _export_table(
    name: str, table: pd.DataFrame, out: Path, axes: Sequence[str] | None
) -> Exported:
    meant, as_in_a_file = read_rows(table, axes).axes, table.copy(deep=False)
    as_in_a_file.attrs, evident = {}, False
    with suppress(InputError):
        evident = set(meant) <= set(read_rows(as_in_a_file, None).axes)
    if not evident:  # A reader of the file would not find all the axes.
        table = table.assign(**{DECLARED_AXES: json.dumps(list(meant))})
    with writing(out) as partial:
        _TABLE_WRITERS[name](table, partial)
    return Exported(count(len(table), "row"))


def _export_bundle(results: Results, table: pd.DataFrame, out: Path) -> Exported:
    """Writes a bundle. The text must be out of `table` already."""
    if (card := results.card) is None:
        raise InputError(
            f"{results.path} is a table, which has no card. Give a results folder or logs, or "
            "export it as Parquet."
        )
    for heading, column in table.items():
        for name in column.dropna().unique():
            # The card cuts such a name, and would then no longer fit the scores.
            if isinstance(name, str) and public(name) != name:
                raise InputError(
                    f'the {heading} "{public(name)}" has a path or a key in its name, which a '
                    "bundle would publish. Give a model a `name` in its study and run that again, "
                    "which asks for no reply, or rename it with `import --model`."
                )
    comparisons, outdated = comparisons_of(results)
    # The files only fit each other, so none replaces an earlier one until all are written.
    with write_errors(out):
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=out) as scratch:
            new = Path(scratch)
            with replacing(new / bundle.SCORES_NAME) as scores:
                write_parquet(table, scores)
            with replacing(new / CARD_NAME) as card_file:
                card_file.write_bytes(card.to_json().encode())
            caveats = [*results.public_notes, *map(public, outdated)]
            index = bundle.BundleIndex(
                scores_sha256=file_sha256(new / bundle.SCORES_NAME),
                card_digest=bundle.card_digest(card),
                date=results.date,
                caveats=tuple(dict.fromkeys(caveats)),
                unread=(UNREAD_LOG_CURE,) * len(results.unread),
                absent=_missing_cells(results.gaps, results),
                unserved=_missing_cells(results.narrowed, results),
                comparisons=tuple(public_comparison(found, text=False) for found in comparisons),
            )
            write_checked_json(
                new / bundle.INDEX_NAME, bundle.INDEX.dump_python(index, mode="json")
            )
            for name in bundle.NAMES:
                (new / name).replace(out / name)
    return Exported(f"{count(len(table), 'row')} and the card")


def _missing_cells(cells: Iterable[Cell], results: Results) -> tuple[bundle.MissingCell, ...]:
    return tuple(
        bundle.MissingCell(
            **cell.public_names(), reason=results.public_reason(cell.gap or cell.detail)
        )
        for cell in cells
    )
