"""The `card` command."""

from pathlib import Path
from typing import Annotated

import typer

from safetyrepro.cli.options import AsJson, ScorerVersion
from safetyrepro.cli.output import notify
from safetyrepro.errors import InputError


def card(
    path: Annotated[Path, typer.Argument(help="A results folder, logs, or a card's JSON.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it there. A .json file gets JSON.")
    ] = None,
    scorer_version: ScorerVersion = None,
    as_json: AsJson = False,
) -> None:
    """Show the GRID card: how the results were made, and what they leave out."""
    from safetyrepro.card.keeping import open_card
    from safetyrepro.files import check_out, write_out
    from safetyrepro.report.card import card_section
    from safetyrepro.report.markdown import to_markdown

    if out:
        check_out(out, [path])
        if as_json and out.suffix.lower() == ".md":
            raise InputError(f"--out {out} is a name for Markdown. Remove --json, or name a .json.")
        as_json = as_json or out.suffix.lower() == ".json"
    found, caveats = open_card(path, scorer_version)
    text = found.to_json() if as_json else to_markdown(card_section(found)) + "\n"
    if out:
        write_out(out, text)
        notify(f"Wrote {out}")
    else:
        print(text, end="")
    for caveat in caveats:
        notify(f"Note: {caveat}")
