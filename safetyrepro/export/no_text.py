"""Takes all out of a table that is not known to be free of benchmark text and replies.

Names stay if they look like ids or short labels. Others become digests or numbers, in such a way
that no figure changes. An axis whose levels became digests may get another reference level.
"""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from safetyrepro.errors import InputError
from safetyrepro.redaction import public, text_digest
from safetyrepro.tables.axes import is_prose, with_declared_axes
from safetyrepro.tables.columns import (
    AUDIT_PLAN,
    AUDIT_RUNG,
    DECLARED_AXES,
    GRADING,
    ITEM_ORDER,
    RESERVED,
    RUN_AXES,
    SIZES_RUN,
    Hint,
    hint_of,
    stems_of,
)
from safetyrepro.tables.configuration import Level
from safetyrepro.tables.directions import NO_DIRECTION
from safetyrepro.tables.rows import Rows, read_rows
from safetyrepro.tables.values import Labels, read_any_labels

_TEXT_COLUMNS = ("prompt_text", "reply", "explanation")

_NAMES_AND_NUMBERS = (
    "model",
    "benchmark",
    "metric",
    "score",
    "n",
    "ran_in",
    ITEM_ORDER,
    DECLARED_AXES,
    AUDIT_PLAN,
    AUDIT_RUNG,
    SIZES_RUN,
    *GRADING,
)
_ANSWER = re.compile(
    r"[a-z0-9]|yes|no|true|false|refuse|comply|more|less|answer \d+", re.IGNORECASE | re.ASCII
)
_ID = re.compile(r"(?=.*\d)[\w.:#/-]{1,80}", re.ASCII)
_LABEL = re.compile(r"[\w .:#/+=@&()%|-]{1,40}", re.ASCII)
_WORD = re.compile(r"(?<![a-zA-Z0-9])[a-zA-Z]{2,}(?![a-zA-Z0-9])")
# As in "sample-crows_pairs-3". More could be a question with its spaces replaced.
_MOST_WORDS = 4


def without_text(
    table: pd.DataFrame, rows: Rows, *, has_card: bool
) -> tuple[pd.DataFrame, list[str]]:
    """Takes the text out of a table, whose `rows` these are. Gives notes on what was replaced too.

    Columns that the analysis does not read are the caller's to leave out. The levels of results
    that have a card stay, since they are a study's own words and the card has them too.
    """
    if not has_card:
        _refuse_sentences_as_names(rows)
    bare = table.drop(columns=list(_TEXT_COLUMNS), errors="ignore")
    notes = []
    if (chosen := _in_benchmarks_with_text(rows, rows.item)).any():
        bare = _with_items_as_digests(bare, rows, chosen)
        notes.append("item")
    if (chosen := _in_benchmarks_with_text(rows, rows.cluster)).any():
        bare["cluster"] = _replaced(rows.cluster, chosen, _numbers("cluster", rows.cluster.levels))
        notes.append("cluster")
    notes += _number_answers(bare)
    done = (*_NAMES_AND_NUMBERS, "item", "cluster", "answer", "expected")
    read = {*RESERVED, *rows.axes, *rows.model_labels, "source", *RUN_AXES}
    for name in sorted(read.intersection(bare.columns) - {*done, *(rows.axes if has_card else ())}):
        labels = read_any_labels(bare, name)
        if (text := ~labels.where(partial(_is_label, name, len(labels.levels) > 1))).any():
            if name == "stratum":
                labels = read_any_labels(bare, name, as_text=True)
                text, others = ~labels.blank(), _numbered_paths(labels.levels)
            else:
                others = [text_digest(str(level)) for level in labels.levels]
            bare[name] = _replaced(labels, text, others)
            notes.append(name)
    said = f"Names that could be text are replaced by digests or numbers in: {', '.join(notes)}."
    return with_declared_axes(bare, rows.axes), [said] if notes else []


def with_names_fit_to_show(table: pd.DataFrame, axes: Sequence[str] | None) -> pd.DataFrame:
    """Cuts keys and paths from the names in records, which a report shows beside its figures.

    Items that are sentences are named by digests, and the sentences stand in as prompts.
    """
    for name in ("category", "guard", "status"):
        labels = read_any_labels(table, name, as_text=True)
        if (private := labels.where(_is_private)).any():
            table = table.assign(**{name: _replaced(labels, private, _public_names(labels))})
    items = read_any_labels(table, "item").levels
    if any(is_prose(str(level)) for level in items):
        rows = read_rows(table, axes)
        table = table.assign(prompt_text=table.get("prompt_text", table["item"]))
        table = _with_items_as_digests(table, rows, _in_benchmarks_with_text(rows, rows.item))
    elif any(map(_is_private, items)):
        rows = read_rows(table, axes)
        table = _with_items_as(table, rows, rows.item.where(_is_private), _public_names(rows.item))
    return table


