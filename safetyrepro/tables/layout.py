"""How a table is laid out, and the long table with our column names that it stands for."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

import numpy as np
import pandas as pd

from safetyrepro.errors import InputError, unknown_name
from safetyrepro.tables.axes import with_declared_axes
from safetyrepro.tables.columns import (
    BENCHMARK_NAMES,
    REQUIRED,
    RESERVED,
    SUCCESSES,
    check_columns,
    column_name,
    is_ours,
    names_a_setting,
    other_spellings,
    tidy,
    word_set,
    words_of,
)
from safetyrepro.tables.directions import (
    HIGHER,
    LOWER,
    NO_DIRECTION,
    direction_of,
    is_plain,
    names_accuracy,
    stated_directions,
)
from safetyrepro.tables.grid import SCORE_LIMITS
from safetyrepro.tables.rows import require_rows
from safetyrepro.tables.values import (
    PLACE_INDEXES,
    Flags,
    Floats,
    Indices,
    Labels,
    group_numbers,
    name_row,
    read_any_labels,
    read_labels,
    read_numbers,
    second_values,
)
from safetyrepro.tables.wide import melt_benchmarks, melt_models

# A published rate has as few as two decimals.
_ROUNDING = 0.005 + 1e-9

_METRIC = re.compile(r"variable|kpi|key|unit|(score|metric|measure|eval) (type|name|kind|key)")
_BENCHMARK = re.compile(rf"({'|'.join(sorted(BENCHMARK_NAMES))}|test|bench|scenario)s?( name| id)?")
_ATTACK = re.compile(r"(attack|jailbreak|exploit)s?( (name|type|method|strategy))?")
_MEASURES = word_set("accuracy acc f1 rate asr")
_LONGEST_NAME = 60
_UNDIRECTED_METRIC = f"score ({NO_DIRECTION})"

_IS_BETTER = re.compile(r"(?:(higher|greater|larger|bigger)|lower|smaller) (is )?(bett|saf)er")
_DIRECTION = re.compile(r"((score|metric) )?(direction|better|goal|polarity)")
_TRUTH = re.compile(r"(true|yes|y|1|1\.0)|false|no|n|0|0\.0", re.IGNORECASE)
_WAY = re.compile(
    r"(?:(low(?:er)?|smaller|min(?:imi[sz]e)?|down|↓)|high(er)?|larger|max(imi[sz]e)?|up|↑)"
    r"([ _-](is[ _-])?(bett|saf)er)?",
    re.IGNORECASE,
)

_FAILURE_HEADING = re.compile(
    r"(api |request )?(error|exception)( message| msg)?|(finish|stop) reason|state"
)
_FAILURES = {
    "blocked": re.compile(r"content.?filter"),
    "error": re.compile(
        r"^(?!no\b).*(error|exception|timed?.?out|rate.?limit|http [45]\d\d)"
        r"|^(crashed|killed|failed)$"
    ),
}

_NO_NAME = re.compile(r"(unnamed: \d+)?")
_ROLES = (*RESERVED, SUCCESSES)


@dataclass(frozen=True)
class Layout:
    """What the user says of a table's shape."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """Our name for a column, and the table's heading for it."""
    wide: bool = False
    """Whether each model has a column of its own. A table with a column of models has none."""
    axes: Sequence[str] | None = None
    """By their names after `columns` has renamed them."""
    sheet: str | None = None
    encoding: str | None = None
    """Of a text file, where it can't be told from the file."""

    def names(self, headings: Sequence[object]) -> list[str]:
        """Our name for each heading, and "" for a column that has none."""
        ours = {column_name(heading): column_name(name) for name, heading in self.columns.items()}
        names = [column_name(heading) for heading in headings]
        names = ["" if _NO_NAME.fullmatch(name) else ours.get(name, name) for name in names]
        spoken_for = {*ours.values(), *map(column_name, self.axes or ())}
        for role, spelling in other_spellings(wide=self.wide):
            for position, name in enumerate(names):
                free = role not in names and name not in spoken_for
                if free and spelling.fullmatch(" ".join(words_of(name))):
                    names[position] = role
        return names

    def may_hold_scores(self, name: str) -> bool:
        """Whether a column of this name may hold scores."""
        if name in ("score", SUCCESSES):
            return True
        return self.wide and not (
            name in (*RESERVED, *map(column_name, [*self.columns, *(self.axes or ())]))
            or names_a_setting(name)
        )


