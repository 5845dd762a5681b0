"""Finds which of a table's columns are settings, and so axes, where nobody has listed them.

A setting tells apart rows that have the same model, benchmark and item, and the models share its
levels. The other columns are judged by what they go with: the item, the model or the configuration.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property

import numpy as np
import pandas as pd

from safetyrepro.errors import InputError, unknown_name
from safetyrepro.tables.columns import (
    BENCHMARK_NAMES,
    BUILDS,
    DECLARED_AXES,
    ITEM_NAMES,
    RESERVED,
    RUN_AXES,
    Hint,
    column_name,
    hint_of,
    names_a_spread,
    stems_of,
    words_of,
)
from safetyrepro.tables.values import (
    Floats,
    Indices,
    Labels,
    is_first,
    read_any_labels,
    read_labels,
)

ITEM_GROUPS = ("guard", "stratum")
"""Columns that describe items where each item has one value, and may otherwise be settings."""
_UNIT = ("model", "item")
_CROSSED = 2 / 3
"""The share of a grid that a setting fills at least. Two models' own values fill half of it."""
_FULL = 0.999
_FEW_LEVELS = 8
_FEWEST_WORDS_OF_PROSE = 5
_MEASUREMENT = re.compile(r"\W*\d*[.,]\d+(\W.*)?|[\d ]+%")
_NUMBER = re.compile(r"\W*\d[\d., ]*[a-z%]{0,3}", re.IGNORECASE)


def with_declared_axes(table: pd.DataFrame, names: Iterable[str] | None = None) -> pd.DataFrame:
    """Marks columns as settings: `names`, or all, as in a table that we made ourselves."""
    names = (
        [column for column in table.columns if column not in RESERVED] if names is None else names
    )
    table.attrs[DECLARED_AXES] = sorted({*declared_axes(table), *map(column_name, names)})
    return table


def declared_axes(table: pd.DataFrame) -> set[str]:
    """The columns that the table itself marks as settings."""
    names = set(table.attrs.get(DECLARED_AXES, ()))
    for text in read_labels(table, DECLARED_AXES).levels if DECLARED_AXES in table else ():
        try:
            names.update(map(str, json.loads(str(text or "[]"))))
        except (ValueError, TypeError):
            raise InputError(f'{DECLARED_AXES} is not a list like ["shots"]. Remove it.') from None
    return names


def candidates_of(names: Iterable[str]) -> list[str]:
    """The columns that could be axes, sorted so that their order changes no result."""
    return sorted(
        name for name in names if name not in RESERVED or name in ("category", *ITEM_GROUPS)
    )


