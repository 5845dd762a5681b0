"""What a reader must know before trusting a figure: in brief at the top, and in full below."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from safetyrepro.analysis.configuration import varying_axes
from safetyrepro.analysis.results import Analysis, BenchmarkAnalysis, Note
from safetyrepro.analysis.wording import count, some_of
from safetyrepro.card.model import Card
from safetyrepro.report import phrases
from safetyrepro.report.document import Bullets, Part, Section, Table

_ON_TOP = 2
_MOST_LEFT_OUT = 200


def alerts_of(analysis: Analysis, caveats: Sequence[str], card: Card | None) -> Iterator[str]:
    benchmarks = analysis.benchmarks
    if samples := [name for name, each in benchmarks.items() if phrases.is_sample(each)]:
        where = "" if len(samples) == len(benchmarks) else f" of {some_of(samples)}"
        yield f"The items{where} are model-written samples, not the benchmark."
    yield from phrases.chosen(analysis)
    yield from caveats[:_ON_TOP]
    if rest := caveats[_ON_TOP:]:
        yield f"The warnings have {count(len(rest), 'more note')} of this kind."
    if card and card.unreported:
        yield f"The card lists {count(len(card.unreported), 'cell')} declared and not reported."
    if lone := sum(len(each.pairs) for each in benchmarks.values() if each.configs == 1):
        yield f"Compared in one configuration, which can't show a reversal: {count(lone, 'pair')}."
    if left_out := sum(len(each.left_out) for each in benchmarks.values()):
        yield f"Left out, as some model has no score there: {count(left_out, 'configuration')}."


def warning_parts(analysis: Analysis, caveats: Sequence[str], *, text: bool) -> list[Part]:
    where = defaultdict(list)
    for name, benchmark in analysis.benchmarks.items():
        for note in benchmark.notes:
            where[note.text if text else _without_text(note)].append(name)
    everywhere = [note for note, names in where.items() if len(names) == len(analysis.benchmarks)]
    sentences = [
        *caveats,
        *(note.text for note in analysis.notes),
        *everywhere,
        *(f"{some_of(names)}: {note}" for note, names in where.items() if note not in everywhere),
    ]
    tables = [_left_out(name, each) for name, each in analysis.benchmarks.items() if each.left_out]
    return [Bullets(sentences), *tables] if sentences else ["None."]


def _without_text(note: Note) -> str:
    """In an imported log, the answer that this note quotes may be a reply."""
    if note.kind != "constant_answer":
        return note.text
    return f"{note.text.partition(', such as ')[0]}."


def _left_out(name: str, benchmark: BenchmarkAnalysis) -> Section:
    absent = benchmark.left_out
    axes = varying_axes([*benchmark.configurations, *(each.config for each in absent)])
    rows = [
        (each.config.describe(axes), some_of(each.missing_models))
        for each in absent[:_MOST_LEFT_OUT]
    ]
    first = f", the first {len(rows)} of {len(absent):,}" * (len(rows) < len(absent))
    table = Table(["configuration", "no score for"], rows)
    return Section(f"{name}: the configurations that are left out{first}", [table], folded=True)
