"""The `analyze` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from safetyrepro.cli.option_groups import with_option_groups
from safetyrepro.cli.options import AnyResults, AsJson
from safetyrepro.cli.output import console, notify, print_json

if TYPE_CHECKING:
    from safetyrepro.analysis import Options
    from safetyrepro.importing.opening import Reading


@with_option_groups()
def analyze(
    path: AnyResults,
    options: "Options",
    reading: "Reading",
    details: Annotated[
        bool, typer.Option("--details", help="Every pair, why it flips, ranks and variance.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Say for each pair of models whether its ranking holds, reverses, or is lost in noise."""
    from safetyrepro.importing.opening import opened
    from safetyrepro.report.summary import print_details, print_summary
    from safetyrepro.report.verdicts import with_summaries

    with opened(path, reading) as results:
        analysis = with_summaries(results.analyze(options))
    if as_json:
        print_json(analysis.to_dict())
    else:
        (print_details if details else print_summary)(analysis, console())
    for caveat in results.caveats:
        notify(f"Note: {caveat}")
