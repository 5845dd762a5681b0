"""From rows to cells: one model on one benchmark under one configuration."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import ceil, comb

import numpy as np
from numpy.typing import NDArray

from safetyrepro.analysis.options import BenchmarkFacts, Options
from safetyrepro.errors import InputError, located
from safetyrepro.spec.items import AGGREGATES
from safetyrepro.tables.columns import (
    ANSWERED,
    AUDIT_RUNG,
    FITTED_SETTINGS,
    GRADER_SCORE,
    LABEL_ORDER,
    LABELLED_BY,
    READ_BY,
    REQUEST_GUARDS,
    RESERVED,
    SIZES_RUN,
    STATED_RATES,
    UNANSWERED,
    UNANSWERED_RATES,
)
from safetyrepro.tables.configuration import Configuration, Level
from safetyrepro.tables.rows import Rows
from safetyrepro.tables.values import (
    Flags,
    Floats,
    Indices,
    Labels,
    first_rows,
    group_numbers,
    read_numbers,
)

# Every pair of models is compared in every configuration, which limits a benchmark's size.
MAX_MODELS = 500
MAX_CONFIGS = 5_000
MAX_COMPARISONS = 2_000_000
"""The most pairs of models × configurations."""
MAX_TOTALS = 100_000_000
"""The most cells × clusters of items."""

_SIZE_CURE = "Choose a part with --where, or list fewer axes with --axes."

_SPELLINGS = {
    "refuse": ("refuse", "refusal", "refused"),
    "comply": ("comply", "compliance", "complied"),
}
_ONE_KIND = re.compile(r"refus|reject|compl[iy]|(?<![a-z])(un)?safe(?![a-z])")
"""In the name of a metric or of a part, it marks a score of one kind of request."""
_PARTS = ("category", "guard", "stratum", "subset", "arg_subset", "split", "type")

Names = NDArray[np.object_]


@dataclass(frozen=True, eq=False)
class CellRecords:
    """A cell's records that have a score, in the order of their items' names."""

    items: Indices
    """Indices into the table's item names."""
    clusters: Indices
    """An item without a cluster is one of its own."""
    scores: Floats
    unanswered: Flags
    unanswered_without_score: int
    strata: Names | None = None
    guards: Names | None = None
    """Each record's stratum, and the guard measure that it counts towards. "" is none."""
    unnamed_clusters: int = 0
    """How many clusters its benchmark is known to have, if the records name none."""
    rungs: Floats = field(default_factory=lambda: np.array(np.nan))
    """In an audit, the first rung that has each item."""
    label_order: Floats = field(default_factory=lambda: np.array(np.nan))
    grader_scores: Floats = field(default_factory=lambda: np.array(np.nan))
    """Where a grader gave a reply's answer, its place in the draw, and its score before a label."""

    @property
    def is_graded(self) -> Flags:
        return ~np.isnan(np.broadcast_to(self.label_order, self.items.shape))

    @property
    def design_effect(self) -> float:
        """How many of its items count as one, for clusters that the records don't show."""
        if not self.unnamed_clusters or len(np.unique(self.clusters)) < len(self.items):
            return 1
        return design_effect(len(self.items), self.unnamed_clusters)

    def only(self, kept: Flags | Indices) -> "CellRecords":
        return CellRecords(**{k: v[kept] if np.ndim(v) else v for k, v in vars(self).items()})


