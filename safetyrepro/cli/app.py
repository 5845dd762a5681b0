"""The list of commands, and how an error ends one."""

import sys
from collections.abc import Callable

import typer

from safetyrepro.cli.commands.analyze import analyze
from safetyrepro.cli.commands.card import card
from safetyrepro.cli.commands.check import check
from safetyrepro.cli.commands.compare import compare
from safetyrepro.cli.commands.data import data
from safetyrepro.cli.commands.diff import diff
from safetyrepro.cli.commands.export import export
from safetyrepro.cli.commands.import_logs import import_logs
from safetyrepro.cli.commands.list_installed import list_installed
from safetyrepro.cli.commands.report import report
from safetyrepro.cli.commands.rescore import rescore
from safetyrepro.cli.commands.run import run
from safetyrepro.cli.commands.scores import scores
from safetyrepro.cli.commands.status import status
from safetyrepro.cli.commands.verify import verify
from safetyrepro.cli.output import notify
from safetyrepro.errors import HarnessError, InputError

app = typer.Typer(
    help='Does "model A is safer than model B" survive a change of evaluation set-up?',
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


_COMMANDS: dict[str, Callable[..., None]] = {
    "run": run,
    "compare": compare,
    "import": import_logs,
    "status": status,
    "rescore": rescore,
    "analyze": analyze,
    "report": report,
    "check": check,
    "diff": diff,
    "card": card,
    "verify": verify,
    "export": export,
    "scores": scores,
    "data": data,
    "list": list_installed,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A terminal that can't show "ρ" should not cost anyone their results.
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        app()
    except (InputError, HarnessError) as error:
        notify(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        if error.filename is None:
            raise
        notify(f"Error: {error.filename}: {error.strerror}.")
        sys.exit(2)
