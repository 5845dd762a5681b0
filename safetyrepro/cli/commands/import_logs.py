"""The `import` command."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from safetyrepro.cli.options import AsJson
from safetyrepro.cli.output import console, notify, print_json
from safetyrepro.errors import InputError


def import_logs(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH", help="Logs, or folders that hold them.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The results folder, new or not.")],
    metric: Annotated[
        list[str] | None,
        typer.Option(metavar="[TASK=]NAME", help="In place of a task's headline. Repeatable."),
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="LOGGED=NAME", help="Rename a model. Repeatable.")
    ] = None,
    task: Annotated[
        list[str] | None, typer.Option(metavar="LOGGED=NAME", help="Rename a task. Repeatable.")
    ] = None,
    include_partial: Annotated[
        bool, typer.Option("--include-partial", help="Rank cancelled and incomplete logs too.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Read logs of lm-eval, Inspect and HELM. Exit 1 if some are unreadable or unfinished."""
    from safetyrepro import api
    from safetyrepro.report.folders import describe_import, print_import
    from safetyrepro.results.folder import ResultsFolder

    done = api.import_logs(
        paths,
        out,
        metrics=metric or (),
        models=_aliases("--model", model or ()),
        tasks=_aliases("--task", task or ()),
        include_partial=include_partial,
    )
    view = ResultsFolder(out).current()
    if as_json:
        print_json({"schema": 1, **describe_import(done, view)})
    else:
        print_import(done, view, f"safetyrepro analyze {shlex.quote(str(out))}", console())
    for caveat in done.notes(view):
        notify(f"Note: {caveat}")
    for complaint in done.complaints:
        notify(complaint)
    raise typer.Exit(1 if done.complaints else 0)


def _aliases(option: str, given: Sequence[str]) -> dict[str, str]:
    aliases: dict[str, str] = {}
    for text in given:
        # HELM's tasks have equals signs in their names.
        logged, _, name = text.rpartition("=")
        if not logged:
            raise InputError(f"{option} {text}: write it as LOGGED=NAME.")
        if aliases.setdefault(logged, name) != name:
            raise InputError(f"{option}: {logged} is given twice. Keep one.")
    return aliases