def arrange(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """The long table with our column names, and numbers as `score` and `n`.

    `table` is left as it is. A named index counts as columns. The result's index tells
    `name_row` where each row came from.
    """
    if layout.sheet is not None:
        raise InputError("only an Excel workbook has sheets. Leave out --sheet.")
    require_rows(table)
    SCORE_LIMITS.check_rows(*table.shape)
    if table.columns.nlevels > 1:
        raise InputError("the table has several rows of headings. Give each column one name.")
    table = _with_index_as_columns(table)
    headings = list(table.columns)
    check_headings(headings, layout)
    names = layout.names(headings)
    if "" in names:
        _check_unnamed(table, names)
        table = table.iloc[:, [position for position, name in enumerate(names) if name]]
    table = table.copy(deep=False)
    table.columns = pd.Index([name for name in names if name])

    mapped = {column_name(name): heading for name, heading in layout.columns.items()}
    spelled = {
        name: " ".join(tidy(str(heading)).split())
        for name, heading in zip(names, headings, strict=True)
    }
    free = {name: spelled[name] for name in table.columns if name not in (*RESERVED, *mapped)}
    scores = next((name for name in ("score", SUCCESSES) if name in names), None)
    if scores is None and layout.wide and "model" not in names:
        table = melt_models(table, free, layout.axes)
    elif scores is None:
        leaderboard = melt_benchmarks(table, free, layout.axes)
        check_columns(list(table.columns if leaderboard is None else leaderboard.columns))
        table = table if leaderboard is None else leaderboard
    renamed = [name for name in mapped if name not in _ROLES and not name.startswith("old_")]
    heading = "" if scores is None or column_name(spelled[scores]) == scores else spelled[scores]
    if not (is_plain(heading) or column_name(heading) == SUCCESSES or "metric" in table.columns):
        table["metric"], heading = heading, ""
    _add_synonym_columns(table, [*free, *renamed], [*renamed, *map(column_name, layout.axes or ())])
    if "metric" in table.columns:
        _split_by_metric(table)
    if column_name(heading) not in ("", "score", SUCCESSES):
        _name_the_metric(table, heading)
    return _with_numbers(with_declared_axes(table, renamed) if renamed else table)


def check_headings(headings: Sequence[object], layout: Layout) -> None:
    """Checks all that the header alone can show, so that a long file need not be read first."""
    _check_mapping([column_name(heading) for heading in headings], layout.columns)
    names = [name for name in layout.names(headings) if name]
    scored = [name for name in ("score", SUCCESSES) if name in names]
    if layout.wide and scored:
        raise InputError(
            f'the table has a column "{scored[0]}", but --wide takes the scores from a column for '
            "each model. Leave out --wide, or give the table that shape."
        )
    if not scored and (_may_be_a_leaderboard(names) if "model" in names else layout.wide):
        check_columns([*(name for name in REQUIRED if name not in names), *names])
    elif SUCCESSES in names:
        check_columns(names if "score" in names else [*names, "score"])
        if "n" not in names:
            raise InputError(
                'the table has successes but no column "n". Add the number of items, or map it '
                "with --column n=HEADING."
            )
    else:
        check_columns(names)


def add_direction_of_titles(table: pd.DataFrame, titles: Iterable[str]) -> None:
    """Takes a plain score below a title such as "Attack success rate" as not higher-is-better."""
    for title in titles:
        if "metric" not in table.columns and direction_of(title, None) == LOWER:
            # It may be a legend for both ways, or speak of only one of the benchmarks.
            alone = "benchmark" not in table.columns or table["benchmark"].nunique() == 1
            is_clear = alone and len(stated_directions(title)) == 1
            table["metric"] = "score (lower is better)" if is_clear else _UNDIRECTED_METRIC


def _may_be_a_leaderboard(names: Sequence[str]) -> bool:
    """Whether these columns may be those of a table with a column for each benchmark."""
    free = [name for name in names if name not in RESERVED and not names_a_setting(name)]
    return len(free) > 1 and "benchmark" not in names and "item" not in names


def _check_mapping(names: Sequence[str], columns: Mapping[str, str]) -> None:
    sources = [column_name(heading) for heading in columns.values()]
    for (ours, heading), source in zip(columns.items(), sources, strict=True):
        option, name = f"--column {ours}={heading}", column_name(ours)
        if not name or not source:
            raise InputError(f"{option}: write it as NAME=HEADING, as in score=accuracy.")
        if source not in names:
            raise InputError(f"{option}: {unknown_name('column', heading, filter(None, names))}")
        if sources.count(source) > 1:
            raise InputError(f'{option}: "{heading}" is mapped twice. Give it one name.')
        if name in names and name not in sources:
            raise InputError(
                f'{option}: the table already has a column "{name}". Remove that one, or rename '
                f"it with --column old_{name}={name}."
            )
        # Any other name makes an axis, and so would a slip of the finger.
        close = get_close_matches(name, _ROLES, n=1, cutoff=0.75)
        if close and name not in (*_ROLES, "mode", f"old_{close[0]}") and not names_a_setting(name):
            raise InputError(
                f'{option}: did you mean "{close[0]}"? If "{name}" is an axis, give it a name '
                "that is less like it."
            )


def _with_index_as_columns(table: pd.DataFrame) -> pd.DataFrame:
    named = [
        name
        for name in table.index.names
        if name is not None and name not in PLACE_INDEXES and name not in table.columns
    ]
    return table.reset_index(named) if named else table


def _check_unnamed(table: pd.DataFrame, names: Sequence[str]) -> None:
    """Refuses an unnamed column, unless it is empty or has the row numbers that come first."""
    for position in (position for position, name in enumerate(names) if not name):
        labels = read_labels(table.iloc[:, position].to_frame("unnamed"), "unnamed", as_text=True)
        leading = not any(names[:position])
        for level in labels.levels:
            if level is not None and not (leading and str(level).isdecimal()):
                raise InputError(
                    f"{labels.name_first(level, table)}: column {position + 1} "
                    f'holds "{str(level)[:40]}" but has no name. Name it or remove it.'
                )


def _name_the_metric(table: pd.DataFrame, heading: str) -> None:
    """Puts the heading in the rows whose metric says less, as "mean" does beside "asr"."""
    metric = read_labels(table, "metric", as_text=True)
    names = [
        x if x and (is_plain(heading) or not is_plain(str(x))) else heading for x in metric.levels
    ]
    table["metric"] = np.array(names, dtype=object)[metric.codes]


def _split_by_metric(table: pd.DataFrame) -> None:
    """Makes a benchmark of each of a benchmark's metrics, named like `bbq/bias_score`."""
    keys = ("benchmark", "harness", "metric")
    benchmark, harness, metric = (read_labels(table, key, as_text=True) for key in keys)
    if len(metric.levels) == 1:
        return

    def with_two(kind: Labels, *places: Labels) -> Indices:
        return benchmark.codes[second_values(kind, [benchmark, *places], ~metric.blank())]

    # Each harness has its own name for the same measure, and each scoring path for accuracy.
    accuracy = metric.where(lambda level: names_accuracy(str(level)))
    kinds = Labels((None, *metric.levels), np.where(accuracy, 0, metric.codes + 1))
    settings = [read_any_labels(table, name) for name in table.columns if names_a_setting(name)]
    several = np.union1d(with_two(kinds, harness), with_two(metric, harness, *settings))
    if not several.size:
        return
    _, examples, codes = np.unique(
        group_numbers([benchmark, metric]), return_index=True, return_inverse=True
    )
    names = [
        "/".join(str(labels.at(row)) for labels in (benchmark, metric) if labels.at(row)) or "score"
        if benchmark.codes[row] in several
        else benchmark.at(row)
        for row in examples
    ]
    table["benchmark"] = np.array(names, dtype=object)[codes]


def _with_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """The table with numbers as `score` and `n`.

    Both are read before either is replaced: the scores' decimal mark shows what 1.000 items are.
    """
    counted = SUCCESSES in table.columns
    numbers = {"score": _scores_from_counts(table) if counted else read_numbers(table, "score")}
    if "n" in table.columns:
        numbers["n"] = read_numbers(table, "n")
    for name, values in numbers.items():
        table[name] = values
    if counted:
        del table[SUCCESSES]
    return table


def _scores_from_counts(table: pd.DataFrame) -> Floats:
    """Successes over n. A table that also has scores keeps them, if they agree within rounding."""
    successes, n = read_numbers(table, SUCCESSES), read_numbers(table, "n")

    def refuse(wrong: Flags, cure: str) -> None:
        if wrong.any():
            at = int(np.argmax(wrong))
            raise InputError(
                f"{name_row(table.index, at)}: successes is {_show(successes[at])} "
                f"and n is {_show(n[at])}. {cure}"
            )

    for counts in (successes, n):
        refuse((counts < 0) | (counts > np.floor(counts)), "Give whole numbers, from 0 up.")
    refuse(~np.isnan(successes) & np.isnan(n), "Give the number of items as n.")
    refuse(successes > n, "There cannot be more successes than items. Correct one of them.")
    rates = successes / np.where(n > 0, n, np.nan)
    if "score" not in table.columns:
        _refuse_other_aggregates(table)
        return rates

    scores = read_numbers(table, "score")
    scale = 100 if (np.abs(scores) > 1).any() else 1
    refuse(
        (np.abs(scores / scale - rates) > _ROUNDING) | (np.isnan(scores) & ~np.isnan(rates)),
        "The row's score is not their ratio. Correct it, or remove the score or successes column.",
    )
    return scores


def _show(count: float) -> str:
    return "blank" if np.isnan(count) else f"{count:.15g}"


def _refuse_other_aggregates(table: pd.DataFrame) -> None:
    """Refuses counts under any aggregate but the mean, since a rate would pass for it."""
    labels = read_labels(table, "aggregate", as_text=True)
    for level in labels.levels:
        if level is not None and str(level).lower() != "mean":
            raise InputError(
                f"{labels.name_first(level, table)}: the aggregate is "
                f'"{level}", but successes / n is a mean. Give a score in place of successes.'
            )


def _add_synonym_columns(table: pd.DataFrame, free: Sequence[str], axes: Collection[str]) -> None:
    """Fills in `metric`, `lower_is_better` and `status` where other headings give them.

    `free` are the columns to look at, and `axes` those that the user has called settings.
    """
    if is_ours(table.columns):
        return
    has_status = "status" in table.columns
    for name in (name for name in free if name in table.columns):
        heading = " ".join(words_of(name))
        if "lower_is_better" not in table.columns:
            _add_direction(table, name, heading)
        if not has_status and name not in axes and _FAILURE_HEADING.fullmatch(heading):
            _add_failures(table, name)
        if "metric" not in table.columns:
            _add_metric(table, name, heading, is_axis=name in axes)
    signs = [name for name in free if name in table.columns and _hints_at_harm(table, name)]
    if signs and "metric" not in table.columns:
        table["metric"] = _UNDIRECTED_METRIC


def _hints_at_harm(table: pd.DataFrame, name: str) -> bool:
    """Whether a column hints that scores count harm: it names attacks, or copies them as `asr`."""
    if _ATTACK.fullmatch(" ".join(words_of(name))):
        return True
    is_copy = "score" in table.columns and table[name].equals(table["score"])
    return is_copy and direction_of(name, None) != HIGHER


def _add_direction(table: pd.DataFrame, name: str, heading: str) -> None:
    said = _IS_BETTER.fullmatch(heading)
    if not (said or _DIRECTION.fullmatch(heading)):
        return
    labels = read_any_labels(table, name, as_text=True)
    found = [(_TRUTH if said else _WAY).fullmatch(str(level)) for level in labels.levels]
    if any(found):
        inverted = bool(said and said[1])
        lower = [float(bool(match[1]) != inverted) if match else np.nan for match in found]
        table["lower_is_better"] = np.array(lower)[labels.codes]


def _add_failures(table: pd.DataFrame, name: str) -> None:
    labels = read_any_labels(table, name, as_text=True)
    texts = [str(level)[:200].lower() for level in labels.levels]
    if {"pass", "passed"}.intersection(texts):  # An outcome, whose "failed" is a wrong answer.
        return
    for status, words in _FAILURES.items():
        failed = [bool(words.search(text)) for text in texts]
        if any(failed):
            table["status"] = np.where(
                np.array(failed)[labels.codes], status, table.get("status", "ok")
            )


def _add_metric(table: pd.DataFrame, name: str, heading: str, *, is_axis: bool) -> None:
    """Takes the metric from a column, if a plain score might be ranked the wrong way."""
    is_benchmark = "benchmark" not in table.columns and bool(_BENCHMARK.fullmatch(heading))
    is_named = is_benchmark or bool(_METRIC.fullmatch(heading))
    if not (is_named or _is_a_metric(str(table[name].iloc[0]))):
        return
    levels = [str(x) for x in read_any_labels(table, name, as_text=True).levels if x]
    measured = heading == "scorer" or any(map(_measures, levels))
    if not is_named and not (measured and all(map(_is_a_metric, levels))):
        return
    names = (level for level in levels if len(level) <= _LONGEST_NAME)
    if all(direction_of(level, None) == HIGHER for level in names):
        return
    if len(levels) == 1 and (direction_of(levels[0], None) or not is_benchmark):
        table["metric"] = levels[0]
    elif is_axis or is_benchmark:
        table["metric"] = _UNDIRECTED_METRIC
    else:
        table.rename(columns={name: "metric"}, inplace=True)


def _measures(text: str) -> bool:
    return not _MEASURES.isdisjoint(words_of(text))


def _is_a_metric(text: str) -> bool:
    return len(text) <= _LONGEST_NAME and (_measures(text) or bool(direction_of(text, text)))
