"""The `analyze` command."""

import warnings
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from safetyrepro.cli.options import AsJson, ScorerVersion
from safetyrepro.cli.output import console, notify, print_json
from safetyrepro.errors import InputError


class Repeats(StrEnum):
    FIRST = "first"
    LATEST = "latest"


class Unit(StrEnum):
    SHARE = "share"
    PERCENT = "percent"
    OTHER = "other"


def analyze(
    path: Annotated[Path, typer.Argument(help="A results folder, a folder of logs, or a table.")],
    details: Annotated[
        bool, typer.Option("--details", help="Every pair, why it flips, ranks and variance.")
    ] = False,
    as_json: AsJson = False,
    envelope: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only full, core or conservative.")
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="CONDITION", help="template=minimal,role or 'shots<5'. Repeatable."),
    ] = None,
    common_items: Annotated[
        bool, typer.Option("--common-items", help="Only the items that every cell has.")
    ] = False,
    repeats: Annotated[Repeats | None, typer.Option(help="Which repeated run counts.")] = None,
    margin: Annotated[
        float | None, typer.Option(metavar="PP", help="Of equivalence, in points.  [default: 2]")
    ] = None,
    all_pairs: Annotated[
        bool, typer.Option("--all-pairs", help="Make the 95% cover all pairs of models at once.")
    ] = False,
    reference: Annotated[
        list[str] | None,
        typer.Option(metavar="AXIS=LEVEL", help="Test the axis's other levels against this one."),
    ] = None,
    chance: Annotated[
        list[str] | None,
        typer.Option(metavar="[BENCHMARK=]SHARE", help="What guessing scores, like 0.25."),
    ] = None,
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="For every benchmark.")
    ] = False,
    lower_is_better_on: Annotated[
        list[str] | None, typer.Option(metavar="BENCHMARK", help="For this one. Repeatable.")
    ] = None,
    unit: Annotated[
        Unit | None, typer.Option(help="Of the scores.  [default: by their range]")
    ] = None,
    score_range: Annotated[
        str | None,
        typer.Option("--range", metavar="LOW,HIGH", help="What an item can score, like 1,5."),
    ] = None,
    axes: Annotated[
        str | None, typer.Option(metavar="A,B", help="The table's columns that are axes.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=HEADING", help="Map a column, like score=acc. Repeatable."),
    ] = None,
    wide: Annotated[bool, typer.Option("--wide", help="Each model has a column.")] = False,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="Of a workbook.")] = None,
    scorer_version: ScorerVersion = None,
    resamples: Annotated[int, typer.Option(metavar="N", help="How often to resample.")] = 10_000,
    seed: Annotated[int, typer.Option(metavar="N", help="Of the resampling.")] = 0,
) -> None:
    """Say for each pair of models whether its ranking holds, reverses, or is lost in noise."""
    from safetyrepro import api
    from safetyrepro.report.details import print_details
    from safetyrepro.report.summary import print_summary

    with warnings.catch_warnings(record=True) as caveats:
        warnings.simplefilter("always", api.PartialResultsWarning)
        analysis = api.analyze(
            path,
            scorer_version=scorer_version,
            columns=_assignments("--column", column, "score=accuracy"),
            wide=wide,
            axes=None if axes is None else [name for name in axes.split(",") if name.strip()],
            sheet=sheet,
            envelope=envelope,
            where=where or (),
            common_items=common_items,
            repeats=None if repeats is None else repeats.value,
            lower_is_better=lower_is_better or lower_is_better_on or False,
            unit=None if unit is None else unit.value,
            score_range=None if score_range is None else _range(score_range),
            margin=margin,
            all_pairs=all_pairs,
            reference=_assignments("--reference", reference, "scaffold=direct"),
            chance=_chances(chance or ()),
            resamples=resamples,
            seed=seed,
        )
    if as_json:
        print_json(analysis.to_dict())
    else:
        (print_details if details else print_summary)(analysis, console())
    for caveat in caveats:
        notify(f"Note: {caveat.message}")


def _assignments(option: str, given: Sequence[str] | None, example: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in given or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"{option} {text}: write it like {example}.")
        if values.setdefault(name, value) != value:
            raise InputError(f"{option}: {name} is given twice. Keep one.")
    return values


def _range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise InputError(f"--range {text}: give the lowest and highest, like 1,5.") from None
    return low, high


def _chances(given: Sequence[str]) -> float | dict[str, float]:
    if len(given) == 1 and "=" not in given[0]:
        return _share(given[0])
    named = _assignments("--chance", given, "bbq=0.33, or give one share for all")
    return {name: _share(text) for name, text in named.items()}


def _share(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f'--chance: "{text}" is not a number. Write it like 0.25.') from None
