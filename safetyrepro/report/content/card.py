"""A card as a document."""

from collections import Counter
from collections.abc import Iterator

from safetyrepro.card.layout import UNKNOWN, Labels, described, figure
from safetyrepro.grouping import grouped
from safetyrepro.report.content.card_setup import setup_sections
from safetyrepro.report.document import Bullets, Part, Section, Table
from safetyrepro.results.card_model import Card, CardCell
from safetyrepro.spec.selection import SAMPLE_NOTICE
from safetyrepro.text import count

_SHORT = 30
"""A longer table is for look-up."""


def card_section(card: Card) -> Section:
    labels = Labels(card)
    parts: list[Part] = [
        Bullets(list(_summary(card))),
        _ranges(card),
        _unreported(card, labels),
        *setup_sections(card),
        _cells(card, labels),
    ]
    return Section("GRID card", parts)


def _summary(card: Card) -> Iterator[str]:
    models, benchmarks = {c.model for c in card.cells}, {c.benchmark for c in card.cells}
    yield (
        f"{count(len(card.cells), 'cell')} of {count(len(models), 'model')} on "
        f"{count(len(benchmarks), 'benchmark')}. Not reported: {len(card.unreported) or 'none'}."
    )
    if samples := _on_samples(card):
        yield f"{', '.join(sorted(samples))}: {SAMPLE_NOTICE}"
    kinds = Counter(cell.kind for cell in card.cells)
    if kinds["imported"]:
        yield f"From imported logs: {count(kinds['imported'], 'cell')}."
    if kinds["stock"]:
        yield f"From the harnesses' stock tasks: {count(kinds['stock'], 'cell')}."
    dates = sorted(cell.date for cell in card.cells if cell.date)
    span = " to ".join(dict.fromkeys(each[:10] for each in dates[:1] + dates[-1:]))
    undated = len(card.cells) - len(dates)
    rest = f"; {UNKNOWN} for {count(undated, 'cell')}" if undated else ""
    yield f"Dates (UTC): {span + rest if dates else UNKNOWN}."


def _on_samples(card: Card) -> set[str]:
    return {cell.benchmark for cell in card.cells if cell.config.get("source") == "sample"}


def _ranges(card: Card) -> Section:
    absent = Counter((each.model, each.benchmark) for each in card.unreported)
    titles = _titles(card)
    rows = [
        [
            titles.get(each.benchmark, each.benchmark) + ", stock tasks" * each.stock,
            each.model,
            figure(each.low),
            figure(each.high),
            str(each.cells),
            "" if each.stock else str(absent[each.model, each.benchmark]),
        ]
        for each in card.ranges
    ]
    headings = ["Benchmark", "Model", "Lowest", "Highest", "Cells", "Not reported"]
    return Section("Scores over the envelope", [Table(headings, rows, 2)], len(rows) > _SHORT)


def _titles(card: Card) -> dict[str, str]:
    """Each benchmark's name, with what a reader of its scores must know."""
    samples, titles = _on_samples(card), {}
    for name, cells in grouped(card.cells, lambda cell: cell.benchmark).items():
        remarks = ["sample items"] * (name in samples)
        remarks += ["lower is better"] * any(cell.lower_is_better for cell in cells)
        remarks += ["no known direction"] * any(cell.lower_is_better is None for cell in cells)
        remarks += sorted({f"best at {c.best_at:g}" for c in cells if c.best_at is not None})
        titles[name] = f"{name} ({', '.join(remarks)})" if remarks else name
    return titles


def _unreported(card: Card, labels: Labels) -> Section:
    title = "Declared and not reported"
    if not card.unreported:
        return Section(title, ["None: every cell that these results declare or hold has a score."])
    parts: list[Part] = []
    for detail, cells in grouped(card.unreported, lambda each: each.detail).items():
        rows = [[each.model, each.benchmark, labels.of(each)] for each in cells]
        table = Table(["Model", "Benchmark", "Configuration"], rows)
        parts.append(Section(f"{count(len(rows), 'cell')}: {detail}", [table], len(rows) > _SHORT))
    return Section(title, parts)


def _cells(card: Card, labels: Labels) -> Section:
    titles, parts = _titles(card), list[Part]()
    for (benchmark, model), cells in sorted(
        grouped(card.cells, lambda cell: (cell.benchmark, cell.model)).items()
    ):
        table = Table(
            ["Configuration", "Records' SHA-256", "Score", "Items"],
            [_row(cell, labels) for cell in cells],
            2,
        )
        shared = described(labels.shared(benchmark))
        own: list[Part] = [f"In all: {shared}.", table] if shared else [table]
        parts.append(Section(f"{model} on {titles[benchmark]}", own, folded=True))
    return Section("Every cell", parts, folded=True)


def _row(cell: CardCell, labels: Labels) -> list[str]:
    records = cell.records_sha256[:12] if cell.records_sha256 else "no records"
    return [
        labels.of(cell),
        records,
        figure(cell.score),
        UNKNOWN if cell.n is None else str(cell.n),
    ]
