"""Where an export may go."""

from pathlib import Path

from safetyrepro.errors import InputError
from safetyrepro.importing.bundle import NAMES as BUNDLE_NAMES
from safetyrepro.importing.bundle import is_bundle
from safetyrepro.results.folder import OWN_NAMES, ResultsFolder


def refuse_among_input(out: Path, source: Path) -> None:
    """Beside a results folder's own folders is fine. Among a harness's logs, no name is free."""
    target, home = out.resolve(), source.resolve()
    if not target.is_relative_to(home):
        return
    top = target.relative_to(home).parts[:1]
    if ResultsFolder(source).exists():
        taken = not top or top[0] in OWN_NAMES
    elif is_bundle(source):
        taken = not top or top[0] in BUNDLE_NAMES
    else:
        taken = target.exists() and target.suffix.lower() not in (".csv", ".parquet")
    if taken or not top:
        raise InputError(f"--out {out} is part of the input. Name another place.")
