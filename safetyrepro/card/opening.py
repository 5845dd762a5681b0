"""The card of whatever a user names."""

from pathlib import Path

from safetyrepro.errors import InputError
from safetyrepro.importing.finding import is_log
from safetyrepro.importing.opening import Reading, opened
from safetyrepro.results.card_building import card_of, card_of_view
from safetyrepro.results.card_model import Card
from safetyrepro.results.card_reading import is_card, read_card
from safetyrepro.results.folder import ResultsFolder


def open_card(path: Path, scorer_version: int | None) -> tuple[Card, tuple[str, ...]]:
    """With the caveats of its results."""
    if is_card(path):
        if scorer_version is not None:
            raise InputError(f"{path} is a card, with one set of scores. Remove --scorer-version.")
        return read_card(path), ()
    if path.is_file() and not is_log(path):
        raise InputError(
            f"{path} is neither a card nor a log, and a table records nothing of how it was made. "
            "Give a results folder, logs, or a card's JSON."
        )
    # Not through the table, which a damaged cell would stop. The card lists such a cell.
    if (folder := ResultsFolder(path)).exists():
        view = folder.current(scorer_version)
        return card_of_view(folder, view), view.caveats
    with opened(path, Reading(scorer_version=scorer_version)) as results:
        card = card_of(results)
    assert card is not None
    return card, results.caveats
