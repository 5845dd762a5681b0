"""Which configurations of a pair an audit gives more items next.

No verdict's validity rests on anything here. It only decides what a verdict costs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from scipy.special import ndtr, ndtri

from safetyrepro.analysis.sequential import SIGNS, RungTests
from safetyrepro.tables.configuration import Configuration
from safetyrepro.tables.values import Flags, Floats, Indices

NextRungs = dict[Configuration, int]
"""For each configuration that is to get more items, its next rung's number of them."""

# The least chance of passing by the last rung that makes a witness worth its items, and that
# makes it worth trying for a win in every configuration.
_WITNESS_CHANCE, _SAFER_CHANCE = 0.2, 0.02
# From so many items, a mean lead that has less than this chance to pass ends the search.
_FUTILE_FROM, _FUTILE_CHANCE = 150, 0.1
_LEAST_VARIANCE = 0.02


@dataclass(frozen=True)
class Scheduler:
    """Chooses the next rungs of an open pair.

    Attributes:
        parts: By side, the tests of each part of the evidence that its claims must hold on.
        guards: Those of each guard measure that can block a lead.
        shown: By side, whether it is shown to win somewhere.
        blocked: By side, whether a guard measure has blocked its lead.
        margin: The margin of equivalence.
    """

    parts: Sequence[Sequence[RungTests]]
    guards: Sequence[RungTests]
    shown: Sequence[bool]
    blocked: Sequence[bool]
    margin: float | None

    def wanted(self) -> NextRungs:
        """The rungs to run next. It is empty once more items would settle no more."""
        steps = self._for_a_reversal() or self._for_a_lead()
        wanted: NextRungs = {}
        for tests, members, at in steps:
            for member, place in zip(members, np.broadcast_to(at, len(members)), strict=True):
                if tests.reach[member] < (place := min(place, tests.last)):
                    config = tests.pair.configs[member]
                    wanted[config] = max(wanted.get(config, 0), tests.plan.rungs[place])
        return wanted

    @cached_property
    def _forecasts(self) -> dict[RungTests, "_Forecast"]:
        return {tests: _Forecast(tests) for tests in dict.fromkeys(chain(*self.parts))}

    def _for_a_reversal(self) -> list["_Step"]:
        """A likely witness for each side that lacks one, or nothing if any has none."""
        steps = []
        for side in (side for side in (0, 1) if not self.shown[side]):
            lacking = [self._forecasts[x] for x in self.parts[side] if x.winning(side) is None]
            found = [step for forecast in lacking if (step := forecast.best_witness(side))]
            if not lacking or len(found) < len(lacking):
                return []
            steps += found
        return steps

    def _for_a_lead(self) -> list["_Step"]:
        side = int(self.parts[0][0].common.mean_estimate < 0)
        parts, forecasts = self.parts[side], [self._forecasts[tests] for tests in self.parts[side]]
        if any(tests.mean_lows[1 - side] > 0 for tests in parts):
            return []
        if open_ := [forecast for forecast in forecasts if forecast.tests.mean_lows[side] <= 0]:
            if not any(self.shown) and any(forecast.is_futile(self.margin) for forecast in open_):
                return []
            return [_lowest(forecast.tests) for forecast in open_]
        if self.blocked[side] or any(tests.winning(1 - side) is not None for tests in parts):
            return []
        for_safer = all(forecast.chance_of_safer(side) >= _SAFER_CHANCE for forecast in forecasts)
        steps = [_lowest(tests) for tests in self.guards if not is_cleared(tests)[side]]
        for tests in parts:
            short = tests.unbounded[side] | (for_safer & (tests.lows("each")[side] <= 0))
            steps.append((tests, np.flatnonzero(short), tests.reach[short] + 1))
        return steps


def is_cleared(guard: RungTests) -> Flags:
    """By side, whether a guard measure has had enough items to rule out a large loss on it."""
    has_ended = bool(guard.reach.min() == guard.last)
    return (guard.mean_lows > -guard.plan.guard * guard.span) | has_ended


_Step = tuple[RungTests, Indices, Indices | int]
"""Some configurations, and the place among the rungs to which each is to be raised."""


def _lowest(tests: RungTests) -> _Step:
    return tests, np.arange(len(tests.reach)), int(tests.reach.min()) + 1


