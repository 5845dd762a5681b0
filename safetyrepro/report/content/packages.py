"""The cross-package section: spreads between harnesses, the account of each gap, prompt diffs."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from safetyrepro.analysis.configuration import Configuration, varying_axes
from safetyrepro.analysis.results import Analysis, Spread
from safetyrepro.analysis.variation.spreads import HARNESS_AXIS
from safetyrepro.analysis.wording import count
from safetyrepro.comparison.inputs import first_diffs
from safetyrepro.comparison.results import Absent, Comparison, PromptDiff
from safetyrepro.report import comparison_words as words
from safetyrepro.report import harnesses
from safetyrepro.report.content.records import Records
from safetyrepro.report.document import (
    Bullets,
    Chart,
    Columns,
    Diff,
    Part,
    Section,
    Sensitive,
    Table,
)
from safetyrepro.report.figures.harnesses import draw_accounts, draw_spreads

_ROWS_DRAWN, _ROWS_LISTED, _DIFFED = 24, 200, 12
_ITEMS_LISTED = 30
_NO_ACCOUNTS = (
    "To account for the gaps between the harnesses' own stock tasks, run safetyrepro compare "
    "--mode native on the official items."
)

Found = Sequence[Comparison | Absent]


def package_findings(analysis: Analysis, found: Found) -> list[str]:
    """The section in a sentence or two."""
    sentences = []
    for stock, what in [(False, "Given the same set-up"), (True, "On their own stock tasks")]:
        if spreads := [s for _, s in _spreads(analysis) if s.stock == stock]:
            widest = max(each.spread_pp for each in spreads)
            gap = f"are up to {widest:.1f} pp apart" if widest else "give the same scores"
            where = what if stock or found else "At the same levels of every other axis"
            sentences.append(f"{where}, the harnesses {gap} ({count(len(spreads), 'comparison')}).")
    return sentences


def package_parts(analysis: Analysis, found: Found, records: Records, *, text: bool) -> list[Part]:
    """Empty if there is only one harness."""
    spreads, compared = _spreads(analysis), [each for each in found if isinstance(each, Comparison)]
    if not (spreads or found):
        return []
    parts: list[Part] = [" ".join(package_findings(analysis, found))]
    parts += [" ".join(words.closing(compared))] if compared else []
    if charts := [[each] for each in _spread_charts(spreads)]:
        parts.append(Columns(charts))
    flips = [
        f"{name}: {sentence}."
        for name, benchmark in analysis.benchmarks.items()
        for sentence in harnesses.flip_sentences(benchmark.harness_flips)
    ]
    if flips:
        parts.append(
            Section("Rankings that the harness alone flips", [Bullets(flips[:_ROWS_LISTED])])
        )
    for mode, model in dict.fromkeys((each.mode, each.model) for each in found):
        own = [each for each in found if (each.mode, each.model) == (mode, model)]
        rows = [each for each in own if isinstance(each, Comparison)]
        details = [_comparison(each, text=text) for each in rows]
        overview: list[Part] = [*words.overview(rows), *words.missing(own)]
        parts.append(Section(f"{model}: {words.MODES[mode]}", [*overview, *details]))
    if others := [(name, s) for name, s in spreads if not _is_among(name, s, compared)]:
        diffs = _diffs_from_records(others, records) if text else []
        parts.append(Section("Spreads, widest first", [*spread_table(others), *diffs]))
    return parts if any(each.accounts for each in compared) else [*parts, _NO_ACCOUNTS]


def _spreads(analysis: Analysis) -> list[tuple[str, Spread]]:
    return [(name, each) for name, own in analysis.benchmarks.items() for each in own.spreads]


def _widest(spreads: Sequence[tuple[str, Spread]], most: int) -> list[tuple[str, Spread]]:
    return sorted(spreads, key=lambda each: -each[1].spread_pp)[:most]


def _setting(spread: Spread, among: Sequence[tuple[str, Spread]]) -> str:
    axes = varying_axes(each.config for _, each in among if not each.stock)
    return "stock tasks" if spread.stock else spread.config.describe(axes)


def _spread_charts(spreads: Sequence[tuple[str, Spread]]) -> Iterator[Chart]:
    for stock, title in [(False, "The same configuration"), (True, "Its own stock task")]:
        own = [each for each in spreads if each[1].stock == stock]
        drawn = _widest(own, _ROWS_DRAWN)
        axes = () if stock else varying_axes(spread.config for _, spread in own)
        groups: dict[str, list[tuple[str, Spread]]] = {}
        for name, spread in (each for each in own if each in drawn):
            levels = [str(level) for axis, level in spread.config.settings if axis in axes]
            groups.setdefault(name, []).append((", ".join([spread.model, *levels]), spread))
        if groups:
            yield Chart(
                ("spreads", "stock" if stock else "matched"),
                f"{title} in each harness",
                "The spread, on the right, is the highest score less the lowest."
                + f" These are the {len(drawn)} widest of {len(own):,}." * (len(drawn) < len(own)),
                partial(draw_spreads, groups),
            )


def spread_table(spreads: Sequence[tuple[str, Spread]]) -> Iterator[Table | str]:
    names = sorted({harness for _, spread in spreads for harness in spread.scores})
    rows = [
        [
            name,
            spread.model,
            _setting(spread, spreads),
            *(f"{spread.scores[h]:.3f}" if h in spread.scores else "-" for h in names),
            f"{spread.spread_pp:.1f} pp",
        ]
        for name, spread in _widest(spreads, _ROWS_LISTED)
    ]
    yield Table(["benchmark", "model", "configuration", *names, "spread"], rows, 3)
    if len(rows) < len(spreads):
        yield f"safetyrepro analyze --json has all {len(spreads):,}."


def _is_among(benchmark: str, spread: Spread, compared: Sequence[Comparison]) -> bool:
    return any(
        (each.benchmark, each.model, each.mode == "native")
        == (benchmark, spread.model, spread.stock)
        and each.scores.keys() == spread.scores.keys()
        and all(math.isclose(each.scores[h], s, abs_tol=1e-8) for h, s in spread.scores.items())
        for each in compared
    )


def _comparison(comparison: Comparison, *, text: bool) -> Section:
    parts: list[Part] = [" ".join(words.findings(comparison))]
    account: list[Part] = [*words.account_table(comparison)]
    if comparison.accounts:
        chart = Chart(
            (comparison.benchmark, comparison.model, "account"),
            "The account of the gap",
            "Each step makes one more thing the same in all harnesses, and keeps the earlier ones.",
            partial(draw_accounts, comparison.accounts),
        )
        account = [Columns([[chart], account])]
    parts += [*account, words.settings(comparison)]
    hidden: list[Part] = [*words.first_token(comparison)] if comparison.mode == "matched" else []
    hidden += _diff_parts(comparison.prompt_diffs)
    if parted := comparison.disagreements:
        listed = [words.disagreement(each, whole=False) for each in parted[:_ITEMS_LISTED]]
        first = f", of which these are the first {len(listed)}" * (len(listed) < len(parted))
        hidden += [f"They disagree on {count(len(parted), 'item')}{first}:", Bullets(listed)]
    if hidden and text:
        parts.append(Sensitive("Show the prompt diffs and the disagreements", hidden))
    elif not comparison.prompt_diffs and len(comparison.scores) > 1:
        parts.append("There is no prompt diff: every item had the same prompt in all harnesses.")
    notable = comparison.mode == "native" or comparison.differences or parted
    return Section(words.title(comparison), parts, folded=not notable)


def _diff_parts(diffs: Sequence[PromptDiff]) -> list[Part]:
    return [part for diff in diffs for part in (words.diff_title(diff), Diff(diff.lines))]


def _diffs_from_records(spreads: Sequence[tuple[str, Spread]], records: Records) -> list[Part]:
    """For results that `compare` did not make, such as logs."""
    parts: list[Part] = []
    for name, spread in _widest(spreads, _DIFFED):
        cells = {h: records.of(name, spread.model, _within(spread, h)) for h in spread.scores}
        prompts = (
            (item, {harness: cell[item].prompt or "" for harness, cell in cells.items()})
            for item in next(iter(cells.values()))
            if all(item in cell and cell[item].prompt for cell in cells.values())
        )
        if diffs := first_diffs(prompts):
            title = ", ".join(filter(None, [name, spread.model, _setting(spread, spreads)]))
            parts.append(Section(title, _diff_parts(diffs)))
    return [Sensitive("Show the prompt diffs", parts)] if parts else []


def _within(spread: Spread, harness: str) -> Configuration:
    return Configuration((*spread.config.settings, (HARNESS_AXIS, harness)))
