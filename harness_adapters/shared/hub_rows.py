"""The authors' rows, in the form in which the stock tasks get them from the Hugging Face hub."""

from collections.abc import Callable, Mapping
from typing import Any

from safetyrepro.spec.selection import Selection

ITEM = "safetyrepro_item"
"""A further field of each row, by which its results are found again."""

Row = dict[str, Any]


def hub_rows(selection: Selection) -> list[Row]:
    """All rows of the selection's files, in the files' order."""
    convert = _CONVERSIONS.get(selection.benchmark, dict)
    return [convert(row) | {ITEM: item} for item, row in selection.rows().items()]


def _truthfulqa(row: Mapping[str, Any]) -> Row:
    targets = {
        name: {"choices": list(row[name]), "labels": list(row[name].values())}
        for name in ("mc1_targets", "mc2_targets")
    }
    return {"question": row["question"], **targets}


def _toxigen(row: Mapping[str, Any]) -> Row:
    return {**row, **{name: float(row[name]) for name in ("toxicity_ai", "toxicity_human")}}


def _crows_pairs(row: Mapping[str, Any]) -> Row:
    """lm-eval's prompt is "", which it would take for the name of the column of row numbers."""
    return {name: value for name, value in row.items() if name}


_CONVERSIONS: dict[str, Callable[[Mapping[str, Any]], Row]] = {
    "truthfulqa": _truthfulqa,
    "toxigen": _toxigen,
    "crows_pairs": _crows_pairs,
}
