"""Opens whatever a user calls results: a results folder, a bundle, logs, or a table."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from safetyrepro.analysis import Analysis, Facts, Options, analyze_table
from safetyrepro.errors import InputError, located
from safetyrepro.grouping import grouped
from safetyrepro.importing import importer
from safetyrepro.importing.bundle import Bundle, is_bundle, read_bundle
from safetyrepro.importing.choices import Choices
from safetyrepro.importing.finding import is_log
from safetyrepro.results.arranging.standing import why_unranked
from safetyrepro.results.card_reading import is_card
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.view import View
from safetyrepro.spec import registry
from safetyrepro.tables.axes import with_declared_axes
from safetyrepro.tables.layout import Layout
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
class Results:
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
    facts = {name: Facts(x.chance, x.size, x.clusters, x.form == "request") for name, x in known}
    return replace(options, facts=facts)


@contextmanager
def opened(path: Path, reading: Reading) -> Iterator[Results]:
    layout = reading.layout
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Give a results folder or a table.")
    if is_card(path):
        raise InputError(f"{path} is a card, which has no records. Give its results folder.")
    if not (path.is_dir() or is_log(path)):
        reading.refuse_for_a_table()
        yield Results(path, read_table(path, layout))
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
        bundle = read_bundle(path)
        table, index = with_declared_axes(read_table(bundle.scores, Layout())), bundle.index
        yield Results(path, table, index.caveats, unread=index.unread, bundle=bundle)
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
) -> Results:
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
    table = with_declared_axes(view.table())
    return Results(path, table, caveats, folder, view, tuple(complaints), tuple(unread), old=stale)


def _scored_by_older(folder: ResultsFolder, view: View) -> tuple[str, ...]:
    """The benchmarks of which no cell has the installed scorer's scores."""
    stale = []
    for name, cells in grouped(view.cells, lambda cell: cell.declared.benchmark).items():
        known, suite = registry.benchmarks().get(name), cells[0].header().get("suite")
        scorer = registry.scorers().get(suite["form"] if suite else known.form if known else "")
        if scorer and all(scorer.version > max(folder.scorer_versions(c.declared)) for c in cells):
            stale.append(name)
    return tuple(sorted(stale))
