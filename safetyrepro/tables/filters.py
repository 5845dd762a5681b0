"""Chooses a part of a table: by condition, envelope, common items, or one of repeated runs."""

import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.spec.configuration import ANCHOR, ENVELOPES
from safetyrepro.tables.columns import RUN_AXES, column_name
from safetyrepro.tables.configuration import Configuration, Level, describe_level
from safetyrepro.tables.rows import Rows
from safetyrepro.tables.values import Flags, Floats, Indices, first_rows, group_numbers
from safetyrepro.text import some_of

_CONDITION = re.compile(r"(.+?)(==|!=|<=|>=|=|<|>)(.*)", re.DOTALL)
_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_LEVELS_LISTED = 30
OWN = "own"
"""The level of `template` and of `decoding` at which a harness task is as its author wrote it."""

Repeats = Literal["first", "latest"]

_YEAR_FIRST = re.compile(r"\d{4}-\d\d-\d\d.*")
_NUMBERED = re.compile(r"(\D*)(\d+)")


class UnorderedRuns(InputError):
    """The runs' names do not tell which came first."""


def apply_conditions(rows: Rows, conditions: Sequence[str]) -> Rows:
    """Keeps the rows that meet all `conditions`, such as `template=minimal,role` or `shots<5`."""
    if not conditions:
        return rows
    kept = np.ones(len(rows.score), dtype=np.bool_)
    for condition in conditions:
        with located(f'where "{condition}"'):
            kept &= _meeting(rows, condition)
    if not kept.any():
        raise InputError(f"no row has {' and '.join(conditions)}. Loosen the conditions.")
    return rows.take(kept)


def rules_out(conditions: Sequence[str], levels: Mapping[str, Level]) -> bool:
    """Whether a cell that has no rows, and of which only `levels` are known, fails a condition."""
    for name, sign, text in map(_parts, conditions):
        if name not in levels:
            continue
        if sign in _COMPARISONS:
            number, limit = _number(str(levels[name])), _number(text)
            if number is not None and limit is not None and not _COMPARISONS[sign](number, limit):
                return True
        else:
            is_listed = any(matching(x, [levels[name]]) for x in _listed(text, [levels[name]]))
            if is_listed == (sign == "!="):
                return True
    return False


def apply_envelope(rows: Rows, envelope: str | None) -> Rows:
    """Keeps the rows that are in a named envelope."""
    if envelope is None:
        return rows
    kept = np.ones(len(rows.score), dtype=np.bool_)
    for axis, levels in ENVELOPES[envelope].items():
        if axis not in rows.axes:
            raise InputError(
                f"the {envelope} envelope needs the axis {axis}, which the table lacks. "
                "Choose configurations with --where."
            )
        labels = rows.axes[axis]
        inside = [level for level in labels.levels if matching(stands_for(axis, level), levels)]
        kept &= labels.where(inside.__contains__)
    if not kept.any():
        raise InputError(f"no row is in the {envelope} envelope. Choose another, or use --where.")
    return rows.take(kept)


def in_envelope(config: Configuration, envelope: str) -> bool:
    """Whether a configuration is in a named envelope, whatever it has on other axes."""
    settings = config.to_dict()
    return all(
        axis in settings and matching(stands_for(axis, settings[axis]), levels)
        for axis, levels in ENVELOPES[envelope].items()
    )


def stands_for(axis: str, level: Level) -> Level:
    """A level as the named envelopes know it. A task as written takes the anchor's place."""
    return ANCHOR[axis][0] if level == OWN and axis in ("template", "decoding") else level


