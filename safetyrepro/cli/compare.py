"""The `compare` command."""

from enum import StrEnum
from typing import Annotated

import typer

from safetyrepro.cli.options import AsJson, BatchSize, Device, Models, Out, StudyArgument


class Mode(StrEnum):
    MATCHED = "matched"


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
    batch_size: BatchSize = None,
    as_json: AsJson = False,
) -> None:
    """Run the anchor configuration in each harness, and show the spread."""
    from safetyrepro.cli import sweeps
    from safetyrepro.runner.runtime import Runtime
    from safetyrepro.study_file import load_study

    chosen = load_study(study).only_models(models or ())
    sweeps.compare(chosen, out, harnesses, Runtime(device, batch_size), as_json=as_json)
