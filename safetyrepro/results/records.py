"""The records of a folder's ranked cells, as one table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from safetyrepro.grouping import grouped
from safetyrepro.results.cell_file import CellFile, ColumnCache, expected_of_request
from safetyrepro.results.cells import Cell
from safetyrepro.results.log_file import TEXTS, read_run
from safetyrepro.results.placing import configuration_key
from safetyrepro.results.stock_file import stock_columns
from safetyrepro.spec.audit import AuditPlan
from safetyrepro.spec.response import scored_reply
from safetyrepro.tables.columns import (
    AUDIT_PLAN,
    AUDIT_RUNG,
    FITTED_SETTINGS,
    GRADER_SCORE,
    GRADER_UNSURE,
    GRADING,
    HIGHEST_POSSIBLE,
    LABEL_ORDER,
    LOWER_IS_BETTER,
    LOWEST_POSSIBLE,
    REQUEST_GUARDS,
    SIZES_RUN,
)

Columns = dict[str, list[Any]]

_TEXT_COLUMNS = (
    *("item", "cluster", "category", "stratum", "status"),
    *("prompt_text", "reply", "answer", "expected"),
)
_NUMBERS = ("score", GRADER_UNSURE, LABEL_ORDER, GRADER_SCORE)


@dataclass
class _CellRows:
    """One cell's part of the table."""

    cell: Cell
    columns: Columns
    """What differs by item."""
    shared: dict[str, Any]
    """What all its rows have, beside the cell's model and benchmark."""


def records_table(
    cells: Sequence[Cell],
    labels: Mapping[str, Mapping[str, Any]],
    plans: Mapping[str, AuditPlan],
    sizes_run: Mapping[str, int],
) -> pd.DataFrame:
    """A row for each item of these cells, or one for a cell that has only a figure.

    Args:
        cells: The ranked cells of a folder.
        labels: By model, its family and size where a study gives them.
        plans: By benchmark, an audit's.
        sizes_run: By benchmark, at how many numbers of items it was run, if at several.
    """
    lists: ColumnCache[list[Any]] = ColumnCache(lambda column: column.to_pylist())
    ours = [_rows(cell, _stored_columns(cell.file, lists)) for cell in cells if cell.file]
    stock = [_rows(cell, stock_columns(cell.stock, cell.items)) for cell in cells if cell.stock]
    _share_item_facts([*ours, *stock])
    logged = _logged_rows([cell for cell in cells if cell.log and not cell.file])
    parts = [*ours, *logged, *stock]
    for part in parts:
        part.shared |= labels.get(part.cell.model, {})
        if sizes_run:
            part.shared[SIZES_RUN] = sizes_run.get(part.cell.benchmark, 1)
    for part in ours:
        if plan := plans.get(part.cell.benchmark):
            # A cell's file has its items in their order.
            rungs = np.repeat(plan.rungs, np.diff(plan.rungs, prepend=0))
            part.columns[AUDIT_RUNG] = rungs[: len(part.columns["score"])].tolist()
            part.shared[AUDIT_PLAN] = plan.model_dump_json()
    names = ["model", "score", "benchmark"]
    names += (name for part in parts for name in (*part.columns, *part.shared))
    # What is shared gets its type from one row a cell, and is then repeated.
    shared = pd.DataFrame(
        [{"model": p.cell.model, "benchmark": p.cell.benchmark, **p.shared} for p in parts]
    )
    if any(cell.log or cell.lower_is_better or cell.metric for cell in cells):
        shared = shared.apply(_of_one_type)
    sizes = [len(part.columns["score"]) for part in parts]

    def column(name: str) -> Any:
        if name in shared:
            return np.repeat(shared[name].to_numpy(), sizes)
        values = (p.columns.get(name) or [None] * n for p, n in zip(parts, sizes, strict=True))
        array = np.fromiter(chain(*values), object, sum(sizes))
        return pd.Series(array, dtype=float if name in _NUMBERS else object)

    return pd.DataFrame({name: column(name) for name in dict.fromkeys(names)})


def logged_records(cell: Cell) -> Any:
    """An imported cell's records as an Arrow table, or None for a figure that came alone."""
    if not (cell.log_path and cell.figure.has_records):
        return None
    table = read_run(cell.log_path, None)[1]
    return table.filter(pc.field("result") == cell.place).drop_columns("result")


def _scale(cell: Cell) -> dict[str, Any]:
    """The columns that give the direction and the range that a cell's benchmark declares."""
    ends = zip((LOWEST_POSSIBLE, HIGHEST_POSSIBLE), cell.score_range or (), strict=False)
    if cell.file and cell.metric:  # A task's name must not be left to say which way is better.
        return {"metric": cell.metric, LOWER_IS_BETTER: cell.lower_is_better, **dict(ends)}
    return {**({LOWER_IS_BETTER: True} if cell.lower_is_better else {}), **dict(ends)}


def _rows(cell: Cell, columns: Columns) -> _CellRows:
    shared = {"aggregate": cell.aggregate, **cell.configuration, **_scale(cell)}
    ran_in = cell.declared and cell.declared.ran_in
    return _CellRows(cell, columns, shared | ({"ran_in": ran_in} if ran_in else {}))