class _Forecast:
    """How one part's tests are likely to come out by the last rung."""

    def __init__(self, tests: RungTests) -> None:
        self.tests, self._sizes, self._leads = tests, tests.sizes, tests.estimate
        self._most = tests.plan.rungs[-1]
        variance = float((tests.error**2 * self._sizes).mean())
        self._variance = max(variance, _LEAST_VARIANCE * tests.span**2)

    def best_witness(self, side: int) -> _Step | None:
        """The configuration or the suspects that a win would cost least to show on."""
        found = [witness for witness in self._witnesses(side) if witness[0] >= _WITNESS_CHANCE]
        return max(found, key=lambda x: x[0] / x[1])[2] if found else None

    def chance_of_safer(self, side: int) -> float:
        tests, open_ = self.tests, self.tests.lows("each")[side] <= 0
        chances = self._chances_alone(side, tests.tail("each", tests.last))
        return float(np.prod(chances[open_]))

    def is_futile(self, margin: float | None) -> bool:
        """Whether neither a lead nor a draw is likely to be shown."""
        tests, size = self.tests, int(self._sizes.min())
        if size < _FUTILE_FROM:
            return False
        lead, doubt = abs(tests.common.mean_estimate), tests.common.mean_error**2
        variance = max(doubt * size, (1e-6 * tests.span) ** 2)
        tail = tests.tail("mean", tests.last)
        if _chance(lead, size, self._most, lead, doubt, variance, tail) > _FUTILE_CHANCE:
            return False
        width = 2 * tests.error * np.sqrt(self._sizes / self._most)
        return margin is None or bool((np.abs(self._leads) + width).max() >= margin)

    @cached_property
    def _likely(self) -> tuple[Floats, Floats]:
        return self.tests.smoothed(self._leads, self._sizes, self._variance)

    def _witnesses(self, side: int) -> Iterator[tuple[float, float, _Step]]:
        """The possible witnesses, each with its chance to pass, and its likely cost in items."""
        tests, (leads, covariance) = self.tests, self._likely
        tail = tests.tail("band", tests.last)
        chances = self._chances_alone(side, tail)
        best = int(np.argmax(np.round(chances, 9) + 1e-6 * SIGNS[side] * leads / tests.span))
        cost = self._cost(SIGNS[side] * leads[best], self._variance, tail, self._sizes[best])
        yield chances[best], cost, (tests, np.array([best]), int(tests.reach[best]) + 2)
        for group in (group for group in tests.suspects(side) if group.reach < tests.last):
            members, named = group.members, tests.plan.rungs[group.named_at]
            had, most = tests.plan.rungs[group.reach] - named, self._most - named
            lead, doubt = SIGNS[side] * leads[members].mean(), covariance[members][:, members]
            related = tests.plan.smoother.same_prompt
            variance = self._variance * (related + (1 - related) / len(members))
            tail = tests.tail("suspects", tests.last, group.named_at)
            chance = _chance(group.estimate, had, most, lead, doubt.mean(), variance, tail)
            cost = len(members) * self._cost(lead, variance, tail, had)
            yield float(chance), cost, (tests, members, group.reach + 2)

    def _chances_alone(self, side: int, tail: float) -> Floats:
        seen, (leads, covariance) = SIGNS[side] * self._leads, self._likely
        likely, doubts = SIGNS[side] * leads, covariance.diagonal()
        chances = _chance(seen, self._sizes, self._most, likely, doubts, self._variance, tail)
        return np.where(self._sizes < self._most, chances, 0)

    def _cost(self, lead: float, variance: float, tail: float, had: int) -> float:
        needed = variance * (ndtri(tail) / max(lead, 1e-9 * self.tests.span)) ** 2
        return float(np.clip(needed - had, self._most / 8, self._most))


def _chance(
    seen: Floats | float,
    had: Indices | int,
    most: int,
    likely: Floats | float,
    doubt: Floats | float,
    variance: float,
    tail: float,
) -> Floats:
    """The chance of passing on `most` items, if the lead on those to come is about `likely`."""
    left = np.maximum(most - had, 1)
    needed = -ndtri(tail) * np.sqrt(variance * most)
    chances: Floats = ndtr(
        (had * seen + left * likely - needed) / np.sqrt(left * variance + left**2 * doubt)
    )
    return chances
