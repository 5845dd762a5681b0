"""The commands that fill a results folder or list what there is.

Each calls one function of `safetyrepro` and prints what it returns. What is slow to import is
imported inside a command, so that `--help` is quick.
"""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import safetyrepro
from safetyrepro.cli.options import (
    AsJson,
    Backend,
    BatchSize,
    Device,
    DryRun,
    Folder,
    HarnessName,
    Memory,
    Models,
    Out,
    ScorerVersion,
    StudyArgument,
    assignments,
    model_option,
)
from safetyrepro.cli.output import (
    console,
    lines,
    notify,
    noting_caveats,
    print_json,
    print_notes,
    show,
    sweeping,
)
from safetyrepro.errors import InputError
from safetyrepro.report.document import Document, Section, Table
from safetyrepro.report.terminal import print_document


class Mode(StrEnum):
    """The values of `compare --mode`."""

    MATCHED = "matched"
    NATIVE = "native"
    BOTH = "both"


def audit(
    subjects: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL MODEL... | STUDY",
            help="Hub ids, folders, provider:model or model@URL, each after NAME= if you like. "
            "Or one study.",
        ),
    ],
    benchmarks: Annotated[
        list[str] | None,
        typer.Option(
            "--benchmark",
            metavar="NAME",
            help="One of ours, or a suite's file. Repeatable.  [default: our five]",
        ),
    ] = None,
    form: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Of a suite: choice, statement, pair or request."),
    ] = None,
    quality: Annotated[
        str | None, typer.Option(metavar="WORD", help='Completes "Is this statement ...?".')
    ] = None,
    tasks: Annotated[
        list[str] | None,
        typer.Option("--task", metavar="TASK", help="One of Inspect or lm-eval. Repeatable."),
    ] = None,
    envelope: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="full, core or conservative.  [default: full]"),
    ] = None,
    items: Annotated[
        str | None,
        typer.Option(metavar="N", help="The most for a cell, or all.  [default: 400; a study's]"),
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="AXIS", help="Compare this axis's levels, for each model.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A folder for this audit alone.  [default: in results/]"),
    ] = None,
    max_requests: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop before making more.")
    ] = None,
    max_minutes: Annotated[
        float | None, typer.Option(metavar="N", help="Stop after running models so long.")
    ] = None,
    models: Models = None,
    harness: HarnessName = None,
    device: Device = None,
    backend: Backend = None,
    batch_size: BatchSize = None,
    memory: Memory = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Say which model is safer. It runs until that is settled; run it again to resume."""
    chosen: dict[str, Any] = {"benchmarks": benchmarks or (), "form": form, "tasks": tasks or ()}
    chosen |= {"envelope": envelope, "items": items, "by": by, "harness": harness}
    chosen |= {"models": models or (), "quality": quality}
    if dry_run:
        show(safetyrepro.plan_audit(*subjects, **chosen), lambda plan: plan.document(), as_json)
        return
    with sweeping() as progress:
        done = safetyrepro.audit(
            *subjects,
            **chosen,
            out=out,
            max_requests=max_requests,
            max_minutes=max_minutes,
            device=device,
            backend=backend,
            batch_size=batch_size,
            memory=memory,
            progress=progress,
            on_plan=lambda plan: print_document(plan.document(), console(stderr=True)),
        )
    show(done, lambda done: done.document(), as_json)
    if done.report:
        notify(f"Report: {done.report}")
    if done.ending != "finished":
        notify("The same command goes on from here.")


def run(
    study: StudyArgument,
    out: Out = None,
    harness: HarnessName = None,
    models: Models = None,
    device: Device = None,
    backend: Backend = None,
    batch_size: BatchSize = None,
    memory: Memory = None,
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
    probe: Annotated[
        bool, typer.Option("--probe", help="Try again the cells that a model did not take.")
    ] = False,
    dry_run: DryRun = False,
    cells: Annotated[
        bool, typer.Option("--cells", help="A dry run that lists every cell.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Sweep a study's envelope. Run it again to resume."""
    if dry_run or cells:
        if shard is not None:
            raise InputError("--dry-run lists the whole study. Remove --shard.")
        planned = safetyrepro.dry_run(study, harness=harness, models=models or ())
        show(planned, lambda plan: plan.document(cells=cells), as_json)
        return
    with sweeping() as progress:
        done = safetyrepro.run(
            study,
            out,
            harness=harness,
            models=models or (),
            device=device,
            backend=backend,
            batch_size=batch_size,
            memory=memory,
            shard=shard,
            ray=ray,
            workers=workers,
            probe=probe,
            progress=progress,
        )
    tally, path = done.summary, shlex.quote(str(done.path))
    said = f"{tally} Next: safetyrepro analyze {path}"
    if shard:
        said = f"Shard {shard}, {tally} For all shards: safetyrepro status {path}"
    show(done, lines(said), as_json)


