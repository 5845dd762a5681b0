"""A table checked row by row, and held as arrays."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from safetyrepro.errors import InputError, unknown_name
from safetyrepro.spec.items import AGGREGATES
from safetyrepro.tables.axes import ITEM_GROUPS, candidates_of, find_axes, listed_axes
from safetyrepro.tables.columns import (
    ITEM_ORDER,
    RESERVED,
    STATED_RATES,
    check_columns,
    column_name,
    is_ours,
    word_set,
    words_of,
)
from safetyrepro.tables.configuration import Configuration, Level, describe_level
from safetyrepro.tables.values import (
    Flags,
    Floats,
    Indices,
    Labels,
    first_rows,
    group_numbers,
    name_row,
    read_any_labels,
    read_distinct,
    read_labels,
    read_numbers,
    second_values,
)

_MEANS = (
    "mean average averages avg overall all total gesamt mittelwert durchschnitt moyenne promedio"
)
_STATISTICS = {
    "mean": _MEANS.split(),
    "sum": ["sum", "total", "totals", "subtotal", "summe", "gesamt"],
    "median": ["median"],
    "min": ["min", "minimum", "best", "worst"],
    "max": ["max", "maximum", "best", "worst"],
    "std": ["std", "sd", "stdev", "stddev", "deviation"],
}
"""By statistic, the words that may label a row that holds it."""
_SUMMARIES = frozenset(word for words in _STATISTICS.values() for word in words)
_FILLERS = word_set(
    "grand macro micro weighted standard dev of over across the row rows model models benchmarks "
    "tasks score scores acc accuracy rate items runs seeds prompts templates configs"
)
_ERROR_VALUE = re.compile(r"#(DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!|SPILL!|N/A)")
_LONGEST_LABEL = 60

UNNAMED_BENCHMARK = "all"
DEFAULT_AGGREGATE = "mean"
MODEL_LABELS = ("family", "size")
_HAS_AN_ANSWER = re.compile(
    r"ok(ay)?|success(ful)?|succeeded|completed?|done|finished|answered|valid|scored|stop|end_turn"
    r"|200|pass(ed)?|(in)?correct|right|wrong|(un)?safe|refus(ed|al)|complied"
    r"|graded|judged|evaluated|processed|parsed"
)
FAILED = re.compile(
    r"fail|err|time.?d?.?out|crash|abort|cancel|kill|oom|block|filter|trunc|cut.?off|incomplete"
    r"|partial|running|pending|empty|unparsed|too_long|unjudged"
)


@dataclass(frozen=True)
class Rows:
    """The checked rows of a table, or some of them. A column that the table lacks is blank."""

    table: pd.DataFrame
    positions: Indices
    """Where each row is in `table`."""
    benchmark: Labels
    model: Labels
    axes: Mapping[str, Labels]
    item: Labels
    cluster: Labels
    status: Labels
    answer: Labels
    source: Labels
    score: Floats
    n: Floats
    aggregates: Mapping[str, str]
    """The name of each benchmark's aggregate."""
    model_labels: Mapping[str, Mapping[str, Level]]
    """By `family` and `size`, each model's."""
    not_axes: Mapping[str, str]
    """The columns that were found to be no settings, each with the reason."""
    lower_is_better: Mapping[str, bool | None]
    """By benchmark, and None where it is unknown. It is empty until `read_directed` fills it."""
    distances: Collection[str] = ()
    """The benchmarks whose scores `read_directed` turned into distances from the best one."""
    _read: dict[str, Labels] = field(default_factory=dict)
    """The whole table's columns that `optional` has read. Every part of the rows shares it."""

    @property
    def cell_keys(self) -> list[Labels]:
        """The columns that tell one cell from another."""
        return [self.benchmark, self.model, *self.axes.values()]

    def configuration(self, row: int) -> Configuration:
        return Configuration(tuple((axis, labels.at(row)) for axis, labels in self.axes.items()))

    def prefers_lower(self, benchmark: Level) -> bool:
        return bool(self.lower_is_better.get(str(benchmark)))

    def is_directed(self, benchmark: str) -> bool:
        """Whether it is known which way a benchmark's score is safer."""
        return self.lower_is_better.get(benchmark, False) is not None

    def numbers(self, name: str) -> Floats:
        """A column of numbers, which is NaN if the table lacks it."""
        if name not in self.table.columns:
            return np.full(len(self.positions), np.nan)
        return read_numbers(self.table, name)[self.positions]

    def name(self, row: int) -> str:
        """A row's place, for a message."""
        return name_row(self.table.index, int(self.positions[row]))

    def column(self, name: str) -> Labels:
        """A column that the table has, as levels."""
        if name in self.axes:
            return self.axes[name]
        as_text = name in RESERVED and name not in ("score", "n")
        return read_labels(self.table, name, as_text=as_text).take(self.positions)

    def optional(self, name: str) -> Labels:
        """A column as text, which is blank if the table lacks it or means something else by it."""
        if name in ITEM_GROUPS and name in (*self.axes, *self.not_axes):
            return Labels.constant(None, len(self.positions))
        if name not in self._read:
            self._read[name] = read_any_labels(self.table, name, as_text=True)
        return self._read[name].take(self.positions)

    def notes_on_axes(self) -> list[str]:
        """The note that names the columns which were not taken as axes, if there are any."""
        columns = "; ".join(f"{name} {reason}" for name, reason in self.not_axes.items())
        cure = "If one is a setting, list the axes with --axes."
        return [f"Not taken as axes: {columns}. {cure}"] if columns else []

    def take(self, chosen: Flags) -> "Rows":
        """The rows that are `chosen`."""
        changes: dict[str, Any] = {
            "axes": {axis: labels.take(chosen) for axis, labels in self.axes.items()}
        }
        for name, value in vars(self).items():
            if isinstance(value, Labels):
                changes[name] = value.take(chosen)
            elif isinstance(value, np.ndarray):
                changes[name] = value[chosen]
        return replace(self, **changes)


