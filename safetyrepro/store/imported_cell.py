"""An imported result, under the model, benchmark and axes that it has in its folder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from safetyrepro.interfaces.log_format import Setting
from safetyrepro.store.imported import ImportedRun, Result, read_run

_TEXTS = ["item", "status", "prompt_text", "reply", "answer", "content"]


@dataclass(frozen=True)
class ImportedCell:
    path: Path
    run: ImportedRun
    place: int
    """Among the run's results."""
    model: str
    benchmark: str
    axes: Mapping[str, Setting | None] = field(default_factory=dict)
    left_out: str | None = None
    """Why it is in no ranking."""

    @property
    def result(self) -> Result:
        return self.run.results[self.place]

    def table(self) -> pd.DataFrame:
        """Its records, with each one's `content`, or else one row for the whole cell."""
        result, own = self.result, self.run.own
        if result.has_records:
            records = read_run(self.path, None)[1].to_pandas()
            rows: pd.DataFrame = records.loc[records["result"] == self.place, ["score", *_TEXTS]]
        else:
            # A count would have any figure tested as if it were a mean.
            n = result.items if result.is_mean else None
            rows = pd.DataFrame({"score": [result.score], "n": pd.Series([n], dtype=float)})
        rows = rows.assign(aggregate=own.aggregate if own else "mean", **self.axes)
        rows.insert(0, "model", self.model)
        rows.insert(2, "benchmark", self.benchmark)
        if result.best_at is not None:
            return rows.assign(best_at=result.best_at)
        return rows.assign(lower_is_better=True) if result.lower_is_better else rows
