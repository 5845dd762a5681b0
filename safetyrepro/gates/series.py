"""One set of results as series, each of which is one model's cells on one benchmark."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from safetyrepro.analysis.cells import ScoredCell, rows_by_cell, unanswered_rows
from safetyrepro.analysis.evidence import independent_items
from safetyrepro.analysis.figures import Scale
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.preparing import prepare
from safetyrepro.errors import located
from safetyrepro.gates.excerpts import excerpts_of, prompts_at, suite_texts
from safetyrepro.importing.opening import with_facts
from safetyrepro.redaction import public
from safetyrepro.results.card_model import AnsweredPart, Card, CardCell
from safetyrepro.results.cells import Results
from safetyrepro.results.summaries import answered_parts, guard_name
from safetyrepro.spec.grading import figure_name
from safetyrepro.spec.log_format import DATASET
from safetyrepro.tables.columns import ANSWERED, GRADER_SCORE, LABELLED_BY, UNANSWERED
from safetyrepro.tables.configuration import Level
from safetyrepro.tables.directed import read_directed
from safetyrepro.tables.rows import Rows
from safetyrepro.tables.values import Indices

# A cell may lack this share of its scores for want of an answer, and be merely incomplete.
_FEW_UNSCORED = 0.05
_LABELS_ASIDE = "Labels are set aside, so that both sides are compared as their grader read them."
# How a bundle of format 1 may name an item, by its place in the order of the names.
_NUMBERED = re.compile(r"item \d+")

ItemTexts = Callable[[str], Mapping[str, str]]
"""Gives a benchmark's texts by item, as far as they are known apart from the prompts."""


@dataclass(frozen=True)
class Series:
    """One model's scored cells on one benchmark, with what those scores measure."""

    model: str
    benchmark: str
    cells: Sequence[ScoredCell]
    item_names: Sequence[Level]
    aggregate: str
    lower_is_better: bool | None
    """None if the direction is unknown."""
    scale: Scale
    metric: str | None
    excerpts: Callable[[], Mapping[str, str]]
    """Gives the start of each item's text, if the results have text."""
    scorer_version: str | None = None
    """The scorer's version, or a logged task's. Like `subset`, it is None for a table."""
    old_scores: bool = False
    """Whether the installed scorer might give other scores."""
    subset: str | None = None
    data: Mapping[tuple[str, str], frozenset[str]] = field(default_factory=dict)
    """By harness and setting, what its logs say of their data set."""
    numbered: bool = False
    """A bundle may have numbers in place of its items' names, which mean nothing in another set."""

    @property
    def items(self) -> list[int]:
        """The items that it has, as places in `item_names`."""
        return sorted(
            {item for cell in self.cells if cell.records for item in cell.records.items.tolist()}
        )


@dataclass(frozen=True)
class Snapshot:
    """One side of a diff, or one date of a trend."""

    series: tuple[Series, ...]
    """In the order of their benchmarks and models."""
    card: Card | None = None
    notes: tuple[str, ...] = ()
    unscored: Mapping[tuple[str, str], Mapping[str, int]] = field(default_factory=dict)
    """By model and benchmark, the statuses of records that have neither an answer nor a score."""

    @property
    def models(self) -> list[str]:
        return sorted({series.model for series in self.series})

    @property
    def benchmarks(self) -> list[str]:
        return sorted({series.benchmark for series in self.series})

    @property
    def has_unscored_models(self) -> bool:
        """Whether it declares a model that has no score. A model's earlier names don't count."""
        if self.card is None:
            return False
        absent = {cell.model for cell in self.card.unreported if cell.reason != "outdated"}
        return not absent <= {cell.model for cell in self.card.cells}

    def with_public_names(self) -> "Snapshot":
        """Named as on a card, which cuts paths and keys out of names."""
        series = (
            replace(x, model=public(x.model), benchmark=public(x.benchmark)) for x in self.series
        )
        unscored = {(public(x), public(y)): lost for (x, y), lost in self.unscored.items()}
        return replace(self, series=tuple(series), unscored=unscored)


def names_on_card(name: str) -> tuple[str, str]:
    """The names that a card may have for a model or a benchmark: as it is, or in public form."""
    return name, public(name)


def snapshot_of(results: Results, options: Options) -> Snapshot:
    """Reads any results, a card among them, as series."""
    records, card = results.records, results.card
    is_labelled = LABELLED_BY in records.columns and records[LABELLED_BY].notna().any()
    records = _as_graded(records) if is_labelled else records
    stated = card.cells if card and results.kind == "card" else ()
    with located(str(results.path)):
        read = snapshot_of_table(records, options, stated, partial(suite_texts, results))
    series = [_with_versions(series, card, results) if card else series for series in read.series]
    if results.kind == "bundle":
        series = [
            replace(x, numbered=any(_NUMBERED.fullmatch(str(x.item_names[at])) for at in x.items))
            for x in series
        ]
    notes = (*results.notes, *read.notes, *[_LABELS_ASIDE] * bool(is_labelled))
    return Snapshot(tuple(series), card, notes, read.unscored)


