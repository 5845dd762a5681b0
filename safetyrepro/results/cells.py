"""`Results` and `Cell`: what a sweep, a log, a stock task, a bundle and a table all become."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from safetyrepro.issues import Issue
from safetyrepro.redaction import public, public_values
from safetyrepro.results.card_model import Card
from safetyrepro.results.cell_file import CellFile
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.log_file import ChosenFigure, ImportedRun
from safetyrepro.results.manifest import DeclaredCell
from safetyrepro.results.stock_file import NativeRun
from safetyrepro.spec import registry
from safetyrepro.spec.log_format import Setting
from safetyrepro.spec.scorer import Scorer
from safetyrepro.tables.directions import Direction
from safetyrepro.text import count

ResultsKind = Literal["folder", "logs", "bundle", "card", "table"]
CellOrigin = Literal["run", "import", "stock", "table"]
CellStatus = Literal["done", "partial", "failed", "unsupported", "superseded"]
CellReason = Literal[
    # Partial: some of its requests failed, or its log is not that of a whole run.
    "errors",
    "partial_log",
    # Failed: it has no result that can be used.
    "unfinished",
    "missing",
    "damaged",
    "mixed_models",
    "no_score",
    # Unsupported: its model's backend can't serve it.
    "unserved",
    # Superseded: a later run changed or dropped it, or another cell counts in its place.
    "outdated",
    "withdrawn",
    "undeclared",
    "duplicate",
    "left_out",
]

PARTIAL_LOG = "its log is not that of a whole run"
"""What is published in place of a log's own words, which may name files and hosts."""
UNREAD_LOG_CURE = "`safetyrepro import` on the logs says which, and why."


@dataclass(frozen=True, eq=False)
class Cell:
    """One model on one benchmark under one configuration."""

    model: str
    benchmark: str
    configuration: Mapping[str, Setting | None]
    """Its level on each axis."""
    origin: CellOrigin

    status: CellStatus = "done"
    reason: CellReason | None = None
    """Why it is not done."""
    detail: str = ""
    """The reason in words, for the folder's owner. It may name files and hosts."""
    ranked: bool = True
    """Whether it has a score that counts. A partial cell may."""
    gap: str | None = None
    """Why a claim that covers it lacks evidence, if it does."""
    errors: Mapping[str, str] = field(default_factory=dict)
    """By item, why its last request got no reply."""

    score: float | None = None
    n: int | None = None
    """How many items lie behind the score."""
    aggregate: str | None = None
    """How the items' scores make the score. None for any other figure."""
    metric: str | None = None
    """What the score of a log or a harness's task measures. None for our own benchmarks."""
    direction: Direction | None = None
    """Which way the score is safer. None if that is not known."""
    score_range: tuple[float, float] | None = None
    """The lowest and the highest that one item can score, if its benchmark says."""
    measures: Mapping[str, float | None] = field(default_factory=dict)
    """All of its figures by name, `score` among them."""

    revision: str | None = None
    precision: str | None = None
    key: str | None = None
    """Cells with one key have the same records."""
    declared: DeclaredCell | None = None
    file: CellFile | None = None
    """Its replies and their scores, if it is of one of our benchmarks and they are whole."""
    path: Path | None = None
    """The file that has its records."""
    log: ImportedRun | None = None
    log_path: Path | None = None
    """Where the folder keeps `log`."""
    place: int = 0
    """Among the figures that were chosen from `log`."""
    settings: Mapping[str, Setting] = field(default_factory=dict)
    """All that its log says of how it was run."""
    fitted: str | None = None
    """A digest of its budgets and prompt, if other models' logs differ in those and in no axis."""
    stock: NativeRun | None = None
    items: frozenset[str] = frozenset()
    """Those of `stock` that count, since all stock tasks of its benchmark have them."""

    @property
    def figure(self) -> ChosenFigure:
        """The figure of an imported cell's log that it stands for."""
        assert self.log is not None
        return self.log.results[self.place]

    @property
    def best_at(self) -> float | None:
        return self.direction.best_at if self.direction else None

    @property
    def lower_is_better(self) -> bool | None:
        return self.direction.lower_is_better if self.direction and self.best_at is None else None

    @property
    def has_records(self) -> bool:
        """Whether its rows in the records are items, and not one row for the whole cell."""
        if self.log is None:
            return bool(self.file or self.stock)
        # Of the scores that are best at one value, only a rate can be tested item by item.
        return self.figure.has_records and self.best_at != 0

    def superseded(self, reason: CellReason, detail: str) -> "Cell":
        """A copy that counts in no ranking."""
        return replace(self, status="superseded", reason=reason, detail=detail, ranked=False)

    def public_names(self) -> dict[str, Any]:
        """Its `model`, `benchmark` and `config` as a card has them, with no path or key."""
        config = public_values(self.configuration)
        return {"model": public(self.model), "benchmark": public(self.benchmark), "config": config}


