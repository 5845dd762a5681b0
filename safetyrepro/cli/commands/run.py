"""The `run` command."""

from typing import Annotated

import typer

from safetyrepro.cli.options import (
    BatchSize,
    Device,
    Models,
    Out,
    StudyArgument,
)
from safetyrepro.cli.output import notify
from safetyrepro.errors import InputError, located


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
    from safetyrepro.cli.work import sweeps
    from safetyrepro.runner.cells import Shard
    from safetyrepro.runner.runtime import Runtime
    from safetyrepro.tables.study_file import find_study, load_study
    from safetyrepro.text import parse_size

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
