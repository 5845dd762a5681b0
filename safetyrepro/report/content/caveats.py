"""What a reader must know before trusting a figure: in brief at the top, and in full below."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from safetyrepro.analysis.results import Analysis, BenchmarkAnalysis, Note
from safetyrepro.report.document import Bullets, Part, Section, Table
from safetyrepro.report.wording import phrases
from safetyrepro.results.card_model import Card
from safetyrepro.tables.scores.configuration import varying_axes
from safetyrepro.text import count, some_of

_ON_TOP = 3
_MOST_LEFT_OUT = 200


def alerts_of(
    analysis: Analysis, caveats: Sequence[str], bad_logs: int, card: Card | None
) -> Iterator[str]:
    benchmarks = analysis.benchmarks
    if samples := [name for name, each in benchmarks.items() if phrases.is_sample(each)]:
        where = "" if len(samples) == len(benchmarks) else f" of {some_of(samples)}"
        yield f"The items{where} are model-written samples, not the benchmark."
    yield from phrases.chosen(analysis)
    if repeats := analysis.method.repeats:
        yield f"Of a cell that was run more than once, only the {repeats} run counts."
    if analysis.method.common_items:
        yield "Only the items that all of a benchmark's cells have."
    yield from caveats[:_ON_TOP]
    if rest := caveats[_ON_TOP:]:
        yield f"The warnings have {count(len(rest), 'more note')} of this kind."
    if bad_logs:
        yield f"The warnings name {count(bad_logs, 'log')} that could not be used in full."
    if card and card.unreported:
        yield f"The card lists {count(len(card.unreported), 'cell')} declared and not reported."
    if lone := sum(len(each.pairs) for each in benchmarks.values() if each.configs == 1):
        yield f"Compared in one configuration, which can't show a reversal: {count(lone, 'pair')}."
    if left_out := sum(len(each.left_out) for each in benchmarks.values()):
        yield f"Left out, as some model has no score there: {count(left_out, 'configuration')}."


def warning_parts(analysis: Analysis, caveats: Sequence[str]) -> list[Part]:
    where = defaultdict(list)
    for name, benchmark in analysis.benchmarks.items():
        for note in benchmark.notes:
            where[_without_text(note)].append(name)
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
    return re.sub(r', such as ".*"(?= \()', "", note.text, flags=re.DOTALL)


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
