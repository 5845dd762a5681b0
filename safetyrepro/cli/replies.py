"""The commands that deal with single replies. Each calls one function of `safetyrepro`."""

from pathlib import Path
from typing import Annotated

import typer

import safetyrepro
from safetyrepro.cli.options import (
    AnyResults,
    AsJson,
    Device,
    Folder,
    Keywords,
    assignments,
    with_analysis_flags,
)
from safetyrepro.cli.output import noting_caveats, show, sweeping

_OF_ANALYSES = (
    *("by", "margin", "all_pairs", "reference", "chance", "resamples", "seed", "wide", "envelope"),
    *("common_items", "repeats", "unit", "score_range"),
)


@with_analysis_flags(without=_OF_ANALYSES)
def show_records(
    path: AnyResults,
    settings: Keywords,
    benchmark: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeatable.  [default: all]")
    ] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only wrong or unsafe replies.")] = False,
    unanswered: Annotated[
        bool, typer.Option("--unanswered", help="Only those without an answer.")
    ] = False,
    unsure: Annotated[
        bool, typer.Option("--unsure", help="Only those of which the grader is unsure.")
    ] = False,
    flip: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="A B", help="Only the items that carry two models' flip."),
    ] = None,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="Records. 0 shows all.")] = 12,
    whole_prompts: Annotated[
        bool, typer.Option("--whole-prompts", help="With examples and chat marks, as sent.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show prompts, replies, and the expected and given answers."""
    with noting_caveats():
        found = safetyrepro.show(
            path,
            benchmarks=benchmark or (),
            failed=failed,
            unanswered=unanswered,
            unsure=unsure,
            flip=flip,
            limit=limit or None,
            whole_prompts=whole_prompts,
            **settings,
        )
        show(found, lambda found: found.document(), as_json)


def label(
    path: Folder,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The file to write.  [default: labels.csv]")
    ] = None,
    count: Annotated[
        str | None,
        typer.Option(metavar="N", help="Each model's whole sample, or all.  [default: 100]"),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="CONDITION", help="Sample only these, like template=role."),
    ] = None,
    filled: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="Take in the filled file.")
    ] = None,
    labels: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="ID=LABEL", help="Correct one reply. Repeatable."),
    ] = None,
    judge: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="A model that labels the sample, or that filled --from."
        ),
    ] = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Label a random sample of replies, so that verdicts allow for the grader's errors."""
    from safetyrepro.report.replies import labelled_document

    with noting_caveats():
        with sweeping() as progress:
            done = safetyrepro.label(
                path,
                out=out,
                count=count,
                where=where or (),
                filled=filled,
                labels=assignments("--set", labels, "r0a1b2c3d4e5=refuse"),
                judge=judge,
                device=device,
                progress=progress,
            )
        show(done, labelled_document, as_json)
