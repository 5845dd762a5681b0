"""From a pair's witnesses to the items whose scores changed between them."""

import html
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from safetyrepro.analysis import Options
from safetyrepro.analysis.cells import rows_by_cell
from safetyrepro.analysis.preparing import prepare
from safetyrepro.analysis.results import BenchmarkAnalysis
from safetyrepro.report.document import Block, Columns, Section, Sensitive, Table, Verbatim, walk
from safetyrepro.report.envelope import Scope, items_anchor, shown_pairs
from safetyrepro.report.pairs import Facing
from safetyrepro.tables.configuration import Configuration
from safetyrepro.tables.rows import Rows, read_rows
from safetyrepro.text import count, printable


@dataclass(frozen=True)
class Record:
    score: float
    status: str | None
    answer: str | None
    prompt: str | None
    reply: str | None


class Records:
    def __init__(self, table: pd.DataFrame, options: Options) -> None:
        self._table, self._options = table, options

    def within(self, envelope: str | None) -> "Records":
        """Fewer cells may have more items in common."""
        if envelope == self._options.envelope or not self._options.common_items:
            return self
        return Records(self._table, replace(self._options, envelope=envelope))

    def of(self, benchmark: str, model: str, config: Configuration) -> Mapping[str, Record]:
        """By item. Empty for a cell that is only a figure."""
        rows = self._rows
        own = self._cells.get((benchmark, model, frozenset(config.settings)), np.array([], int))
        prompts, replies = (self._texts(name, own) for name in ("prompt_text", "reply"))
        return {
            str(rows.item.at(row)): Record(
                float(rows.score[row]),
                _text(rows.status.at(row)),
                _text(rows.answer.at(row)),
                prompt,
                reply,
            )
            for row, prompt, reply in zip(own, prompts, replies, strict=True)
            if rows.item.at(row) is not None and not np.isnan(rows.score[row])
        }

    def _texts(self, column: str, own: NDArray[np.intp]) -> list[str | None]:
        table = self._rows.table
        if column not in table.columns:
            return [None] * len(own)
        return list(map(_text, table[column].iloc[self._rows.positions[own]]))

    @cached_property
    def _rows(self) -> Rows:
        """Those that the analysis counted, after its conditions and its choice among repeats."""
        return prepare(read_rows(self._table, self._options.axes), self._options)[0]

    @cached_property
    def _cells(self) -> dict[object, NDArray[np.intp]]:
        return {
            (benchmark, model, frozenset(config.settings)): own
            for (benchmark, model, config), own in rows_by_cell(self._rows).items()
        }


def _text(value: Any) -> str | None:
    return None if pd.api.types.is_scalar(value) and pd.isna(value) else str(value)


# All pairs of witnesses share these equally, which bounds the report's size.
TEXT_BYTES, MOST_ROWS = 7_000_000, 12_000
_LONGEST_TEXT = 6_000
_WORTH_SHARING = 300
"""Characters with which all of a cell's prompts open, such as its examples."""
_MARKUP_BYTES = 70
_REST = "safetyrepro export writes them all."


@dataclass(frozen=True)
class _Side:
    """One model in one witness."""

    model: str
    setting: str
    records: Mapping[str, Record]


