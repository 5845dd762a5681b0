"""Opens whatever a user calls results: a results folder, a bundle, logs, or a table."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from safetyrepro.analysis import Analysis, Options, analyze_table
from safetyrepro.analysis.options import MODEL, BenchmarkFacts
from safetyrepro.choosing import Models, chosen_models, is_given
from safetyrepro.errors import InputError, located
from safetyrepro.importing import importer
from safetyrepro.importing.bundle import Bundle, CardResults, is_bundle
from safetyrepro.importing.figures import Choices
from safetyrepro.importing.finding import is_log
from safetyrepro.issues import Issue
from safetyrepro.results.card_model import is_card
from safetyrepro.results.cells import Cell, Results, ResultsKind
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.reading import FolderResults, read_folder
from safetyrepro.runner.rescore import reads_alike
from safetyrepro.spec import registry
from safetyrepro.tables.columns import column_name, tidy
from safetyrepro.tables.layout import Layout, arrange
from safetyrepro.tables.rows import read_rows
from safetyrepro.tables.score_file import read_table

IN_MEMORY = Path("DataFrame")
"""What stands for the path of a table that has no file."""
RUN_IT_FIRST = "Run or audit it first, and give the folder that it fills."


@dataclass(frozen=True)
class Reading:
    """How a table is laid out, or which of a folder's scores count."""

    layout: Layout = field(default_factory=Layout)
    scorer_version: int | None = None


def with_facts(options: Options, results: Results | None = None) -> Options:
    """`options`, with what the installed benchmarks and the results say of themselves."""
    known = registry.benchmarks().items()
    facts = {
        name: BenchmarkFacts(
            x.chance, x.size, x.clusters, x.form == "request", not x.higher_is_better
        )
        for name, x in known
    }
    errors = {k: v for x in registry.scorers().values() for k, v in x.measured_errors.items()}
    old = results.old if results else ()
    return replace(options, facts=facts, old_scores=old, grader_errors=errors)


def kind_of(path: Path | pd.DataFrame) -> ResultsKind:
    """What a user has named. Any folder that is neither results nor a bundle counts as logs."""
    if isinstance(path, pd.DataFrame):
        return "table"
    if path.suffix in (".yaml", ".yml") and path.is_file():
        raise InputError(f"{path} is a study, which has no scores. {RUN_IT_FIRST}")
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Give a results folder or a table.")
    if is_card(path):
        return "card"
    if ResultsFolder(path).exists():
        return "folder"
    if is_bundle(path):
        return "bundle"
    return "logs" if path.is_dir() or is_log(path) else "table"


def open_results(
    path: Path | pd.DataFrame, reading: Reading | None = None, *, cards: bool = False
) -> Results:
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
    if kind == "table" and reading.scorer_version is not None:
        raise InputError("a table has one set of scores, and no scorer versions.")
    if isinstance(path, pd.DataFrame):
        return TableResults(IN_MEMORY, arrange(path, layout), layout.axes)
    if kind == "card":
        if not cards:
            raise InputError(f"{path} is a card, which has no records. Give its results folder.")
        return _with_old_scores_marked(CardResults(path), reading.scorer_version)
    if kind == "table":
        return TableResults(path, read_table(path, layout), layout.axes)
    if layout.columns or layout.wide or layout.sheet is not None:
        raise InputError(
            f"{path} is a results folder. --column, --wide and --sheet are for tables."
        )
    if kind == "bundle":
        return _with_old_scores_marked(Bundle(path), reading.scorer_version)
    if kind == "logs":
        results = _results_of_logs(path, reading.scorer_version)
    else:
        results = read_folder(ResultsFolder(path), reading.scorer_version)
        results.require_finished()
    return _with_old_scores_marked(results, reading.scorer_version)


def _with_old_scores_marked(results: Results, chosen: int | None) -> Results:
    """Marks the scores of an older scorer as old, unless the user has `chosen` that version.

    Where the replies are at hand, scores that the installed scorer would give too are not old.
    """
    scorers, folder = results.scorers, results.folder
    if chosen is not None:
        for name in (name for name, scorer in scorers.items() if scorer.version > chosen):
            raise InputError(
                f"{results.path} has the scores of {name} under scorer version "
                f"{scorers[name].version} alone. Remove --scorer-version."
            )
        return results
    newer = {name: x.installed_version or 0 for name, x in scorers.items()}
    newer = {name: version for name, version in newer.items() if version > scorers[name].version}
    if folder:
        results.confirmed = {
            name: version
            for name, version in newer.items()
            if all(
                reads_alike(folder.path, cell.declared, cell.file)
                for cell in results.cells
                if cell.benchmark == name and cell.file and cell.declared
            )
        }
    results.old = tuple(sorted(newer.keys() - results.confirmed.keys()))
    if results.old:
        cure = (
            "Run `safetyrepro rescore` on the folder, which asks no model"
            if folder
            else f"Rescore the folder that this {results.kind} was made from, and make it again"
        )
        version = max(scorers[name].version for name in results.old)
        message = (
            f"The scores of {', '.join(results.old)} are those of an older scorer, which misread "
            f"some kinds of reply, so they get no verdict. {cure}. To take them as they are, add "
            f"--scorer-version {version}."
        )
        results.issues += (Issue("old_scores", "warning", "", message),)
    return results


def _results_of_logs(path: Path, scorer_version: int | None) -> FolderResults:
    """Imports logs into a temporary folder, which lasts as long as the results."""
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
        """Its cells, without their scores, which depend on the options of an analysis."""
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
        return analyze_table(records, with_facts(options, results))


def with_models(options: Options, models: Models, *sets: Results) -> Options:
    """`options`, with a condition that keeps only the chosen models' rows."""
    if not is_given(models):
        return options
    columns = (x.records[name] for x in sets for name in x.records if column_name(name) == MODEL)
    known = sorted({tidy(str(name)) for column in columns for name in column.unique()})
    return replace(
        options, where=[*options.where, f"{MODEL}={','.join(chosen_models(models, known))}"]
    )
