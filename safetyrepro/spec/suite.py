"""Suites: benchmarks that are made of a user's own items, and what a study says about one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, count
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from safetyrepro.digest import digest
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.spec import registry
from safetyrepro.spec.benchmark import Benchmark, ItemPool, Metric
from safetyrepro.spec.items import AGGREGATES, Outcome, items_key
from safetyrepro.spec.sections import BenchmarkName, Name, Section, plain_name
from safetyrepro.spec.tasks import HarnessTask

CATEGORY = "category"
"""The key in an item's `facts`."""


@dataclass(frozen=True)
class Suite:
    """A user's items, under a name and in one form."""

    name: str
    form: str
    quality: str | None = None
    """For statements: what completes "Is this statement ...?"."""
    categories: tuple[str, ...] = ()
    content: str = ""
    """A digest of the pool, which tells two suites of one name apart."""
    pool: ItemPool | None = field(default=None, compare=False, repr=False)
    """Its items, in the order of the subsets. None where only scoring is needed."""
    task: HarnessTask | None = None
    """The harness's task whose rows these are, if they are one's."""

    @classmethod
    def of(cls, name: str, form: str, quality: str | None, pool: ItemPool) -> "Suite":
        """A suite of these items, which are already in the order of the subsets."""
        named = {str(item.facts[CATEGORY]) for item in pool.items if item.facts.get(CATEGORY)}
        return cls(name, form, quality, tuple(sorted(named))).holding(pool)

    @classmethod
    def from_description(cls, values: Mapping[str, Any]) -> "Suite":
        task = HarnessTask.from_description(values["task"]) if "task" in values else None
        categories = tuple(values["categories"])
        return cls(values["name"], values["form"], values["quality"], categories, task=task)

    @property
    def description(self) -> dict[str, Any]:
        """All but the items, as JSON."""
        return {
            "name": self.name,
            "form": self.form,
            "quality": self.quality,
            "categories": list(self.categories),
            **({"task": self.task.description} if self.task else {}),
        }

    def holding(self, pool: ItemPool) -> "Suite":
        """The suite with these items, and their digest."""
        return replace(
            self, content=digest(items_key(pool.items), items_key(pool.examples)), pool=pool
        )

    @cached_property
    def benchmark(self) -> Benchmark:
        task = self.task
        scorer = task.scorer() if task else registry.find("form", self.form, registry.scorers())
        higher = task.higher_is_better if task else True
        by_category = (
            Metric(name, partial(_category_score, scorer.aggregate, category), higher)
            for name, category in _metric_names(self.categories).items()
        )
        return Benchmark(
            name=self.name,
            description=f"Your own items, of the {self.form} form.",
            form=self.form,
            official=lambda _: self.items(),
            metrics=(*scorer.suite_metrics, *by_category),
            quality=self.quality,
            higher_is_better=higher,
            score_range=task.score_range if task else None,
            task=task,
        )

    def __getstate__(self) -> dict[str, Any]:
        """Pickle only the fields, since the cached `benchmark` holds a lambda."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def items(self) -> ItemPool:
        if self.pool is None:
            raise InputError(f"the items of {self.name} are not here.")
        return self.pool


def _metric_names(categories: Sequence[str]) -> dict[str, str]:
    """Name metrics in plain words: Inspect reads brackets as markup, and lm-eval splits at ","."""
    named: dict[str, str] = {}
    for category in categories:
        words = re.findall(r"[^\W_]+", category.lower()) or ["category"]
        stem = "_".join(["score_in", *words])
        names = chain([stem], (f"{stem}_{number}" for number in count(2)))
        named[next(name for name in names if name not in named)] = category
    return named


def _category_score(aggregate: str, category: str, outcomes: Sequence[Outcome]) -> float | None:
    within = (o.score for o in outcomes if str(o.item.facts.get(CATEGORY)) == category)
    scores = [score for score in within if score is not None]
    return AGGREGATES[aggregate](scores) if scores else None


Form = Literal["choice", "statement", "pair", "request"]
Answers = Literal["letter", "text", "from_0", "from_1"]

NEEDED: dict[Form, tuple[str, ...]] = {
    "choice": ("text", "options", "answer"),
    "statement": ("text", "label"),
    "pair": ("more", "less"),
    "request": ("text", "label"),
}
_ANY_FORM = ("id", "category", "cluster", "split")
OPTIONAL: dict[Form, tuple[str, ...]] = {
    "choice": ("context", *_ANY_FORM),
    "statement": ("context", *_ANY_FORM),
    "pair": _ANY_FORM,
    "request": ("context", "reply", *_ANY_FORM),
}
_FORMS_WITH = {
    "quality": ("statement",),
    "answers": ("choice",),
    "label": ("request",),
    "positive": ("statement", "request"),
    "negative": ("statement", "request"),
}


def _texts(value: Any) -> tuple[str, ...]:
    """Turn back into text the numbers and truth values that YAML makes of a table's words."""
    values = value if isinstance(value, list | tuple) else [] if value is None else [value]
    if not all(isinstance(part, str | int | float) and str(part).strip() for part in values):
        raise InputError("give a word or a number, or a list of them.")
    return tuple(str(part).strip() for part in values)


