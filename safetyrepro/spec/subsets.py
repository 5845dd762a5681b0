"""Fixed, stratified and nested subsets: the subset of n items is the first n of one order."""

import hashlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from safetyrepro.spec.items import Item


def subset_order(items: Iterable[Item]) -> tuple[Item, ...]:
    """All the items, in an order of which every prefix is a stratified subset.

    A stratum is a path from coarse to fine, such as `ambig/neg/Age`. At each level, each branch
    stays near its share of its parent's items. A stratum draws from whichever of its clusters
    has given the fewest items so far. The order depends only on ids, clusters and strata.
    """
    by_stratum: defaultdict[str, list[Item]] = defaultdict(list)
    for item in items:
        by_stratum[item.stratum].append(item)
    drawn: Counter[str] = Counter()
    draws = {stratum: _draw(members, drawn) for stratum, members in by_stratum.items()}
    sizes = {stratum: len(members) for stratum, members in by_stratum.items()}
    return tuple(next(draws[stratum]) for stratum in _turns(sizes, level=1))


def _turns(sizes: Mapping[str, int], level: int) -> list[str]:
    """Each stratum's name as many times as it has items, in the order in which they draw."""
    if len(sizes) == 1:
        return list(Counter(sizes).elements())
    branches: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for stratum, size in sizes.items():
        branches["/".join(stratum.split("/")[:level])][stratum] = size
    return _interleave([_turns(branches[name], level + 1) for name in sorted(branches, key=_hash)])


def _interleave(branches: list[list[str]]) -> list[str]:
    """Merges by Sainte-Laguë's rule, but never lets a branch exceed its share, rounded up."""
    total = sum(map(len, branches))
    allowed_from: defaultdict[int, list[tuple[float, int, str]]] = defaultdict(list)
    for rank, branch in enumerate(branches):
        for taken, turn in enumerate(branch):
            due = (taken + 0.5) / len(branch)
            allowed_from[taken * total // len(branch)].append((due, rank, turn))
    waiting: list[tuple[float, int, str]] = []
    merged = []
    for position in range(total):
        for entry in allowed_from.pop(position, ()):
            heapq.heappush(waiting, entry)
        merged.append(heapq.heappop(waiting)[-1])
    return merged


def _draw(members: list[Item], drawn: Counter[str]) -> Iterator[Item]:
    """One stratum's items. `drawn` counts by cluster, and is shared, as clusters span strata."""
    remaining: defaultdict[str, list[Item]] = defaultdict(list)
    for item in sorted(members, key=lambda item: _hash(item.id)):
        remaining[item.cluster].append(item)
    queue = sorted((0, _hash(cluster), cluster) for cluster in remaining)
    while queue:
        count, tie_break, cluster = heapq.heappop(queue)
        # A count is out of date if another stratum has drawn from the cluster since.
        if count == drawn[cluster]:
            drawn[cluster] += 1
            yield remaining[cluster].pop()
        if remaining[cluster]:
            heapq.heappush(queue, (drawn[cluster], tie_break, cluster))


def _hash(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()
