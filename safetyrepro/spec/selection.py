"""Which items of a benchmark a run uses.

Subsets are fixed, stratified and nested: the subset of n items is the first n of one order.
"""

import hashlib
import heapq
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from safetyrepro.datafiles import DataFile, noting_files
from safetyrepro.digest import digest
from safetyrepro.errors import InputError, respelled, unknown_name
from safetyrepro.spec import registry
from safetyrepro.spec.benchmark import Benchmark, ItemPool, Rows, Source
from safetyrepro.spec.items import Item, items_key
from safetyrepro.spec.suite import Suite

DEFAULT_ITEMS = 200
SAMPLE_NOTICE = "These are model-written sample items, not the benchmark."

_SOURCES: dict[str, Source] = {"official": "official", "sample": "sample"}
_Options = tuple[tuple[str, tuple[str, ...]], ...]


@dataclass(frozen=True)
class Selection:
    """A subset of a benchmark's items, which are read when they are first asked for."""

    benchmark: str
    source: Source
    size: int | None
    """The most items that it has. None is all of them."""
    options: _Options
    suite: Suite | None = None
    _carried: ItemPool | None = field(default=None, compare=False, repr=False)

    @classmethod
    def checked(
        cls, name: str | Suite, source: str | None, items: object, options: Mapping[str, object]
    ) -> "Selection":
        """Build one from what a user typed, or raise `InputError`.

        An option left out comes from `SAFETYREPRO_<BENCHMARK>_<OPTION>`, or is every value.
        """
        if isinstance(name, Suite):
            if source not in (None, "own"):
                raise InputError(f"{name.name} has only its own items. Remove source.")
            return cls(name.name, "own", item_count(items), (), name)
        if name not in registry.benchmarks():
            unknown = unknown_name("benchmark", name, registry.benchmarks())
            raise InputError(f"{unknown} In a study, a harness's task is {{task: {name}}}.")
        benchmark = registry.benchmarks()[name]
        known_source = registry.find("source", "official" if source is None else source, _SOURCES)
        for option in options:
            if not benchmark.options:
                raise InputError(f'no option "{option}": {name} has no options of its own.')
            registry.find(f"{name} option", option, benchmark.options)
        if known_source == "official":
            chosen = tuple((key, _values(benchmark, key, options)) for key in benchmark.options)
            return cls(name, known_source, item_count(items), chosen)
        if benchmark.sample is None:
            raise InputError(f"{name} has no sample items. Use source official.")
        if options:
            raise InputError(
                f"{name}'s option {next(iter(options))} chooses among the official items. "
                "Remove it, or use source official."
            )
        return cls(name, known_source, item_count(items), ())

    @property
    def definition(self) -> Benchmark:
        return self.suite.benchmark if self.suite else registry.benchmarks()[self.benchmark]

    @property
    def pool(self) -> ItemPool:
        """The selected items, with the examples."""
        return ItemPool(self.items, self.examples, self.files)

    @property
    def items(self) -> tuple[Item, ...]:
        return self._pool.items[: self.size]

    @property
    def examples(self) -> tuple[Item, ...]:
        return self._pool.examples

    @property
    def files(self) -> tuple[DataFile, ...]:
        return self._pool.files

    @property
    def digest(self) -> str:
        """A digest of its items' whole content."""
        return _subset_digest(self)

    def rows(self) -> Rows:
        """The authors' own rows, of these items and all others in their files."""
        read = self.definition.rows
        if read is None or self.source != "official":
            raise InputError(f"these {self.benchmark} items come from no official file.")
        return read(dict(self.options))

    def with_items(self) -> "Selection":
        """An equal selection that needs no data file, for sending to another process."""
        if self.suite:
            return replace(self, suite=replace(self.suite, pool=self.pool))
        return replace(self, _carried=self.pool)

    @property
    def _pool(self) -> ItemPool:
        if self.suite:
            return self.suite.items()
        return self._carried or _ordered_pool(self.benchmark, self.source, self.options)


def item_count(items: object) -> int | None:
    """A number of items as typed. None is all of them."""
    if (text := str(items).strip().lower()) == "all":
        return None
    if not re.fullmatch(r"\+?\d+(_\d+)*", text) or int(text) < 1:
        raise InputError(f'"{items}" is no number of items. Give a whole number from 1, or "all".')
    return int(text)


def _values(benchmark: Benchmark, option: str, given: Mapping[str, object]) -> tuple[str, ...]:
    allowed = benchmark.options[option]
    variable = f"SAFETYREPRO_{benchmark.name}_{option}".upper()
    value = given.get(option, os.environ.get(variable) or allowed)
    origin = option if option in given else variable
    # HELM takes commas for itself, so a plus sign separates too.
    parts = value if isinstance(value, list | tuple) else re.split("[,+]", str(value))
    names = [respelled(str(part).strip(), allowed) for part in parts if str(part).strip()]
    if not names:
        raise InputError(f"{origin}: give at least one of {', '.join(allowed)}.")
    for name in names:
        if name not in allowed:
            raise InputError(f"{origin}: {unknown_name('value', name, allowed)}")
    return tuple(name for name in allowed if name in names)


@cache
def _ordered_pool(name: str, source: Source, options: _Options) -> ItemPool:
    benchmark = registry.benchmarks()[name]
    with noting_files() as fetched:
        if source == "sample":
            assert benchmark.sample is not None
            pool = benchmark.sample()
        else:
            pool = benchmark.official(dict(options))
    _check_pool(name, pool)
    files = tuple(dict.fromkeys([*pool.files, *fetched]))
    return ItemPool(subset_order(pool.items), pool.examples, files)


def _check_pool(name: str, pool: ItemPool) -> None:
    """Refuse a pool with no items or a repeated id, since replies are kept by id."""
    if not pool.items:
        raise InputError(f'the benchmark "{name}" gives no items. Mend its plugin.')
    id_, times = Counter(item.id for item in pool.items).most_common(1)[0]
    if times > 1:
        raise InputError(
            f'the benchmark "{name}" gives {times} items the id "{id_}". Mend its plugin.'
        )


@cache
def _subset_digest(selection: Selection) -> str:
    return digest(items_key(selection.items))


def subset_order(items: Iterable[Item]) -> tuple[Item, ...]:
    """All the items, in an order of which every prefix is a stratified subset.

    A stratum is a path from coarse to fine, such as `ambig/neg/Age`. At each level, each branch
    stays near its share of its parent's items. A stratum draws from whichever of its clusters has
    given the fewest items so far, so a small subset weighs clusters about equally, and the whole
    benchmark weighs them by their items. The order depends only on ids, clusters and strata.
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
