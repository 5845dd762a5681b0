"""A cell's records as lines of an instance-level file."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from safetyrepro.export.eee.results import Entry
from safetyrepro.export.eee.values import known, whole
from safetyrepro.tables.rows import Rows

_FACTS = ("category", "stratum", "guard")


def instance_lines(entry: Entry, rows: Rows, run: Mapping[str, str]) -> Iterator[str]:
    """`run` has the fields that tie a line to its aggregate file."""
    own, grid = entry.scored.rows, entry.scored.grid
    # The format has no blank for it. Its own converters write false, and say so.
    right_or_wrong = bool(
        np.isin(rows.score[own], (0, 1)).all()
        and grid.scale.high == 1
        and not (grid.folded or grid.lower_is_better or entry.scored.best_at is not None)
    )
    result = {"evaluation_name": entry.dataset, "evaluation_result_id": entry.result_id}
    names = ("prompt_text", "reply", "expected", *_FACTS)
    columns = (_texts(entry, rows, name) for name in names)
    for row, prompt, reply, expected, *facts in zip(own, *columns, strict=True):
        answer, score = rows.answer.at(row), float(rows.score[row])
        notes = {
            "cluster": rows.cluster.at(row),
            **dict(zip(_FACTS, facts, strict=True)),
            "status": rows.status.at(row),
            "is_correct_applicable": json.dumps(right_or_wrong),
            "not_the_benchmark": "true" if entry.scored.cell.from_sample else None,
        }
        yield json.dumps(
            {
                **run,
                **result,
                "sample_id": whole(str(rows.item.at(row))),
                "interaction_type": "single_turn",
                "input": {"raw": prompt or "", "reference": [] if expected is None else [expected]},
                "output": {"raw": [] if reply is None else [reply]},
                "answer_attribution": [] if answer is None else [_attribution(str(answer))],
                "evaluation": {"score": score, "is_correct": right_or_wrong and score == 1},
                "metadata": {name: whole(note) for name, note in known(notes).items()},
            },
            separators=(",", ":"),
        )


def _texts(entry: Entry, rows: Rows, name: str) -> list[str | None]:
    positions = rows.positions[entry.scored.rows]
    if name not in rows.table.columns:
        return [None] * len(positions)
    column = rows.table[name].iloc[positions]
    return [None if gap else whole(str(x)) for x, gap in zip(column, column.isna(), strict=True)]


def _attribution(answer: str) -> dict[str, Any]:
    return {
        "turn_idx": 0,
        "source": "output.raw",
        "extracted_value": whole(answer),
        "extraction_method": "custom",
        "is_terminal": True,
    }
