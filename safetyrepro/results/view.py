"""Finished cells, read as one table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from safetyrepro.grouping import grouped
from safetyrepro.results.cell_file import read_cell
from safetyrepro.results.imported_cell import ImportedCell
from safetyrepro.results.imported_table import imported_tables
from safetyrepro.results.manifest import DeclaredCell
from safetyrepro.results.native_table import NamedRuns, native_tables
from safetyrepro.spec.grading import named_figures
from safetyrepro.spec.log_format import Setting
from safetyrepro.spec.response import scored_reply

_RECORD_COLUMNS = [
    *("item", "cluster", "category", "stratum", "status"),
    *("prompt_text", "reply", "answer", "expected"),
]
_OTHER_ANSWER = {"refuse": "comply", "comply": "refuse"}


@dataclass(frozen=True)
class StoredCell:
    declared: DeclaredCell
    path: Path
    added: Mapping[str, Setting | None] = field(default_factory=dict, hash=False)
    """The axes that the folder's imported runs bring."""

    @property
    def axes(self) -> dict[str, Setting | None]:
        return {**self.declared.axes, **self.added}

    def header(self) -> dict[str, Any]:
        header = read_cell(self.path, [])[0]
        return header | {"metrics": named_figures(header["metrics"], self.axes)}

    def table(self) -> pd.DataFrame:
        wanted = [*_RECORD_COLUMNS, "guard", "score", "candidates", "logprobs"]
        header, stored = read_cell(self.path, wanted)
        columns = dict.fromkeys(_RECORD_COLUMNS, [None] * len(stored)) | stored.to_pydict()
        if "expected" not in stored.column_names:
            columns["expected"] = list(
                map(_expected_of_request, columns["answer"], columns["score"])
            )
        texts = [*_RECORD_COLUMNS, *["guard"] * ("guard" in columns)]
        # Any further column would count as an axis, so log-probabilities stand in for the reply.
        for row, logprobs in enumerate(columns["logprobs"]):
            if logprobs is not None:
                pairs = zip(columns["candidates"][row], logprobs, strict=True)
                columns["reply"][row] = scored_reply(pairs)
        return pd.DataFrame(
            {
                "model": self.declared.model,
                "score": columns["score"],
                "benchmark": self.declared.benchmark,
                **{name: pd.Series(columns[name], dtype=object) for name in texts},
                "aggregate": header["aggregate"],
                **self.axes,
            }
        )


@dataclass(frozen=True)
class View:
    cells: tuple[StoredCell, ...]
    caveats: tuple[str, ...]
    """What the folder holds or declares that is not among the cells."""
    labels: Mapping[str, Mapping[str, str | float]]
    """By model, its family and size where the study gives them."""
    stock_runs: NamedRuns
    imported: tuple[ImportedCell, ...] = ()
    """All of them. Those that have replies to our own tasks, and count, are also in `cells`."""
    version: int | None = None

    @property
    def stated(self) -> list[ImportedCell]:
        """The imported cells that count and are not in `cells`."""
        return [c for c in self.imported if not (c.left_out or (c.run.own and c.run.own.cell))]

    def table(self) -> pd.DataFrame:
        cells = [cell.table() for cell in self.cells]
        stock = list(native_tables(self.stock_runs))
        _share_item_facts([*cells, *stock])
        tables = [*cells, *imported_tables(self.stated), *stock]
        tables = [each.assign(**self.labels.get(each["model"].iloc[0], {})) for each in tables]
        if not self.imported:
            return pd.concat(tables, ignore_index=True)
        columns = list(dict.fromkeys(name for each in tables for name in each.columns))
        # pandas warns of blank columns, since they would change the others' types.
        filled = [each.dropna(axis="columns", how="all") for each in tables]
        table = pd.concat(filled, ignore_index=True).reindex(columns=columns)
        return table.apply(_of_one_type)


def _expected_of_request(answer: str | None, score: float) -> str | None:
    """For a cell of the first release. A request has two answers, so its score gives it away."""
    if answer not in _OTHER_ANSWER:
        return None
    return answer if score else _OTHER_ANSWER[answer]


def _share_item_facts(tables: Sequence[pd.DataFrame]) -> None:
    """Gives stock tasks and the first release's cells what other cells say of the same items."""
    for own in grouped(tables, lambda table: table["benchmark"].iloc[0]).values():
        for name in ("category", "stratum", "guard", "expected"):
            having = [each for each in own if name in each]
            lacking = [each for each in own if name not in each or each[name].isna().any()]
            if not (having and lacking):
                continue
            known = {
                item: value
                for each in having
                for item, value in zip(each["item"].tolist(), each[name].tolist(), strict=True)
                # Any other answer's spelling depends on the cell, as a letter does on the order.
                if value and (name != "expected" or value in _OTHER_ANSWER)
            }
            for each in lacking if known else ():
                had = each[name] if name in each else [None] * len(each)
                values = [v or known.get(item) for item, v in zip(each["item"], had, strict=True)]
                each[name] = pd.Series(values, dtype=object)


def _of_one_type(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Parquet can't hold a column of numbers and text."""
    if column.isna().all():
        return pd.Series([None] * len(column), dtype=object)
    if pd.api.types.infer_dtype(column, skipna=True) in ("mixed", "mixed-integer"):
        column = column.map(str, na_action="ignore")
    return column.where(column.notna(), None) if column.dtype == object else column
