"""Reads results that were published: a card, or a bundle of the card and every item's score."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import pandas as pd
from pydantic import TypeAdapter

from safetyrepro.analysis.comparisons import Absent, Comparison
from safetyrepro.digest import digest, file_sha256
from safetyrepro.errors import InputError
from safetyrepro.files import CARD_NAME, DamagedFile
from safetyrepro.issues import Issue
from safetyrepro.results.card_model import Card, CardCell, Placed, Reason, read_card
from safetyrepro.results.cells import Cell, CellOrigin, CellStatus, Results
from safetyrepro.results.checksums import read_checked_json
from safetyrepro.results.manifest import WITHDRAWN
from safetyrepro.spec.log_format import read_json
from safetyrepro.tables.axes import with_declared_axes
from safetyrepro.tables.columns import HIGHEST_POSSIBLE, LOWEST_POSSIBLE, UNANSWERED_RATES
from safetyrepro.tables.directions import Direction
from safetyrepro.tables.layout import Layout
from safetyrepro.tables.score_file import read_table
from safetyrepro.text import count

INDEX_NAME, SCORES_NAME = "bundle.json", "scores.parquet"
NAMES = (INDEX_NAME, SCORES_NAME, CARD_NAME)
_CURE = "Get the bundle anew, or export it again."
_GAPS = ("unfinished", "missing", "damaged")
_ORIGINS: dict[str, CellOrigin] = {"run": "run", "imported": "import", "stock": "stock"}


class MissingCell(Placed):
    """A cell that a bundle has no score for, and why."""

    reason: str


@dataclass(frozen=True)
class BundleIndex:
    """What the results folder said beside its scores, so that both give the same verdicts."""

    scores_sha256: str
    card_digest: str
    """A digest of the card's values and not its bytes, so that git may change its line ends."""
    date: datetime | None
    caveats: tuple[str, ...]
    unread: tuple[str, ...]
    absent: tuple[MissingCell, ...]
    unserved: tuple[MissingCell, ...]
    comparisons: tuple[Comparison | Absent, ...]


INDEX = TypeAdapter(BundleIndex)


def is_bundle(path: Path) -> bool:
    return (path / INDEX_NAME).is_file()


def card_digest(card: Card) -> str:
    return digest(json.loads(card.to_json()))


class CardResults(Results):
    """A card that was saved as JSON. Its records are a row for each cell."""

    card: Card

    def __init__(self, path: Path) -> None:
        self.card = read_card(path)
        message = f"The card lists {count(len(self.card.unreported), 'cell')} as not reported."
        issues = [Issue("unreported_cells", "warning", "", message)] * bool(self.card.unreported)
        super().__init__(path, "card", issues)

    @cached_property
    def cells(self) -> Sequence[Cell]:
        absent = (
            _unranked(cell, cell.reason, cell.detail, cell.detail if cell.reason in _GAPS else None)
            for cell in self.card.unreported
        )
        return [*map(_ranked, self.card.cells), *absent]

    @cached_property
    def records(self) -> pd.DataFrame:
        self.require_scores()
        return with_declared_axes(pd.DataFrame(list(map(_row, self.card.cells)), dtype=object))

    def require_scores(self) -> None:
        if not self.card.cells:
            raise InputError(
                f"{self.path}: this card has no cell with a score. Finish its study first."
            )


class Bundle(Results):
    """A bundle, which gives the same verdicts as the folder that it was exported from.

    Raises:
        DamagedFile: One of its files is missing, or is not the one that was exported.
    """

    card: Card

    def __init__(self, path: Path) -> None:
        self.index = read_checked_json(path / INDEX_NAME, INDEX.validate_python, _CURE)
        self.scores, card_file = path / SCORES_NAME, path / CARD_NAME
        for file in (self.scores, card_file):
            if not file.is_file():
                raise DamagedFile(f"{file} is missing. {_CURE}")
        self.card, self.date = read_card(card_file), self.index.date
        # The file's own values, since a later release may give a card further keys.
        for file, found, expected in (
            (self.scores, file_sha256(self.scores), self.index.scores_sha256),
            (card_file, digest(read_json(card_file)), self.index.card_digest),
        ):
            if found != expected:
                raise DamagedFile(f"{file} is not the one that was exported. {_CURE}")
        issues = [Issue("bundle_note", "warning", "", note) for note in self.index.caveats]
        super().__init__(path, "bundle", issues)
        self._own_notes = self.notes

    @cached_property
    def cells(self) -> Sequence[Cell]:
        index = self.index
        gaps = (_unranked(cell, "missing", cell.reason, cell.reason) for cell in index.absent)
        narrowed = (
            _unranked(cell, "withdrawn" if cell.reason == WITHDRAWN else "unserved", cell.reason)
            for cell in index.unserved
        )
        return [*map(_ranked, self.card.cells), *gaps, *narrowed]

    @cached_property
    def records(self) -> pd.DataFrame:
        return with_declared_axes(read_table(self.scores, Layout()))

    @property
    def unread(self) -> tuple[str, ...]:
        return self.index.unread

    @property
    def public_notes(self) -> tuple[str, ...]:
        return self._own_notes


def _ranked(cell: CardCell) -> Cell:
    known = cell.lower_is_better is not None or cell.best_at is not None
    return Cell(
        model=cell.model,
        benchmark=cell.benchmark,
        configuration=cell.config,
        origin=_ORIGINS[cell.kind],
        score=cell.score,
        n=cell.n,
        aggregate=cell.aggregate,
        metric=cell.metric,
        direction=Direction(bool(cell.lower_is_better), cell.best_at) if known else None,
        score_range=(cell.score_range[0], cell.score_range[1]) if cell.score_range else None,
        measures={**cell.metrics, "score": cell.score},
    )


def _unranked(cell: Placed, reason: Reason, detail: str, gap: str | None = None) -> Cell:
    status: CellStatus = "unsupported" if reason == "unserved" else "superseded"
    return Cell(
        model=cell.model,
        benchmark=cell.benchmark,
        configuration=cell.config,
        origin="run",
        status="failed" if reason in _GAPS else status,
        reason=reason,
        detail=detail,
        ranked=False,
        gap=gap,
    )


def _row(cell: CardCell) -> dict[str, object]:
    is_bare = cell.records_sha256 is None
    return {
        **cell.config,
        "model": cell.model,
        "benchmark": cell.benchmark,
        "score": cell.score,
        # A count would have any figure tested as if it were a mean.
        "n": cell.n if cell.aggregate else None,
        "aggregate": cell.aggregate,
        "metric": cell.metric or _logged_metric(cell),
        # Without a metric, false is only the card's default.
        "lower_is_better": cell.lower_is_better if cell.metric else cell.lower_is_better or None,
        "best_at": cell.best_at,
        **{x: cell.metrics[x] for x in UNANSWERED_RATES if x in cell.metrics and is_bare},
        **dict(zip((LOWEST_POSSIBLE, HIGHEST_POSSIBLE), cell.score_range or (), strict=False)),
    }


def _logged_metric(cell: CardCell) -> str | None:
    """An imported cell's metric on a card of the first release, which has it as a setting."""
    label = cell.settings.get("metric") if not cell.config.get("source") else None
    return re.split(r"[,\[]", label)[0] if isinstance(label, str) else None
