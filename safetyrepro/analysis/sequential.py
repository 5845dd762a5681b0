"""An audit's tests of one pair, which hold however its cells came to stop where they did.

Every cell is a prefix of one order of the items, cut at a rung. The plan gives each test at each
rung a share of alpha, so all their bounds hold at once, and the tightest counts.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from safetyrepro.analysis.cells import CellRecords
from safetyrepro.analysis.contrasts import ERROR_RATE, Contrasts, Evidence
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.grid import DIGITS, Grid, narrowed
from safetyrepro.tables.values import Flags, Floats, Indices

SIGNS = np.array([1, -1])
"""By side, what turns the first model's lead into that side's own."""


def audited_pair(grid: Grid, a: int, b: int) -> Grid:
    """Two models of an audit, on all the items that both have in each configuration."""
    models = grid.models[a], grid.models[b]
    cells = tuple(tuple(grid.whole[model, config] for config in grid.configs) for model in models)
    pair = replace(grid, models=models, cells=cells, unshared=())
    reached = iter([min(cell.rung for cell in rivals) for rivals in pair.rivals])

    def common(rivals: Sequence[CellRecords]) -> list[Flags]:
        rung = next(reached)
        return [records.rungs <= rung for records in rivals]

    cut = narrowed(pair, common)
    # Only if one has no score at all on the other's items, which the further tests then find.
    return cut if cut.configs == pair.configs else pair


@dataclass(frozen=True)
class Rung:
    """What the tests find at one rung. Bounds are lower ones, by side, on that side's own lead."""

    estimate: Floats
    error: Floats
    each: Floats
    band: Floats
    mean: Floats
    mean_estimate: float = 0.0
    mean_error: float = np.inf
    items: int = 0
    clusters: int = 0
    farthest: float = np.inf
    """How far from zero the farthest one-sided bound lies. Only the last rung has those."""


@dataclass(frozen=True)
class Suspects:
    """The configurations that most favoured one side at a rung, and how they have done since."""

    members: Indices
    named_at: int
    reach: int
    """These two are places among the rungs."""
    estimate: float
    """Their mean lead for that side on the later items, or 0 without any."""
    low: float


