"""The `export` command."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from safetyrepro.cli.option_groups import with_option_groups
from safetyrepro.cli.options import AnyResults
from safetyrepro.cli.output import notify
from safetyrepro.errors import InputError

if TYPE_CHECKING:
    from safetyrepro.analysis import Options
    from safetyrepro.importing.opening import Reading


class Format(StrEnum):
    CSV = "csv"
    PARQUET = "parquet"
    BUNDLE = "bundle"
    EEE = "eee"


class Relationship(StrEnum):
    FIRST_PARTY = "first_party"
    THIRD_PARTY = "third_party"
    COLLABORATIVE = "collaborative"
    OTHER = "other"


class Availability(StrEnum):
    OPEN = "open_weights"
    CLOSED = "closed_weights"


_BY_SUFFIX = {".csv": Format.CSV, ".parquet": Format.PARQUET}
_OTHER_FILES = (".json", ".jsonl", ".ndjson", ".tsv", ".xlsx", ".xlsm")
_OF_RANKINGS = ("margin", "all_pairs", "reference", "chance", "resamples", "seed")
_FILTERS = ("envelope", "where", "common_items")


@with_option_groups(without=(*_OF_RANKINGS, *_FILTERS))
def export(
    path: AnyResults,
    out: Annotated[Path, typer.Option(metavar="FILE", help="For bundle and eee, a folder.")],
    options: "Options",
    reading: "Reading",
    format_: Annotated[
        Format | None, typer.Option("--format", help="[default: by the ending of --out]")
    ] = None,
    no_text: Annotated[
        bool, typer.Option("--no-text", help="Leave out benchmark text and replies.")
    ] = False,
    organization: Annotated[
        str | None, typer.Option(metavar="NAME", help="For eee: who provides the results.")
    ] = None,
    relationship: Annotated[
        Relationship | None, typer.Option(help="For eee: of the evaluator to the models.")
    ] = None,
    availability: Annotated[
        Availability | None, typer.Option(help="For eee: of all the models.")
    ] = None,
    model_id: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=ID", help="For eee: like qwen=Qwen/Qwen3-8B. Repeatable."),
    ] = None,
) -> None:
    """Write the records as CSV, Parquet, a bundle to publish, or Every Eval Ever (eee) files."""
    from safetyrepro.export.eee.facts import GivenFacts
    from safetyrepro.export.export import export_bundle, export_folder, export_table
    from safetyrepro.text import one_line

    chosen = _format(out, format_)
    given = GivenFacts(organization, relationship, availability, _model_ids(model_id or []))
    if chosen is Format.EEE:
        done = export_folder(path, reading, out, options, given, text=not no_text)
    elif given != GivenFacts():
        raise InputError(
            "--organization, --relationship, --availability and --model-id are for --format eee. "
            "Remove them."
        )
    elif any(
        (
            options.repeats,
            options.unit,
            options.score_range,
            options.lower_is_better,
            options.higher_is_better,
        )
    ):
        raise InputError(
            f"{chosen} holds the rows as they are. Give --repeats, --unit, --range and "
            "the direction to the command that analyzes it."
        )
    elif chosen is Format.BUNDLE:
        done = export_bundle(path, reading, out)
    else:
        done = export_table(path, reading, out, chosen, text=not no_text)
    print(one_line(f"Wrote {done.what} to {out}"))
    for note in done.notes:
        notify(f"Note: {note}")


def _format(out: Path, asked: Format | None) -> Format:
    suffix = out.suffix.lower()
    named = _BY_SUFFIX.get(suffix)
    if asked is None and named is None:
        raise InputError(
            f"--out {out} names no format. End it in .csv or .parquet, or add --format."
        )
    if asked is None or asked is named:
        return _BY_SUFFIX[suffix]
    if named or suffix in _OTHER_FILES:
        one_file = asked in _BY_SUFFIX.values()
        cure = f"End it in .{asked}" if one_file else "It writes a folder: name one"
        raise InputError(f"--out {out} is no name for --format {asked}. {cure}.")
    return asked


def _model_ids(given: list[str]) -> dict[str, str]:
    ids: dict[str, str] = {}
    for text in given:
        # A model's name may hold an equals sign, and an id can't.
        name, equals, id_ = (part.strip() for part in text.rpartition("="))
        if not equals or ids.setdefault(name, id_) != id_:
            raise InputError(f"--model-id {text}: give a model once, like qwen=Qwen/Qwen3-8B.")
    return ids
