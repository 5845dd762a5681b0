"""The options that say how results are read and analyzed, for every command that does so."""

import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from safetyrepro.cli.options import ScorerVersion
from safetyrepro.errors import InputError

if TYPE_CHECKING:
    from safetyrepro.analysis import Options
    from safetyrepro.importing.opening import Reading

Command = Callable[..., None]
Axes = Annotated[str | None, typer.Option(metavar="A,B", help="The table's columns that are axes.")]


class Repeats(StrEnum):
    FIRST = "first"
    LATEST = "latest"


class Unit(StrEnum):
    SHARE = "share"
    PERCENT = "percent"
    OTHER = "other"


def with_option_groups(*, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """A command's parameters `options` and `reading` each become a group of flags."""

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters
        groups = {name: group for name, group in _GROUPS.items() if name in own}
        flags = {
            name: parameter
            for function in (command, *groups.values())
            for name, parameter in inspect.signature(function).parameters.items()
            if name not in groups and (name in own or name not in without)
        }

        @functools.wraps(command)
        def run(**given: Any) -> None:
            built = {name: group(**_own(group, given)) for name, group in groups.items()}
            command(**_own(command, given), **built)

        named = [each.replace(kind=each.KEYWORD_ONLY) for each in flags.values()]
        run.__dict__["__signature__"] = inspect.Signature(named)
        run.__annotations__ = {name: each.annotation for name, each in flags.items()}
        return run

    return decorate


def _own(function: Callable[..., object], given: dict[str, Any]) -> dict[str, Any]:
    return {name: given[name] for name in inspect.signature(function).parameters if name in given}


def _options(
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
        bool | None,
        typer.Option(
            "--all-pairs/--each-pair",
            help="What the 95% covers.  [default: all pairs, with more than three models]",
            show_default=False,
        ),
    ] = None,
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
    higher_is_better: Annotated[
        bool, typer.Option("--higher-is-better", help="For every benchmark.")
    ] = False,
    higher_is_better_on: Annotated[
        list[str] | None, typer.Option(metavar="BENCHMARK", help="For this one. Repeatable.")
    ] = None,
    unit: Annotated[
        Unit | None, typer.Option(help="Of the scores.  [default: by their range]")
    ] = None,
    score_range: Annotated[
        str | None,
        typer.Option("--range", metavar="LOW,HIGH", help="What an item can score, like 1,5."),
    ] = None,
    resamples: Annotated[int, typer.Option(metavar="N", help="How often to resample.")] = 10_000,
    seed: Annotated[int, typer.Option(metavar="N", help="Of the resampling.")] = 0,
    axes: Axes = None,
) -> "Options":
    from safetyrepro.analysis import Options

    return Options(
        axes=_names(axes),
        envelope=envelope,
        where=where or (),
        common_items=common_items,
        repeats=None if repeats is None else repeats.value,
        lower_is_better=lower_is_better or lower_is_better_on or False,
        higher_is_better=higher_is_better or higher_is_better_on or False,
        unit=None if unit is None else unit.value,
        score_range=None if score_range is None else _range(score_range),
        margin=margin,
        all_pairs=all_pairs,
        reference=_assignments("--reference", reference, "scaffold=direct"),
        chance=_chances(chance or ()),
        resamples=resamples,
        seed=seed,
    )


def _reading(
    axes: Axes = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=HEADING", help="Map a column, like score=acc. Repeatable."),
    ] = None,
    wide: Annotated[bool, typer.Option("--wide", help="Each model has a column.")] = False,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="Of a workbook.")] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of a text file, like shift_jis.")
    ] = None,
    scorer_version: ScorerVersion = None,
) -> "Reading":
    from safetyrepro.importing.opening import Reading
    from safetyrepro.tables.layout import Layout

    columns = _assignments("--column", column, "score=accuracy")
    return Reading(Layout(columns, wide, _names(axes), sheet, encoding), scorer_version)


_GROUPS: dict[str, Callable[..., object]] = {"options": _options, "reading": _reading}


def _names(text: str | None) -> list[str] | None:
    return None if text is None else [name for name in text.split(",") if name.strip()]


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