class RungTests:
    """The tests of a grid of two models. A side is 0 for the first, and 1 for the second.

    Attributes:
        reach: By configuration, the place among the rungs that both its cells have reached.
    """

    def __init__(self, pair: Grid, configs: int, pairs: int) -> None:
        """`configs` and `pairs` say how many divide an alpha, of which `pair` may be a part."""
        assert pair.plan
        self.pair, self.plan, self.configs, self.pairs = pair, pair.plan, configs, pairs
        self.span = pair.scale.span
        self.last = len(self.plan.rungs) - 1
        sizes = [min(cell.rung for cell in rivals) for rivals in pair.rivals]
        self.reach: Indices = np.searchsorted(self.plan.rungs, sizes)
        self._has = self.reach
        prompts = [config.without("decoding").without("scoring") for config in pair.configs]
        numbers = {prompt: number for number, prompt in enumerate(prompts)}
        self._prompts = np.array([numbers[prompt] for prompt in prompts])
        self._rungs: dict[int, Rung] = {}
        self._named: dict[int, Floats] = {}
        self._later: dict[tuple[int, int, int], tuple[float, float]] = {}

    def stopped_at(self, reach: Indices) -> "RungTests":
        """The tests as they would be with fewer items. No bound is worked out twice."""
        tests = copy(self)
        tests.reach = reach
        return tests

    @property
    def common(self) -> Rung:
        """The highest rung that every configuration has."""
        return self._at(int(self.reach.min()))

    @property
    def sizes(self) -> Indices:
        """By configuration, its rung's number of items."""
        return np.array(self.plan.rungs)[self.reach]

    @property
    def estimate(self) -> Floats:
        return self._by_rung("estimate")[self.reach, np.arange(len(self.reach))]

    @property
    def error(self) -> Floats:
        return self._by_rung("error")[self.reach, np.arange(len(self.reach))]

    def lows(self, test: str) -> Floats:
        """By side and configuration, the best bound so far of the test `each` or `band`."""
        reached = np.arange(self.reach.max() + 1)[:, None, None] <= self.reach
        best = np.where(reached, self._by_rung(test), -self.span).max(axis=0)
        # Later items can undo what an early rung seemed to show.
        lows: Floats = np.minimum(best, SIGNS[:, None] * self.estimate)
        return lows

    @property
    def mean_lows(self) -> Floats:
        """By side, the best bound so far on its mean lead."""
        best = np.max([self._at(at).mean for at in range(self.reach.min() + 1)], axis=0)
        lows: Floats = np.minimum(best, SIGNS * self.common.mean_estimate)
        return lows

    @property
    def unbounded(self) -> Flags:
        """By side and configuration, whether more items could yet show a loss past the guard."""
        return (self.lows("each") <= -self.plan.guard * self.span) & (self.reach < self.last)

    def suspects(self, side: int) -> Iterator[Suspects]:
        """Each group that has been named for a side."""
        for at, size in enumerate(self.plan.rungs[: min(self.reach.min() + 1, self.last)]):
            if size in self.plan.named_at and self._has_suspects:
                members = np.argsort(-SIGNS[side] * self._likely(at), kind="stable")
                members = members[: self.plan.group]
                reach = int(self.reach[members].min())
                later = [self._since(at, rung, side, members) for rung in range(at + 1, reach + 1)]
                estimate = later[-1][0] if later else 0.0
                low = max((low for _, low in later), default=-self.span)
                yield Suspects(members, at, reach, estimate, min(low, estimate))

    def winning(self, side: int) -> Indices | None:
        """The fewest configurations on whose mean a side is shown to win, if there are any."""
        if (alone := np.flatnonzero(self.lows("band")[side] > 0)).size:
            return alone[:1]
        groups = (group.members for group in self.suspects(side) if group.low > 0)
        return next(groups, np.arange(len(self.reach)) if self.mean_lows[side] > 0 else None)

    def tail(self, test: str, at: int, named_at: int = 0) -> float:
        """The alpha of `mean`, `each`, `band` or `suspects` at a rung."""
        plan = self.plan
        if test == "suspects":
            alpha = plan.suspects / len(plan.named_at) / sum(plan.shares[named_at + 1 :])
        elif test == "band":
            alpha = plan.band_alpha(self.configs)
        else:
            alpha = getattr(plan, test)
        return alpha * plan.shares[at] / self.pairs

    def smoothed(self, leads: Floats, sizes: Indices, variance: float) -> tuple[Floats, Floats]:
        """The likely true leads and their covariance, given the variance of a lead on one item."""
        smoother, codes = self.plan.smoother, self.pair.level_codes
        same, own = self._prompts[:, None] == self._prompts, np.eye(len(leads))
        prior = smoother.overall**2 + smoother.prompt**2 * same + smoother.own**2 * own
        prior = (prior + smoother.level**2 * sum(x[:, None] == x for x in codes)) * self.span**2
        related = np.maximum(np.where(same, smoother.same_prompt, smoother.other_prompt), own)
        noise = variance * related / np.maximum.outer(sizes, sizes)
        weights = np.linalg.solve(prior + noise, prior).T
        return weights @ leads, prior - weights @ prior

    @property
    def _has_suspects(self) -> bool:
        return self.configs >= 2 * self.plan.group and len(self.reach) > self.plan.group

    def _by_rung(self, name: str) -> Floats:
        return np.array([getattr(self._at(at), name) for at in range(self.reach.max() + 1)])

    def _at(self, at: int) -> Rung:
        if at not in self._rungs:
            self._rungs[at] = self._test(at)
        return self._rungs[at]

    def _test(self, at: int) -> Rung:
        size, count = self.plan.rungs[at], len(self.reach)
        grid = self.pair.part(configs=compress(self.pair.configs, self._has >= at))
        grid = narrowed(grid, lambda rivals: [records.rungs <= size for records in rivals])
        estimate, error = np.zeros((2, count))
        each, band = np.full((2, 2, count), -float(self.span))
        found = Rung(estimate, error, each, band, np.full(2, -float(self.span)))
        if not grid.configs:
            return found
        evidence, first, second = _evidence(grid)
        tested = set(grid.configs)
        columns = [config in tested for config in self.pair.configs]
        leads = evidence.differences(first, second)
        estimate[columns], error[columns] = np.round(leads.estimate, DIGITS), leads.standard_error
        each[:, columns] = self._lows(leads, self.tail("each", at))
        band[:, columns] = self._lows(leads, self.tail("band", at))
        if not all(columns):
            return found
        mean = evidence.mean_differences(first[None], second[None])
        one_sided = self._lows(leads, ERROR_RATE / self.pairs if at == self.last else 0)
        return replace(
            found,
            mean=self._lows(mean, self.tail("mean", at))[:, 0],
            mean_estimate=round(float(mean.estimate[0]), DIGITS),
            mean_error=float(mean.standard_error[0]),
            items=int(np.median(evidence.items)),
            clusters=round(np.median(evidence.clusters)),
            farthest=float(np.abs(one_sided).max()),
        )

    def _lows(self, leads: Contrasts, tail: float) -> Floats:
        if not tail:
            return np.full((2, len(leads.estimate)), -float(self.span))
        lows: Floats = np.round(SIGNS[:, None] * np.array(leads.interval(tail)), DIGITS)
        return lows

    def _likely(self, at: int) -> Floats:
        """The smoothed leads at a rung, rounded so that every machine ranks them alike."""
        if at not in self._named:
            sizes = np.full(len(self.reach), self.plan.rungs[at])
            variance = self.plan.smoother.item_variance * self.span**2
            leads = self.smoothed(self._at(at).estimate, sizes, variance)[0]
            self._named[at] = np.round(leads / self.span, 9)
        return self._named[at]

    def _since(self, named_at: int, at: int, side: int, members: Indices) -> tuple[float, float]:
        """Suspects' mean lead and its bound, on the clusters that had no part in naming them."""
        if (key := (named_at, at, side)) not in self._later:
            named, size = self.plan.rungs[named_at], self.plan.rungs[at]
            every = (cell.records for cell in self.pair.flat_cells if cell.records)
            seen = np.unique(np.concatenate([x.clusters[x.rungs <= named] for x in every]))
            grid = narrowed(
                self.pair.part(configs=[self.pair.configs[member] for member in members]),
                lambda rivals: [(x.rungs <= size) & ~np.isin(x.clusters, seen) for x in rivals],
            )
            lead, low = 0.0, -float(self.span)
            if len(grid.configs) == len(members):
                lead = float((grid.merits[side] - grid.merits[1 - side]).mean())
            # Only a bound above zero is of use, and a lead of two items has none.
            if lead * (size - named) > 2 * self.span:
                evidence, first, second = _evidence(grid)
                mean = evidence.mean_differences(first[None], second[None])
                low = float(self._lows(mean, self.tail("suspects", at, named_at))[side, 0])
            self._later[key] = lead, low
        return self._later[key]


def _evidence(pair: Grid) -> tuple[Evidence, Indices, Indices]:
    """The evidence, and the cells whose difference is the first model's lead."""
    first, second = pair.cell_numbers[:: pair.sign]
    return Sources.of(pair).kinds[0], first, second
