"""A pair of models, seen from one of the two."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from safetyrepro.analysis.results import Bounds, Interval, Pair, Witness, Witnesses

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Facing:
    pair: Pair
    turned: bool = False
    """Whether it is seen from `b`."""

    @classmethod
    def of(cls, pair: Pair) -> "Facing":
        """From the model that is ahead on average, as the report shows every pair."""
        return cls(pair, pair.mean_lead < 0)

    @property
    def first(self) -> str:
        return self.pair.b if self.turned else self.pair.a

    @property
    def second(self) -> str:
        return self.pair.a if self.turned else self.pair.b

    @property
    def wins(self) -> int:
        return self.pair.n_minus if self.turned else self.pair.n_plus

    @property
    def losses(self) -> int:
        return self.pair.n_plus if self.turned else self.pair.n_minus

    @property
    def mean_lead(self) -> float:
        return 0.0 - self.pair.mean_lead if self.turned else self.pair.mean_lead

    @property
    def mean_interval(self) -> Interval | None:
        if self.pair.test is None:
            return None
        own = self.pair.test.mean_lead
        return Interval.of(-own.high, -own.low) if self.turned else own

    @property
    def leads(self) -> Values:
        leads = np.array(self.pair.leads, dtype=np.float64)
        return 0.0 - leads if self.turned else leads

    @property
    def band(self) -> tuple[Values, Values] | None:
        return self.bounds(self.pair.test.band) if self.pair.test else None

    def bounds(self, own: Bounds) -> tuple[Values, Values]:
        low, high = np.array(own.low), np.array(own.high)
        return (-high, -low) if self.turned else (low, high)

    @property
    def order(self) -> list[int]:
        """The configurations' places, from the worst lead to the best."""
        return [int(at) for at in np.argsort(self.leads, kind="stable")]

    @property
    def witnesses(self) -> Witnesses | None:
        """Those beyond noise, if there are any. In them, `a` is the first model."""
        found = (self.pair.test and self.pair.test.witnesses) or self.pair.witnesses
        if found is None or not self.turned:
            return found
        up, down = (Witness(w.config, w.score_b, w.score_a) for w in (found.b_above, found.a_above))
        return Witnesses(up, down, found.differing_axes)
