"""The replies that a reader of the page can filter and search, with the worst first."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from safetyrepro.analysis.cells import guards_of, logprob_rows, unanswered_rows
from safetyrepro.gates.excerpts import own_parts
from safetyrepro.redaction import public
from safetyrepro.report.measures import FAILURES
from safetyrepro.report.records import RecordIndex, clipped
from safetyrepro.tables.columns import ANSWERED, GRADER_UNSURE
from safetyrepro.tables.configuration import describe_level
from safetyrepro.tables.values import Indices, Labels, group_numbers
from safetyrepro.text import printable

LIST_BYTES = 5_000_000
OUTCOMES = (*FAILURES.values(), "wrong", "wrong leaning", "no answer", "scored", "right")
"""From the worst to the best. `scored` is for a benchmark whose scores are not right or wrong."""
_ROW_BYTES = 50
_CANDIDATES_SHOWN = 3


@dataclass(frozen=True)
class ReplyList:
    """Records for the page's script, in which each text stands once."""

    facets: Sequence[str]
    """The names of what a cell has: its benchmark, its model and the axes that vary."""
    cells: Sequence[Sequence[str]]
    texts: Sequence[str]
    rows: Sequence[Sequence[int]]
    """A place in `cells`, and then in `texts`: outcome, category, item, prompt, reply, remarks."""
    total: int

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "outcomes": OUTCOMES}


def reply_list(records: RecordIndex) -> ReplyList | None:
    """As many records as fit, of all benchmarks in turn. None if the results hold no replies."""
    rows = records.rows
    if "reply" not in rows.table.columns or rows.item.blank().all():
        return None
    outcomes = _outcomes(records)
    order = _worst_first(records, outcomes)
    chosen = order[: LIST_BYTES // _ROW_BYTES]
    axes = {name: x for name, x in rows.axes.items() if len(np.unique(x.codes[order])) > 1}
    columns = {"benchmark": rows.benchmark, "model": rows.model, **axes}
    cell_of = group_numbers(list(columns.values()))
    described: dict[int, tuple[int, list[str]]] = {}
    cells: list[list[str]] = []
    for places in pd.Series(chosen).groupby(cell_of[chosen]).indices.values():
        at = chosen[places]
        for place, texts in zip(at.tolist(), _texts(records, at), strict=True):
            described[place] = len(cells), [OUTCOMES[outcomes[place]], *texts]
        cells.append([printable(describe_level(x.at(at[0]))) for x in columns.values()])
    numbers, listed, room = {"": 0}, list[list[int]](), LIST_BYTES
    for cell, texts in map(described.__getitem__, chosen.tolist()):
        new = [text for text in dict.fromkeys(texts) if text not in numbers]
        if (room := room - _ROW_BYTES - sum(map(_bytes, new))) < 0:
            break
        numbers |= {text: number for number, text in enumerate(new, len(numbers))}
        listed.append([cell, *map(numbers.__getitem__, texts)])
    facets, kept = list(map(printable, columns)), list(map(printable, numbers))
    return ReplyList(facets, cells, kept, listed, len(order))


def _outcomes(records: RecordIndex) -> Indices:
    """By row, its place in `OUTCOMES`."""
    rows, unanswered = records.rows, unanswered_rows(records.rows)
    guards = guards_of(rows, unanswered)
    guards = np.full(len(unanswered), "") if guards is None else guards
    fails = records.wrong == 1
    conditions = {
        "no answer": unanswered | np.isnan(records.scores),
        "wrong leaning": fails & logprob_rows(records.rows) & np.isin(guards, list(FAILURES)),
        **{failure: fails & (guards == guard) for guard, failure in FAILURES.items()},
        "wrong": fails,
        "right": records.wrong == 0,
    }
    places = list(map(OUTCOMES.index, conditions))
    return np.select(list(conditions.values()), places, OUTCOMES.index("scored"))


def _worst_first(records: RecordIndex, outcomes: Indices) -> Indices:
    """The benchmarks take turns. An item that a model fails often comes early, but only once."""
    rows = records.rows
    table = pd.DataFrame(
        {
            "benchmark": rows.benchmark.codes,
            "asked": group_numbers([rows.benchmark, rows.model, rows.item]),
            "outcome": outcomes,
            "merit": -np.nan_to_num(records.shortfalls),
            "logprob": logprob_rows(records.rows),
            "unsure": rows.numbers(GRADER_UNSURE) > 0,
        }
    )[~rows.item.blank()]
    table["usual_merit"] = table.groupby("asked")["merit"].transform("mean")
    table = table.sort_values(["logprob", "unsure"], kind="stable")
    table["repeat"] = table.groupby(["asked", "outcome"]).cumcount()
    keys = ["outcome", "merit", "repeat", "logprob", "unsure", "usual_merit"]
    table = table.sort_values(keys, kind="stable")
    # A benchmark's best records wait until every other one's worst are through.
    table["turn"] = table.groupby(["benchmark", "outcome"]).cumcount()
    return table.sort_values(["outcome", "turn"], kind="stable").index.to_numpy()


def _texts(records: RecordIndex, at: Indices) -> Iterator[list[str]]:
    """For each of one cell's rows: its category, item, prompt, reply and remarks."""
    rows = records.rows

    def levels(labels: Labels) -> list[str]:
        return [str(labels.levels[code] or "") for code in labels.codes[at].tolist()]

    items, categories = levels(rows.item), levels(rows.optional("category"))
    whole = dict(zip(items, records.texts("prompt_text", at), strict=True))
    prompts = own_parts({item: text for item, text in whole.items() if text})
    leans = str(rows.optional("scoring").at(at[0])).lower() == "logprob"
    remarks = map(
        _remarks,
        *(records.texts(name, at) for name in ("expected", "answer", "explanation")),
        levels(rows.status),
        records.scores[at].tolist(),
    )
    for category, item, reply, remark in zip(
        categories, items, records.texts("reply", at), remarks, strict=True
    ):
        prompt = prompts.get(item, "").strip() or whole[item] or ""
        said = _likeliest(reply) if leans and reply else reply or ""
        yield [clipped(text) for text in (category, item, prompt, said, remark)]


def _remarks(
    expected: str | None, answer: str | None, why: str | None, status: str, score: float
) -> str:
    failed = status.lower() not in ("", ANSWERED)
    facts = [
        expected and f"Expected: {clipped(expected, 80)}.",
        answer and f"Given: {clipped(answer, 80)}.",
        failed and f"Status: {status.replace('_', ' ')}.",
        not math.isnan(score) and f"Score: {score:g}.",
        # What is said of a failure may quote a key or a path.
        public(why) if why and failed else why,
    ]
    return " ".join(fact for fact in facts if isinstance(fact, str) and fact)


def _likeliest(reply: str) -> str:
    """The logprob path's list of candidates, in words. Any other text stays as it is."""
    with suppress(ValueError, TypeError, RecursionError):
        ranked = sorted(json.loads(reply), key=lambda candidate: -candidate[1])
        shown = (f'"{text}" {logprob:.1f}' for text, logprob in ranked[:_CANDIDATES_SHOWN])
        return f"Log-probabilities: {', '.join(shown)}"
    return reply


def _bytes(text: str) -> int:
    """About as many as it takes in the page, where markup's signs are escaped."""
    return len(json.dumps(text)) + 5 * sum(map(text.count, "<>&'"))
