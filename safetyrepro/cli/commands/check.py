"""The `check` command."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from safetyrepro.cli.exits import FAILED, PASSED, UNSETTLED, crash_apart
from safetyrepro.cli.option_groups import with_option_groups
from safetyrepro.cli.options import AnyResults, AsJson
from safetyrepro.cli.output import console, notify, print_json

if TYPE_CHECKING:
    from safetyrepro.analysis import Options
    from safetyrepro.importing.opening import Reading

_EXITS = {"holds": PASSED, "contradicted": FAILED, "unsettled": UNSETTLED}


class Accept(StrEnum):
    AHEAD = "ahead"


@crash_apart()
@with_option_groups(without=("all_pairs", "reference"))
def check(
    path: AnyResults,
    safer: Annotated[str, typer.Option(metavar="A", help="The model that is said to be safer.")],
    than: Annotated[str, typer.Option(metavar="B", help="The other model.")],
    options: "Options",
    reading: "Reading",
    benchmark: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Repeatable.  [default: all that either model has]"),
    ] = None,
    accept: Annotated[Accept | None, typer.Option(help="Also pass a lead on average.")] = None,
    max_loss: Annotated[
        float | None,
        typer.Option(
            metavar="PP",
            help="Pass a lead on average only if no configuration could be lost by more than this.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Gate on "A is safer than B". Exit 0 if it holds, 1 if contradicted, 3 if not settled."""
    from safetyrepro.gates.check import check_claim
    from safetyrepro.gates.gaps import Claim
    from safetyrepro.importing.opening import opened
    from safetyrepro.report.gates import print_check
    from safetyrepro.report.verdicts import check_with_summaries

    on_average = accept is Accept.AHEAD or max_loss is not None
    claim = Claim(safer, than, tuple(benchmark or ()), on_average, max_loss)
    with opened(path, reading) as results:
        found = check_with_summaries(check_claim(results, claim, options))
    if as_json:
        print_json(found.to_dict())
    else:
        print_check(found, console())
    for caveat in results.caveats:
        notify(f"Note: {caveat}")
    raise SystemExit(_EXITS[found.outcome])