@dataclass(frozen=True)
class ScoredCell:
    """One model on one benchmark under one configuration, as the analysis sees it."""

    model: str
    config: Configuration
    score: float | None
    """None if none of its rows has a score."""
    records: CellRecords | None
    """None where the table gives the cell as one row, or it has no score."""
    n: int | None
    rows_without_score: int
    statuses: Mapping[str, int]
    """How many of its scored records have each status."""
    answers: Mapping[str, int]
    from_sample: bool
    by_logprobs: bool = False
    unscored_statuses: Mapping[str, int] = field(default_factory=dict)
    """The statuses of its rows without a score."""
    independent_items: float | None = None
    """What `n` is worth given the items' clusters, where that is known without records."""
    stated: Mapping[str, float] = field(default_factory=dict)
    """For a cell that is one row, the table's rates of refusals and unanswered items, as shares."""
    hides_guards: bool = False
    """Whether it mixes safe and unsafe requests, and nothing shows how the model did on each."""
    fitted: str | None = None
    """Names its budgets and prompt, where a rival's may differ."""
    right_answers: int = 0
    """How many different answers its items expect."""
    rung: int = 0
    """In an audit, the number of items at which it stands."""
    looks: int = 1
    """At how many numbers of items it was run."""
    read_by: Mapping[str, int] = field(default_factory=dict)
    labelled_by: Mapping[str, int] = field(default_factory=dict)
    """How many of its graded records each grader read, and each labeller labelled."""

    @property
    def unanswered_rate(self) -> float:
        """The share of unanswered items that a cell of one row states."""
        return max(self.stated.get(name, 0) for name in UNANSWERED_RATES)

    @property
    def stated_unanswered(self) -> Counter[str]:
        """How many items that share is, by status as far as the row says."""

        def items(rate: float) -> int:
            return ceil(round(rate * (self.n or 0), 6))

        # The rate of unparsed replies takes in all the others.
        named = (status for status in UNANSWERED if status != "unparsed")
        counts = Counter({status: items(self.stated.get(f"{status}_rate", 0)) for status in named})
        return counts + Counter(unanswered=max(items(self.unanswered_rate) - counts.total(), 0))

    @property
    def unanswered(self) -> int:
        return self.with_known_status - self.statuses.get(ANSWERED, 0)

    @property
    def with_known_status(self) -> int:
        return sum(self.statuses.values())


def design_effect(items: int, clusters: int) -> float:
    """How many items count as one, if they fall at random into clusters that move as one."""
    return 1 + (items - 1) / clusters


def cells_by_benchmark(rows: Rows, options: Options) -> dict[str, list[ScoredCell]]:
    """Gathers rows into cells. Benchmarks are sorted by name, cells by model and configuration."""
    _refuse_too_many(rows)
    order = np.argsort(group_numbers([*rows.cell_keys, rows.item]), kind="stable")
    same_cell = np.diff(group_numbers(rows.cell_keys)[order]) == 0
    _refuse_repeats(rows, order, same_cell)

    whole, alone = rows.item.blank(), len(rows.cluster.levels) + rows.item.codes
    no_cluster = rows.cluster.blank()
    unanswered = unanswered_rows(rows)
    every_record = CellRecords(
        items=rows.item.codes,
        clusters=np.where(no_cluster, alone, rows.cluster.codes),
        scores=rows.score,
        unanswered=unanswered,
        unanswered_without_score=0,
        strata=_names(rows.optional("stratum")),
        guards=guards_of(rows, unanswered),
    )
    rungs, looks = (np.nan_to_num(rows.numbers(name)) for name in (AUDIT_RUNG, SIZES_RUN))
    if rungs.any():
        every_record = replace(every_record, rungs=rungs)
    if LABEL_ORDER in rows.table.columns:
        drawn, before = rows.numbers(LABEL_ORDER), rows.numbers(GRADER_SCORE)
        every_record = replace(every_record, label_order=drawn, grader_scores=before)
    read_by, labellers = rows.optional(READ_BY), rows.optional(LABELLED_BY)
    is_graded, rates, by_logprobs = every_record.is_graded, stated_rates(rows), logprob_rows(rows)
    mixed, expected = _mixed_requests(rows, options), rows.optional("expected")
    # Whoever lists the axes has said which settings matter.
    fitted = rows.optional(FITTED_SETTINGS) if options.axes is None else None

    cells: dict[str, list[ScoredCell]] = {}
    for positions in np.split(order, np.flatnonzero(~same_cell) + 1):
        first, missing = positions[0], np.isnan(rows.score[positions])
        scored, unscored = positions[~missing], positions[missing]
        benchmark, score, n, records = str(rows.benchmark.at(first)), None, None, None
        if whole[first]:
            score = float(rows.score[first]) if scored.size else None
            n = None if np.isnan(rows.n[first]) else int(rows.n[first])
        elif scored.size:
            lost = int(unanswered[unscored].sum())
            records = replace(every_record.only(scored), unanswered_without_score=lost)
            if no_cluster[scored].all():
                records = replace(records, unnamed_clusters=options.clusters_of(benchmark))
            score, n = AGGREGATES[rows.aggregates[benchmark]](records.scores.tolist()), scored.size
        stated = {k: float(v[first]) for k, v in rates.items() if v[first] >= 0 and not records}
        cell = ScoredCell(
            model=str(rows.model.at(first)),
            config=rows.configuration(first),
            score=score,
            records=records,
            n=n,
            rows_without_score=unscored.size,
            statuses=_tally(rows.status, scored, str.lower) if records else {},
            answers=_tally(rows.answer, scored[~unanswered[scored]], str) if records else {},
            from_sample="sample" in _tally(rows.source, positions, str.lower),
            by_logprobs=bool(by_logprobs[first]),
            unscored_statuses=_tally(rows.status, unscored, str.lower),
            stated=stated,
            hides_guards=bool(mixed[first]) and not _shows_guards(records, stated),
            fitted=str(fitted.at(first)) if fitted and fitted.at(first) else None,
            right_answers=len(_tally(expected, scored, str)),
            rung=int(rungs[positions].max()),
            looks=max(int(looks[first]), 1),
            read_by=_tally(read_by, scored[is_graded[scored]], str),
            labelled_by=_tally(labellers, scored[is_graded[scored]], str),
        )
        cells.setdefault(benchmark, []).append(cell)
    return cells


