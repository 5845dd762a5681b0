"""The `verify` command."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from safetyrepro.cli.options import AsJson, Device, Folder
from safetyrepro.cli.output import print_json
from safetyrepro.errors import InputError


def verify(
    path: Folder,
    card: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A published card's JSON.  [default: the folder's own]"),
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
        typer.Option("--model", metavar="NAME=FOLDER", help="Where a local model is now."),
    ] = None,
    device: Device = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="For --rerun.  [default: as it was]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check results against their card and replies. Exit 1 on drift, 3 if a check can't be made."""
    from safetyrepro.card import verify as checks
    from safetyrepro.card.findings import EXIT_STATUS
    from safetyrepro.card.rerun import Rerun
    from safetyrepro.cli.progress import SweepProgress
    from safetyrepro.cli.work.sweeps import stopping_on_sigterm
    from safetyrepro.report.gates import finding_lines
    from safetyrepro.results.folder import ResultsFolder

    given = {
        "--seed": seed,
        "--model": models or None,
        "--device": device,
        "--batch-size": batch_size,
    }
    for option, value in given.items():
        if rerun is None and value is not None:
            raise InputError(f"{option} is for running cells again. Add --rerun N, or remove it.")
    # A draw that no one can foresee keeps an author from minding only the cells that will be run.
    seed = random.randrange(10**6) if seed is None else seed
    again = None if rerun is None else Rerun(rerun, seed, device, batch_size, _moved(models or ()))
    with stopping_on_sigterm(), SweepProgress() as progress:
        findings = checks.verify_folder(ResultsFolder(path), card, again, progress)
    if as_json:
        print_json(findings.to_dict())
    else:
        print("\n".join(finding_lines(findings)))
    raise typer.Exit(EXIT_STATUS[findings.verdict])


def _moved(given: Sequence[str]) -> dict[str, Path]:
    moved = {}
    for text in given:
        name, _, folder = text.partition("=")
        if not (name and folder):
            raise InputError(f"--model {text}: write it as NAME=FOLDER, with the card's name.")
        if not Path(folder).expanduser().is_dir():
            raise InputError(f"--model {text}: {folder} is no folder. Name the model's folder.")
        moved[name] = Path(folder)
    return moved