def common_items(rows: Rows) -> tuple[Rows, dict[str, int]]:
    """Keeps the items that have a score in all of a benchmark's cells, and counts the others."""
    whole = np.flatnonzero(rows.item.blank())
    if whole.size:
        raise InputError(f"{rows.name(whole[0])}: has no item, so --common-items cannot apply.")
    scored = rows.take(~np.isnan(rows.score))
    cells = np.bincount(
        scored.benchmark.codes[first_rows(scored.cell_keys)], minlength=len(rows.benchmark.levels)
    )
    _, firsts, item, found_in = np.unique(
        group_numbers([scored.benchmark, scored.item]),
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    benchmark = scored.benchmark.codes[firsts]
    common = found_in >= cells[benchmark]
    dropped = {}
    for code in np.unique(rows.benchmark.codes):
        name = str(rows.benchmark.levels[code])
        if not common[benchmark == code].any():
            raise InputError(
                f"benchmark {name}: no item has a score in every cell, so --common-items leaves "
                "nothing. Leave out the odd cells with --where."
            )
        dropped[name] = int((~common[benchmark == code]).sum())
    return scored.take(common[item]), dropped


def run_column(rows: Rows) -> str | None:
    """The column that orders repeated runs, even where it is left out of the axes."""
    return next((name for name in RUN_AXES if name in rows.table.columns), None)


def pick_runs(rows: Rows, which: Repeats) -> Rows:
    """Each cell's first or latest run that has a score, with the axis that names the runs gone.

    Where no such axis tells two records apart, the later row is the later run.
    """
    axis = run_column(rows)
    direction = 1 if which == "latest" else -1
    if axis is not None:
        runs = rows.column(axis)
        used = np.unique(runs.codes)
        times = np.zeros(len(runs.levels))
        times[used] = _in_time(axis, [runs.levels[code] for code in used])
        rows = replace(
            rows, axes={name: labels for name, labels in rows.axes.items() if name != axis}
        )
        cells = group_numbers(rows.cell_keys)
        rows = rows.take(_foremost(rows, cells, direction * times[runs.codes]))
    records = group_numbers([*rows.cell_keys, rows.item])
    return rows.take(_foremost(rows, records, direction * rows.positions.astype(np.float64)))


def matching(wanted: object, levels: Collection[Level]) -> list[Level]:
    """The levels that `wanted` spells: exactly, or else as a number or in another letter case."""
    text = describe_level(None) if wanted is None else str(wanted).strip()
    number = _number(text)
    return [level for level in levels if describe_level(level) == text] or [
        level
        for level in levels
        if describe_level(level).casefold() == text.casefold()
        or (number is not None and level == number)
    ]


def known_level(axis: str, wanted: object, levels: Collection[Level]) -> Level:
    """The one level that `wanted` spells, or an error that lists the known ones."""
    if len(found := matching(wanted, levels)) == 1:
        return found[0]
    names = [describe_level(level) for level in levels]
    if len(names) > _LEVELS_LISTED:
        raise InputError(f'no {axis} "{wanted}". Known: {some_of(names)}.')
    raise unknown_name(axis, wanted, names)


def _parts(condition: str) -> tuple[str, str, str]:
    if not (found := _CONDITION.fullmatch(condition)):
        raise InputError("write a condition like template=minimal,role or shots!=5 or shots<5.")
    return column_name(found[1]), found[2], found[3].strip()


def _meeting(rows: Rows, condition: str) -> Flags:
    name, sign, text = _parts(condition)
    if name not in rows.table.columns:
        raise unknown_name("column", name, sorted(rows.table.columns))
    labels = rows.column(name)
    if sign in _COMPARISONS:
        limit = _number(text)
        numbers = {level: _number(str(level)) for level in labels.levels if level is not None}
        if limit is None or None in numbers.values():
            raise InputError(f"{sign} compares numbers. For anything else use = or !=.")
        met = {
            x
            for x, number in numbers.items()
            if number is not None and _COMPARISONS[sign](number, limit)
        }
        return labels.where(met.__contains__)
    wanted = {known_level(name, part, labels.levels) for part in _listed(text, labels.levels)}
    return labels.where(lambda level: (level in wanted) != (sign == "!="))


def _listed(text: str, levels: Collection[Level]) -> Iterator[str]:
    """The parts of a list with commas. A level may itself have commas in it."""
    parts = text.split(",")
    most = 1 + max(describe_level(level).count(",") for level in levels)
    while parts:
        sizes = range(min(len(parts), most), 1, -1)
        size = next((n for n in sizes if matching(",".join(parts[:n]), levels)), 1)
        yield ",".join(parts[:size])
        del parts[:size]


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _foremost(rows: Rows, groups: Indices, priority: Floats) -> Flags:
    """The rows with their group's highest priority, among those with a score if there are any."""
    shifted = np.where(np.isnan(rows.score), priority - np.ptp(priority) - 1, priority)
    best = pd.Series(shifted).groupby(groups).transform("max").to_numpy()
    chosen: Flags = (priority == best) | (shifted == best)
    return chosen


def _in_time(axis: str, levels: Sequence[Level]) -> Indices:
    """Each level's place in time."""
    texts = [describe_level(level) for level in levels]
    numbered = [found for text in texts if (found := _NUMBERED.fullmatch(text))]
    keys: object = None
    if len(levels) == 1 or all(isinstance(level, int | float) for level in levels):
        keys = range(len(levels))
    elif all(_YEAR_FIRST.fullmatch(text) for text in texts):
        dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        keys = None if dates.hasnans else dates.tz_localize(None)
    elif len(numbered) == len(texts) and len({found[1] for found in numbered}) == 1:
        keys = [int(found[2]) for found in numbered]
    if keys is None:
        raise UnorderedRuns(
            f'the {axis} column does not tell which run came first ("{texts[0]}", "{texts[-1]}"). '
            "Number the runs, or write dates like 2026-01-31."
        )
    return np.unique(np.asarray(keys), return_inverse=True)[1]
