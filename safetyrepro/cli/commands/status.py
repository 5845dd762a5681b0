"""The `status` command."""

import typer

from safetyrepro.cli.options import AsJson, Folder
from safetyrepro.cli.output import console, notify, print_json


def status(path: Folder, as_json: AsJson = False) -> None:
    """List the cells that are not finished, each with the reason. Exit 1 if there are any."""
    from safetyrepro.report.terminal.status import describe_status, import_status, print_status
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
