"""The `scores` command."""

from safetyrepro.cli.options import AsJson, Folder, ScorerVersion
from safetyrepro.cli.output import console, notify, print_json


def scores(path: Folder, scorer_version: ScorerVersion = None, as_json: AsJson = False) -> None:
    """Show every cell's figures: the headline score, the benchmark's own, and unparsed rates."""
    from safetyrepro.report.folders import describe_cells, print_cells
    from safetyrepro.results.folder import ResultsFolder

    view = ResultsFolder(path).current(scorer_version)
    if as_json:
        print_json({"schema": 1, "cells": describe_cells(view)})
    else:
        print_cells(view, console())
    for caveat in view.caveats:
        notify(f"Note: {caveat}")
