"""The functions that `safetyrepro` exports."""

import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import pandas as pd

from safetyrepro import registry
from safetyrepro.analysis import Analysis, Facts, Options, analyze_table
from safetyrepro.analysis.options import DEFAULT_RESAMPLES, Repeats
from safetyrepro.analysis.scale import Unit
from safetyrepro.analysis.table.layout import Layout, arrange
from safetyrepro.errors import InputError, located
from safetyrepro.store.folder import ResultsFolder
from safetyrepro.store.tables import read_table


class PartialResultsWarning(UserWarning):
    """A results folder holds less than was declared, or cells that no longer belong together."""


def load(
    path: str | os.PathLike[str],
    *,
    scorer_version: int | None = None,
    columns: Mapping[str, str] | None = None,
    wide: bool = False,
    axes: Sequence[str] | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """A results folder's records, a row each, or a file's table in long form.

    On the logprob path, `reply` is a JSON list of each candidate and its log-probability.
    Warns if a folder's run is unfinished. `scorer_version` gives the scores as they were before
    any later version rescored them. The other arguments describe a table, as for `analyze`.
    """
    return _load(Path(path), Layout(columns or {}, wide, _listed(axes), sheet), scorer_version)


def analyze(
    table_or_path: pd.DataFrame | str | os.PathLike[str],
    *,
    scorer_version: int | None = None,
    columns: Mapping[str, str] | None = None,
    wide: bool = False,
    axes: Sequence[str] | None = None,
    sheet: str | None = None,
    envelope: str | None = None,
    where: str | Sequence[str] = (),
    common_items: bool = False,
    repeats: Repeats | None = None,
    lower_is_better: bool | str | Collection[str] = False,
    unit: Unit | None = None,
    score_range: tuple[float, float] | None = None,
    margin: float | None = None,
    all_pairs: bool = False,
    reference: Mapping[str, object] | None = None,
    chance: float | Mapping[str, float] | None = None,
    resamples: int = DEFAULT_RESAMPLES,
    seed: int = 0,
) -> Analysis:
    """Which rankings survive a change of configuration. `.to_dict()` gives the JSON.

    Args:
        table_or_path: A results folder, a CSV, TSV, Parquet, JSON Lines or xlsx file, or a table.
        scorer_version: For a folder, the scores from before any later version.
        columns: The table's heading for each of our names, like `{"score": "accuracy"}`.
        wide: Whether each model has a column of its own.
        axes: The columns that are axes. The default is all that have no meaning of their own.
        sheet: The sheet of a workbook.
        envelope: Only the configurations of `full`, `core`, `conservative` or `anchor`.
        where: Conditions that rows must meet, like `["template=minimal,role", "shots<5"]`.
        common_items: Only the items that have a score in all of a benchmark's cells.
        repeats: Which of a cell's repeated runs counts: `first` or `latest`.
        lower_is_better: For all benchmarks, or for those that are named.
        unit: `share`, `percent` or `other`. The default goes by each benchmark's scores.
        score_range: The lowest and highest that an item can score, as for a rating.
        margin: Of equivalence, in points. The default is 2.
        all_pairs: Make the 95% cover all pairs of models at once.
        reference: By axis, the level against which the others are tested.
        chance: The share that guessing gets right, for all benchmarks or by name.
        resamples: How often items, configurations and models are resampled.
        seed: Of the resampling.

    Raises:
        InputError: The table or an argument is bad. The message names the cause and the cure.
    """
    layout = Layout(columns or {}, wide, _listed(axes), sheet)
    options = Options(
        axes=layout.axes,
        envelope=envelope,
        where=_listed(where) or (),
        common_items=common_items,
        repeats=repeats,
        lower_is_better=[lower_is_better] if isinstance(lower_is_better, str) else lower_is_better,
        unit=unit,
        score_range=score_range,
        margin=margin,
        all_pairs=all_pairs,
        reference=reference or {},
        chance=chance,
        resamples=resamples,
        seed=seed,
        facts={name: Facts(each.chance, each.size) for name, each in registry.benchmarks().items()},
    )
    if isinstance(table_or_path, pd.DataFrame):
        _refuse_version(scorer_version)
        return analyze_table(arrange(table_or_path, layout), options)
    table = _load(Path(table_or_path), layout, scorer_version)
    with located(os.fspath(table_or_path)):
        return analyze_table(table, options)


def _load(path: Path, layout: Layout, scorer_version: int | None) -> pd.DataFrame:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Give a results folder or a table.")
    if not path.is_dir():
        _refuse_version(scorer_version)
        return read_table(path, layout)
    if layout.columns or layout.wide or layout.sheet is not None:
        raise InputError(
            f"{path} is a results folder. --column, --wide and --sheet are for tables."
        )
    view = ResultsFolder(path).current(scorer_version)
    for caveat in view.caveats:
        warnings.warn(caveat, PartialResultsWarning, stacklevel=3)
    return view.table()


def _listed(value: str | Sequence[str] | None) -> Sequence[str] | None:
    if isinstance(value, Mapping):
        raise InputError(f'give a list of strings, like ["template=role"], in place of {value}.')
    return [value] if isinstance(value, str) else value


def _refuse_version(scorer_version: int | None) -> None:
    if scorer_version is not None:
        raise InputError(
            "a table has one set of scores. Only a results folder has scorer versions."
        )