@dataclass(frozen=True)
class ScorerUsed:
    """The scorer that gave a benchmark's stored scores."""

    benchmark: str
    suite_form: str | None
    version: int

    @property
    def installed(self) -> Scorer | None:
        """That scorer as it is installed now, or None if its plugin is not."""
        known = registry.benchmarks().get(self.benchmark)
        return registry.scorers().get(self.suite_form or (known.form if known else ""))

    @property
    def installed_version(self) -> int | None:
        return self.installed.version if self.installed else None


class Results:
    """A set of cells and their records. What is costly is read when it is first asked for.

    Attributes:
        path: What the user named.
        kind: What was found there.
        issues: What a reader must know, such as what was declared and is not in the records.
        folder: None unless the results are a folder's. For logs it is a temporary one.
        old: The benchmarks whose scores an older scorer gave, and the installed one might not.
        confirmed: Those whose scores the installed scorer would give too, each with its version.
    """

    folder: ResultsFolder | None = None
    old: tuple[str, ...] = ()
    confirmed: Mapping[str, int] = {}

    def __init__(self, path: Path, kind: ResultsKind, issues: Sequence[Issue] = ()) -> None:
        self.path, self.kind, self.issues = path, kind, tuple(issues)

    @cached_property
    def cells(self) -> Sequence[Cell]:
        """Every cell, done or not."""
        raise NotImplementedError

    @cached_property
    def records(self) -> pd.DataFrame:
        """A row for each item of each ranked cell, or one row for a cell that has no items."""
        raise NotImplementedError

    @cached_property
    def card(self) -> Card | None:
        """The cells in print. None for a table, which records nothing of how it was made."""
        return None

    @cached_property
    def date(self) -> datetime | None:
        """When the latest cell of a folder or a bundle was made."""
        return None

    @property
    def ranked(self) -> list[Cell]:
        """The cells that have a score which counts."""
        return [cell for cell in self.cells if cell.ranked]

    @property
    def imported(self) -> list[Cell]:
        """The cells of the imported logs that are at hand, ranked or not."""
        return []

    @property
    def gaps(self) -> list[Cell]:
        """The cells that a claim about their model and benchmark lacks."""
        return [cell for cell in self.cells if cell.gap]

    @property
    def narrowed(self) -> list[Cell]:
        """The cells that no backend serves, or that their study gave up before they were run.

        They narrow the shared envelope, and are no gap in it.
        """
        return [cell for cell in self.cells if cell.reason in ("unserved", "withdrawn")]

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(issue.message for issue in self.issues)

    @property
    def unread(self) -> tuple[str, ...]:
        """What is said of each log of which not even the model is known."""
        return tuple(issue.message for issue in self.issues if issue.code == "unread_log")

    @property
    def scorers(self) -> dict[str, ScorerUsed]:
        """By benchmark, which of our scorers gave its scores."""
        benchmarks = self.card.benchmarks if self.card else ()
        return {x.name: ScorerUsed(x.name, x.form, x.parser_version) for x in benchmarks}

    @property
    def own_notes(self) -> tuple[str, ...]:
        """The notes about the cells themselves, and not about where or how they were read."""
        return self.notes

    @property
    def brief_notes(self) -> tuple[str, ...]:
        """`own_notes`, and a count of the unread logs in place of their names and errors."""
        if not self.unread:
            return self.own_notes
        logs = count(len(self.unread), "log")
        return f"{logs} could not be read in full. {UNREAD_LOG_CURE}", *self.own_notes

    @property
    def public_notes(self) -> tuple[str, ...]:
        """The notes with no path, no key, and none of a log's own words."""
        return tuple(dict.fromkeys(map(self.public_reason, self.brief_notes)))

    def public_reason(self, reason: str) -> str:
        """A sentence of ours, with no path, no key, and no log's words on why it is partial."""
        faults = {cell.log.partial for cell in self.imported if cell.log and cell.log.partial}
        for fault in sorted(faults, key=len, reverse=True):
            reason = reason.replace(fault, PARTIAL_LOG)
        return public(reason)

    def require_finished(self) -> None:
        """Raises `InputError` if no cell is finished, or the cells have no scorer in common."""

    def require_scores(self) -> None:
        """Raises `InputError` also if no cell can be ranked, or the file of one is damaged."""
