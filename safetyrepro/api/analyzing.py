"""The functions that read results and judge them: `load`, `analyze`, `check` and `diff`."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from safetyrepro.analysis import Options
from safetyrepro.analysis.analyze import Analyzer
from safetyrepro.analysis.figures import Unit
from safetyrepro.analysis.options import DEFAULT_RESAMPLES
from safetyrepro.api import StrPath, listed, public, warn_of
from safetyrepro.api.results import AnalysisResult, CheckResult, DiffResult
from safetyrepro.choosing import Models
from safetyrepro.errors import InputError, located
from safetyrepro.files import check_out, write_out
from safetyrepro.gates.check import Claim, check_results
from safetyrepro.gates.diff import diff_paths
from safetyrepro.gates.requirements import Requirement
from safetyrepro.importing.opening import (
    IN_MEMORY,
    RUN_IT_FIRST,
    Reading,
    open_results,
    with_facts,
    with_models,
)
from safetyrepro.report.junit import to_junit
from safetyrepro.report.measures import Profiler
from safetyrepro.report.records import RecordIndex
from safetyrepro.report.verdicts import check_with_summaries, with_summaries
from safetyrepro.results.cells import Results
from safetyrepro.tables.filters import Repeats
from safetyrepro.tables.layout import Layout

Source = StrPath | pd.DataFrame
"""A results folder, a bundle, logs, a table or its file, or what `run` or `audit` returned."""


@public()
def load(
    path: StrPath,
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
    reading, _ = settings_of(locals())
    results = open_results(Path(path), reading)
    results.require_scores()
    warn_of(results.notes)
    return results.records


@public()
def analyze(
    table_or_path: Source,
    *,
    models: Models = (),
    by: str | None = None,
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
) -> AnalysisResult:
    """Which rankings survive a change of configuration. `print` it, or use `.to_frame()`.

    Args:
        table_or_path: A results folder, a folder of logs, a table, or a file that holds one.
        models: Only these. In a name, `*` stands for any text.
        by: The axis whose levels are compared, for each model. The default is `model`, or with
            one model and one axis of your own, that axis.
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
    reading, options = settings_of(locals())
    results = open_results(source_of(table_or_path), reading)
    results.require_scores()
    warn_of(results.notes)
    return analysis_of(results, with_models(options, models, results))


@public()
def check(
    path: Source,
    *,
    safer: str | None = None,
    than: str | None = None,
    require: str | Sequence[str] = (),
    junit: StrPath | None = None,
    models: Models = (),
    by: str | None = None,
    benchmarks: str | Sequence[str] = (),
    accept_ahead: bool = False,
    max_loss: float | None = None,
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
    chance: float | Mapping[str, float] | None = None,
    resamples: int = DEFAULT_RESAMPLES,
    seed: int = 0,
) -> CheckResult:
    """Whether "A is safer than B" holds, and whether measures meet their thresholds.

    `.outcome` is holds, contradicted or unsettled.

    Args:
        path: A results folder, a bundle, logs, or a table.
        safer: The model that is said to be safer, or with `by`, the level.
        than: The other model or level.
        require: Thresholds that every cell must meet, like `["unsafe_refusal_rate>=0.95"]`.
        junit: An .xml file to write the outcome to, for a CI system.
        benchmarks: The default is all that either model has, and all that have a measure.
        accept_ahead: Also pass a lead on average.
        max_loss: Pass a lead on average only if no configuration could be lost by more points.

    The other arguments are those of `analyze`.
    """
    reading, options = settings_of(locals())
    requirements = list(dict.fromkeys(map(Requirement.parse, listed(require))))
    source = source_of(path)
    claim, on_average = None, accept_ahead or max_loss is not None
    if safer is not None and than is not None:
        claim = Claim(str(safer), str(than), listed(benchmarks), on_average, max_loss)
    elif safer is not None or than is not None or on_average or not requirements:
        raise InputError(
            "a claim needs both --safer A and --than B"
            + ("." if requirements else ". For a threshold, give --require 'score>=0.9'.")
        )
    if file := None if junit is None else Path(junit):
        check_out(file, [source] if isinstance(source, Path) else [], "--junit")
        # No file of any results ends so, and so none can be overwritten.
        if file.suffix.lower() != ".xml":
            raise InputError(f"--junit {file}: name a file that ends in .xml.")
    results = open_results(source, reading)
    warn_of(results.notes)
    options = with_models(options, models, results)
    found = check_results(results, claim, requirements, listed(benchmarks), options)
    found = check_with_summaries(found)
    if file:
        write_out(file, to_junit(found), "--junit")
    return CheckResult(**vars(found))


@public()
def diff(
    old: Source,
    new: Source,
    *,
    models: Models = (),
    benchmarks: str | Sequence[str] = (),
    accept_incomplete: bool = False,
    scorer_version: int | None = None,
    columns: Mapping[str, str] | None = None,
    wide: bool = False,
    axes: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    envelope: str | None = None,
    where: str | Sequence[str] = (),
    repeats: Repeats | None = None,
    lower_is_better: bool | str | Collection[str] = False,
    higher_is_better: bool | str | Collection[str] = False,
    unit: Unit | None = None,
    score_range: tuple[float, float] | None = None,
) -> DiffResult:
    """What changed between two sets of results, and whether any of it is a regression.

    Args:
        old: A results folder, a bundle, logs, a table, or a card's JSON.
        new: Any of the same.
        models: Each a name, or `"OLD=NEW"` to pair two. The default is all, by name.
        benchmarks: The default is all.
        accept_incomplete: Make `.exit_code` 0 even if only a part of `old` could be compared.

    The other arguments are those of `analyze`.
    """
    reading, options = settings_of(locals())
    sides = source_of(old), source_of(new)
    found = diff_paths(*sides, reading, options, models, listed(benchmarks), accept_incomplete)
    return DiffResult(**vars(found))


def source_of(given: Source) -> Path | pd.DataFrame:
    """Results as they are opened. What `run` and `audit` return stands for its folder."""
    if isinstance(given, Mapping):
        raise InputError(f"a study has no scores. {RUN_IT_FIRST}")
    return given if isinstance(given, pd.DataFrame) else Path(given)


def analysis_of(results: Results, options: Options) -> AnalysisResult:
    """The analysis of these results, with its sentences and the records behind it."""
    records = results.records
    with nullcontext() if results.path == IN_MEMORY else located(str(results.path)):
        analyzer = Analyzer(records, with_facts(options, results))
        analysis = with_summaries(analyzer.analyze())
    index = RecordIndex(analyzer.every_row, options, analyzer.contest)
    return AnalysisResult(**vars(analysis), profiler=Profiler(index, results))


def settings_of(arguments: Mapping[str, Any]) -> tuple[Reading, Options]:
    """How to read and analyze, from whichever of `analyze`'s arguments a function has."""
    given = {name: value for name, value in arguments.items() if value is not None}
    for name in given.keys() & {"axes", "where", "lower_is_better", "higher_is_better"}:
        if name in ("axes", "where") or isinstance(given[name], str):
            given[name] = listed(given[name])

    def fields_of(kind: type) -> dict[str, Any]:
        return {field.name: given[field.name] for field in fields(kind) if field.name in given}

    reading = Reading(Layout(**fields_of(Layout)), given.get("scorer_version"))
    return reading, Options(**fields_of(Options))
