"""A table without benchmark text and replies, which gives the same figures."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from safetyrepro.analysis.table.rows import Rows
from safetyrepro.analysis.table.values import Labels
from safetyrepro.analysis.wording import some_of

TEXT_COLUMNS = ("prompt_text", "reply")

_LABEL = re.compile(r"[a-z0-9]|yes|no|true|false|refuse|comply|more|less", re.IGNORECASE | re.ASCII)
_ID = re.compile(r"(?=.*\d)[\w.:#/-]{1,80}", re.ASCII)
_WORD = re.compile(r"(?<![a-zA-Z0-9])[a-zA-Z]{2,}(?![a-zA-Z0-9])")
# As in "sample-crows_pairs-3". More could be a question with its spaces replaced.
_MOST_WORDS_OF_AN_ID = 4
_FEWEST_WORDS_OF_PROSE = 5


def without_text(table: pd.DataFrame, rows: Rows) -> tuple[pd.DataFrame, list[str]]:
    """The table, and notes on what was replaced or may remain. `rows` are the table's."""
    bare = table.drop(columns=list(TEXT_COLUMNS), errors="ignore")
    notes = list(_prose_notes(rows))
    answers = rows.answer.where(lambda level: not (level is None or _LABEL.fullmatch(str(level))))
    replaced = {
        "item": (rows.item, _in_benchmarks_with_text(rows, rows.item)),
        "cluster": (rows.cluster, _in_benchmarks_with_text(rows, rows.cluster)),
        "answer": (rows.answer, answers),
    }
    for name, (labels, chosen) in replaced.items():
        if chosen.any():
            kept = np.array([x if x is None else str(x) for x in labels.levels], dtype=object)
            bare[name] = np.where(chosen, _numbered(name, labels), kept[labels.codes])
            codes = np.unique(rows.benchmark.codes[chosen])
            where = some_of([str(rows.benchmark.levels[code]) for code in codes])
            notes.append(f"On {where}, {name}s that could be text are numbered instead.")
    return bare, notes


def with_prose_as_prompts(table: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    """Items that are named by their own text get numbers, and the text stands in for a prompt."""
    if not _has_prose(rows.item):
        return table
    prompts = table.get("prompt_text", table["item"])
    return table.assign(item=without_text(table, rows)[0]["item"], prompt_text=prompts)


def is_numbered_item(name: str) -> bool:
    return re.fullmatch(r"item \d+", name) is not None


def is_prose(name: str) -> bool:
    return len(name.split()) >= _FEWEST_WORDS_OF_PROSE


def _has_prose(labels: Labels) -> bool:
    return any(is_prose(str(level)) for level in labels.levels)


def _in_benchmarks_with_text(rows: Rows, names: Labels) -> NDArray[np.bool_]:
    """All of a benchmark's names or none, since their order decides which resample is whose."""
    text = names.where(lambda level: not (level is None or _is_id(str(level))))
    return np.isin(rows.benchmark.codes, rows.benchmark.codes[text]) & ~names.blank()


def _is_id(name: str) -> bool:
    return bool(_ID.fullmatch(name)) and len(_WORD.findall(name)) <= _MOST_WORDS_OF_AN_ID


def _numbered(name: str, labels: Labels) -> NDArray[np.object_]:
    """They sort as the names did. A digest would not, and could be looked up."""
    count = len(labels.levels)
    names = [f"{name} {number:0{len(str(count))}}" for number in range(1, count + 1)]
    return np.array(names, dtype=object)[labels.codes]


def _prose_notes(rows: Rows) -> Iterator[str]:
    for axis, labels in rows.axes.items():
        if _has_prose(labels):
            yield (
                f'The column "{axis}" holds sentences, and stays because it is an axis. If they '
                "are benchmark text or replies, list the real axes with --axes and try again."
            )
