"""The report's section on the items whose scores changed between a pair's witnesses."""

import html
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from safetyrepro.analysis.results import BenchmarkAnalysis, Pair
from safetyrepro.report.document import Block, Columns, Section, Sensitive, Table, Verbatim, walk
from safetyrepro.report.envelope import EnvelopeView, items_anchor, shown_pairs
from safetyrepro.report.pairs import Facing
from safetyrepro.report.records import ItemRecord, RecordIndex, clipped
from safetyrepro.text import count, printable

# All pairs of witnesses share these equally, which bounds the report's size.
TEXT_BYTES, MOST_ROWS = 3_000_000, 12_000
_WORTH_SHARING = 300
"""Characters with which all of a cell's prompts open, such as its examples."""
_MARKUP_BYTES = 70
_REST = "safetyrepro export writes them all."


@dataclass(frozen=True)
class _Side:
    """One model in one witness."""

    model: str
    setting: str
    records: Mapping[str, ItemRecord]


def item_sections(
    scopes: Sequence[EnvelopeView], records: RecordIndex, *, text: bool
) -> list[Section]:
    """A section for each pair of witnesses that some envelope shows."""
    found = {
        items_anchor(name, Facing.of(pair)): (name, pair, scope.analysis.benchmarks[name], index)
        for scope in reversed(scopes)
        for index in [records.within(scope.analysis.method.envelope)]
        for name, pairs in shown_pairs(scope.analysis).items()
        for pair in pairs
        if pair.why.carriers
    }
    shares = max(len(found), 1)
    room = (max(MOST_ROWS // shares, 1), TEXT_BYTES // shares if text else None)
    sections = [_section(place, *entry, *room) for place, entry in found.items()]
    return sorted(sections, key=lambda section: section.title)


def _section(
    place: str,
    name: str,
    pair: Pair,
    benchmark: BenchmarkAnalysis,
    records: RecordIndex,
    most_rows: int,
    text_bytes: int | None,
) -> Section:
    facing = Facing.of(pair)
    witnesses, carriers = facing.witnesses, pair.why.carriers
    assert witnesses and carriers
    configs = [witnesses.a_above.config, witnesses.b_above.config]
    here, there = (config.describe(witnesses.differing_axes) for config in configs)
    sides = [
        _Side(model, setting, records.of(name, model, config))
        for config, setting in zip(configs, (here, there), strict=True)
        for model in (facing.first, facing.second)
    ]
    changed = _changed(sides, [carrier.item for carrier in carriers.top], benchmark.lower_is_better)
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


def _outcome(record: ItemRecord) -> str:
    status = (record.status or "ok").replace("_", " ")
    return f"{record.score:g}" + f" ({status})" * (status != "ok")


def _texts(sides: Sequence[_Side], changed: Sequence[str], room: int) -> Iterator[Block]:
    records = (side.records[item] for side in sides for item in changed)
    if all(record.prompt is None and record.reply is None for record in records):
        yield "These results hold no prompts or replies."
        return
    openings = [_opening([side.records[item].prompt or "" for item in changed]) for side in sides]
    shared = [
        Verbatim(clipped(opening), f"{side.model}, {side.setting}")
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
    common = "".join(first for first, *_ in takewhile(lambda alike: len(set(alike)) == 1, lines))
    return common if len(prompts) > 1 and len(common) >= _WORTH_SHARING else ""


def _witness(sides: Sequence[_Side], openings: Sequence[str], item: str) -> list[Block]:
    """The two models side by side, under their prompt if they got the same one."""
    one, other = (
        _prompt(side, opening, item) for side, opening in zip(sides, openings, strict=True)
    )
    replies = [_reply(side, item) for side in sides]
    if one == other:
        return [*one, Columns(replies)]
    return [Columns([[*one, *replies[0]], [*other, *replies[1]]])]


def _prompt(side: _Side, opening: str, item: str) -> list[Block]:
    if (prompt := side.records[item].prompt) is None:
        return []
    label = f"The prompt with {side.setting}" + ", after the shared opening" * bool(opening)
    return [Verbatim(clipped(prompt.removeprefix(opening)), label)]


def _reply(side: _Side, item: str) -> list[Block]:
    record = side.records[item]
    answer = "" if record.answer is None else f", answer {clipped(record.answer, 80)}"
    label = f"{side.model} with {side.setting}: score {_outcome(record)}{answer}"
    return [label if record.reply is None else Verbatim(clipped(record.reply), label)]


def _bytes(parts: Sequence[Block]) -> int:
    """About as many as they take in HTML."""
    texts = (
        part.label + part.text if isinstance(part, Verbatim) else part if type(part) is str else ""
        for part in walk(parts)
    )
    return sum(_MARKUP_BYTES + len(html.escape(printable(text)).encode()) for text in texts)
