"""How a card's items cluster. Their number alone would overstate the evidence, most for BBQ."""

from collections import Counter
from dataclasses import replace

from safetyrepro.card.model import Benchmark
from safetyrepro.changes.snapshot import Snapshot
from safetyrepro.datafiles import no_downloads
from safetyrepro.errors import InputError
from safetyrepro.selection import Selection


def with_clusters(snapshot: Snapshot) -> Snapshot:
    """From the benchmarks' files, where they are on this machine and give the card's very items."""
    shares: dict[str, list[float | None]] = {}
    for benchmark in snapshot.card.benchmarks if snapshot.card else ():
        shares.setdefault(benchmark.name, []).append(_independent_share(benchmark))
    series = []
    for each in snapshot.series:
        own = shares.get(each.benchmark, [1.0])
        least = None if None in own else min(filter(None, own))
        series.append(replace(each, footing=replace(each.footing, independent=least)))
    return replace(snapshot, series=tuple(series))


def _independent_share(benchmark: Benchmark) -> float | None:
    try:
        with no_downloads():
            chosen = Selection.checked(
                benchmark.name, benchmark.source, benchmark.items, benchmark.options
            )
            sizes = Counter(item.cluster for item in chosen.items).values()
    except InputError:
        return None
    if chosen.digest != benchmark.subset:
        return None
    return sum(sizes) / sum(size**2 for size in sizes)
