"""The settings that differ between two sets of results."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from safetyrepro.gates.matching import Place, matching_axes, place_of
from safetyrepro.gates.measures import SettingChange
from safetyrepro.gates.series import Series, Snapshot, names_on_card
from safetyrepro.results.card_model import Card
from safetyrepro.tables.configuration import describe_level, level_order
from safetyrepro.text import count

Pairs = Sequence[tuple[Series, Series]]
Values = dict[str, set[str]]
"""By a setting's name. It has several where, say, several machines shared the work."""

# Every other field of a card is a setting, so one that the card gains is compared too.
_FINDINGS = {"ranges", "unreported", "comparisons"}
_BY_NAME = {"models", "benchmarks", "templates", "cells"}
# A run's study and command only repeat the other settings.
_PARTICULARS = {"id", "started", "command", "study"}


def differing_settings(old: Snapshot, new: Snapshot, pairs: Pairs) -> tuple[SettingChange, ...]:
    """Of the models and benchmarks in `pairs`. A table has no settings but its axes."""
    sides = [[pair[side] for pair in pairs] for side in (0, 1)]
    found = list(_differing(*map(_levels, sides)))
    if old.card and new.card and pairs:
        labels = [after.model for _, after in pairs]
        found += _differing(_facts(old.card, sides[0], labels), _facts(new.card, sides[1], labels))
        found += _in_cells(old.card, new.card, pairs)
    return tuple(found)


def _differing(old: Values, new: Values) -> Iterator[SettingChange]:
    for name in dict.fromkeys([*old, *new]):
        before, after = (", ".join(sorted(x[name])) if name in x else None for x in (old, new))
        if before != after:
            yield SettingChange(name, before, after)


def _levels(series: Sequence[Series]) -> Values:
    settings = {each for own in series for cell in own.cells for each in cell.config.settings}
    levels: Values = defaultdict(set)
    for axis, level in sorted(settings, key=lambda each: (each[0], level_order(each[1]))):
        if level is not None:
            levels[axis].add(describe_level(level))
    return levels


def _facts(card: Card, series: Sequence[Series], labels: Sequence[str]) -> Values:
    """A model goes by its label, which is the same in both cards."""
    values: Values = defaultdict(set)
    for name, label in sorted({(x.model, label) for x, label in zip(series, labels, strict=True)}):
        for model in card.models:
            if model.name in names_on_card(name):
                _flatten(model.model_dump(exclude={"name"}), f"{label} ", values)
    benchmarks = {each.benchmark for each in series}
    for benchmark in card.benchmarks:
        if benchmark.name in benchmarks:
            _flatten(benchmark.model_dump(exclude={"name"}), f"{benchmark.name} ", values)
    for template in card.templates:
        if template.benchmark in benchmarks:
            prefix = f"{template.benchmark} template {template.text.name} "
            _flatten(template.text.model_dump(exclude={"name"}), prefix, values)
    for field, content in card.model_dump(exclude=_FINDINGS | _BY_NAME).items():
        for entry in content if isinstance(content, list) else [content]:
            own = (
                {k: v for k, v in entry.items() if k not in _PARTICULARS}
                if isinstance(entry, dict)
                else entry
            )
            _flatten({field: own}, "", values)
    return values


def _flatten(facts: Mapping[str, Any], prefix: str, values: Values) -> None:
    for name, value in facts.items():
        if isinstance(value, Mapping):
            _flatten(value, f"{prefix}{name}.", values)
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            values[prefix + name].add(text)


def _in_cells(old: Card, new: Card, pairs: Pairs) -> Iterator[SettingChange]:
    """Decoding values and the like, compared cell by cell, with each change named once."""
    changes: Counter[SettingChange] = Counter()
    cells = 0
    for before, after in pairs:
        axes = matching_axes([before, after])
        was, now = _in_force(old, before, axes), _in_force(new, after, axes)
        for place in (each for each in was if each in now):
            changes.update(_differing(was[place], now[place]))
            cells += 1
    for change, times in changes.items():
        where = f"in {times:,} of {count(cells, 'cell')}" if times < cells else "in every cell"
        yield SettingChange(f"{change.name} {where}", change.old, change.new)


def _in_force(card: Card, series: Series, axes: Sequence[str]) -> dict[Place, Values]:
    models, benchmarks = names_on_card(series.model), names_on_card(series.benchmark)
    chosen = {place_of(cell.config.to_dict(), axes) for cell in series.cells}
    found: dict[Place, Values] = {}
    for cell in card.cells:
        own = cell.model in models and cell.benchmark in benchmarks
        if own and (place := place_of(cell.config, axes)) in chosen:
            _flatten(cell.settings, "", found.setdefault(place, defaultdict(set)))
    return found
