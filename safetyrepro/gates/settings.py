"""The settings that differ between two sets of results."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

from safetyrepro.analysis.figures import Result
from safetyrepro.gates.matching import JoinKey, join_key, matching_axes
from safetyrepro.gates.series import Series, Snapshot, cells_on_card, names_on_card
from safetyrepro.results.card_model import Card
from safetyrepro.tables.configuration import describe_level
from safetyrepro.text import count

_Values = dict[str, set[str]]
"""By a setting's name. It has several where, say, several machines shared the work."""

# Every other field of a card is a setting, so one that the card gains is compared too.
_FINDINGS = {"ranges", "unreported", "comparisons"}
_BY_NAME = {"models", "benchmarks", "templates", "cells"}
# A run's study and command only repeat the other settings.
_PARTICULARS = {"id", "started", "command", "study"}


@dataclass(frozen=True)
class SettingChange(Result):
    """A setting and its two values, each of which is None if it is not set or was not recorded."""

    name: str
    old: str | None
    new: str | None

    def describe(self) -> str:
        old, new = ("(none)" if value is None else value for value in (self.old, self.new))
        return f"{self.name}: {' → '.join(excerpts(old, new, 48))}"


def excerpts(one: str, other: str, longest: int) -> list[str]:
    """Two texts as they are, or if either is long, from a little before where they part."""
    if max(len(one), len(other)) <= longest:
        return [one, other]
    start = max(0, len(commonprefix([one, other])) - longest // 4)  # noqa: RUF071
    end = start + longest
    return ["…" * (start > 0) + text[start:end] + "…" * (end < len(text)) for text in (one, other)]


def differing_settings(
    old: Snapshot, new: Snapshot, pairs: Sequence[tuple[Series, Series]]
) -> tuple[SettingChange, ...]:
    """What differs for the models and benchmarks in `pairs`. A table has only its axes."""
    before, after = ([pair[side] for pair in pairs] for side in (0, 1))
    found = list(_differing(_levels(before), _levels(after)))
    if not (old.card and new.card and pairs):
        return tuple(found)
    labels = [series.model for series in after]
    found += _differing(_facts(old.card, before, labels), _facts(new.card, after, labels))
    # Decoding values and the like are compared cell by cell, and each change is named once.
    changes, cells = Counter[SettingChange](), 0
    for pair in pairs:
        axes = matching_axes(pair)
        was, now = _cell_settings(old.card, pair[0], axes), _cell_settings(new.card, pair[1], axes)
        for key in filter(now.__contains__, was):
            changes.update(_differing(was[key], now[key]))
            cells += 1
    for change, times in changes.items():
        where = f"in {times:,} of {count(cells, 'cell')}" if times < cells else "in every cell"
        found.append(SettingChange(f"{change.name} {where}", change.old, change.new))
    return tuple(found)


def _differing(old: _Values, new: _Values) -> Iterator[SettingChange]:
    for name in old | new:
        before, after = (", ".join(sorted(x[name])) if name in x else None for x in (old, new))
        if before != after:
            yield SettingChange(name, before, after)


def _levels(every: Sequence[Series]) -> _Values:
    levels: _Values = defaultdict(set)
    for config in {cell.config for series in every for cell in series.cells}:
        for axis, level in config.settings:
            if level is not None:
                levels[axis].add(describe_level(level))
    return dict(sorted(levels.items()))


def _facts(card: Card, every: Sequence[Series], labels: Sequence[str]) -> _Values:
    """A card's settings for these series. A model goes by its label, which both cards share."""
    values: _Values = {}
    for name, label in sorted({(x.model, label) for x, label in zip(every, labels, strict=True)}):
        for model in card.models:
            if model.name in names_on_card(name):
                _flatten(model.model_dump(exclude={"name"}), f"{label} ", values)
    benchmarks = {series.benchmark for series in every}
    for benchmark in card.benchmarks:
        if benchmark.name in benchmarks:
            _flatten(benchmark.model_dump(exclude={"name"}), f"{benchmark.name} ", values)
    for template in card.templates:
        if template.benchmark in benchmarks:
            prefix = f"{template.benchmark} template {template.text.name} "
            _flatten(template.text.model_dump(exclude={"name"}), prefix, values)
    for name, content in card.model_dump(exclude=_FINDINGS | _BY_NAME).items():
        for entry in content if isinstance(content, list) else [content]:
            if isinstance(entry, dict):
                entry = {key: value for key, value in entry.items() if key not in _PARTICULARS}
            _flatten({name: entry}, "", values)
    return values


def _flatten(facts: Mapping[str, Any], prefix: str, values: _Values) -> None:
    for name, value in facts.items():
        if isinstance(value, Mapping):
            _flatten(value, f"{prefix}{name}.", values)
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            values.setdefault(prefix + name, set()).add(text)


def _cell_settings(card: Card, series: Series, axes: Sequence[str]) -> dict[JoinKey, _Values]:
    chosen = {join_key(cell.config.to_dict(), axes) for cell in series.cells}
    found: dict[JoinKey, _Values] = {}
    for cell in cells_on_card(card, series):
        if (key := join_key(cell.config, axes)) in chosen:
            _flatten(cell.settings, "", found.setdefault(key, {}))
    return found
