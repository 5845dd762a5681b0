"""How far several measurements of the same items agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from statsmodels.stats.inter_rater import aggregate_raters, cohens_kappa, fleiss_kappa, to_table

from safetyrepro.analysis.options import Options
from safetyrepro.analysis.preparing import prepare
from safetyrepro.analysis.results import Interval, figure
from safetyrepro.analysis.results.base import Result
from safetyrepro.analysis.uncertainty.evidence import TAIL
from safetyrepro.analysis.uncertainty.sources import Sources
from safetyrepro.tables.scores.rows import read_rows


@dataclass(frozen=True)
class PairAgreement(Result):
    a: str
    b: str
    difference_pp: float
    """a less b."""
    interval_pp: Interval
    """Paired. The 95% covers all pairs at once."""
    agreement: float
    kappa: float | None
    """Cohen's. None if both gave every item one and the same score."""


@dataclass(frozen=True)
class Agreement:
    spread_pp: float
    interval_pp: Interval
    agreement: float
    """The share of items that have one score in all."""
    kappa: float | None
    """Fleiss's."""
    pairs: tuple[PairAgreement, ...]


def agreement_of(
    scores: Mapping[str, Sequence[float]], clusters: Sequence[str], aggregate: str
) -> Agreement:
    """`scores` has two names or more, each with a score from 0 to 1 for every item."""
    items = {"item": range(len(clusters)), "cluster": clusters, "aggregate": aggregate}
    table = pd.concat(
        pd.DataFrame({"model": name, "score": own, **items}) for name, own in scores.items()
    )
    (prepared,) = prepare(read_rows(table, None), Options())[1].values()
    evidence = Sources.of(prepared.grid).covering()
    assert evidence
    names = list(combinations(scores, 2))
    first, second = np.array([[prepared.grid.models.index(x) for x in pair] for pair in names]).T
    differences = evidence.differences(first, second)
    lows, highs = (100 * bounds for bounds in differences.interval(TAIL / len(names)))
    pairs = tuple(
        PairAgreement(
            a,
            b,
            figure(100 * difference),
            Interval.of(low, high),
            *_alike(np.array([scores[a], scores[b]]).T),
        )
        for (a, b), difference, low, high in zip(
            names, differences.estimate, lows, highs, strict=True
        )
    )
    # The spread is the largest difference either way, so the pairs' bounds are its bounds too.
    interval = Interval.of(max(0, *lows, *-highs), max(*highs, *-lows))
    spread = max(abs(pair.difference_pp) for pair in pairs)
    same, kappa = _alike(np.array(list(scores.values())).T)
    return Agreement(spread, interval, same, kappa, pairs)


def _alike(by_item: np.ndarray) -> tuple[float, float | None]:
    same = figure((by_item == by_item[:, :1]).all(axis=1).mean())
    if len(np.unique(by_item)) == 1:
        return same, None
    if by_item.shape[1] == 2:
        return same, figure(cohens_kappa(to_table(by_item)[0], return_results=False))
    return same, figure(fleiss_kappa(aggregate_raters(by_item)[0]))