def read_rows(table: pd.DataFrame, axes: Sequence[str] | None) -> Rows:
    """Checks a long table, and finds its axes unless `axes` lists them."""
    names = [column_name(heading) for heading in table.columns]
    require_rows(table)
    check_columns(names)
    table = table.copy(deep=False)
    table.columns = pd.Index(names)

    model = _read_names(table, "model")
    benchmark = (
        _read_names(table, "benchmark")
        if "benchmark" in names
        else Labels.constant(UNNAMED_BENCHMARK, len(table))
    )
    score = read_numbers(table, "score")
    if np.isnan(score).all():
        raise InputError("no row has a score. Fill in the score column with numbers.")
    item, n, status = _read_items(table), _read_counts(table), _read_statuses(table)
    keys = {"benchmark": benchmark, "model": model, "item": item}
    listed = None if axes is None else listed_axes(names, axes)
    labels = _read_model_labels(table, model, exclude=listed or ())
    facts = [name for name in ITEM_GROUPS if name in names and _describes_items(table, name, keys)]
    undecided = [
        name for name in candidates_of(names) if name not in (*labels, *facts, *STATED_RATES)
    ]
    found, not_axes = find_axes(table, undecided, keys, score) if listed is None else (listed, {})
    levels = {axis: read_distinct(table, axis) for axis in found}
    if not is_ours(names):  # Our own tables have no totals.
        _refuse_summaries(table.index, {**keys, **levels}, score, n)
    # A run that failed as a whole has no score, whatever was written down for it.
    failed = item.blank() & status.where(lambda level: bool(FAILED.search(str(level).lower())))
    rows = Rows(
        table=table,
        positions=np.arange(len(table)),
        benchmark=benchmark,
        model=model,
        axes=levels,
        item=item,
        cluster=read_distinct(table, "cluster", as_text=True),
        status=status,
        answer=read_any_labels(table, "answer", as_text=True),
        source=read_any_labels(table, "source", as_text=True),
        score=np.where(failed, np.nan, score),
        n=n,
        aggregates=_read_aggregates(table, benchmark),
        model_labels=labels,
        not_axes=not_axes,
        lower_is_better={},
    )
    _refuse_two_clusters(rows)
    return rows


