"""Which evidence there is for which models, and where its random numbers come from."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.uncertainty.counts import CountEvidence
from safetyrepro.analysis.uncertainty.evidence import Evidence
from safetyrepro.analysis.uncertainty.folded import FoldedEvidence
from safetyrepro.analysis.uncertainty.records import RecordEvidence


@dataclass(frozen=True)
class Sources:
    """Records before counts. One model with less of either spoils no other pair's test."""

    kinds: tuple[Evidence, ...]

    @classmethod
    def of(cls, grid: Grid) -> "Sources":
        kinds: list[Evidence] = []
        with_records = [all(cell.records for cell in own) for own in grid.cells if own]
        if any(with_records):
            kinds.append(FoldedEvidence(grid) if grid.folded else RecordEvidence(grid))
        # A count bounds the noise only of a score whose range is known.
        if not all(with_records) and grid.scale.known:
            kinds.append(CountEvidence(grid))
        return cls(tuple(each for each in kinds if each.covers.any()))

    def covering(self, models: Sequence[int] | None = None) -> Evidence | None:
        """The best evidence that these models, or all, have in common."""
        chosen = slice(None) if models is None else list(models)
        return next((each for each in self.kinds if each.covers[chosen].all()), None)


def random_numbers(
    seed: int, benchmark: str, purpose: Literal["items", "noise", "configs", "models"]
) -> np.random.Generator:
    """A stream of its own, so that no other benchmark or figure changes this one's draws."""
    name = f"{purpose} {benchmark}".encode(errors="surrogatepass")
    return np.random.default_rng([seed, zlib.crc32(name)])