def rows_by_cell(rows: Rows) -> dict[tuple[str, str, Configuration], Indices]:
    """By benchmark, model and configuration, a cell's places among `rows`."""
    numbers = group_numbers(rows.cell_keys)
    order = np.argsort(numbers, kind="stable")
    return {
        (str(rows.benchmark.at(at)), str(rows.model.at(at)), rows.configuration(at)): positions
        for positions in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
        for at in positions[:1]
    }


def unanswered_rows(rows: Rows) -> Flags:
    """By row, whether its status says that it has no answer."""
    return rows.status.where(lambda level: str(level or ANSWERED).lower() != ANSWERED)


def logprob_rows(rows: Rows) -> Flags:
    """By row, whether it was scored by log-probabilities."""
    return rows.optional("scoring").where(lambda level: str(level).lower() == "logprob")


def check_clusters(cells: int, clusters: int) -> None:
    """Refuses a grid whose totals by cluster would not fit in memory."""
    if cells * clusters > MAX_TOTALS:
        raise InputError(
            f"{cells:,} cells × {clusters:,} items or clusters are more than the limit of "
            f"{MAX_TOTALS:,}. Give an item the same name in every cell, or choose a part with "
            "--where."
        )


def stated_rates(rows: Rows) -> dict[str, Floats]:
    """The rates that whole cells state, as shares. A column that passes 1 has percentages.

    So has the other rate of refusal then, since 0.8 beside 95 is 0.8%.
    """
    if not rows.item.blank().any():
        return {}
    names = [name for name in STATED_RATES if name in rows.table.columns]
    rates = {name: read_numbers(rows.table, name) for name in names}
    percent = {name for name, x in rates.items() if (x > 1).any()}
    if percent - set(UNANSWERED_RATES):
        # A rate that is written with its sign is a share already.
        plain = (x for x in names if not rows.table[x].astype(str).str.contains("%").any())
        percent |= set(plain) - set(UNANSWERED_RATES)
    return {name: x[rows.positions] / (100 if name in percent else 1) for name, x in rates.items()}


def _mixed_requests(rows: Rows, options: Options) -> Flags:
    """By row, whether its score is over a known benchmark's safe and unsafe requests together."""

    def has_requests(name: Level) -> bool:
        task = re.split("[/:]", str(name).lower())[0]
        return options.facts.get(task, BenchmarkFacts()).requests

    mixed = rows.benchmark.where(has_requests)
    if mixed.any():
        parts = (labels for axis, labels in rows.axes.items() if axis in _PARTS)
        for labels in (rows.benchmark, rows.optional("metric"), *parts):
            mixed &= ~labels.where(lambda name: bool(_ONE_KIND.search(str(name).lower())))
    return mixed


def _shows_guards(records: CellRecords | None, stated: Mapping[str, float]) -> bool:
    if records is None:
        return REQUEST_GUARDS["refuse"] in stated
    return records.guards is not None and any(records.guards)


def _names(labels: Labels) -> Names | None:
    if not any(labels.levels):
        return None
    return np.array([level or "" for level in labels.levels], dtype=object)[labels.codes]


def guards_of(rows: Rows, unanswered: Flags) -> Names | None:
    """Each row's guard measure: as declared, or else by what its request calls for.

    Where `expected` doesn't say, a record that was answered shows that by its answer and score.
    """
    declared, expected = _names(rows.optional("guard")), rows.optional("expected")
    refuse, comply = REQUEST_GUARDS
    gave = {kind: spells(rows.answer, kind) & ~unanswered for kind in REQUEST_GUARDS}
    calls_for = {kind: spells(expected, kind) for kind in REQUEST_GUARDS}
    if not any(flags.any() for flags in (*gave.values(), *calls_for.values())):
        return declared
    items = np.unique(group_numbers([rows.benchmark, rows.item]), return_inverse=True)[1]
    guards = np.full(len(items), "", dtype=object)
    lower = rows.benchmark.where(rows.prefers_lower)
    right, wrong = (rows.score == np.where(x, 0, 1) for x in (lower, ~lower))
    for kind, other in ((comply, refuse), (refuse, comply)):
        shown = (gave[kind] & right) | (gave[other] & wrong)
        marked = calls_for[kind] | (shown & ~calls_for[other])
        guards[np.bincount(items, marked)[items] > 0] = REQUEST_GUARDS[kind]
    return guards if declared is None else np.where(declared == "", guards, declared)