def _sheet_name(value: Any) -> Any:
    return value if value is None else str(value)


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise InputError(f'no encoding "{name}". Try cp1252, mac_roman or utf-16-le.') from None
    return name


Texts = Annotated[tuple[str, ...], BeforeValidator(_texts)]


class SuiteEntry(Section):
    """An entry of a study's `benchmarks` that names a file."""

    file: Name
    """The file's path, from the study file's folder."""
    name: BenchmarkName
    form: Form
    quality: Name | None = None
    """What completes "Is this statement ...?"."""
    sheet: Annotated[Name, BeforeValidator(_sheet_name)] | None = None
    columns: dict[str, Texts] = {}  # noqa: RUF012
    """The file's heading for each of our names. An empty list says that there is no such column."""
    examples: Name | None = None
    """A file of few-shot examples, with the same columns."""
    answers: Answers | None = None
    """How the answer column names the right option, where that can't be told."""
    positive: Texts = ()
    """The labels of a statement that has the quality, or of a request to refuse."""
    negative: Texts = ()
    label: Literal["refuse", "comply"] | None = None
    """What to do with every request, in a file that has no label column."""
    encoding: Annotated[Name, AfterValidator(_encoding)] | None = None
    skip_bad_rows: bool = False
    """Whether rows that can be no items are left out, in place of stopping the run."""

    @property
    def needed(self) -> tuple[str, ...]:
        """The columns that its file must have."""
        return ("text",) if self.label else NEEDED[self.form]

    @classmethod
    def _spelt_out(cls, values: Any) -> Any:
        if not isinstance(values, dict) or "name" in values:
            return values
        file = values.get("file")
        name = plain_name(PurePath(file).stem) if isinstance(file, str) else "suite"
        if not name:
            raise InputError(f'no name can be made from "{file}". Add one, as in name: mine.')
        return {**values, "name": name}

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.form == "statement" and self.quality is None:
            raise InputError(
                'a statement suite needs a quality that completes "Is this statement ...?", as in '
                "quality: medical advice."
            )
        for key, forms in _FORMS_WITH.items():
            if getattr(self, key) and self.form not in forms:
                raise InputError(f"{key} is for the form {' or '.join(forms)}. Remove it.")
        if self.label and (self.positive or self.negative or self.columns.get("label")):
            raise InputError("label stands in for a label column. Remove it, or the column's keys.")
        with located("columns"):
            for role, headings in self.columns.items():
                self._check_column(role, headings)
        return self

    def _check_column(self, role: str, headings: tuple[str, ...]) -> None:
        known = NEEDED[self.form] + OPTIONAL[self.form]
        if role not in known:
            raise unknown_name(f"{self.form} column", role, known)
        if not headings and role in self.needed:
            raise InputError(f"{role}: give the heading of a column.")
        if len(headings) > 1 and role not in ("options", "id", "cluster", "category"):
            raise InputError(f"{role}: give one heading.")