def _stored_columns(file: CellFile, lists: ColumnCache[list[Any]]) -> Columns:
    further = ("guard", "explanation", *GRADING, "score", "candidates", "logprobs")
    stored = file.table([*_TEXT_COLUMNS, *further])
    columns: Columns = dict.fromkeys(_TEXT_COLUMNS, [None] * len(stored))
    columns |= {name: list(lists.get(stored, name)) for name in stored.column_names}
    if "expected" not in stored.column_names:
        columns["expected"] = list(map(expected_of_request, columns["answer"], columns["score"]))
    # Any further column would count as an axis, so log-probabilities stand in for the reply.
    pairs = zip(columns.pop("candidates"), columns.pop("logprobs"), strict=True)
    for row, (candidates, logprobs) in enumerate(pairs):
        if logprobs is not None:
            columns["reply"][row] = scored_reply(zip(candidates, logprobs, strict=True))
    return columns


def _share_item_facts(parts: Sequence[_CellRows]) -> None:
    """Gives stock tasks and the first release's cells what other cells say of the same items."""
    for alike in grouped(parts, lambda part: part.cell.benchmark).values():
        tables = [part.columns for part in alike]
        for name in ("category", "stratum", "guard", "expected"):
            lacking = [table for table in tables if None in table.get(name, [None])]
            known = {
                item: value
                for table in (tables if lacking else ())
                for item, value in zip(table["item"], table.get(name, ()), strict=False)
                # Any other answer's spelling depends on the cell, as a letter does on the order.
                if value and (name != "expected" or value in REQUEST_GUARDS)
            }
            for table in lacking if known else ():
                items = table["item"]
                had = zip(items, table.get(name, [None] * len(items)), strict=True)
                table[name] = [value or known.get(item) for item, value in had]


def _logged_rows(cells: Sequence[Cell]) -> Iterator[_CellRows]:
    """The imported cells' rows, with item ids that pair only what is the same item."""
    for alike in grouped(cells, lambda cell: cell.benchmark).values():
        parts = list(map(_logged_cell_rows, alike))
        recorded = [part for part in parts if part.cell.has_records]
        by_content = _ids_clash(recorded)
        harnesses = {part.cell.configuration["harness"] for part in recorded}
        for part in recorded:
            columns = part.columns
            content = pd.Series(columns.pop("content"), dtype=object)
            if by_content and content.notna().all():
                repeat = content.groupby(content).cumcount().astype(str)
                columns["item"] = (content + "-" + repeat).tolist()
            if len(harnesses) > 1:  # Each numbers the items in its own way.
                harness = part.cell.configuration["harness"]
                columns["item"] = [f"{harness}:{item}" for item in columns["item"]]
        _share_clusters([part.columns for part in recorded])
        yield from parts


def _share_clusters(tables: Sequence[Columns]) -> None:
    """Gives an item one cluster in all its cells, since an older import has none."""
    pairs = (pair for table in tables for pair in zip(table["item"], table["cluster"], strict=True))
    known = {item: cluster for item, cluster in pairs if cluster}
    for table in tables:
        table["cluster"] = list(map(known.get, table["item"]))
        if not known:
            del table["cluster"]


def _logged_cell_rows(cell: Cell) -> _CellRows:
    assert cell.log is not None
    shared: dict[str, Any] = {}
    if cell.has_records:
        stored = logged_records(cell).to_pydict()
        blank = [None] * len(stored["score"])
        columns = {name: stored.get(name, blank) for name in ("score", *TEXTS)}
    else:
        columns = {"score": [cell.score]}
        # A count would have any figure tested as if it were a mean.
        shared["n"] = float(cell.n) if cell.n is not None and cell.figure.is_mean else None
        shared |= cell.figure.rates
    shared |= {
        "aggregate": cell.log.own.aggregate if cell.log.own else "mean",
        **cell.configuration,
    }
    if cell.fitted:
        shared[FITTED_SETTINGS] = cell.fitted
    if cell.metric is not None:
        said = {name: getattr(cell, name) for name in ("metric", "lower_is_better", "best_at")}
        shared |= {name: value for name, value in said.items() if value is not None}
    return _CellRows(cell, columns, shared | _scale(cell))


def _ids_clash(recorded: Sequence[_CellRows]) -> bool:
    """Whether one id stands for two items, as when a dataset is shuffled and then numbered.

    Texts count only within a configuration, since another may reword an item.
    """
    seen: dict[object, dict[str, str]] = {}
    for part in recorded:
        scopes = {
            "content": configuration_key(part.cell),
            "cluster": part.cell.configuration["harness"],
        }
        for name, scope in scopes.items():
            known = seen.setdefault(scope, {})
            for item, value in zip(part.columns["item"], part.columns[name], strict=True):
                if value is not None and known.setdefault(item, value) != value:
                    return True
    return False


def _of_one_type(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """The column as text if it mixes numbers and text, which Parquet can't hold."""
    if column.isna().all():
        return pd.Series([None] * len(column), dtype=object)
    if pd.api.types.infer_dtype(column, skipna=True) in ("mixed", "mixed-integer"):
        column = column.map(str, na_action="ignore")
    return column.where(column.notna(), None) if column.dtype == object else column
