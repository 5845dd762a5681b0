"""The list of commands, and how an error ends one."""

import atexit
import gc
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import safetyrepro
from safetyrepro.cli import reading, replies, running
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
    "audit": running.audit,
    "run": running.run,
    "compare": running.compare,
    "import": running.import_logs,
    "status": running.status,
    "rescore": running.rescore,
    "analyze": reading.analyze,
    "report": reading.report,
    "show": replies.show_records,
    "label": replies.label,
    "check": reading.check,
    "diff": reading.diff,
    "card": reading.card,
    "verify": reading.verify,
    "export": reading.export,
    "scores": running.scores,
    "data": running.data,
    "list": running.list_installed,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"safetyrepro {safetyrepro.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    """Runs the command in `sys.argv`. Bad input ends it with 2, and a harness's failure with 1."""
    # A command makes many objects that last, and at Python's default it would scan them often,
    # and again as it ends.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        # A terminal that can't show "ρ" should not cost anyone their results.
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        app()
    except (InputError, HarnessError) as error:
        notify(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
