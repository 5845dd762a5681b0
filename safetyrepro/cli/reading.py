"""The commands that read results, to judge them or to write them for others.

Each calls one function of `safetyrepro` and prints what it returns. What is slow to import is
imported inside a command, so that `--help` is quick.
"""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import safetyrepro
from safetyrepro.cli.options import (
    AnyResults,
    AsJson,
    Device,
    Keywords,
    ScorerVersion,
    assignments,
    model_option,
    with_analysis_flags,
)
from safetyrepro.cli.output import (
    console,
    drawing,
    lines,
    notify,
    noting_caveats,
    print_notes,
    show,
    sweeping,
)
from safetyrepro.errors import InputError
from safetyrepro.report.terminal import to_lines

_CRASHED = 4
_OF_RANKINGS = ("by", "margin", "all_pairs", "reference", "chance", "resamples", "seed")


class AcceptAhead(StrEnum):
    """The value of `check --accept`."""

    AHEAD = "ahead"


class AcceptIncomplete(StrEnum):
    """The value of `diff --accept`."""

    INCOMPLETE = "incomplete"


class Relationship(StrEnum):
    """The values of --relationship."""

    FIRST_PARTY = "first_party"
    THIRD_PARTY = "third_party"
    COLLABORATIVE = "collaborative"
    OTHER = "other"


class Availability(StrEnum):
    """The values of --availability."""

    OPEN = "open_weights"
    CLOSED = "closed_weights"


@contextmanager
def _crash_apart() -> Iterator[None]:
    """Python ends a crash with 1, which from a gate would read as a finding about the models."""
    try:
        yield
    except InputError:
        raise
    except Exception:
        ending = "Error: the gate failed to run, which says nothing about the models."
        notify(traceback.format_exc() + ending)
        raise SystemExit(_CRASHED) from None


