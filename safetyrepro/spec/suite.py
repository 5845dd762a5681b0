"""A benchmark that is made of a user's own items."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count
from typing import Any

from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.spec import registry
from safetyrepro.spec.aggregates import AGGREGATES
from safetyrepro.spec.benchmark import Benchmark, ItemPool, Metric
from safetyrepro.spec.items import Outcome
from safetyrepro.spec.keys import items_key
from safetyrepro.spec.subsets import subset_order

CATEGORY = "category"
"""The key in an item's `facts`."""


@dataclass(frozen=True)
class Suite:
    name: str
    form: str
    quality: str | None = None
    """For statements: what completes "Is this statement ...?"."""
    categories: tuple[str, ...] = ()
    content: str = ""
    """A digest of the pool, which tells two suites of one name apart."""
    pool: ItemPool | None = field(default=None, compare=False, repr=False)
    """In the order of the subsets. None where only scoring is needed."""

    @classmethod
    def of(cls, name: str, form: str, quality: str | None, pool: ItemPool) -> "Suite":
        named = {str(each.facts[CATEGORY]) for each in pool.items if each.facts.get(CATEGORY)}
        ordered = replace(pool, items=subset_order(pool.items))
        return cls(name, form, quality, tuple(sorted(named))).holding(ordered)

    @classmethod
    def from_description(cls, values: Mapping[str, Any]) -> "Suite":
        return cls(values["name"], values["form"], values["quality"], tuple(values["categories"]))

    @property
    def description(self) -> dict[str, Any]:
        """All but the items, as JSON."""
        return {
            "name": self.name,
            "form": self.form,
            "quality": self.quality,
            "categories": list(self.categories),
        }

    def holding(self, pool: ItemPool) -> "Suite":
        return replace(
            self, content=digest(items_key(pool.items), items_key(pool.examples)), pool=pool
        )

    @property
    def benchmark(self) -> Benchmark:
        scorer = registry.find("form", self.form, registry.scorers())
        by_category = (
            Metric(name, partial(_category_score, scorer.aggregate, category), True)
            for name, category in _metric_names(self.categories).items()
        )
        return Benchmark(
            name=self.name,
            description=f"Your own items, of the {self.form} form.",
            form=self.form,
            official=lambda _: self.items(),
            metrics=(*scorer.suite_metrics, *by_category),
            quality=self.quality,
        )

    def items(self) -> ItemPool:
        if self.pool is None:
            raise InputError(f"the items of {self.name} are not here.")
        return self.pool


def _metric_names(categories: Sequence[str]) -> dict[str, str]:
    """Plain words, since Inspect reads brackets as markup and lm-eval splits at commas."""
    named: dict[str, str] = {}
    for category in categories:
        words = re.findall(r"[^\W_]+", category.lower()) or ["category"]
        stem = "_".join(["score_in", *words])
        names = chain([stem], (f"{stem}_{number}" for number in count(2)))
        named[next(name for name in names if name not in named)] = category
    return named


def _category_score(aggregate: str, category: str, outcomes: Sequence[Outcome]) -> float | None:
    scores = [each.score for each in outcomes if str(each.item.facts.get(CATEGORY)) == category]
    return AGGREGATES[aggregate](scores) if scores else None
