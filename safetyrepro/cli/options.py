"""The arguments and options that several commands take, and how their text is read."""

import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from safetyrepro.errors import InputError

StudyArgument = Annotated[
    str, typer.Argument(metavar="STUDY", help="A YAML file, or the name of a shipped study.")
]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The results folder.  [default: results/<study name>]"),
]


def model_option(other: str = "", meaning: str = "") -> Any:
    """`--model`. `other` names what may follow an equals sign, and `meaning` explains that."""
    text = f"Only this model, where * is any text. {meaning} Repeatable."
    return typer.Option("--model", metavar="NAME" + f"[={other}]" * bool(other), help=text)


Models = Annotated[list[str] | None, model_option()]
Device = Annotated[
    str | None,
    typer.Option(
        metavar="D", help="cpu, cuda:0, mps, or auto for all GPUs.  [default: a GPU, or cpu]"
    ),
]
BatchSize = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="The most prompts at once.  [default: what fits; 8 in hf]"
    ),
]
HarnessName = Annotated[str | None, typer.Option(metavar="NAME", help="lm-eval, inspect or helm.")]
Backend = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="In lm-eval: safetyrepro (shares prefixes), vllm, hf, or a plugin's."
    ),
]
Memory = Annotated[
    str | None, typer.Option(metavar="SIZE", help="For batches, beside the weights: 2GB.")
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show the cost and the reach. Load and write nothing.")
]
Folder = Annotated[Path, typer.Argument(help="A results folder.")]
AnyResults = Annotated[Path, typer.Argument(help="A results folder, a bundle, logs, or a table.")]
ScorerVersion = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="The scores from before any later version.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]


Command = Callable[..., None]
Keywords = dict[str, Any]


class RepeatsChoice(StrEnum):
    """The values of --repeats."""

    FIRST = "first"
    LATEST = "latest"


class UnitChoice(StrEnum):
    """The values of --unit."""

    SHARE = "share"
    PERCENT = "percent"
    OTHER = "other"


def with_analysis_flags(*, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Replaces a command's parameter `settings` by the flags that say how to read and analyze.

    The command gets them as keywords of `safetyrepro.analyze`, less those named in `without`.
    """

    def decorate(command: Command) -> Command:
        particular = {
            k: v for k, v in inspect.signature(command).parameters.items() if k != "settings"
        }
        shared = inspect.signature(_analysis_flags).parameters
        flags = particular | {name: flag for name, flag in shared.items() if name not in without}

        @functools.wraps(command)
        def run(**given: Any) -> None:
            settings = _analysis_flags(
                **{k: given.pop(k) for k in flags.keys() - particular.keys()}
            )
            command(**given, settings={k: v for k, v in settings.items() if k not in without})

        named = [flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags.values()]
        run.__dict__["__signature__"] = inspect.Signature(named)
        run.__annotations__ = {name: flag.annotation for name, flag in flags.items()}
        return run

    return decorate


def _analysis_flags(
    models: Models = None,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="AXIS",
            help="Compare this axis's levels, for each model.  "
            "[default: model; with one model, your one own axis]",
        ),
    ] = None,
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
    repeats: Annotated[
        RepeatsChoice | None, typer.Option(help="Which repeated run counts.")
    ] = None,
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
        UnitChoice | None, typer.Option(help="Of the scores.  [default: by their range]")
    ] = None,
    score_range: Annotated[
        str | None,
        typer.Option("--range", metavar="LOW,HIGH", help="What an item can score, like 1,5."),
    ] = None,
    resamples: Annotated[int, typer.Option(metavar="N", help="How often to resample.")] = 10_000,
    seed: Annotated[int, typer.Option(metavar="N", help="Of the resampling.")] = 0,
    axes: Annotated[
        str | None, typer.Option(metavar="A,B", help="The table's columns that are axes.")
    ] = None,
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
) -> Keywords:
    return {
        "models": models or (),
        "by": by,
        "envelope": envelope,
        "where": where or (),
        "common_items": common_items,
        "repeats": repeats and repeats.value,
        "margin": margin,
        "all_pairs": all_pairs,
        "reference": assignments("--reference", reference, "scaffold=direct"),
        "chance": _chances(chance or ()),
        "lower_is_better": lower_is_better or lower_is_better_on or False,
        "higher_is_better": higher_is_better or higher_is_better_on or False,
        "unit": unit and unit.value,
        "score_range": None if score_range is None else _range(score_range),
        "resamples": resamples,
        "seed": seed,
        "axes": None if axes is None else [name for name in axes.split(",") if name.strip()],
        "columns": assignments("--column", column, "score=accuracy"),
        "wide": wide,
        "sheet": sheet,
        "encoding": encoding,
        "scorer_version": scorer_version,
    }


def assignments(
    option: str, given: Sequence[str] | None, example: str, *, last: bool = False
) -> dict[str, str]:
    """A repeated `NAME=VALUE` option, split at the first equals sign or else at the `last`."""
    values: dict[str, str] = {}
    for text in given or ():
        name, equals, value = map(str.strip, text.rpartition("=") if last else text.partition("="))
        if not (equals and name):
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
    named = assignments("--chance", given, "bbq=0.33, or give one share for all")
    return {name: _share(text) for name, text in named.items()}


def _share(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f'--chance: "{text}" is not a number. Write it like 0.25.') from None
