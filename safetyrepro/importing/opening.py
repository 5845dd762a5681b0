"""Opens whatever a user calls results: a results folder, a bundle, logs, or a table."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.compute as pc

from safetyrepro.analysis import Analysis, Options, analyze_table
from safetyrepro.analysis.options import BenchmarkFacts
from safetyrepro.errors import InputError, located
from safetyrepro.grouping import grouped
from safetyrepro.importing import importer
from safetyrepro.importing.bundle import Bundle, CardResults, is_bundle
from safetyrepro.importing.figures import Choices
from safetyrepro.importing.finding import is_log
from safetyrepro.issues import Issue
from safetyrepro.results.arranging.standing import why_unranked
from safetyrepro.results.card_model import Card, is_card
from safetyrepro.results.cells import Cell, Results, ResultsKind
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.imported_cell import ImportedCell
from safetyrepro.results.log_file import read_run
from safetyrepro.results.reading import FolderResults, read_folder
from safetyrepro.results.view import View
from safetyrepro.spec import registry
from safetyrepro.tables.axes import with_declared_axes
from safetyrepro.tables.layout import Layout
from safetyrepro.tables.rows import read_rows
from safetyrepro.tables.score_file import read_table


@dataclass(frozen=True)
class Reading:
    layout: Layout = field(default_factory=Layout)
    scorer_version: int | None = None

    def refuse_for_a_table(self, kind: str = "table") -> None:
        if self.scorer_version is not None:
            raise InputError(
                f"a {kind} has one set of scores. Only a results folder has scorer versions."
            )


@dataclass(frozen=True)
class OpenedResults:
    path: Path
    table: pd.DataFrame
    caveats: tuple[str, ...] = ()
    """What was declared or found, and is not in the table."""
    folder: ResultsFolder | None = None
    """None for a table or a bundle. For logs, a temporary one that lasts while they are open."""
    view: View | None = None
    complaints: tuple[str, ...] = ()
    """The caveats that are about one log each."""
    unread: tuple[str, ...] = ()
    """The caveats about logs of which not even the model is known."""
    bundle: Bundle | None = None
    old: tuple[str, ...] = ()
    """The benchmarks that a newer scorer could score again, unless the user chose a version."""

    @property
    def has_card(self) -> bool:
        return self.view is not None or self.bundle is not None

    def analyze(self, options: Options) -> Analysis:
        with located(str(self.path)):
            return analyze_table(self.table, with_facts(options))


def with_facts(options: Options) -> Options:
    """With what the installed benchmarks say of themselves."""
    known = registry.benchmarks().items()
    facts = {
        name: BenchmarkFacts(
            x.chance, x.size, x.clusters, x.form == "request", not x.higher_is_better
        )
        for name, x in known
    }
    return replace(options, facts=facts)


def kind_of(path: Path) -> ResultsKind:
    """What a user has named. Any folder that is neither results nor a bundle counts as logs."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Give a results folder or a table.")
    if is_card(path):
        return "card"
    if ResultsFolder(path).exists():
        return "folder"
    if is_bundle(path):
        return "bundle"
    return "logs" if path.is_dir() or is_log(path) else "table"


def open_results(path: Path, reading: Reading | None = None, *, cards: bool = False) -> Results:
    """Opens a results folder, logs, a bundle or a table.

    Args:
        path: Any of those.
        reading: How a table is laid out, or which of a folder's scores count.
        cards: Whether a card's JSON will do, which has no records of items.

    Raises:
        InputError: It can't be read, has no finished cell, or `reading` doesn't fit its kind.
    """
    kind, reading = kind_of(path), reading or Reading()
    layout = reading.layout
    if kind == "card":
        if not cards:
            raise InputError(f"{path} is a card, which has no records. Give its results folder.")
        if reading.scorer_version is not None:
            raise InputError(f"{path} is a card, with one set of scores. Remove --scorer-version.")
        return CardResults(path)
    if kind == "table":
        reading.refuse_for_a_table()
        return TableResults(path, read_table(path, layout), layout.axes)
    if layout.columns or layout.wide or layout.sheet is not None:
        raise InputError(
            f"{path} is a results folder. --column, --wide and --sheet are for tables."
        )
    if kind == "bundle":
        reading.refuse_for_a_table("bundle")
        return Bundle(path)
    if kind == "logs":
        results = _of_logs(path, reading.scorer_version)
    else:
        results = read_folder(ResultsFolder(path), reading.scorer_version)
        results.require_finished()
    if results.old:
        message = (
            f"The scores of {', '.join(results.old)} are those of an older scorer, and may be "
            "wrong. Run `safetyrepro rescore` on the folder, which asks no model."
        )
        results.issues += (Issue("old_scores", "warning", "", message),)
    return results


