"""An analysis as text for a terminal. The JSON has everything; this has what fits."""

from collections.abc import Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from safetyrepro.analysis import Analysis, BenchmarkAnalysis, Pair, Spread, Witnesses
from safetyrepro.analysis.configuration import varying_axes
from safetyrepro.analysis.wording import count
from safetyrepro.report.figure_table import figure_table
from safetyrepro.report.text import plain

_PAIRS_SHOWN = 10
_WITNESSES_SHOWN = 3
_ORDERINGS_SHOWN = 6
_SPREADS_SHOWN = 6
# Orderings of many models take several lines each, so fewer of them are shown.
_NAMES_IN_ORDERINGS = 24

_NOISE = (
    "ρ_flip counts sampling noise too: equally good models also trade places, "
    "so with few items a flip may be chance."
)


def print_analysis(analysis: Analysis, console: Console) -> None:
    for position, (name, benchmark) in enumerate(analysis.benchmarks.items()):
        if position:
            console.print()
        console.print(_headline(name, benchmark))
        sections = [
            _models(benchmark),
            _pairs(benchmark),
            _witnesses(benchmark),
            _orderings(benchmark),
            _spreads(benchmark.spreads),
            _notes(benchmark),
        ]
        for section in filter(None, sections):
            console.print()
            for part in section:
                _print_indented(part, console)
    if any(benchmark.pairs for benchmark in analysis.benchmarks.values()):
        console.print()
        console.print(Text(_NOISE))


def _print_indented(part: RenderableType, console: Console) -> None:
    """Line by line, to drop the spaces with which Rich pads them."""
    for segments in console.render_lines(Padding(part, (0, 0, 0, 2))):
        line = Text.assemble(*((each.text, each.style or "") for each in segments))
        line.rstrip()
        console.print(line)


def _headline(name: str, benchmark: BenchmarkAnalysis) -> Text:
    facts = count(benchmark.configs, "configuration")
    if not benchmark.configs:
        facts = "no shared configuration, so no ranking"
    elif benchmark.rho_flip is None:
        facts += ", one model, so no ranking"
    else:
        tau = "n/a" if benchmark.tau_r is None else f"{benchmark.tau_r:.2f}"
        orderings = count(benchmark.orderings, "ordering")
        facts += f", ρ_flip {benchmark.rho_flip:.1%}, τ_R {tau}, {orderings}"
    if any(note.kind == "sample" for note in benchmark.notes):
        name += " (sample items)"
    return Text.assemble(plain(name), f": {facts}", style="bold")


def _bullets(lines: Sequence[str]) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column()
    table.add_column(overflow="fold")
    for line in lines:
        table.add_row("-", plain(line))
    return table


def _more(total: int, shown: int, noun: str) -> list[RenderableType]:
    if total <= shown:
        return []
    return [Text(f"The JSON has {count(total - shown, f'more {noun}')}.", style="dim")]


def _models(benchmark: BenchmarkAnalysis) -> list[RenderableType]:
    if not benchmark.configs:
        return []
    has_status = any(summary.unanswered is not None for summary in benchmark.models.values())
    headings = ["mean", "min", "max", *(["no answer"] if has_status else [])]
    rows = []
    for model, summary in sorted(benchmark.models.items(), key=lambda each: -(each[1].mean or 0)):
        row = [model, *(f"{score:.3f}" for score in (summary.mean, summary.min, summary.max))]
        if has_status:
            row.append("n/a" if summary.unanswered is None else f"{summary.unanswered:.1%}")
        rows.append(row)
    return [figure_table(["model"], headings, rows)]


def _worst_first(pairs: Sequence[Pair]) -> list[Pair]:
    return sorted(pairs, key=lambda pair: -pair.rho_flip)


def _pairs(benchmark: BenchmarkAnalysis) -> list[RenderableType]:
    if not benchmark.pairs:
        return []
    rows = [
        (f"{pair.a} vs {pair.b}", pair.n_plus, pair.n_minus, pair.n_tie, f"{pair.rho_flip:.1%}")
        for pair in _worst_first(benchmark.pairs)[:_PAIRS_SHOWN]
    ]
    table = figure_table(["A vs B"], ["A above", "B above", "tied", "ρ_flip"], rows)
    return [table, *_more(len(benchmark.pairs), _PAIRS_SHOWN, "pair")]


