"""The `compare` command."""

from enum import StrEnum
from typing import Annotated

import typer

from safetyrepro.cli.options import AsJson, BatchSize, Device, Models, Out, StudyArgument
from safetyrepro.errors import InputError
from safetyrepro.spec.envelopes import ANCHOR


class Mode(StrEnum):
    MATCHED = "matched"
    NATIVE = "native"
    BOTH = "both"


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
    from safetyrepro.cli.work import comparisons
    from safetyrepro.runner.runtime import Runtime
    from safetyrepro.tables.study_file import find_study, load_study

    chosen = load_study(study).only_models(models or ())
    if mode == Mode.MATCHED and (judge is not None or quick_bf16):
        option = "--quick-bf16" if quick_bf16 else "--judge"
        raise InputError(f"{option} is for the stock tasks. Add --mode native or both.")
    if mode != Mode.MATCHED and whole_envelope:
        raise InputError("the stock tasks have no envelope. Give --whole-envelope --mode matched.")
    if not whole_envelope:
        chosen = chosen.model_copy(update={"envelope": ANCHOR})
    native = None if mode == Mode.MATCHED else comparisons.Native(judge, quick_bf16)
    runtime = Runtime(device, batch_size)
    found, fault = comparisons.compare(chosen, find_study(study), out, harnesses, runtime, native)
    shown = [each for each in found if mode in (each.mode, Mode.BOTH)]
    comparisons.show(shown, as_json=as_json, whole=details)
    if fault:
        raise fault