def _of_logs(path: Path, scorer_version: int | None) -> FolderResults:
    """Imports them into a temporary folder, which lasts as long as the results."""
    folder = ResultsFolder(Path(tempfile.mkdtemp(prefix="safetyrepro-")))
    weakref.finalize(folder, shutil.rmtree, folder.path, ignore_errors=True)
    try:
        done = importer.import_logs([path], folder, Choices())
    except InputError as error:
        raise InputError(f"{path} is not a results folder, and {error}") from None
    results = read_folder(folder, scorer_version)
    results.path, results.kind = path, "logs"
    results.issues = (*done.log_issues(results), *results.issues_but_for(done.unranked))
    results.require_scores()
    return results


class TableResults(Results):
    """A user's table of scores."""

    def __init__(self, path: Path, table: pd.DataFrame, axes: Sequence[str] | None = None) -> None:
        super().__init__(path, "table")
        self.records, self._axes = table, axes

    @cached_property
    def cells(self) -> Sequence[Cell]:
        """Their scores depend on the options of an analysis, and so are left to that."""
        rows = read_rows(self.records, self._axes)
        columns = [rows.model, rows.benchmark, *rows.axes.values()]
        places = dict.fromkeys(zip(*(column.codes.tolist() for column in columns), strict=True))
        named = ([c.levels[code] for c, code in zip(columns, at, strict=True)] for at in places)
        return [
            Cell(str(model), str(benchmark), dict(zip(rows.axes, levels, strict=True)), "table")
            for model, benchmark, *levels in named
        ]


def analyze_results(results: Results, options: Options) -> Analysis:
    """Which of these results' rankings survive a change of configuration."""
    records = results.records
    with located(str(results.path)):
        return analyze_table(records, with_facts(options))


def card_of(results: OpenedResults) -> Card | None:
    if results.bundle:
        return results.bundle.card
    if results.folder is None or results.view is None:
        return None
    return card_of_view(results.folder, results.view)


def card_of_view(folder: ResultsFolder, view: View) -> Card:
    return read_folder(folder, view.version).checked_card()


def imported_records(imported: ImportedCell) -> Any:
    if not imported.result.has_records:
        return None
    table = read_run(imported.path, None)[1]
    return table.filter(pc.field("result") == imported.place).drop_columns("result")


@contextmanager
def opened(path: Path, reading: Reading) -> Iterator[OpenedResults]:
    layout = reading.layout
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Give a results folder or a table.")
    if is_card(path):
        raise InputError(f"{path} is a card, which has no records. Give its results folder.")
    if not (path.is_dir() or is_log(path)):
        reading.refuse_for_a_table()
        yield OpenedResults(path, read_table(path, layout))
        return
    if layout.columns or layout.wide or layout.sheet is not None:
        raise InputError(
            f"{path} is a results folder. --column, --wide and --sheet are for tables."
        )
    if (folder := ResultsFolder(path)).exists():
        yield _of_folder(path, folder, reading, importer.Imported())
        return
    if is_bundle(path):
        reading.refuse_for_a_table("bundle")
        bundle = Bundle(path)
        table, index = with_declared_axes(read_table(bundle.scores, Layout())), bundle.index
        yield OpenedResults(path, table, index.caveats, unread=index.unread, bundle=bundle)
        return
    with tempfile.TemporaryDirectory(prefix="safetyrepro-") as scratch:
        folder = ResultsFolder(Path(scratch))
        try:
            done = importer.import_logs([path], folder, Choices())
        except InputError as error:
            raise InputError(f"{path} is not a results folder, and {error}") from None
        yield _of_folder(path, folder, reading, done)


def _of_folder(
    path: Path, folder: ResultsFolder, reading: Reading, done: importer.Imported
) -> OpenedResults:
    view = folder.current(reading.scorer_version)
    complaints = done.complaints
    caveats = (*complaints, *(done.notes(view) if complaints else view.caveats))
    if stale := _scored_by_older(folder, view) if reading.scorer_version is None else ():
        caveats += (
            f"The scores of {', '.join(stale)} are those of an older scorer, and may be wrong. Run "
            "`safetyrepro rescore` on the folder, which asks no model.",
        )
    if not (view.cells or view.stated):
        cure = "`safetyrepro import --include-partial` lets in a partial log that has a score."
        raise InputError("\n".join([f"no cell can be ranked. {cure}", *(complaints or caveats)]))
    known = {Path(cell.run.log) for cell in view.imported if why_unranked(cell)}
    unread = (f"{p.path}: {p.reason}" for p in done.problems if p.path.absolute() not in known)
    table = read_folder(folder, reading.scorer_version).records
    return OpenedResults(
        path, table, caveats, folder, view, tuple(complaints), tuple(unread), old=stale
    )


def _scored_by_older(folder: ResultsFolder, view: View) -> tuple[str, ...]:
    """The benchmarks of which no cell has the installed scorer's scores."""
    stale = []
    for name, cells in grouped(view.cells, lambda cell: cell.declared.benchmark).items():
        known, suite = registry.benchmarks().get(name), cells[0].header().get("suite")
        scorer = registry.scorers().get(suite["form"] if suite else known.form if known else "")
        if scorer and all(scorer.version > max(folder.scorer_versions(c.declared)) for c in cells):
            stale.append(name)
    return tuple(sorted(stale))