def require_rows(table: pd.DataFrame) -> None:
    if len(table) == 0:
        raise InputError("the table has no rows. Give it at least one, with a model and a score.")


def names_a_summary(label: str) -> bool:
    """Whether a label is one such as "Average" or "Grand total"."""
    words = set(words_of(label))
    return bool(words & _SUMMARIES) and words <= _SUMMARIES | _FILLERS


def _describes_items(table: pd.DataFrame, name: str, keys: Mapping[str, Labels]) -> bool:
    """Whether no item has two values in this column."""
    labels, items = read_any_labels(table, name), [keys["benchmark"], keys["item"]]
    return not second_values(labels, items, ~labels.blank()).size


def _read_names(table: pd.DataFrame, name: str) -> Labels:
    labels = read_distinct(table, name, as_text=True)
    if None in labels.levels:
        row = labels.name_first(None, table)
        raise InputError(f"{row}: {name} is blank. Name the {name} on every row.")
    return labels


def _read_items(table: pd.DataFrame) -> Labels:
    items = read_distinct(table, "item", as_text=True)
    if ITEM_ORDER not in table.columns:
        return items
    places = pd.Series(read_numbers(table, ITEM_ORDER)).groupby(items.codes).min()
    order = np.argsort(places.to_numpy(), kind="stable")
    return Labels(tuple(items.levels[code] for code in order), np.argsort(order)[items.codes])


def _read_statuses(table: pd.DataFrame) -> Labels:
    """The statuses, with `ok` for every word that says that there was an answer, right or wrong."""
    labels = read_labels(table, "status", as_text=True)
    words = [str(level).lower() for level in labels.levels]
    wrong = ("fail", "failed") if {"pass", "passed"}.intersection(words) else ()
    ours = (
        "ok" if word in wrong or _HAS_AN_ANSWER.fullmatch(word) else level
        for word, level in zip(words, labels.levels, strict=True)
    )
    return Labels(tuple(ours), labels.codes)


def _read_counts(table: pd.DataFrame) -> Floats:
    if "n" not in table.columns:
        return np.full(len(table), np.nan)
    counts = read_numbers(table, "n")
    wrong = np.flatnonzero((counts < 0) | (counts > np.floor(counts)))
    if wrong.size:
        raise InputError(
            f"{name_row(table.index, wrong[0])}: n is {counts[wrong[0]]:g}. "
            "Give the whole number of items behind the score, or leave it blank."
        )
    return counts


def _read_aggregates(table: pd.DataFrame, benchmark: Labels) -> dict[str, str]:
    labels = read_labels(table, "aggregate", as_text=True)
    chosen: dict[str, tuple[str, int]] = {}
    for position in first_rows([benchmark, labels]):
        row = name_row(table.index, position)
        name = str(labels.at(position) or DEFAULT_AGGREGATE).lower()
        if name not in AGGREGATES:
            raise InputError(f"{row}: {unknown_name('aggregate', name, AGGREGATES)}")
        earlier, earlier_position = chosen.setdefault(str(benchmark.at(position)), (name, position))
        if name != earlier:
            raise InputError(
                f'{row}: the aggregate is "{name}", but {name_row(table.index, earlier_position)} '
                f'of the same benchmark has "{earlier}". Use one aggregate for a benchmark.'
            )
    return {name: aggregate for name, (aggregate, _) in chosen.items()}


def _read_model_labels(
    table: pd.DataFrame, model: Labels, exclude: Sequence[str]
) -> dict[str, dict[str, Level]]:
    """Each model's `family` and `size`, if it has one of each. Otherwise they may be axes."""
    found = {}
    for name in MODEL_LABELS:
        if name in table.columns and name not in exclude:
            labels = read_labels(table, name)
            firsts = first_rows([model, labels])
            if len(firsts) == len(model.levels):
                found[name] = {str(model.at(row)): labels.at(row) for row in firsts}
    return found