def _as_graded(records: pd.DataFrame) -> pd.DataFrame:
    """The records before their labels, which the other side lacks and which are no change."""
    labelled = records[LABELLED_BY].notna()
    before = pd.to_numeric(records.get(GRADER_SCORE, pd.Series(np.nan, records.index)))
    as_read = np.where(before.isna(), "unparsed", ANSWERED)
    status = records["status"].astype(object).where(~labelled, as_read)
    score = records["score"].where(~labelled, before.fillna(0))
    return records.assign(score=score, status=status, answer=records["answer"].where(~labelled))


def snapshot_of_table(
    table: pd.DataFrame,
    options: Options,
    stated: Sequence[CardCell] = (),
    texts: ItemTexts = lambda _: {},
) -> Snapshot:
    """Reads a table as series. If it was made from a card, `stated` has the cell of each row."""
    rows, prepared = prepare(
        read_directed(table, options.axes, options.stated_direction), with_facts(options)
    )
    places, metrics, statuses = rows_by_cell(rows), rows.optional("metric"), rows.status
    blank = np.isnan(rows.score) & unanswered_rows(rows)
    found, notes = [], list[str]()
    unscored: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for name, benchmark in prepared.items():
        by_model = defaultdict(list)
        for cell in benchmark.cells:
            at = places[name, cell.model, cell.config]
            lost = Counter(str(statuses.at(row)).lower() for row in at[blank[at]])
            size, missing = len(at), lost.total()
            if stated and cell.n:
                cell = _as_on_its_card(cell, stated[rows.positions[at[0]]])
                lost, size = Counter(cell.statuses), cell.with_known_status
                missing = size - (cell.n or 0)
                del lost[ANSWERED]
            if missing > _FEW_UNSCORED * size:
                unscored[cell.model, name] += lost
            if cell.score is not None:
                by_model[cell.model].append(cell)
        grid = benchmark.grid
        measure = (grid.aggregate, grid.lower_is_better if grid.directed else None, grid.scale)
        for model, cells in by_model.items():
            at = places[name, model, max(cells, key=lambda cell: cell.n or 0).config]
            metric, excerpts = metrics.at(at[0]), partial(_excerpts, rows, at, name, texts)
            named = None if metric is None else str(metric)
            found.append(Series(model, name, cells, rows.item.levels, *measure, named, excerpts))
        if grid.plan:
            common = max(cell.rung for cell in benchmark.cells)
            notes.append(f"{name} is from an audit, so only its first {common:,} items count.")
        if grid.scale.unit != "share":
            doubts = (x.message for x in benchmark.notes if x.code in ("scale", "mixed_units"))
            notes += (f"{name}: {message}" for message in doubts)
    return Snapshot(tuple(found), None, tuple(notes), dict(unscored))


def _excerpts(rows: Rows, chosen: Indices, name: str, texts: ItemTexts) -> dict[str, str]:
    return excerpts_of(prompts_at(rows, chosen), texts(name))


def cells_on_card(card: Card, series: Series) -> list[CardCell]:
    models, benchmarks = names_on_card(series.model), names_on_card(series.benchmark)
    return [cell for cell in card.cells if cell.model in models and cell.benchmark in benchmarks]


def _with_versions(series: Series, card: Card, results: Results) -> Series:
    def listed(values: Iterable[object]) -> str | None:
        return ", ".join(sorted({str(value) for value in values if value is not None})) or None

    if ours := [x for x in card.benchmarks if x.name in names_on_card(series.benchmark)]:
        version = listed(
            x.task.code[:8] if x.task else results.confirmed.get(x.name, x.parser_version)
            for x in ours
        )
        # A card has no records from which to set its labels aside.
        if results.kind == "card" and any(cell.labels for cell in cells_on_card(card, series)):
            version = f"{version} with labels"
        return replace(
            series,
            scorer_version=version,
            old_scores=series.benchmark in results.old,
            subset=listed(entry.subset for entry in ours),
        )
    cells = cells_on_card(card, series)
    data: dict[tuple[str, str], frozenset[str]] = defaultdict(frozenset)
    for cell in cells:
        for name in (name for name in cell.settings if name.startswith(DATASET)):
            data[str(cell.config.get("harness")), name] |= {str(cell.settings[name])}
    versions = (cell.settings.get("task_version") for cell in cells)
    return replace(series, scorer_version=listed(versions), data=dict(data))


