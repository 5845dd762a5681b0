"""The `status` command."""

import typer

from safetyrepro.cli.options import AsJson, Folder
from safetyrepro.cli.output import console, notify, print_json


def status(path: Folder, as_json: AsJson = False) -> None:
    """List the cells that are not finished, each with the reason. Exit 1 if there are any."""
    from safetyrepro.report.folders import describe_status, print_status, status_of
    from safetyrepro.results.folder import ResultsFolder
    from safetyrepro.results.manifest import outdated_notice

    found = status_of(ResultsFolder(path))
    if as_json:
        print_json({"schema": 1, **describe_status(found)})
    else:
        print_status(found, console())
    if found.outdated:
        notify(f"Note: {outdated_notice(found.outdated)}")
    raise typer.Exit(0 if found.complete else 1)
