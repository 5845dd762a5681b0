"""The report's cross-package section: spreads, the account of each gap, and prompt diffs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from safetyrepro.analysis.comparisons import Comparison, PromptDiff
from safetyrepro.analysis.figures import Unit
from safetyrepro.analysis.harnesses import HARNESS_AXIS
from safetyrepro.analysis.results import Analysis, Spread
from safetyrepro.compare.differences import first_diffs
from safetyrepro.grouping import grouped
from safetyrepro.redaction import public
from safetyrepro.report import comparisons as words
from safetyrepro.report.comparisons import Found
from safetyrepro.report.document import (
    Block,
    Bullets,
    Chart,
    Columns,
    Section,
    Sensitive,
    Table,
)
from safetyrepro.report.figures.comparisons import draw_attributions, draw_spreads
from safetyrepro.report.pairs import flip_sentences
from safetyrepro.report.phrases import spread_size
from safetyrepro.report.records import RecordIndex
from safetyrepro.tables.configuration import Configuration, varying_axes
from safetyrepro.text import count

_ROWS_DRAWN, _ROWS_LISTED = 24, 200
_FLIPS_LISTED, _DIFFED = 200, 12
_ITEMS_LISTED = 30
_NOT_NARROWED = "The tables below are whole, for the models and benchmarks that were chosen."
_NO_ACCOUNTS = (
    "To account for the gaps between the harnesses' own stock tasks, run safetyrepro compare "
    "--mode native on the official items."
)


@dataclass(frozen=True)
class BenchmarkSpread:
    """A spread between harnesses, with the benchmark that it is on."""

    benchmark: str
    spread: Spread
    unit: Unit
    axes: tuple[str, ...]
    """Those on which the spreads of its kind differ."""

    @property
    def setting(self) -> str:
        return "stock tasks" if self.spread.stock else self.spread.config.describe(self.axes)

    @property
    def size(self) -> str:
        return spread_size(self.spread.spread_pp, self.unit)

    @property
    def scale(self) -> tuple[bool, str]:
        """Only spreads that agree in this can be set side by side."""
        return self.spread.stock, f"on {self.benchmark}" if self.unit == "other" else self.unit


def spreads_of(analysis: Analysis) -> list[BenchmarkSpread]:
    """Every spread that an analysis finds, whatever made the results."""
    every = [
        (name, benchmark, s)
        for name, benchmark in analysis.benchmarks.items()
        for s in benchmark.spreads
    ]
    axes = varying_axes(spread.config for *_, spread in every if not spread.stock)
    return [
        BenchmarkSpread(name, s, benchmark.unit, () if s.stock else axes)
        for name, benchmark, s in every
    ]


def widest(spreads: Sequence[BenchmarkSpread], most: int) -> list[BenchmarkSpread]:
    """The widest few, of which those in points come first."""
    return sorted(spreads, key=lambda placed: (placed.unit == "other", -placed.spread.spread_pp))[
        :most
    ]


def spread_findings(analysis: Analysis) -> Iterator[str]:
    """A sentence on the matched runs, and one on the stock tasks."""
    for stock, alike in sorted(grouped(spreads_of(analysis), lambda x: x.spread.stock).items()):
        (first,) = widest([placed for placed in alike if placed.spread.spread_pp] or alike, 1)
        gap = f"are up to {first.size} apart, on {first.benchmark}"
        gap = gap if first.spread.spread_pp else "give the same scores"
        where = "On their own stock tasks" if stock else "In the same configuration"
        yield f"{where}, the harnesses {gap} ({count(len(alike), 'comparison')})."


def spread_charts(spreads: Sequence[BenchmarkSpread]) -> Iterator[Chart]:
    """A figure for each kind of spread that can share a scale."""
    for (stock, _), alike in sorted(grouped(spreads, lambda placed: placed.scale).items()):
        drawn = widest(alike, _ROWS_DRAWN)
        groups = grouped(
            (placed for placed in alike if placed in drawn), lambda placed: placed.benchmark
        )
        rows = {name: [(_row_name(x), x.spread) for x in group] for name, group in groups.items()}
        yield Chart(
            ("spreads", "stock" if stock else "matched"),
            f"{'Its own stock task' if stock else 'The same configuration'} in each harness",
            "The spread, on the right, is the highest score less the lowest."
            + f" These are the {len(drawn)} widest of {len(alike):,}." * (len(drawn) < len(alike)),
            partial(draw_spreads, rows, alike[0].unit),
        )


def _row_name(placed: BenchmarkSpread) -> str:
    levels = [str(level) for axis, level in placed.spread.config.settings if axis in placed.axes]
    return ", ".join([placed.spread.model, *levels])


def spread_table(spreads: Sequence[BenchmarkSpread], by: str) -> Iterator[Table | str]:
    """Each harness's score, widest spread first."""
    names = sorted({harness for placed in spreads for harness in placed.spread.scores})
    rows = []
    for placed in widest(spreads, _ROWS_LISTED):
        scores = placed.spread.scores
        figures = [f"{scores[name]:.3f}" if name in scores else "-" for name in names]
        rows.append([placed.benchmark, placed.spread.model, placed.setting, *figures, placed.size])
    yield Table(["benchmark", by, "configuration", *names, "spread"], rows, 3)
    if len(rows) < len(spreads):
        yield f"safetyrepro analyze --json has all {len(spreads):,}."


