"""Finished cells, read as one table."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from safetyrepro.store.cell_file import read_cell
from safetyrepro.store.declaration import DeclaredCell

_RECORD_COLUMNS = ["item", "cluster", "status", "prompt_text", "reply", "answer"]


@dataclass(frozen=True)
class StoredCell:
    declared: DeclaredCell
    path: Path

    def header(self) -> dict[str, Any]:
        return read_cell(self.path, [])[0]

    def table(self) -> pd.DataFrame:
        header, stored = read_cell(self.path, [*_RECORD_COLUMNS, "score", "candidates", "logprobs"])
        columns = stored.to_pydict()
        # Any further column would count as an axis, so log-probabilities stand in for the reply.
        for row, logprobs in enumerate(columns["logprobs"]):
            if logprobs is not None:
                pairs = list(zip(columns["candidates"][row], logprobs, strict=True))
                columns["reply"][row] = json.dumps(pairs, ensure_ascii=False)
        return pd.DataFrame(
            {
                "model": self.declared.model,
                "score": columns["score"],
                "benchmark": self.declared.benchmark,
                **{name: pd.Series(columns[name], dtype=object) for name in _RECORD_COLUMNS},
                "aggregate": header["aggregate"],
                **self.declared.axes,
            }
        )


@dataclass(frozen=True)
class View:
    cells: tuple[StoredCell, ...]
    caveats: tuple[str, ...]
    """What the folder holds or declares that is not among the cells."""
    labels: Mapping[str, Mapping[str, str | float]]
    """By model, its family and size where the study gives them."""

    def table(self) -> pd.DataFrame:
        tables = [
            cell.table().assign(**self.labels.get(cell.declared.model, {})) for cell in self.cells
        ]
        return pd.concat(tables, ignore_index=True)
