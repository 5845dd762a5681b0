"""What a reader must know before trusting a figure: the alerts on top, and the notes in full."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from safetyrepro.analysis.options import noun_of
from safetyrepro.analysis.results import Analysis, BenchmarkAnalysis
from safetyrepro.issues import Issue
from safetyrepro.report import phrases
from safetyrepro.report.document import Block, Bullets, Section, Table
from safetyrepro.results.card_model import Card
from safetyrepro.tables.configuration import varying_axes
from safetyrepro.text import count, some_of

_ON_TOP = 3
_MOST_LEFT_OUT = 200


def alerts_of(
    analysis: Analysis, caveats: Sequence[str], bad_logs: int, card: Card | None
) -> Iterator[str]:
    """What must be read before any figure."""
    benchmarks = analysis.benchmarks
    yield from phrases.compared(analysis)
    if samples := [name for name, found in benchmarks.items() if phrases.is_sample(found)]:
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
    if lone := sum(len(found.pairs) for found in benchmarks.values() if found.configs == 1):
        yield f"Compared in one configuration, which can't show a reversal: {count(lone, 'pair')}."
    if left_out := sum(len(found.left_out) for found in benchmarks.values()):
        noun = noun_of(analysis.method.by)
        yield f"Left out, as some {noun} has no score there: {count(left_out, 'configuration')}."


def warning_parts(analysis: Analysis, caveats: Sequence[str]) -> list[Block]:
    """Every note in full, and the configurations that are left out."""
    notes = notes_once(analysis.benchmarks, _without_text)
    sentences = [*caveats, *(note.message for note in analysis.notes), *notes]
    tables = [
        _left_out(name, found) for name, found in analysis.benchmarks.items() if found.left_out
    ]
    return [Bullets(sentences), *tables] if sentences else ["None."]


def notes_once(
    benchmarks: Mapping[str, BenchmarkAnalysis], wording: Callable[[Issue], str]
) -> list[str]:
    """Each of the benchmarks' notes once, after the names of those that have it unless all do."""
    where = defaultdict(list)
    for name, benchmark in benchmarks.items():
        for note in dict.fromkeys(filter(None, map(wording, benchmark.notes))):
            where[note].append(name)
    everywhere = [note for note, names in where.items() if len(names) == len(benchmarks)]
    others = (f"{some_of(names)}: {x}" for x, names in where.items() if x not in everywhere)
    return [*everywhere, *others]


def _without_text(note: Issue) -> str:
    """In an imported log, the answer that this note quotes may be a reply."""
    if note.code != "constant_answer":
        return note.message
    return re.sub(r', such as ".*"(?= \()', "", note.message, flags=re.DOTALL)


def _left_out(name: str, benchmark: BenchmarkAnalysis) -> Section:
    absent = benchmark.left_out
    axes = varying_axes([*benchmark.configurations, *(gap.config for gap in absent)])
    rows = [
        (gap.config.describe(axes), some_of(gap.missing_models)) for gap in absent[:_MOST_LEFT_OUT]
    ]
    first = f", the first {len(rows)} of {len(absent):,}" * (len(rows) < len(absent))
    table = Table(["configuration", "no score for"], rows)
    return Section(f"{name}: the configurations that are left out{first}", [table], folded=True)