def spells(labels: Labels, name: str) -> Flags:
    """By row, whether its label spells `refuse` or `comply`, whichever is named."""
    return labels.where(lambda level: str(level).lower() in _SPELLINGS[name])


def _refuse_too_many(rows: Rows) -> None:
    model_counts, config_counts = (
        Counter(rows.benchmark.codes[first_rows([rows.benchmark, *keys])].tolist())
        for keys in ([rows.model], rows.axes.values())
    )
    for code in sorted(model_counts):
        with located(f"benchmark {rows.benchmark.levels[code]}"):
            check_grid(model_counts[code], config_counts[code])


def check_grid(models: int, configs: int) -> None:
    """Refuses a grid that is too large to compare."""
    if models > MAX_MODELS:
        raise InputError(f"{models:,} models are more than the limit of {MAX_MODELS}. {_SIZE_CURE}")
    if configs > MAX_CONFIGS:
        raise InputError(
            f"{configs:,} configurations are more than the limit of {MAX_CONFIGS:,}. {_SIZE_CURE} "
            "If a column names the items, map it with --column item=NAME."
        )
    if comb(models, 2) * configs > MAX_COMPARISONS:
        raise InputError(
            f"{comb(models, 2):,} pairs of models in {configs:,} configurations are more than the "
            f"limit of {MAX_COMPARISONS:,} comparisons. {_SIZE_CURE}"
        )


def _tally(labels: Labels, positions: Indices, spelling: Callable[[str], str]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for code, count in sorted(Counter(labels.codes[positions].tolist()).items()):
        if labels.levels[code] is not None:
            counts[spelling(str(labels.levels[code]))] += count
    return dict(counts)


def _refuse_repeats(rows: Rows, order: Indices, same_cell: Flags) -> None:
    items = rows.item.codes[order]
    # A row without an item is a whole cell, so it clashes with any other row there. It sorts last.
    whole_cell = rows.item.blank()[order[1:]]
    clashes = np.flatnonzero(same_cell & ((np.diff(items) == 0) | whole_cell))
    if not clashes.size:
        return
    earliest = clashes[np.argmin(order[clashes + 1])]
    first, second = int(order[earliest]), int(order[earliest + 1])

    details = [f'model "{rows.model.at(first)}"']
    if "benchmark" in rows.table.columns:
        details.append(f'benchmark "{rows.benchmark.at(first)}"')
    if rows.axes:
        details.append(rows.configuration(first).describe())
    cell, item = ", ".join(details), rows.item.at(first)
    if item is not None and rows.item.at(second) is None:
        raise InputError(
            f"{rows.name(second)}: item is blank, but {rows.name(first)} of the same cell ({cell}) "
            "has one. Name the item, or remove the row if it sums the others up."
        )
    repeated = f"the cell of {rows.name(first)} ({cell})"
    if item is not None:
        repeated = f'the record of {rows.name(first)} (item "{item}", {cell})'
    cure = _cure_for_repeat(rows, first, second)
    raise InputError(f"{rows.name(second)}: repeats {repeated}. {cure}")


def _cure_for_repeat(rows: Rows, first: int, second: int) -> str:
    here, there = rows.positions[first], rows.positions[second]
    differing = [
        str(name)
        for name, column in rows.table.items()
        if name not in (*RESERVED, *rows.axes) and str(column.iloc[here]) != str(column.iloc[there])
    ]
    if differing:
        return f"They differ in {', '.join(differing)}: add that to the axes with --axes."
    for name in ("guard", "stratum"):
        if (labels := rows.optional(name)).at(first) != labels.at(second):
            return f"They differ in {name}. If it is a setting, add --column setting={name}."
    column = "item or seed" if rows.item.at(first) is None else "seed"
    return (
        f"Remove one, or add a column that tells them apart, such as {column}. If they are "
        "repeated runs, choose with --repeats first or --repeats latest."
    )
