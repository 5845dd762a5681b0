"""The card that a folder keeps of itself, against which `verify` checks it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from safetyrepro.errors import InputError
from safetyrepro.files import CARD_NAME, write_out
from safetyrepro.importing.finding import is_log
from safetyrepro.importing.opening import Reading, card_of, card_of_view, opened
from safetyrepro.results.card_model import Card, is_card, read_card
from safetyrepro.results.folder import ResultsFolder, turn
from safetyrepro.results.reading import read_folder
from safetyrepro.spec.harness import Notify


def shard_cards(folder: Path) -> list[Path]:
    """Copying shards' folders together keeps only one card.json, but all of these."""
    return sorted(folder.glob("shards/card-*.json"))


def keep_card(folder: ResultsFolder, shard: str | None = None) -> None:
    """Brings a folder's card up to date, and that of `shard`, which is like 1/3."""
    card = folder.path / CARD_NAME
    # Or else a shard that read the folder first might write last.
    with turn(folder.path, "card"):
        if not folder.card_is_current():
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
    before = _stored(folder)
    try:
        yield
    except BaseException:
        # The block's own fault is the one to report.
        with suppress(InputError):
            if _stored(folder) != before:
                keep_card(folder, shard)
        raise
    update_card(folder, notify, shard)


def update_card(folder: ResultsFolder, notify: Notify, shard: str | None = None) -> None:
    """The results are stored by now, so a card that can't be made is only a note."""
    try:
        if folder.imports() or any(map(folder.scorer_versions, folder.standing())):
            keep_card(folder, shard)
    except InputError as error:
        notify(f"Note: {folder.path / CARD_NAME} is not up to date: {error}")


def _stored(folder: ResultsFolder) -> set[tuple[Path, int]]:
    kinds = ("runs/*.json", "invocations/*.json", "native/*.json", "cells/*/*.v*.parquet")
    paths = (path for kind in kinds for path in folder.path.glob(kind))
    return {(path, path.stat().st_mtime_ns) for path in paths}


# MERGED The card of whatever a user names.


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
