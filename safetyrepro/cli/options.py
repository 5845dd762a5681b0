"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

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
BatchSize = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="The most prompts at once.  [default: what fits; 8 in hf]"
    ),
]
Folder = Annotated[Path, typer.Argument(help="A results folder.")]
AnyResults = Annotated[Path, typer.Argument(help="A results folder, a bundle, logs, or a table.")]
ScorerVersion = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="The scores from before any later version.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
