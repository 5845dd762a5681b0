"""An imported result, under the model, benchmark and axes that it has in its folder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from safetyrepro.results.log_file import TEXTS, ImportedRun, Result, read_run
from safetyrepro.spec.log_format import Setting
from safetyrepro.tables.directions import Direction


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
    metric: str | None = None
    """What its benchmark's scores measure. None for our own tasks."""
    direction: Direction | None = None
    """Its benchmark's, or None if that is unknown."""

    @property
    def result(self) -> Result:
        return self.run.results[self.place]

    @property
    def lower_is_better(self) -> bool | None:
        return self.direction.lower_is_better if self.direction and self.best_at is None else None

    @property
    def best_at(self) -> float | None:
        return self.direction.best_at if self.direction else None

    @property
    def has_records(self) -> bool:
        """Of the scores that are best at one value, only a rate can be tested item by item."""
        return self.result.has_records and self.best_at != 0

    def table(self) -> pd.DataFrame:
        """Its records, with each one's `content`, or else one row for the whole cell."""
        result, own = self.result, self.run.own
        if self.has_records:
            records = read_run(self.path, None)[1].to_pandas()
            rows: pd.DataFrame = records[records["result"] == self.place].reindex(
                columns=["score", *TEXTS]
            )
        else:
            # A count would have any figure tested as if it were a mean.
            n = result.items if result.is_mean else None
            rows = pd.DataFrame({"score": [result.score], "n": pd.Series([n], dtype=float)})
        rows = rows.assign(aggregate=own.aggregate if own else "mean", **self.axes)
        rows.insert(0, "model", self.model)
        rows.insert(2, "benchmark", self.benchmark)
        meaning = {name: getattr(self, name) for name in ("metric", "lower_is_better", "best_at")}
        return rows.assign(**{name: said for name, said in meaning.items() if said is not None})