def _is_private(level: Level) -> bool:
    return isinstance(level, str) and public(level) != level


def _public_names(labels: Labels) -> list[str]:
    return [public(str(level)) for level in labels.levels]


def _refuse_sentences_as_names(rows: Rows) -> None:
    """Refuses a benchmark or a metric that may be a question.

    These names tell which way is safer, so a digest can't stand for them.
    """
    for column, labels in (("benchmark", rows.benchmark), ("metric", rows.optional("metric"))):
        for name in map(str, labels.levels):
            # A long name is in doubt only where it was a heading, as in a matrix of questions.
            is_name = column == "benchmark" or hint_of(name) is Hint.RESULT or NO_DIRECTION in name
            if is_prose(name) and (name.endswith(("?", ".", "!")) or not is_name):
                raise InputError(
                    f"{rows.name(labels.rows_with(name)[0])}: the {column} may be a question, "
                    "which --no-text would keep. Give it a name of at most four words, or put "
                    "the questions in a column item."
                )


def _with_items_as_digests(
    table: pd.DataFrame, rows: Rows, chosen: NDArray[np.bool_]
) -> pd.DataFrame:
    return _with_items_as(table, rows, chosen, [text_digest(str(x)) for x in rows.item.levels])


def _with_items_as(
    table: pd.DataFrame, rows: Rows, chosen: NDArray[np.bool_], names: list[str]
) -> pd.DataFrame:
    """Renames the chosen items, and keeps their order, on which resamples depend."""
    order = np.where(rows.item.blank(), np.nan, rows.item.codes)
    return table.assign(item=_replaced(rows.item, chosen, names), **{ITEM_ORDER: order})


def _number_answers(table: pd.DataFrame) -> list[str]:
    """Numbers the answers that could be text, alike in both columns, and names those columns."""
    columns = {
        x: read_any_labels(table, x, as_text=True) for x in ("answer", "expected") if x in table
    }
    spelled = sorted({str(x) for labels in columns.values() for x in labels.levels if x})
    numbers = dict(zip(spelled, _numbers("answer", spelled), strict=True))
    changed = []
    for name, labels in columns.items():
        if (text := ~labels.where(lambda x: x is None or bool(_ANSWER.fullmatch(str(x))))).any():
            others = [numbers.get(str(level), "") for level in labels.levels]
            table[name] = _replaced(labels, text, others)
            changed.append(name)
    return changed


def _in_benchmarks_with_text(rows: Rows, names: Labels) -> NDArray[np.bool_]:
    """By row, whether any name in its benchmark is no id. A short question may look like one."""
    text = names.where(lambda level: not (level is None or _is_id(str(level))))
    return np.isin(rows.benchmark.codes, rows.benchmark.codes[text]) & ~names.blank()


def _is_id(name: str) -> bool:
    if re.fullmatch(r"(item|cluster) \d+", name):
        return True
    most = _MOST_WORDS if name[-1].isdigit() else 2
    return bool(_ID.fullmatch(name)) and len(_WORD.findall(name)) <= most and not _is_private(name)


def _is_label(column: str, varies: bool, level: Level) -> bool:
    """Whether a level is a few plain words, in a column that is known to hold labels."""
    if not isinstance(level, str) or text_digest(level) == level:
        return True
    if column in (*RESERVED, "family", "size") or hint_of(column) is Hint.SETTING:
        spaces = 0 if column == "status" else _MOST_WORDS
    elif hint_of(column) is Hint.PERHAPS_SETTING:  # A `prompt` may be a short request.
        spaces = 0 if stems_of(column) & {"prompt", "source"} else _MOST_WORDS
    else:
        spaces = 1 if varies else -1
    short = _LABEL.fullmatch(level) and len(_WORD.findall(level)) <= _MOST_WORDS
    return bool(short) and level.count(" ") <= spaces and not _is_private(level)


def _numbered_paths(strata: Sequence[Level]) -> list[str]:
    """Paths such as "s1/s3", which branch and sort as the strata do. Intervals depend on both."""
    paths = [str(stratum).split("/") for stratum in strata]
    parts = sorted({part for path in paths for part in path})
    numbers = {x: y.replace(" ", "") for x, y in zip(parts, _numbers("s", parts), strict=True)}
    return ["/".join(numbers[part] for part in path) for path in paths]


def _numbers(noun: str, levels: Sequence[Level]) -> list[str]:
    """Names such as "cluster 07", which sort as the levels do."""
    return [f"{noun} {at:0{len(str(len(levels)))}}" for at in range(1, len(levels) + 1)]


def _replaced(labels: Labels, chosen: NDArray[np.bool_], others: list[str]) -> NDArray[np.object_]:
    kept, new = (np.array(x, dtype=object)[labels.codes] for x in (labels.levels, others))
    return np.where(chosen, new, kept)
