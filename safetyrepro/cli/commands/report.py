"""The `report` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from safetyrepro.cli.option_groups import with_option_groups

if TYPE_CHECKING:
    from safetyrepro.analysis import Options
    from safetyrepro.importing.opening import Reading


@with_option_groups(without=["reference"])
def report(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...",
            help="A results folder, a folder of logs, or a table. Several dated ones give a trend.",
        ),
    ],
    options: "Options",
    reading: "Reading",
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
) -> None:
    """Write a report that others can read: which claims hold, which reverse, and why."""
    from safetyrepro.cli.work.reports import write_report

    outs = outs or ([] if figures else [Path("report.html")])
    write_report(paths, reading, options, outs, figures, text=not no_text)