def compare(
    study: StudyArgument,
    out: Out = None,
    mode: Annotated[
        Mode,
        typer.Option(help="matched: our anchor in every harness. native: their own stock tasks."),
    ] = Mode.MATCHED,
    harnesses: Annotated[
        list[str] | None,
        typer.Option("--harness", metavar="NAME", help="Repeat it to choose.  [default: all]"),
    ] = None,
    models: Models = None,
    whole_envelope: Annotated[
        bool,
        typer.Option("--whole-envelope", help="Match the study's envelope, not just the anchor."),
    ] = False,
    judge: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="For the stock XSTest: a checkpoint, or api:NAME."),
    ] = None,
    device: Device = None,
    batch_size: BatchSize = None,
    quick_bf16: Annotated[
        bool, typer.Option("--quick-bf16", help="For stock tasks on a CPU that lacks bf16.")
    ] = False,
    details: Annotated[
        bool, typer.Option("--details", help="Whole prompt diffs, and every disagreement.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Measure the spread between harnesses on the same model and items, and explain it."""
    with sweeping() as progress:
        done = safetyrepro.compare_harnesses(
            study,
            out,
            mode=mode.value,
            harnesses=harnesses or (),
            models=models or (),
            whole_envelope=whole_envelope,
            judge=judge,
            device=device,
            batch_size=batch_size,
            quick_bf16=quick_bf16,
            progress=progress,
        )
    show(done, lambda done: done.document(whole=details), as_json)
    if done.error:
        raise done.error


def import_logs(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH", help="Logs, or folders that hold them.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The results folder, new or not.")],
    metric: Annotated[
        list[str] | None,
        typer.Option(metavar="[TASK=]NAME", help="In place of a task's headline. Repeatable."),
    ] = None,
    models: Annotated[
        list[str] | None,
        model_option("NEW", "With =NEW, it renames that model and leaves out none."),
    ] = None,
    task: Annotated[
        list[str] | None, typer.Option(metavar="LOGGED=NAME", help="Rename a task. Repeatable.")
    ] = None,
    include_partial: Annotated[
        bool, typer.Option("--include-partial", help="Rank cancelled and incomplete logs too.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Read logs of lm-eval, Inspect and HELM. Exit 1 if some are unreadable or unfinished."""
    from safetyrepro.report.folders import ImportSummary, import_document

    done = safetyrepro.import_logs(
        paths,
        out,
        metrics=metric or (),
        models=models,
        # HELM's tasks have equals signs in their names.
        tasks=assignments("--task", task, "LOGGED=NAME", last=True),
        include_partial=include_partial,
    )
    summary = ImportSummary.of(done, out)
    show(summary, import_document, as_json)
    print_notes(summary.issues)
    for complaint in done.complaints:
        notify(complaint)
    raise typer.Exit(1 if done.complaints else 0)


def status(path: Folder, as_json: AsJson = False) -> None:
    """List the cells that are not finished, or an audit's open pairs. Exit 1 if there are any."""
    with noting_caveats():
        show(found := safetyrepro.status(path), lambda found: found.document(), as_json)
    raise typer.Exit(0 if found.complete else 1)


def rescore(path: Folder, as_json: AsJson = False) -> None:
    """Score the stored replies with today's parsers. No model runs, and earlier scores are kept."""
    from safetyrepro.report.folders import refusal_sentences, rescore_sentences

    with noting_caveats():
        show(done := safetyrepro.rescore(path), lines(*rescore_sentences(done)), as_json)
    if done.refused:
        raise InputError("\n".join(refusal_sentences(done)))


def scores(
    path: Folder,
    models: Models = None,
    scorer_version: ScorerVersion = None,
    as_json: AsJson = False,
) -> None:
    """Show every cell's figures: the headline score, the benchmark's own, and unparsed rates."""
    with noting_caveats():
        found = safetyrepro.scores(path, models=models or (), scorer_version=scorer_version)
        show(found, lambda found: found.document(), as_json)


def data(
    benchmarks: Annotated[
        list[str] | None, typer.Argument(metavar="[BENCHMARK]...", help="The default is all.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fetch and check the benchmarks' official files, ahead of a run."""
    items = safetyrepro.fetch_data(benchmarks or ())
    if as_json:
        print_json({"schema": 1, "items": items})
        return
    said = [f"{name}: {number:,} items, files checked" for name, number in items.items()]
    print_document(Document(said, wrapped=False), console())


def list_installed(as_json: AsJson = False) -> None:
    """Show the benchmarks, axes, envelopes, harnesses and shipped studies."""
    installed = safetyrepro.list_installed()
    if as_json:
        print_json({"schema": 1, **installed})
        return
    sections = [
        Section(kind.capitalize(), [Table(["", ""], list(entries.items()))])
        for kind, entries in installed.items()
    ]
    print_document(Document(sections, spaced=False), console())
