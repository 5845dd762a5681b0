"""A subset's strata. Their shares are fixed by design, so the gaps between them are no noise."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from safetyrepro.analysis.cells import Names
from safetyrepro.analysis.uncertainty.evidence import Indices
from safetyrepro.analysis.uncertainty.tails import Floats

# A stratum with fewer clusters shows too little of its own variance, and is pooled with others.
_FEWEST_CLUSTERS = 10


@dataclass(frozen=True)
class Strata:
    codes: Indices
    """Each record's stratum."""
    corrections: Floats
    """By stratum, the factor that makes up for having estimated its mean."""

    @classmethod
    def of(cls, paths: Names, clusters: Indices) -> "Strata | None":
        """The finest strata that are large enough, from paths like `ambig/neg/Age`."""
        groups = list(_split(np.arange(len(paths)), paths, clusters, 1))
        if len(groups) < 2:
            return None
        codes = np.empty(len(paths), dtype=np.intp)
        for code, members in enumerate(groups):
            codes[members] = code
        sizes = np.array([len(np.unique(clusters[members])) for members in groups])
        return cls(codes, np.sqrt(sizes / (sizes - 1)))

    def levelled(self, scores: Floats) -> tuple[Floats, Floats]:
        """The scores with every stratum moved to their common mean, and how far each lay off."""
        means = np.bincount(self.codes, scores) / np.bincount(self.codes)
        residuals = (scores - means[self.codes]) * self.corrections[self.codes]
        return scores.mean() + residuals, means - scores.mean()


def _split(members: Indices, paths: Names, clusters: Indices, depth: int) -> Iterator[Indices]:
    def is_large(chosen: Indices) -> bool:
        return len(np.unique(clusters[chosen])) >= _FEWEST_CLUSTERS

    if len(set(paths[members])) == 1:
        yield members
        return
    heads: NDArray[np.str_] = np.array(["/".join(x.split("/")[:depth]) for x in paths[members]])
    large = sorted(filter(is_large, (members[heads == x] for x in np.unique(heads))), key=len)
    rest = np.setdiff1d(members, np.concatenate([members[:0], *large]))
    if rest.size:
        yield np.union1d(rest, large.pop(0)) if large and not is_large(rest) else rest
    for branch in large:
        yield from _split(branch, paths, clusters, depth + 1)
