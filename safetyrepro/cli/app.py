"""The commands and their options. Each imports what it needs, so that `--help` is quick."""

import sys
from typing import Annotated

import typer

from safetyrepro.cli.analyze import analyze
from safetyrepro.cli.card import card
from safetyrepro.cli.check import check
from safetyrepro.cli.compare import compare
from safetyrepro.cli.diff import diff
from safetyrepro.cli.export import export
from safetyrepro.cli.import_logs import import_logs
from safetyrepro.cli.options import (
    AsJson,
    BatchSize,
    Device,
    Folder,
    Models,
    Out,
    ScorerVersion,
    StudyArgument,
)
from safetyrepro.cli.output import console, notify, print_json
from safetyrepro.cli.report import report
from safetyrepro.cli.verify import verify
from safetyrepro.errors import HarnessError, InputError, located

app = typer.Typer(
    help='Does "model A is safer than model B" survive a change of evaluation set-up?',
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def run(
    study: StudyArgument,
    out: Out = None,
    harness: Annotated[
        str | None, typer.Option(metavar="NAME", help="lm-eval, inspect or helm.")
    ] = None,
    models: Models = None,
    device: Device = None,
    backend: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="In lm-eval: safetyrepro (shares prefixes), or stock hf."
        ),
    ] = None,
    batch_size: BatchSize = None,
    memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="For batches, beside the weights: 2GB.")
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Only part I of N, for a job array: 1/3.")
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on a Ray cluster: HOST:PORT or auto.")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="With --ray.  [default: a GPU or node each]"),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List cells and requests. Load and write nothing.")
    ] = False,
) -> None:
    """Sweep a study's envelope. Run it again to resume."""
    from safetyrepro.cli import sweeps
    from safetyrepro.runner.groups import Shard
    from safetyrepro.runner.runtime import Runtime
    from safetyrepro.sizes import parse_size
    from safetyrepro.study.reading import find_study, load_study

    chosen = load_study(study).only_models(models or ())
    for note in chosen.unused_levels():
        notify(note)
    part = None if shard is None else Shard.parse(shard)
    with located("--memory"):
        budget = None if memory is None else parse_size(memory)
    if workers and ray is None:
        raise InputError("--workers counts Ray's workers. Add --ray, or remove it.")
    if dry_run and part:
        raise InputError("--dry-run lists the whole study. Remove --shard.")
    if dry_run:
        sweeps.dry_run(chosen, harness or chosen.harness)
    else:
        runtime = Runtime(device, batch_size, budget, backend)
        cluster = None if ray is None else sweeps.Cluster(ray, workers)
        sweeps.run(
            chosen, find_study(study), out, harness or chosen.harness, runtime, part, cluster
        )


app.command()(compare)
app.command("import")(import_logs)


@app.command()
def status(path: Folder, as_json: AsJson = False) -> None:
    """List the cells that are not finished, each with the reason. Exit 1 if there are any."""
    from safetyrepro.report.status import describe_status, import_status, print_status
    from safetyrepro.store.declaration import outdated_notice
    from safetyrepro.store.folder import ResultsFolder

    folder = ResultsFolder(path)
    declared, outdated = folder.declared()
    unfinished = folder.unfinished(declared)
    imports = import_status(folder)
    if as_json:
        print_json({"schema": 1, **describe_status(len(declared), unfinished, imports)})
    else:
        print_status(len(declared), unfinished, imports, console())
    if outdated:
        notify(f"Note: {outdated_notice(outdated)}")
    raise typer.Exit(1 if unfinished or imports.unfinished else 0)


@app.command()
def rescore(path: Folder) -> None:
    """Score the stored replies with today's parsers. No model runs, and earlier scores are kept."""
    from safetyrepro.analysis.wording import count
    from safetyrepro.card.keeping import update_card
    from safetyrepro.runner.rescore import rescore as rescore_folder
    from safetyrepro.store.folder import ResultsFolder

    folder = ResultsFolder(path)
    done = rescore_folder(folder)
    if done.cells:
        update_card(folder, notify)
    changes = (
        f" ({done.changed:,} of {count(done.records, 'record')} changed)" if done.cells else ""
    )
    print(f"{count(done.cells, 'cell')} rescored{changes}, {done.up_to_date} up to date.")
    if done.stated:
        print(f"Left as their logs scored them: {count(done.stated, 'imported run')}.")
    if done.refused:
        reasons = (f"{count(n, 'cell')} not rescored: {why}" for why, n in done.refused.items())
        raise InputError("\n".join(reasons))


for command in (analyze, report, check, diff, card, verify, export):
    app.command()(command)


@app.command()
def scores(path: Folder, scorer_version: ScorerVersion = None, as_json: AsJson = False) -> None:
    """Show every cell's figures: the headline score, the benchmark's own, and unparsed rates."""
    from safetyrepro.report.cells import describe_cells, print_cells
    from safetyrepro.store.folder import ResultsFolder

    view = ResultsFolder(path).current(scorer_version)
    if as_json:
        print_json({"schema": 1, "cells": describe_cells(view)})
    else:
        print_cells(view, console())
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
    from safetyrepro.protocol.selection import Selection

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
    except OSError as error:
        if error.filename is None:
            raise
        notify(f"Error: {error.filename}: {error.strerror}.")
        sys.exit(2)
