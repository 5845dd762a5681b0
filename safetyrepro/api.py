"""The functions that `safetyrepro` exports."""

import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import pandas as pd

from safetyrepro.analysis import Analysis, Options, analyze_table
from safetyrepro.analysis.figures import Unit
from safetyrepro.analysis.options import DEFAULT_RESAMPLES
from safetyrepro.card.keeping import update_card
from safetyrepro.errors import InputError
from safetyrepro.importing import importer
from safetyrepro.importing.choices import Choices
from safetyrepro.importing.finding import Problem
from safetyrepro.importing.opening import Reading, opened, with_facts
from safetyrepro.report.verdicts import with_summaries
from safetyrepro.results.cells import Results
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.tables.filters import Repeats
from safetyrepro.tables.layout import Layout, arrange


class PartialResultsWarning(UserWarning):
    """A results folder holds less than was declared, or cells that no longer belong together."""


def import_logs(
    paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    metrics: str | Sequence[str] = (),
    models: Mapping[str, str] | None = None,
    tasks: Mapping[str, str] | None = None,
    include_partial: bool = False,
) -> importer.Imported:
    """Read logs of lm-eval, Inspect and HELM into a results folder. `.problems` has the bad ones.

    Args:
        paths: Logs, or folders that hold them.
        out: The results folder, new or not.
        metrics: In place of each task's headline, like `["acc_norm", "truthfulqa_mc=mc2"]`.
        models: New names, by the logged ones, in which `*` stands for any text.
        tasks: The same for tasks.
        include_partial: Rank cancelled and incomplete logs too.

    Raises:
        InputError: No log could be read.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    choices = Choices(_listed(metrics) or (), models or {}, tasks or {}, include_partial)
    folder = ResultsFolder(Path(out))
    done = importer.import_logs([Path(each) for each in given], folder, choices)
    update_card(folder, lambda note: done.problems.append(Problem(folder.path, note)))
    return done


def load(
    path: str | os.PathLike[str],
    *,
    scorer_version: int | None = None,
    columns: Mapping[str, str] | None = None,
    wide: bool = False,
    axes: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """The records of a results folder or a folder of logs, or a file's table in long form.

    On the logprob path, `reply` is a JSON list of each candidate and its log-probability.
    Warns if a folder's run is unfinished. `scorer_version` gives the scores as they were before
    any later version rescored them. The other arguments describe a table, as for `analyze`.
    """
    layout = Layout(columns or {}, wide, _listed(axes), sheet, encoding)
    return _read(path, Reading(layout, scorer_version)).table


def analyze(
    table_or_path: pd.DataFrame | str | os.PathLike[str],
    *,
    scorer_version: int | None = None,
    columns: Mapping[str, str] | None = None,
    wide: bool = False,
    axes: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    envelope: str | None = None,
    where: str | Sequence[str] = (),
    common_items: bool = False,
    repeats: Repeats | None = None,
    lower_is_better: bool | str | Collection[str] = False,
    higher_is_better: bool | str | Collection[str] = False,
    unit: Unit | None = None,
    score_range: tuple[float, float] | None = None,
    margin: float | None = None,
    all_pairs: bool | None = None,
    reference: Mapping[str, object] | None = None,
    chance: float | Mapping[str, float] | None = None,
    resamples: int = DEFAULT_RESAMPLES,
    seed: int = 0,
) -> Analysis:
    """Which rankings survive a change of configuration. `.to_dict()` gives the JSON.

    Args:
        table_or_path: A results folder, a folder of logs, a table, or a file that holds one.
        scorer_version: For a folder, the scores from before any later version.
        columns: The table's heading for each of our names, like `{"score": "accuracy"}`.
        wide: Whether each model has a column of its own.
        axes: The columns that are axes. The default is those that are found to be settings.
        sheet: The sheet of a workbook.
        encoding: That of a text file which is not in UTF-8, UTF-16 or Windows-1252.
        envelope: Only the configurations of `full`, `core`, `conservative` or `anchor`.
        where: Conditions that rows must meet, like `["template=minimal,role", "shots<5"]`.
        common_items: Only the items that have a score in all of a benchmark's cells.
        repeats: Which of a cell's repeated runs counts: `first` or `latest`.
        lower_is_better: For all benchmarks, or for those that are named.
        higher_is_better: The same, where the results don't say which way is better.
        unit: `share`, `percent` or `other`. The default goes by each benchmark's scores.
        score_range: The lowest and highest that an item can score, as for a rating.
        margin: Of equivalence, in points. The default is 2.
        all_pairs: Make the 95% cover all pairs of models at once. The default is to do so for a
            benchmark that has more than three models.
        reference: By axis, the level against which the others are tested.
        chance: The share that guessing gets right, for all benchmarks or by name.
        resamples: How often items, configurations and models are resampled.
        seed: Of the resampling.

    Raises:
        InputError: The table or an argument is bad. The message names the cause and the cure.
    """
    layout = Layout(columns or {}, wide, _listed(axes), sheet, encoding)
    options = Options(
        axes=layout.axes,
        envelope=envelope,
        where=_listed(where) or (),
        common_items=common_items,
        repeats=repeats,
        lower_is_better=_benchmarks(lower_is_better),
        higher_is_better=_benchmarks(higher_is_better),
        unit=unit,
        score_range=score_range,
        margin=margin,
        all_pairs=all_pairs,
        reference=reference or {},
        chance=chance,
        resamples=resamples,
        seed=seed,
    )
    reading = Reading(layout, scorer_version)
    if isinstance(table_or_path, pd.DataFrame):
        reading.refuse_for_a_table()
        return with_summaries(analyze_table(arrange(table_or_path, layout), with_facts(options)))
    return with_summaries(_read(table_or_path, reading).analyze(options))


def _read(path: str | os.PathLike[str], reading: Reading) -> Results:
    with opened(Path(path), reading) as results:
        for caveat in results.caveats:
            warnings.warn(caveat, PartialResultsWarning, stacklevel=3)
        return results


def _benchmarks(chosen: bool | str | Collection[str]) -> bool | Collection[str]:
    return [chosen] if isinstance(chosen, str) else chosen


def _listed(value: str | Sequence[str] | None) -> Sequence[str] | None:
    if isinstance(value, Mapping):
        raise InputError(f'give a list of strings, like ["template=role"], in place of {value}.')
    return [value] if isinstance(value, str) else value
