"""The `diff` command."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from safetyrepro.cli.exits import FAILED, PASSED, UNSETTLED, crash_apart
from safetyrepro.cli.option_groups import with_option_groups
from safetyrepro.cli.options import AsJson
from safetyrepro.cli.output import console, print_json

if TYPE_CHECKING:
    from safetyrepro.analysis import Options
    from safetyrepro.importing.opening import Reading

_EXITS = {
    "no_regression": PASSED,
    "regressed": FAILED,
    "unsettled": UNSETTLED,
    "incomplete": UNSETTLED,
    "nothing_compared": UNSETTLED,
}
_UNUSED = ("common_items", "margin", "all_pairs", "reference", "chance", "resamples", "seed")


class Accept(StrEnum):
    INCOMPLETE = "incomplete"


@crash_apart()
@with_option_groups(without=_UNUSED)
def diff(
    old: Annotated[Path, typer.Argument(help="A results folder, logs, a table or a card's JSON.")],
    new: Annotated[Path, typer.Argument(help="Any of the same.")],
    options: "Options",
    reading: "Reading",
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME|OLD=NEW", help="Repeatable.  [default: all, by name]"),
    ] = None,
    benchmark: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeatable.  [default: all]")
    ] = None,
    accept: Annotated[
        Accept | None, typer.Option(help="Pass even if only a part of OLD could be compared.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List what changed. Exit 1 on a regression beyond noise, and 3 if one can't be ruled out."""
    from safetyrepro.gates.diff import diff_of, open_pair
    from safetyrepro.report.gates import print_diff

    before, after = open_pair(old, new, reading, options)
    found = diff_of(before, after, model or (), benchmark or ())
    if as_json:
        print_json(found.to_dict())
    else:
        print_diff(found, console())
    raise SystemExit(PASSED if found.outcome == accept else _EXITS[found.outcome])