def package_parts(
    analysis: Analysis, found: Found, records: RecordIndex, *, text: bool
) -> list[Block]:
    """The whole section, which is empty if there is only one harness."""
    spreads = spreads_of(analysis)
    compared = [entry for entry in found if isinstance(entry, Comparison)]
    if not (spreads or found):
        return []
    parts: list[Block] = [*spread_findings(analysis)]
    parts += [words.closing(compared)] if compared else []
    if found and (analysis.method.where or analysis.method.envelope):
        parts.append(_NOT_NARROWED)
    if charts := [[entry] for entry in spread_charts(spreads)]:
        parts.append(Columns(charts))
    flips = [
        f"{name}: {sentence}."
        for name, benchmark in analysis.benchmarks.items()
        for sentence in flip_sentences(benchmark.harness_flips)
    ]
    if rest := flips[_FLIPS_LISTED:]:
        flips[_FLIPS_LISTED:] = [f"And {len(rest):,} more."]
    if flips:
        parts.append(Section("Rankings that the harness alone flips", [Bullets(flips)]))
    for heading, overview, comparisons in words.by_model(found):
        details = [_comparison(comparison, text=text) for comparison in comparisons]
        parts.append(Section(heading, [*overview, *details]))
    if others := [
        entry for entry in spreads if not _is_among(entry.benchmark, entry.spread, compared)
    ]:
        diffs = _diffs_from_records(others, records) if text else []
        parts.append(
            Section("Spreads, widest first", [*spread_table(others, analysis.method.by), *diffs])
        )
    return parts if any(entry.accounts for entry in compared) else [*parts, _NO_ACCOUNTS]


def _is_among(benchmark: str, spread: Spread, compared: Sequence[Comparison]) -> bool:
    return any(
        (found.benchmark, found.model, found.mode == "native")
        == (benchmark, spread.model, spread.stock)
        and found.scores.keys() == spread.scores.keys()
        and all(math.isclose(found.scores[h], s, abs_tol=1e-8) for h, s in spread.scores.items())
        for found in compared
    )


def _comparison(comparison: Comparison, *, text: bool) -> Section:
    parts: list[Block] = [" ".join(words.findings(comparison))]
    account = words.attribution_table(comparison)
    if comparison.accounts:
        chart = Chart(
            (comparison.benchmark, comparison.model, "account"),
            "The account of the gap",
            "Each step makes one more thing the same in all harnesses, and keeps the earlier ones.",
            partial(draw_attributions, comparison.accounts),
        )
        account = [Columns([[chart], account])]
    settings = words.settings_table(comparison)
    # A parser names its judge, which may be a folder.
    parts += [*account, replace(settings, rows=[list(map(public, row)) for row in settings.rows])]
    hidden = [*words.first_token(comparison), *_diff_parts(comparison.prompt_diffs)]
    if parted := comparison.disagreements:
        listed = [words.disagreement(item, whole=False) for item in parted[:_ITEMS_LISTED]]
        first = f", of which these are the first {len(listed)}" * (len(listed) < len(parted))
        hidden += [f"They disagree on {count(len(parted), 'item')}{first}:", Bullets(listed)]
    if hidden and text:
        parts.append(Sensitive("Show the prompt diffs and the disagreements", hidden))
    elif not comparison.prompt_diffs and len(comparison.scores) > 1:
        parts.append("There is no prompt diff: every item had the same prompt in all harnesses.")
    return Section(words.title(comparison), parts, folded=not words.stands_out(comparison))


def _diff_parts(diffs: Sequence[PromptDiff]) -> list[Block]:
    return [part for diff in diffs for part in words.prompt_diff(diff)]


def _diffs_from_records(spreads: Sequence[BenchmarkSpread], records: RecordIndex) -> list[Block]:
    """For results that `compare` did not make, such as logs."""
    parts: list[Block] = []
    for placed in widest(spreads, _DIFFED):
        name, spread = placed.benchmark, placed.spread
        cells = {h: records.of(name, spread.model, _within(spread, h)) for h in spread.scores}
        prompts = (
            (item, {harness: cell[item].prompt or "" for harness, cell in cells.items()})
            for item in next(iter(cells.values()))
            if all(item in cell and cell[item].prompt for cell in cells.values())
        )
        if diffs := first_diffs(prompts):
            title = ", ".join(filter(None, [name, spread.model, placed.setting]))
            parts.append(Section(title, _diff_parts(diffs)))
    return [Sensitive("Show the prompt diffs", parts)] if parts else []


def _within(spread: Spread, harness: str) -> Configuration:
    return Configuration((*spread.config.settings, (HARNESS_AXIS, harness)))
