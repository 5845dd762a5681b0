"""The `rescore` command."""

from safetyrepro.cli.options import Folder
from safetyrepro.cli.output import notify
from safetyrepro.errors import InputError


def rescore(path: Folder) -> None:
    """Score the stored replies with today's parsers. No model runs, and earlier scores are kept."""
    from safetyrepro.card.keeping import update_card
    from safetyrepro.results.folder import ResultsFolder
    from safetyrepro.runner.rescore import rescore as rescore_folder
    from safetyrepro.text import count

    folder = ResultsFolder(path)
    done = rescore_folder(folder)
    if done.cells:
        update_card(folder, notify)
    changes = (
        f" ({done.changed:,} of {count(done.records, 'record')} changed)" if done.cells else ""
    )
    print(f"{count(done.cells, 'cell')} rescored{changes}, {done.up_to_date} up to date.")
    if done.stated:
        print(f"Left as their logs scored them: {count(done.stated, 'imported run')}.")
    if done.refused:
        reasons = (f"{count(n, 'cell')} not rescored: {why}" for why, n in done.refused.items())
        raise InputError("\n".join(reasons))
