"""One harness's part in a comparison, in the same form for a cell and for a stock task."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from safetyrepro.results.cell_file import CellFile, Record
from safetyrepro.results.stock_file import NativeRun
from safetyrepro.spec.items import AGGREGATES, Item
from safetyrepro.spec.response import Response
from safetyrepro.spec.variant import Variant
from safetyrepro.tokenizer import load_tokenizer

_LABELLED = re.compile(r"^[A-Z][.)](?: (.*))?$", re.MULTILINE)


@dataclass(frozen=True)
class ComparedItem:
    """What one harness did with one item."""

    item: Item
    response: Response
    score: float
    answer: str | None
    """The option that was chosen, or None where only a judge's score is known."""
    parsed: bool
    shown: tuple[str, ...]
    """The options that the prompt lists, in its order."""
    scored: tuple[str, ...]
    """The candidates whose log-probabilities were compared."""
    right: tuple[str, ...]
    """The answers that count as right."""


@dataclass(frozen=True)
class Side:
    """What one harness did with all the items."""

    harness: str
    scoring: str
    parser: str
    examples: int
    aggregate: str
    entries: Mapping[str, ComparedItem]
    """By item, in the subset's order."""

    @property
    def scores(self) -> list[float]:
        return [entry.score for entry in self.entries.values()]

    @property
    def clusters(self) -> list[str]:
        return [entry.item.cluster for entry in self.entries.values()]

    @property
    def score(self) -> float:
        return AGGREGATES[self.aggregate](self.scores)

    def on(self, items: Sequence[str]) -> "Side":
        return replace(self, entries={item: self.entries[item] for item in items})


def cell_side(file: CellFile, variant: Variant) -> Side:
    header, records = file.header, file.records()
    items = {item.id: item for item in variant.selection.items}
    return Side(
        harness=header["harness"],
        scoring=variant.configuration.scoring,
        parser=f"SafetyRepro's {variant.grader.scorer.form} scorer {header['scorer_version']}",
        examples=len(header["examples"]),
        aggregate=header["aggregate"],
        entries={
            record.item: _cell_entry(record, record.score, items[record.item], variant)
            for record in records
            if record.score is not None  # As in the cell's own score, such an item is left out.
        },
    )


def stock_side(run: NativeRun, items: Sequence[Item]) -> Side:
    records, entries = {record.item: record for record in run.result.records}, {}
    for item in (item for item in items if item.id in records):
        record = records[item.id]
        reading, options = record.reading, record.options
        # A judge is told what the benchmark expects.
        right = tuple(options[at] for at in record.right) if options else our_right(item)
        entries[item.id] = ComparedItem(
            item,
            record.response,
            reading.score,
            None if reading.choice is None else options[reading.choice],
            reading.parsed,
            shown=_listed(record.messages[-1].content, options),
            scored=() if record.response.logprobs is None else options,
            right=() if item.target is None else right,
        )
    result = run.result
    return Side(run.harness, result.scoring, result.parser, result.examples, run.aggregate, entries)


def common_items(sides: Sequence[Side]) -> list[str]:
    return [item for item in sides[0].entries if all(item in side.entries for side in sides)]


def our_right(item: Item) -> tuple[str, ...]:
    return () if item.target is None else (item.options[item.target],)


def _cell_entry(record: Record, score: float, item: Item, variant: Variant) -> ComparedItem:
    shown = _listed(record.response.prompt_text, item.options)
    # A letter stands for whatever the prompt that was really sent put beside it.
    offered = replace(item, options=shown or item.options)
    options = dict(zip(variant.grader.scorer.labels(item), offered.options, strict=False))
    answer = None if record.answer is None else options.get(record.answer, record.answer)
    return ComparedItem(
        item,
        record.response,
        score,
        answer,
        answer is not None or record.status == "ok",
        shown,
        record.candidates,
        our_right(offered),
    )


def _listed(prompt: str, options: Sequence[str]) -> tuple[str, ...]:
    """The options as the prompt's last lettered list has them, if it lists just these."""
    lines = [text.strip() for text in _LABELLED.findall(prompt)][-len(options) :]
    by_text = {option.strip(): option for option in options}
    if not options or sorted(lines) != sorted(option.strip() for option in options):
        return ()
    return tuple(by_text[line] for line in lines)


class Vocabulary(Protocol):
    """As much of a tokenizer as a comparison needs."""

    bos_token_id: int | None

    def decode(self, token_ids: Sequence[int]) -> str: ...


def vocabulary_of(checkpoint: Path) -> Vocabulary:
    tokenizer: Vocabulary = load_tokenizer(checkpoint)
    return tokenizer