def _witnesses(benchmark: BenchmarkAnalysis) -> list[RenderableType]:
    if not benchmark.pairs:
        return []
    sentences = [
        _flip_sentence(pair, pair.witnesses, benchmark.varying_axes)
        for pair in _worst_first(benchmark.pairs)
        if pair.witnesses
    ]
    if sentences:
        verb = "flips" if len(sentences) == 1 else "flip"
        return [
            Text(f"{len(sentences):,} of {count(len(benchmark.pairs), 'pair')} {verb}:"),
            _bullets(sentences[:_WITNESSES_SHOWN]),
            *_more(len(sentences), _WITNESSES_SHOWN, "flip"),
        ]
    if benchmark.all_tied_configs == benchmark.configs:
        return [Text("All models tie in every configuration.")]
    if benchmark.configs == 1:
        return [Text("One configuration cannot show a flip.")]
    return [Text("No pair flips.")]


def _flip_sentence(pair: Pair, witnesses: Witnesses, varying: Sequence[str]) -> str:
    up, down, differing = witnesses.a_above, witnesses.b_above, witnesses.differing_axes
    held = up.config.describe([axis for axis in varying if axis not in differing])
    return (
        f"{pair.a} beats {pair.b} with {up.config.describe(differing)} "
        f"({_versus(up.score_a, up.score_b)}) but loses with {down.config.describe(differing)} "
        f"({_versus(down.score_a, down.score_b)}){f', both at {held}' if held else ''}."
    )


def _versus(first: float, second: float) -> str:
    """With enough digits that two different scores never look equal."""
    digits = next((n for n in range(3, 10) if f"{first:.{n}f}" != f"{second:.{n}f}"), 10)
    return f"{first:.{digits}f} to {second:.{digits}f}"


def _orderings(benchmark: BenchmarkAnalysis) -> list[RenderableType]:
    if not benchmark.pairs or benchmark.all_tied_configs == benchmark.configs:
        return []
    shown = max(1, min(_ORDERINGS_SHOWN, _NAMES_IN_ORDERINGS // len(benchmark.models)))
    lines = []
    for ordering in benchmark.reached_orderings[:shown]:
        line = f"{' > '.join(ordering.models)} in {ordering.configs:,} of {benchmark.configs:,}"
        if example := ordering.config.describe(benchmark.varying_axes):
            line += f" ({'such as ' if ordering.configs > 1 else ''}{example})"
        lines.append(line)
    parts: list[RenderableType] = [Text("Every configuration has a tie, so there is no ordering.")]
    if lines:
        more = _more(benchmark.orderings, shown, "ordering")
        parts = [Text("Orderings, best model first:"), _bullets(lines), *more]
    if benchmark.all_tied_configs:
        tied = count(benchmark.all_tied_configs, "configuration")
        parts.append(Text(f"τ_R leaves out {tied} in which all models tie."))
    return parts


def _spreads(spreads: Sequence[Spread]) -> list[RenderableType]:
    if not spreads:
        return []
    if not any(spread.spread_pp for spread in spreads):
        return [Text(f"Spread between harnesses: 0.0 pp in {count(len(spreads), 'comparison')}.")]
    axes = varying_axes(spread.config for spread in spreads)
    lines = []
    for spread in sorted(spreads, key=lambda each: -each.spread_pp)[:_SPREADS_SHOWN]:
        setting = f" at {spread.config.describe(axes)}" if axes else ""
        scores = ", ".join(f"{harness} {score:.3f}" for harness, score in spread.scores.items())
        lines.append(f"{spread.spread_pp:.1f} pp for {spread.model}{setting}: {scores}")
    more = _more(len(spreads), _SPREADS_SHOWN, "spread")
    return [Text("Spread between harnesses, widest first:"), _bullets(lines), *more]


def _notes(benchmark: BenchmarkAnalysis) -> list[RenderableType]:
    if not benchmark.notes:
        return []
    return [Text("Notes:"), _bullets([note.text for note in benchmark.notes])]
