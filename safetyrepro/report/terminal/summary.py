"""An analysis on one screen: a sentence for each pair, and whatever else there is room for."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from safetyrepro.analysis.results import Analysis, BenchmarkAnalysis
from safetyrepro.report.terminal import harnesses, variation_details
from safetyrepro.report.terminal.blocks import Block, as_block, bold, bullets, lines_of, print_lines
from safetyrepro.report.wording import phrases
from safetyrepro.text import count, plain

SCREEN = 48
"""Lines. Fixed, so that the output does not depend on the height of a window."""
# The paper's study has this many pairs. None of them is cut, even if long names then overflow.
_ALWAYS_SHOWN = 15
_WORTH_A_TABLE = 6


@dataclass(frozen=True)
class _Room:
    pairs: int
    """For each benchmark."""
    benchmarks: int
    table: bool = False
    notes: bool = False
    gaps: bool = True


def print_summary(analysis: Analysis, console: Console) -> None:
    for room in _most_first(analysis):
        if len(lines := _summary(analysis, room, console)) <= SCREEN:
            break
    print_lines(lines, console)


def _most_first(analysis: Analysis) -> Iterator[_Room]:
    sizes = [len(each.pairs) for each in analysis.benchmarks.values()]
    everything, most = len(sizes), max(sizes)
    extras = [(True, True), (False, True), (True, False), (False, False)]
    if everything <= SCREEN and sum(sizes) <= SCREEN:
        yield from (_Room(most, everything, table, notes) for table, notes in extras)
        yield _Room(most, everything, gaps=False)
        if sum(sizes) <= _ALWAYS_SHOWN and everything <= _ALWAYS_SHOWN // 3:
            return
    fewer = range(min(most, SCREEN // everything), 0, -1)
    for table, notes in extras[:2]:
        yield from (_Room(n, everything, table, notes) for n in fewer if n >= _WORTH_A_TABLE)
    yield from (_Room(pairs, everything, gaps=False) for pairs in fewer)
    yield from (_Room(1, shown, gaps=False) for shown in range(min(everything, SCREEN), 0, -1))


def _summary(analysis: Analysis, room: _Room, console: Console) -> list[Text]:
    lines = []
    for name, benchmark in list(analysis.benchmarks.items())[: room.benchmarks]:
        lines += lines_of([bold(phrases.title(name, benchmark))], console)
        lines += lines_of(_benchmark(benchmark, room), console, indent=2)
        lines += [Text()] * room.gaps
    more = "More with --details or --json."
    if others := len(analysis.benchmarks) - room.benchmarks:
        more = f"{count(others, 'more benchmark')} with --details or --json."
    return lines + lines_of([plain(" ".join([*phrases.closing(analysis), more]))], console)


def _benchmark(benchmark: BenchmarkAnalysis, room: _Room) -> Block:
    pairs = phrases.most_telling_first(benchmark.pairs)
    sentences = [pair.summary for pair in pairs[: room.pairs]]
    if others := [pair.verdict for pair in pairs[room.pairs :]]:
        sentences.append(f"{count(len(others), 'more pair')}: {phrases.tally(others)}.")
    block: Block = [bullets(sentences)] if sentences else []
    block += [*as_block(phrases.flip_figures(benchmark)), *harnesses.in_brief(benchmark)]
    if room.table or not pairs:
        block += as_block(phrases.model_table(benchmark))
    if room.table and not pairs:
        # With one model, these are what its study was for.
        block += variation_details.effects(benchmark.effects, benchmark.unit)
    if room.notes or not benchmark.configs:
        return block + [plain(f"Note: {note.text}") for note in benchmark.notes]
    if not benchmark.direction_known:
        block.append(Text("Add --higher-is-better-on or --lower-is-better-on, with this name."))
    if brief := phrases.cautions([benchmark], but="unknown_direction"):
        block.append(Text(f"Beware: {', '.join(brief)}."))
    return block
