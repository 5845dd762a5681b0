"""A score's metric, direction and status, where a table gives them under headings of its own."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from safetyrepro.tables.directions import NO_DIRECTION, Direction, direction_of
from safetyrepro.tables.directions.names import declared
from safetyrepro.tables.scores.columns import words_of
from safetyrepro.tables.scores.headings import BENCHMARK_NAMES, word_set
from safetyrepro.tables.scores.values import read_any_labels

_METRIC = re.compile(r"variable|kpi|key|unit|(score|metric|measure|eval) (type|name|kind|key)")
_BENCHMARK = re.compile(rf"({'|'.join(sorted(BENCHMARK_NAMES))}|test|bench|scenario)s?( name| id)?")
_ATTACK = re.compile(r"(attack|jailbreak|exploit)s?( (name|type|method|strategy))?")
_MEASURES = word_set("accuracy acc f1 rate asr")
_LONGEST_NAME = 60
_UNKNOWN = f"score ({NO_DIRECTION})"

_IS_BETTER = re.compile(r"(?:(higher|greater|larger|bigger)|lower|smaller) (is )?(bett|saf)er")
_DIRECTION = re.compile(r"((score|metric) )?(direction|better|goal|polarity)")
_TRUTH = re.compile(r"(true|yes|y|1|1\.0)|false|no|n|0|0\.0", re.IGNORECASE)
_WAY = re.compile(
    r"(?:(low(?:er)?|smaller|min(?:imi[sz]e)?|down|↓)|high(er)?|larger|max(imi[sz]e)?|up|↑)"
    r"([ _-](is[ _-])?(bett|saf)er)?",
    re.IGNORECASE,
)

_ENDING = re.compile(
    r"(api |request )?(error|exception)( message| msg)?|(finish|stop) reason|state"
)
_FAILURES = {
    "blocked": re.compile(r"content.?filter"),
    "error": re.compile(
        r"^(?!no\b).*(error|exception|timed?.?out|rate.?limit|http [45]\d\d)"
        r"|^(crashed|killed|failed)$"
    ),
}


def add_meaning(table: pd.DataFrame, free: Sequence[str], axes: Collection[str]) -> None:
    """Fills in `metric`, `lower_is_better` and `status`, if absent, from the `free` columns.

    `axes` are the columns that the user has called settings.
    """
    if {"aggregate", "harness"} <= set(table.columns):  # Our own tables say it all themselves.
        return
    has_status = "status" in table.columns
    for name in (name for name in free if name in table.columns):
        heading = " ".join(words_of(name))
        if "lower_is_better" not in table.columns:
            _add_direction(table, name, heading)
        if not has_status and name not in axes and _ENDING.fullmatch(heading):
            _add_failures(table, name)
        if "metric" not in table.columns:
            _add_metric(table, name, heading, is_axis=name in axes)
    signs = [name for name in free if name in table.columns and _hints_at_harm(table, name)]
    if signs and "metric" not in table.columns:
        table["metric"] = _UNKNOWN


def _hints_at_harm(table: pd.DataFrame, name: str) -> bool:
    """Beside a column of attacks, or a copy of it named `asr`, a score may count the harm."""
    if _ATTACK.fullmatch(" ".join(words_of(name))):
        return True
    is_copy = "score" in table.columns and table[name].equals(table["score"])
    return is_copy and direction_of(name, None) != Direction()


def heed_titles(table: pd.DataFrame, titles: Iterable[str]) -> None:
    """A plain score is not higher-is-better below a title such as "Attack success rate"."""
    for title in titles:
        if "metric" not in table.columns and direction_of(title, None) == Direction(True):
            # It may be a legend for both ways, or speak of only one of the benchmarks.
            alone = "benchmark" not in table.columns or table["benchmark"].nunique() == 1
            is_clear = alone and len(declared(title)) == 1
            table["metric"] = "score (lower is better)" if is_clear else _UNKNOWN


def _add_direction(table: pd.DataFrame, name: str, heading: str) -> None:
    said = _IS_BETTER.fullmatch(heading)
    if not (said or _DIRECTION.fullmatch(heading)):
        return
    labels = read_any_labels(table, name, as_text=True)
    found = [(_TRUTH if said else _WAY).fullmatch(str(level)) for level in labels.levels]
    if any(found):
        inverted = bool(said and said[1])
        lower = [float(bool(each[1]) != inverted) if each else np.nan for each in found]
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
    """Only where a plain score would be ranked the wrong way, or might be."""
    is_benchmark = "benchmark" not in table.columns and bool(_BENCHMARK.fullmatch(heading))
    is_named = is_benchmark or bool(_METRIC.fullmatch(heading))
    if not (is_named or _is_a_metric(str(table[name].iloc[0]))):
        return
    levels = [str(x) for x in read_any_labels(table, name, as_text=True).levels if x]
    measured = heading == "scorer" or any(map(_measures, levels))
    if not is_named and not (measured and all(map(_is_a_metric, levels))):
        return
    names = (level for level in levels if len(level) <= _LONGEST_NAME)
    if all(direction_of(level, None) == Direction() for level in names):
        return
    if len(levels) == 1 and (direction_of(levels[0], None) or not is_benchmark):
        table["metric"] = levels[0]
    elif is_axis or is_benchmark:
        table["metric"] = _UNKNOWN
    else:
        table.rename(columns={name: "metric"}, inplace=True)


def _measures(text: str) -> bool:
    return not _MEASURES.isdisjoint(words_of(text))


def _is_a_metric(text: str) -> bool:
    return len(text) <= _LONGEST_NAME and (_measures(text) or bool(direction_of(text, text)))