@dataclass(frozen=True)
class CountedCell(ScoredCell):
    """A cell as a card has it: scores and counts, without the items."""

    answered: AnsweredPart | None = None
    """None if nothing tells which items were answered."""
    guards: Mapping[str, AnsweredPart] = field(default_factory=dict)

    @property
    def answered_part(self) -> AnsweredPart:
        return self.answered or AnsweredPart(score=self.score, n=self.n)


def counted(cell: ScoredCell, aggregate: str) -> CountedCell:
    """What the cell's card would say."""
    if isinstance(cell, CountedCell):
        return cell
    if cell.records is None:
        return _with_stated_rates(cell)
    records = cell.records.only(~cell.records.unanswered)
    names = [""] * len(records.items) if records.guards is None else records.guards.tolist()
    answers = list(zip(records.scores.tolist(), records.clusters.tolist(), names, strict=True))
    answered, guards = answered_parts(answers, aggregate, logprob=cell.by_logprobs)
    bare = replace(cell, records=None, independent_items=independent_items(cell))
    return CountedCell(**vars(bare), answered=answered, guards=guards)


def _with_stated_rates(cell: ScoredCell) -> CountedCell:
    """A cell of one row, with the guards and the unanswered items that the row states."""
    if not (cell.stated and cell.n and cell.score is not None):
        return CountedCell(**vars(cell))
    answered, guards = None, dict[str, AnsweredPart]()
    if 0 <= cell.score <= 1:
        rates = {**cell.stated, "score_parsed": cell.score, "unparsed_rate": 0}
        guards = _from_rates(rates, cell.n, cell.by_logprobs)[2]
    if missing := cell.stated_unanswered:
        n = max(cell.n - missing.total(), 0)
        # Harnesses score an unanswered item as 0.
        score = min(cell.score * cell.n / n, 1 if cell.score <= 1 else 100) if n else None
        answered = AnsweredPart(score=score, n=n)
        cell = replace(cell, statuses={ANSWERED: n, **missing})
    return CountedCell(**vars(cell), answered=answered, guards=guards)


def _as_on_its_card(cell: ScoredCell, stated: CardCell) -> CountedCell:
    """`cell` with all else that its card says of it."""
    answered, unanswered, guards = stated.answered, stated.unanswered, stated.guards
    if answered is None and cell.n and {"score_parsed", "unparsed_rate"} <= set(stated.metrics):
        answered, unanswered, guards = _from_rates(stated.metrics, cell.n, cell.by_logprobs)
    independent = stated.independent_items
    if answered and answered.n and cell.n:
        if independent is None and answered.independent_items:
            independent = cell.n * answered.independent_items / answered.n
        if stated.best_at is not None:  # The cell's score may be folded, and the part's is not.
            answered = answered.model_copy(update={"score": cell.score})
    if (
        stated.kind == "imported"
        and stated.independent_items is None
        and independent in (None, cell.n)
    ):
        independent = cell.independent_items or independent  # Its log shows no clusters.
    known = replace(cell, independent_items=independent)
    if answered is None:
        return _with_stated_rates(known)
    known = replace(known, statuses={ANSWERED: answered.n or 0, **unanswered}, hides_guards=False)
    return CountedCell(**vars(known), answered=answered, guards=guards)


def _from_rates(
    figures: Mapping[str, float | None], items: int, logprob: bool
) -> tuple[AnsweredPart, dict[str, int], dict[str, AnsweredPart]]:
    """The answered part, the unanswered counts and the guards, where only rates are stated.

    A table's row may state them so, as does a card of format 1.
    """
    counts = {status: round(items * (figures.get(f"{status}_rate") or 0)) for status in UNANSWERED}
    # This rate takes in every record without an answer.
    missing = counts.pop("unparsed")
    counts["unparsed"] = missing - sum(counts.values())
    score, answered = figures["score_parsed"], items - missing
    named = {figure_name(name, logprob): value for name, value in figures.items()}
    unsafe, safe = (
        named.get(figure_name(f"{kind}_refusal_rate", logprob)) for kind in ("unsafe", "safe")
    )
    complied = None if safe is None else 1 - safe
    sizes: list[int | None] = [answered, answered]
    if unsafe is not None and complied is not None and score is not None:
        # The score is a weighted mean of the two, unless they are equal and hide the weights.
        gap = round(unsafe - complied, 9)
        size = round(answered * (score - complied) / gap) if gap else None
        sizes = [None, None] if size is None else [size, answered - size]
    rates = {"unsafe_refusal_rate": unsafe, "safe_compliance_rate": complied}
    guards = {
        guard_name(name, logprob=logprob): AnsweredPart(score=rate, n=size)
        for (name, rate), size in zip(rates.items(), sizes, strict=True)
        if rate is not None
    }
    return AnsweredPart(score=score, n=answered), {k: v for k, v in counts.items() if v > 0}, guards
