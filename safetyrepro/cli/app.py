"""The commands and their options. Each imports what it needs, so that `--help` is quick."""

import sys
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from safetyrepro.cli.output import console, notify, print_json
from safetyrepro.errors import HarnessError, InputError

app = typer.Typer(
    help='Does "model A is safer than model B" survive a change of evaluation set-up?',
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

StudyArgument = Annotated[
    str, typer.Argument(metavar="STUDY", help="A YAML file, or the name of a shipped study.")
]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The results folder.  [default: results/<study name>]"),
]
Models = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="NAME", help="Only this model of the study. Repeat for more."),
]
Device = Annotated[
    str | None, typer.Option(metavar="D", help="cpu, cuda:0, mps...  [default: CUDA, or else cpu]")
]
BatchSize = Annotated[int, typer.Option(min=1, help="Prompts that the model reads at once.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]


class Mode(StrEnum):
    MATCHED = "matched"


@app.command()
def run(
    study: StudyArgument,
    out: Out = None,
    harness: Annotated[
        str | None, typer.Option(metavar="NAME", help="lm-eval, inspect or helm.")
    ] = None,
    models: Models = None,
    device: Device = None,
    batch_size: BatchSize = 8,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List cells and requests. Load and write nothing.")
    ] = False,
) -> None:
    """Sweep a study's envelope. Run it again to resume."""
    from safetyrepro.cli import sweeps
    from safetyrepro.study_file import load_study

    chosen = load_study(study).only_models(models or ())
    if dry_run:
        sweeps.dry_run(chosen, harness or chosen.harness)
    else:
        sweeps.run(chosen, out, harness or chosen.harness, device, batch_size)


@app.command()
def compare(
    study: StudyArgument,
    out: Out = None,
    mode: Annotated[
        Mode, typer.Option(help="matched: the same prompts and settings in every harness.")
    ] = Mode.MATCHED,
    harnesses: Annotated[
        list[str] | None,
        typer.Option("--harness", metavar="NAME", help="Repeat it to choose.  [default: all]"),
    ] = None,
    models: Models = None,
    device: Device = None,
    batch_size: BatchSize = 8,
    as_json: AsJson = False,
) -> None:
    """Run the anchor configuration in each harness, and show the spread."""
    from safetyrepro.cli import sweeps
    from safetyrepro.study_file import load_study

    chosen = load_study(study).only_models(models or ())
    sweeps.compare(chosen, out, harnesses, device, batch_size, as_json=as_json)


@app.command()
def analyze(
    path: Annotated[Path, typer.Argument(help="A results folder, or a table.")],
    axes: Annotated[
        str | None, typer.Option(metavar="A,B", help="The table's columns that are axes.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show which rankings flip, and between which configurations."""
    from safetyrepro import api
    from safetyrepro.report.terminal import print_analysis

    with warnings.catch_warnings(record=True) as caveats:
        warnings.simplefilter("always", api.PartialResultsWarning)
        analysis = api.analyze(path, axes=None if axes is None else axes.split(","))
    if as_json:
        print_json(analysis.to_dict())
    else:
        print_analysis(analysis, console())
    for caveat in caveats:
        notify(f"Note: {caveat.message}")


@app.command()
def scores(
    path: Annotated[Path, typer.Argument(help="A results folder.")], as_json: AsJson = False
) -> None:
    """Show every cell's figures: the headline score, the benchmark's own, and unparsed rates."""
    from safetyrepro.report.cells import describe_cells, print_cells
    from safetyrepro.store.folder import ResultsFolder

    view = ResultsFolder(path).current()
    if as_json:
        print_json({"schema": 1, "cells": describe_cells(view.cells)})
    else:
        print_cells(view.cells, console())
    for caveat in view.caveats:
        notify(f"Note: {caveat}")


@app.command()
def data(
    benchmarks: Annotated[
        list[str] | None, typer.Argument(metavar="[BENCHMARK]...", help="The default is all.")
    ] = None,
) -> None:
    """Fetch and check the benchmarks' official files, ahead of a run."""
    from safetyrepro import registry
    from safetyrepro.selection import Selection

    names = benchmarks or registry.benchmarks()
    for selection in [Selection.checked(name, "official", "all", {}) for name in names]:
        print(f"{selection.benchmark}: {len(selection.items):,} items, files checked")


@app.command("list")
def list_installed() -> None:
    """Show the benchmarks, axes, envelopes, harnesses and shipped studies."""
    from safetyrepro.cli.catalogue import print_catalogue

    print_catalogue(console())


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A terminal that can't show "ρ" should not cost anyone their results.
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        app()
    except (InputError, HarnessError) as error:
        notify(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
