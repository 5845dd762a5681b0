"""The card of a set of results, and the copy that a folder keeps for `verify` to check."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from safetyrepro.errors import InputError
from safetyrepro.files import CARD_NAME, write_out
from safetyrepro.results.folder import ResultsFolder, turn
from safetyrepro.spec.harness import Notify

if TYPE_CHECKING:
    from safetyrepro.results.card_model import Card


def shard_cards(folder: Path) -> list[Path]:
    """The shards' own cards. A merge by copying keeps them all, but only one card.json."""
    return sorted(folder.glob("shards/card-*.json"))


def keep_card(folder: ResultsFolder, shard: str | None = None) -> None:
    """Brings a folder's card up to date, and that of `shard`, which is like 1/3."""
    card = folder.path / CARD_NAME
    # Or else a shard that read the folder first might write last.
    with turn(folder.path, "card"):
        if not folder.card_is_current():
            # A run with nothing to do waits for neither pandas nor scipy.
            from safetyrepro.results.reading import read_folder

            snapshot, results = folder.snapshot(), read_folder(folder)
            _write_if_changed(card, results.card.to_json().encode())
            with suppress(InputError):  # These only spare later readers some work.
                results.keep_summaries()
                folder.migrate()
                folder.note_card(snapshot)
        if shard:
            name = f"card-{shard.replace('/', '-of-')}.json"
            _write_if_changed(folder.path / "shards" / name, card.read_bytes())
        for path in () if shard else shard_cards(folder.path):
            path.unlink(missing_ok=True)


def _write_if_changed(path: Path, content: bytes) -> None:
    if not (path.is_file() and path.read_bytes() == content):
        write_out(path, content)


@contextmanager
def keeping_card(folder: ResultsFolder, notify: Notify, shard: str | None = None) -> Iterator[None]:
    """Brings the card up to date after the block, unless that failed before it wrote anything."""
    before = folder.snapshot()
    try:
        yield
    except BaseException:
        # The block's own fault is the one to report.
        with suppress(InputError):
            if folder.snapshot() != before:
                keep_card(folder, shard)
        raise
    update_card(folder, notify, shard)


def update_card(folder: ResultsFolder, notify: Notify, shard: str | None = None) -> None:
    """Calls `keep_card`, and only notes its failure, since the results are stored anyway."""
    try:
        if folder.imports() or any(map(folder.scorer_versions, folder.standing())):
            keep_card(folder, shard)
    except InputError as error:
        notify(f"Note: {folder.path / CARD_NAME} is not up to date: {error}")


def open_card(path: Path, scorer_version: int | None) -> "tuple[Card, tuple[str, ...]]":
    """The card of a results folder, logs, a bundle or a card's JSON, with the notes on them."""
    from safetyrepro.importing.opening import Reading, kind_of, open_results
    from safetyrepro.results.reading import read_folder

    if (kind := kind_of(path)) == "folder":
        # As it is on record, whatever plugins are installed today.
        stored = read_folder(ResultsFolder(path), scorer_version)
        return stored.card, stored.notes
    if kind == "table":
        raise InputError(
            f"{path} is neither a card nor a log, and a table records nothing of how it was made. "
            "Give a results folder, logs, or a card's JSON."
        )
    results = open_results(path, Reading(scorer_version=scorer_version), cards=True)
    assert results.card is not None
    notes = (issue.message for issue in results.issues if issue.code != "old_scores")
    return results.card, () if results.kind == "card" else tuple(notes)