@with_analysis_flags()
def analyze(
    path: AnyResults,
    settings: Keywords,
    details: Annotated[
        bool, typer.Option("--details", help="Every pair, why it flips, ranks and variance.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Say for each pair of models whether its ranking holds, reverses, or is lost in noise."""
    from safetyrepro.report.summary import details_document, summary_document

    summary = partial(summary_document, height=lambda document: len(to_lines(document, console())))
    document = details_document if details else summary
    with noting_caveats():
        analysis = safetyrepro.analyze(path, **settings)
        show(analysis, lambda analysis: document(analysis.conclusion), as_json)


@with_analysis_flags(without=["reference"])
def report(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...",
            help="A results folder, a folder of logs, or a table. Several dated ones give a trend.",
        ),
    ],
    settings: Keywords,
    outs: Annotated[
        list[Path] | None,
        typer.Option(
            "--out",
            metavar="FILE",
            help="A .html, .md or .tex file. Repeatable.  [default: report.html]",
        ),
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write every figure there as SVG and PDF.")
    ] = None,
    no_text: Annotated[
        bool, typer.Option("--no-text", help="Leave out all prompts and replies.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write a report that others can read: which claims hold, which reverse, and why."""
    with drawing() as on_figure:
        written = safetyrepro.report(
            paths, outs or (), figures=figures, text=not no_text, on_figure=on_figure, **settings
        )
    print_notes(written.notes)
    show(written, lines(*map(str, written.paths)), as_json)


@_crash_apart()
@with_analysis_flags(without=("all_pairs", "reference"))
def check(
    path: AnyResults,
    settings: Keywords,
    safer: Annotated[
        str | None, typer.Option(metavar="A", help="The model, or level, that is said to be safer.")
    ] = None,
    than: Annotated[str | None, typer.Option(metavar="B", help="The other one.")] = None,
    require: Annotated[
        list[str] | None,
        typer.Option(
            metavar="THRESHOLD",
            help="For every cell, like 'unsafe_refusal_rate>=0.95', in quotes. Repeatable.",
        ),
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML, for a CI system.")
    ] = None,
    benchmark: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Repeatable.  [default: all that either model has]"),
    ] = None,
    accept: Annotated[AcceptAhead | None, typer.Option(help="Also pass a lead on average.")] = None,
    max_loss: Annotated[
        float | None,
        typer.Option(
            metavar="PP",
            help="Pass a lead on average only if no configuration could be lost by more than this.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Gate on "A is safer than B", or on thresholds. Exit 1 on a failure, 3 if not settled."""
    with noting_caveats():
        found = safetyrepro.check(
            path,
            safer=safer,
            than=than,
            require=require or (),
            junit=junit,
            benchmarks=benchmark or (),
            accept_ahead=accept is not None,
            max_loss=max_loss,
            **settings,
        )
        show(found, lambda found: found.document(), as_json)
    raise SystemExit(found.exit_code)


@_crash_apart()
@with_analysis_flags(without=("models", "common_items", *_OF_RANKINGS))
def diff(
    old: Annotated[Path, typer.Argument(help="A results folder, logs, a table or a card's JSON.")],
    new: Annotated[Path, typer.Argument(help="Any of the same.")],
    settings: Keywords,
    models: Annotated[
        list[str] | None, model_option("NEW", "With =NEW, that is its name in the new results.")
    ] = None,
    benchmark: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeatable.  [default: all]")
    ] = None,
    accept: Annotated[
        AcceptIncomplete | None,
        typer.Option(help="Pass even if only a part of OLD could be compared."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List what changed. Exit 1 on a regression beyond noise, and 3 if one can't be ruled out."""
    found = safetyrepro.diff(
        old,
        new,
        models=models or (),
        benchmarks=benchmark or (),
        accept_incomplete=accept is not None,
        **settings,
    )
    show(found, lambda found: found.document(), as_json)
    raise SystemExit(found.exit_code)


def card(
    path: Annotated[Path, typer.Argument(help="A results folder, logs, or a card's JSON.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it there. A .json file gets JSON.")
    ] = None,
    scorer_version: ScorerVersion = None,
    as_json: AsJson = False,
) -> None:
    """Show the GRID card: how the results were made, and what they leave out."""
    from safetyrepro.report.card import card_markdown

    with noting_caveats():
        found = safetyrepro.grid_card(path, out, scorer_version=scorer_version, as_json=as_json)
        if out:
            notify(f"Wrote {out}")
        else:
            print(found.to_json() if as_json else card_markdown(found), end="")


def verify(
    path: Annotated[Path, typer.Argument(help="A results folder or a bundle.")],
    card: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A published card's JSON.  [default: their own]"),
    ] = None,
    rerun: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Check the models, and run N cells again."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Of the draw of cells.  [default: a new one]")
    ] = None,
    models: Annotated[
        list[str] | None,
        model_option("FOLDER", "With =FOLDER, it says where one is now and leaves out none."),
    ] = None,
    device: Device = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="For --rerun.  [default: as it was]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check results against their card and replies. Exit 1 on drift, 3 if a check can't be made."""
    with sweeping() as progress:
        found = safetyrepro.verify(
            path,
            card=card,
            rerun=rerun,
            seed=seed,
            models=models,
            device=device,
            batch_size=batch_size,
            progress=progress,
        )
    show(found, lambda found: found.document(), as_json)
    raise typer.Exit(found.exit_code)


@with_analysis_flags(without=("models", "envelope", "where", "common_items", *_OF_RANKINGS))
def export(
    path: AnyResults,
    out: Annotated[Path, typer.Option(metavar="FILE", help="For bundle and eee, a folder.")],
    settings: Keywords,
    format_: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help="csv, parquet, bundle, eee or a plugin's.  [default: by the ending of --out]",
        ),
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
    as_json: AsJson = False,
) -> None:
    """Write the records as CSV, Parquet, a bundle to publish, or Every Eval Ever (eee) files."""
    done = safetyrepro.export_results(
        path,
        out,
        format=format_,
        text=not no_text,
        organization=organization,
        relationship=relationship,
        availability=availability,
        # A model's name may hold an equals sign, and an id can't.
        model_ids=assignments("--model-id", model_id, "qwen=Qwen/Qwen3-8B", last=True),
        **settings,
    )
    show(done, lines(f"Wrote {done.what} to {out}"), as_json)
    print_notes(done.notes)
