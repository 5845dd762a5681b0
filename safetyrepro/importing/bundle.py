"""Results to publish: a folder of every item's score and the card, with no text or replies."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import TypeAdapter

from safetyrepro.analysis.comparisons import Absent, Comparison
from safetyrepro.digest import digest, file_sha256
from safetyrepro.files import CARD_NAME, DamagedFile
from safetyrepro.importing.values import read_json
from safetyrepro.results.card_model import Card, Placed
from safetyrepro.results.card_reading import read_card
from safetyrepro.results.checksums import read_sealed

INDEX_NAME, SCORES_NAME = "bundle.json", "scores.parquet"
NAMES = (INDEX_NAME, SCORES_NAME, CARD_NAME)
_CURE = "Get the bundle anew, or export it again."


class Lacking(Placed):
    reason: str


@dataclass(frozen=True)
class Index:
    """What the results folder said beside its scores, so that both give the same verdicts."""

    scores_sha256: str
    card_digest: str
    """Of its values, so that git may change its line ends."""
    date: datetime | None
    caveats: tuple[str, ...]
    unread: tuple[str, ...]
    absent: tuple[Lacking, ...]
    unserved: tuple[Lacking, ...]
    comparisons: tuple[Comparison | Absent, ...]


INDEX = TypeAdapter(Index)


@dataclass(frozen=True)
class Bundle:
    scores: Path
    card: Card
    index: Index


def is_bundle(path: Path) -> bool:
    return (path / INDEX_NAME).is_file()


def card_digest(card: Card) -> str:
    return digest(json.loads(card.to_json()))


def read_bundle(path: Path) -> Bundle:
    index = read_sealed(path / INDEX_NAME, INDEX.validate_python, _CURE)
    scores, card_file = path / SCORES_NAME, path / CARD_NAME
    for file in (scores, card_file):
        if not file.is_file():
            raise DamagedFile(f"{file} is missing. {_CURE}")
    card = read_card(card_file)
    # The file's own values, since a later release may give a card further keys.
    found = {scores: file_sha256(scores), card_file: digest(read_json(card_file))}
    for file, expected in ((scores, index.scores_sha256), (card_file, index.card_digest)):
        if found[file] != expected:
            raise DamagedFile(f"{file} is not the one that was exported. {_CURE}")
    return Bundle(scores, card, index)