def listed_axes(names: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """The axes that the user listed, checked against the columns."""
    candidates = candidates_of(names)
    axes = sorted({column_name(axis) for axis in ([wanted] if isinstance(wanted, str) else wanted)})
    for axis in axes:
        if not candidates_of([axis]):
            raise InputError(
                f'axes: "{axis}" has a meaning of its own and cannot be an axis. '
                "Leave it out, or rename the column."
            )
        if not candidates:
            raise InputError(f'axes: no column "{axis}". The table has no axes, so list none.')
        if axis not in candidates:
            raise InputError(f"axes: {unknown_name('column', axis, candidates)}")
    return axes


def axis_question(heading: str, doubt: str, name: str, axes: Sequence[str]) -> InputError:
    """The error that asks whether the column `name` is an axis, beside `axes`."""
    others = [axis for axis in axes if axis != name]
    return InputError(
        f'column "{heading}" {doubt}. List the axes: --axes "{",".join([*others, name])}" if it is '
        f'a setting, or --axes "{",".join(others)}" if not.'
    )


def is_prose(name: str) -> bool:
    """Whether a name is long enough to be a sentence."""
    return len(name.split()) >= _FEWEST_WORDS_OF_PROSE


class _Structure:
    """Counts the combinations of a table's columns. Every count is within a benchmark."""

    def __init__(self, labels: Mapping[str, Labels]) -> None:
        self.labels = labels
        self._counts = cache(self._count)

    def _count(self, names: frozenset[str]) -> Indices:
        benchmark = self.labels["benchmark"]
        return np.bincount(
            benchmark.codes[is_first([benchmark, *(self.labels[name] for name in names)])]
        )

    def count(self, *names: str) -> int:
        return int(self._counts(frozenset(names)).sum())

    def follows(self, name: str, *others: str) -> bool:
        """Whether `others` determine it."""
        return self.count(name, *others) == self.count(*others)

    def fill(self, *names: str) -> float:
        """The share of the grid of models, items and these columns' levels that has a row."""
        grid = self._counts(frozenset(_UNIT)) * self._counts(frozenset(names))
        return self.count(*_UNIT, *names) / int(grid.sum())

    def texts(self, name: str) -> list[str]:
        return [str(level) for level in self.labels[name].levels if level is not None]

    def measured(self, name: str) -> bool:
        """Whether it has fractions, such as 0.03, "±0.03" or "[0.61, 0.72]"."""
        texts = self.texts(name)
        return any(map(_MEASUREMENT.fullmatch, texts)) and all(
            _MEASUREMENT.fullmatch(text) or _NUMBER.fullmatch(text) for text in texts
        )

    def prose(self, name: str) -> bool:
        return any(map(is_prose, self.texts(name)))

    @cached_property
    def has_items(self) -> bool:
        return self.labels["item"].levels != (None,)


def find_axes(
    table: pd.DataFrame,
    names: Sequence[str],
    keys: Mapping[str, Labels],
    score: Floats,
) -> tuple[list[str], dict[str, str]]:
    """The settings among `names`, and why each of the others is none.

    `keys` has the benchmark, the model and the item.

    Raises:
        InputError: A column may or may not be a setting.
    """
    declared = [name for name in names if name in declared_axes(table)]
    undeclared = [name for name in names if name not in declared]
    if not undeclared:
        return declared, {}
    structure = _Structure({**keys, **{name: read_any_labels(table, name) for name in names}})
    needed = _needed(structure, declared, undeclared)
    axes = [*declared, *needed]
    others: dict[str, str] = {}
    doubts = {name: doubt for name in needed if (doubt := _doubt(structure, name, axes))}
    # What is named for a setting comes first, since the rest is judged within its cells.
    for name in sorted(set(undeclared) - set(needed), key=lambda name: (-hint_of(name), name)):
        reason, certain = _why_no_axis(structure, name, axes, needed)
        if reason is None:
            axes.append(name)
        else:
            (others if certain else doubts)[name] = reason
    _refuse_items_and_benchmarks(structure, table, needed, axes, score)
    for name, doubt in doubts.items():
        raise axis_question(name, f"may or may not be a setting: {doubt}", name, sorted(axes))
    if structure.has_items:
        others.pop("category", None)
    return sorted(axes), dict(sorted(others.items()))


def _needed(structure: _Structure, declared: Sequence[str], names: Sequence[str]) -> list[str]:
    """As few columns as tell the rows apart, where those least like a setting go first."""

    def likeness(name: str) -> tuple[object, ...]:
        crossed = structure.fill(name) > _CROSSED
        return (
            crossed,
            hint_of(name) if name != "category" or structure.has_items else Hint.NONE,
            not (
                structure.measured(name)
                or structure.prose(name)
                or None in structure.labels[name].levels
            ),
            structure.fill(name),
            -structure.count(name),
        )

    kept = [
        name
        for name in names
        if not structure.follows(name)
        and (hint_of(name) != Hint.RESULT or structure.fill(name) > _CROSSED)
    ]
    for name in sorted(kept, key=likeness):
        if structure.follows(name, *_UNIT, *declared, *(other for other in kept if other != name)):
            kept.remove(name)
    return kept


def _doubt(structure: _Structure, name: str, axes: Sequence[str]) -> str | None:
    """Why a column that tells rows apart might only be telling repeats of one record apart."""
    hint = hint_of(name)
    if hint is Hint.SETTING or name in RUN_AXES:
        return None
    if name == "category" and structure.has_items:
        return "one item has several categories"
    if names_a_spread(name) and structure.measured(name):
        return "it looks like a result, but nothing else tells some rows apart"
    least = _FULL
    repeats = structure.count(*_UNIT, *axes) < len(structure.labels[name].codes)
    if hint is Hint.PERHAPS_SETTING:
        least = 1 / 2
    elif not (repeats or hint is Hint.RESULT or None in structure.labels[name].levels):
        least = _CROSSED
    if structure.fill(*axes) > least * structure.fill(*(axis for axis in axes if axis != name)):
        return None
    return "it tells some rows apart, but the models or the items don't share its values"


def _why_no_axis(
    structure: _Structure, name: str, axes: Sequence[str], needed: Sequence[str]
) -> tuple[str | None, bool]:
    """For a column that no row needs: what it is (None for a setting), and whether surely."""
    hint, cell = hint_of(name), ("model", *axes)
    named_otherwise = hint <= Hint.ITEM
    if not structure.follows(name, *cell):
        grouping = 2 * structure.count(name, *cell) <= structure.count("item", *cell)
        if hint is Hint.SETTING and (grouping or structure.count(name) <= _FEW_LEVELS):
            return None, True
        if not structure.follows(name, "item"):
            return "differs from record to record", True
        # An item that recurs under other settings has one name under all of them.
        recurs = structure.count(*_UNIT) < structure.count("item", *cell)
        if recurs or named_otherwise or not grouping or structure.measured(name):
            return "goes with the item", True
        return "each of its values has items of its own", False
    if hint is Hint.SETTING:
        return None, True
    if len(structure.labels[name].levels) == 1:
        label = structure.texts(name) and not (hint is Hint.NONE and structure.prose(name))
        if label and hint is not Hint.RESULT and not (named_otherwise and structure.has_items):
            return None, True
        return "is the same in every row", True
    names_a_run = not stems_of(name).isdisjoint(RUN_AXES)
    perhaps = hint is Hint.PERHAPS_SETTING and not names_a_run and not structure.measured(name)
    settings = [axis for axis in axes if axis not in (*RUN_AXES, "seed")]
    if structure.follows(name, *settings):
        twins = [
            x for x in needed if hint is hint_of(x) is Hint.NONE and structure.follows(x, name)
        ]
        if twins and not (structure.measured(name) or structure.prose(name)):
            return f'it tells the same rows apart as "{twins[0]}"', False
        whole = "benchmark" if structure.follows(name) else "configuration"
        return None if perhaps else f"goes with the {whole}", True
    if structure.follows(name, "model") and not (perhaps and BUILDS.isdisjoint(stems_of(name))):
        return "goes with the model", True
    numeric = structure.measured(name) or all(map(_NUMBER.fullmatch, structure.texts(name)))
    measurement = numeric and 2 * structure.count(name) > structure.count(*cell)
    # An id, a file's name or a time is new in every cell.
    unique = not perhaps and (
        structure.prose(name) or structure.count(name) == structure.count(*cell)
    )
    if named_otherwise or name in RUN_AXES or measurement or unique:
        return "differs from cell to cell", True
    return "models differ in it within one configuration", False


def _refuse_items_and_benchmarks(
    structure: _Structure,
    table: pd.DataFrame,
    needed: Sequence[str],
    axes: Sequence[str],
    score: Floats,
) -> None:
    """Refuses an axis that may name items or benchmarks, and would give false reversals."""
    right_or_wrong = "n" not in table and np.isin(score[~np.isnan(score)], (0, 1)).all()
    for name in sorted(needed, key=structure.count, reverse=True):
        words = {word.removesuffix("s") for word in words_of(name)}
        role = None
        if "benchmark" not in table and words - {"name", "id"} in ({x} for x in BENCHMARK_NAMES):
            role = "benchmark"
        elif not structure.has_items and hint_of(name) is not Hint.SETTING:
            named = words & ITEM_NAMES and words <= ITEM_NAMES | {"idx", "index", "number", "text"}
            role = "item" if named or (right_or_wrong and structure.count(name) > 2) else None
        if role:
            raise InputError(
                f'column "{name}" may name {role}s rather than settings. Say which: --column '
                f'"{role}={name}", or --axes "{",".join(sorted(axes))}" if it is a setting.'
            )