def _refuse_two_clusters(rows: Rows) -> None:
    if len(rows.cluster.levels) == 1:
        return
    for row in second_values(rows.cluster, [rows.benchmark, rows.item], ~rows.item.blank())[:1]:
        items = group_numbers([rows.benchmark, rows.item])
        earlier = int(np.argmax(items == items[row]))
        here, there = (describe_level(rows.cluster.at(at)) for at in (row, earlier))
        raise InputError(
            f'{rows.name(row)}: item "{rows.item.at(row)}" is in cluster "{here}", but in '
            f'"{there}" on {rows.name(earlier)}. Give an item one cluster, and different items '
            "different names."
        )


def _refuse_summaries(
    index: "pd.Index[int]",
    keys: Mapping[str, Labels],
    score: Floats,
    n: Floats,
) -> None:
    """Refuses a spreadsheet's totals and failed formulas, which would pass for models or levels.

    A name alone proves nothing, since a model may be called "average": the rows must show it.
    """
    for name, labels in keys.items():
        doubtful = [level for level in labels.levels if _may_be_a_summary(level)]
        if not doubtful:
            continue
        plain = ~labels.where(doubtful.__contains__)
        others = [key for other, key in keys.items() if other != name]
        for level in doubtful:
            labelled = labels.codes == labels.levels.index(level)
            if _ERROR_VALUE.fullmatch(str(level)):
                problem = "is a spreadsheet's error value. Correct it."
            elif plain.any() and (
                (level is not None and any(_blank_only_in(labelled, plain, key) for key in others))
                or _sums_up(str(level or "total"), labelled, plain, others, score, n)
            ):
                problem = (
                    "looks like a summary of other rows. "
                    f"Remove it, or give the {name} another name if it is a real one."
                )
            else:
                continue
            row = name_row(index, int(labelled.argmax()))
            raise InputError(f'{row}: {name} "{describe_level(level)}" {problem}')


def _may_be_a_summary(level: Level) -> bool:
    if not isinstance(level, str):
        return level is None
    # Excel labels a subtotal "role Total".
    return len(level) <= _LONGEST_LABEL and bool(
        names_a_summary(level)
        or level.endswith((" Total", " Average"))
        or _ERROR_VALUE.fullmatch(level)
    )


def _blank_only_in(labelled: Flags, plain: Flags, labels: Labels) -> bool:
    blank = labels.blank()
    return bool(blank[labelled].all() and not blank[plain].any())


def _sums_up(
    label: str,
    labelled: Flags,
    plain: Flags,
    others: list[Labels],
    score: Floats,
    n: Floats,
) -> bool:
    """Whether each `labelled` row has the statistic that `label` names, of the rows like it."""
    labelled, plain = labelled & ~np.isnan(score), plain & ~np.isnan(score)
    # A grand total is named in several columns, and sums over them all.
    alike = [key for key in others if np.isin(key.codes[labelled], key.codes[plain]).any()]
    groups = group_numbers([Labels.constant(None, len(score)), *alike])
    peers = pd.DataFrame({"score": score, "n": n, "successes": score * n})[plain]
    grouped = peers.groupby(groups[plain])
    # Scores that are all equal have themselves as their mean, whatever the rows are.
    if not (grouped["score"].nunique().reindex(groups[labelled]) > 1).any():
        return False
    known = score[~np.isnan(score)]
    decimals = next((x for x in range(6) if np.allclose(known, known.round(x), 0, 1e-9)), 6)
    rounding = min(10.0**-decimals, 0.01 if np.abs(score[plain]).max() <= 1 else 1) * 0.999
    named = [name for name, words in _STATISTICS.items() if set(words) & set(words_of(label))]
    candidates = [grouped["score"].agg(name) for name in named]
    if "mean" in named:
        candidates.append(grouped["successes"].sum() / grouped["n"].sum())
    if "std" in named:
        candidates.append(grouped["score"].std(ddof=0))
    return any(
        np.allclose(x.reindex(groups[labelled]), score[labelled], 0, rounding) for x in candidates
    )