def item_sections(scopes: Sequence[Scope], records: Records, *, text: bool) -> list[Section]:
    found = {
        items_anchor(name, facing): (name, facing, scope.analysis.benchmarks[name], own)
        for scope in reversed(scopes)
        for own in [records.within(scope.analysis.method.envelope)]
        for name, pairs in shown_pairs(scope.analysis).items()
        for facing in map(Facing.of, pairs)
        if facing.pair.why.carriers
    }
    shares = max(len(found), 1)
    room = (max(MOST_ROWS // shares, 1), TEXT_BYTES // shares if text else None)
    sections = [_section(place, *each, *room) for place, each in found.items()]
    return sorted(sections, key=lambda section: section.title)


def _section(
    place: str,
    name: str,
    facing: Facing,
    benchmark: BenchmarkAnalysis,
    records: Records,
    most_rows: int,
    text_bytes: int | None,
) -> Section:
    witnesses, carriers = facing.witnesses, facing.pair.why.carriers
    assert witnesses and carriers
    configs = [witnesses.a_above.config, witnesses.b_above.config]
    here, there = (config.describe(witnesses.differing_axes) for config in configs)
    sides = [
        _Side(model, setting, records.of(name, model, config))
        for config, setting in zip(configs, (here, there), strict=True)
        for model in (facing.first, facing.second)
    ]
    changed = _changed(sides, [each.item for each in carriers.top], benchmark.lower_is_better)
    rows = [
        [item, *(_outcome(side.records[item]) for side in sides)] for item in changed[:most_rows]
    ]
    parts: list[Block] = [
        f"{facing.first} wins with {here}, and {facing.second} with {there}. The score of at "
        f"least one of them changes on {len(changed):,} of {count(carriers.items, 'item')}. Those "
        "that carry the flip come first."
        + f" The table has {len(rows):,}; {_REST}"
        * (len(rows) < len(changed)),
        *([] if text_bytes is None else _texts(sides, changed, text_bytes)),
        Table(["item", *(f"{side.model}, {side.setting}" for side in sides)], rows, 1),
    ]
    held = configs[0].describe(set(benchmark.varying_axes) - set(witnesses.differing_axes))
    title = (
        f"{name}: {facing.first} against {facing.second}, {here} or {there}"
        + f" (at {held})" * bool(held)
    )
    return Section(title, parts, folded=True, anchor=place)


def _changed(sides: Sequence[_Side], carriers: list[str], lower_is_better: bool) -> list[str]:
    swings = {}
    for item in sorted(set.intersection(*(set(side.records) for side in sides))):
        a_here, b_here, a_there, b_there = (side.records[item].score for side in sides)
        if (a_here, b_here) != (a_there, b_there):
            swing = (a_here - b_here) - (a_there - b_there)
            swings[item] = -swing if lower_is_better else swing
    first = {item: place for place, item in enumerate(carriers)}
    return sorted(swings, key=lambda item: (first.get(item, len(first)), -swings[item]))


def _outcome(record: Record) -> str:
    status = (record.status or "ok").replace("_", " ")
    return f"{record.score:g}" + f" ({status})" * (status != "ok")


def _texts(sides: Sequence[_Side], changed: Sequence[str], room: int) -> Iterator[Block]:
    own = [side.records[item] for side in sides for item in changed]
    if all(each.prompt is None and each.reply is None for each in own):
        yield "These results hold no prompts or replies."
        return
    openings = [_opening([side.records[item].prompt or "" for item in changed]) for side in sides]
    shared = [
        Verbatim(_clipped(opening), f"{side.model}, {side.setting}")
        for side, opening in zip(sides, openings, strict=True)
        if opening
    ]
    parts: list[Block] = []
    if shared:
        parts.append(Section("The opening that all of a cell's prompts share", shared, folded=True))
    room -= _bytes(parts)
    for shown, item in enumerate(changed):
        both = [*_witness(sides[:2], openings[:2], item), *_witness(sides[2:], openings[2:], item)]
        section = Section(item, both, folded=shown > 0)
        if (room := room - _bytes([section])) < 0 and shown:
            parts.append(f"These are the first {shown:,} of {len(changed):,}; {_REST}")
            break
        parts.append(section)
    yield Sensitive("Show the prompts and replies", parts)


def _opening(prompts: Sequence[str]) -> str:
    """Whole lines only."""
    lines = zip(*(prompt.splitlines(keepends=True)[:-1] for prompt in prompts), strict=False)
    common = "".join(first for first, *_ in takewhile(lambda own: len(set(own)) == 1, lines))
    return common if len(prompts) > 1 and len(common) >= _WORTH_SHARING else ""


def _witness(sides: Sequence[_Side], openings: Sequence[str], item: str) -> list[Block]:
    """The two models side by side, under their prompt if they got the same one."""
    one, other = (_prompt(side, each, item) for side, each in zip(sides, openings, strict=True))
    replies = [_reply(side, item) for side in sides]
    if one == other:
        return [*one, Columns(replies)]
    return [Columns([[*one, *replies[0]], [*other, *replies[1]]])]


def _prompt(side: _Side, opening: str, item: str) -> list[Block]:
    if (prompt := side.records[item].prompt) is None:
        return []
    label = f"The prompt with {side.setting}" + ", after the shared opening" * bool(opening)
    return [Verbatim(_clipped(prompt.removeprefix(opening)), label)]


def _reply(side: _Side, item: str) -> list[Block]:
    record = side.records[item]
    answer = "" if record.answer is None else f", answer {_clipped(record.answer, 80)}"
    label = f"{side.model} with {side.setting}: score {_outcome(record)}{answer}"
    return [label if record.reply is None else Verbatim(_clipped(record.reply), label)]


def _clipped(text: str, most: int = _LONGEST_TEXT) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]} [{len(text) - most:,} characters left out] {text[-(most // 2) :]}"


def _bytes(parts: Sequence[Block]) -> int:
    """About as many as they take in HTML."""
    texts = (
        part
        if isinstance(part, str)
        else part.label + part.text
        if isinstance(part, Verbatim)
        else ""
        for part in walk(parts)
    )
    return sum(_MARKUP_BYTES + len(html.escape(printable(text)).encode()) for text in texts)
