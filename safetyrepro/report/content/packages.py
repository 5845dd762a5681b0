"""The cross-package section: spreads between harnesses, the account of each gap, prompt diffs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from safetyrepro.analysis.results import Analysis, Spread
from safetyrepro.analysis.results.comparisons import Absent, Comparison, PromptDiff
from safetyrepro.analysis.variation.spreads import HARNESS_AXIS
from safetyrepro.compare.differences import first_diffs
from safetyrepro.redaction import public
from safetyrepro.report.content.records import Records
from safetyrepro.report.content.spreads import (
    Placed,
    spread_charts,
    spread_findings,
    spread_table,
    spreads_of,
    widest,
)
from safetyrepro.report.document import (
    Bullets,
    Chart,
    Columns,
    Diff,
    Part,
    Section,
    Sensitive,
)
from safetyrepro.report.figures.harnesses import draw_accounts
from safetyrepro.report.wording import comparison_words as words
from safetyrepro.report.wording.harness_flips import flip_sentences
from safetyrepro.tables.scores.configuration import Configuration
from safetyrepro.text import count

_FLIPS_LISTED, _DIFFED = 200, 12
_ITEMS_LISTED = 30
_NOT_NARROWED = "The tables below are whole, for the models and benchmarks that were chosen."
_NO_ACCOUNTS = (
    "To account for the gaps between the harnesses' own stock tasks, run safetyrepro compare "
    "--mode native on the official items."
)

Found = Sequence[Comparison | Absent]


def package_parts(analysis: Analysis, found: Found, records: Records, *, text: bool) -> list[Part]:
    """Empty if there is only one harness."""
    spreads, compared = (
        spreads_of(analysis),
        [each for each in found if isinstance(each, Comparison)],
    )
    if not (spreads or found):
        return []
    parts: list[Part] = [*spread_findings(analysis)]
    parts += [" ".join(words.closing(compared))] if compared else []
    if found and (analysis.method.where or analysis.method.envelope):
        parts.append(_NOT_NARROWED)
    if charts := [[each] for each in spread_charts(spreads)]:
        parts.append(Columns(charts))
    flips = [
        f"{name}: {sentence}."
        for name, benchmark in analysis.benchmarks.items()
        for sentence in flip_sentences(benchmark.harness_flips)
    ]
    if flips:
        flips[_FLIPS_LISTED:] = (
            [f"And {rest:,} more."] if (rest := len(flips[_FLIPS_LISTED:])) else []
        )
        parts.append(Section("Rankings that the harness alone flips", [Bullets(flips)]))
    for mode, model in dict.fromkeys((each.mode, each.model) for each in found):
        own = [each for each in found if (each.mode, each.model) == (mode, model)]
        rows = [each for each in own if isinstance(each, Comparison)]
        details = [_comparison(each, text=text) for each in rows]
        overview: list[Part] = [*words.overview(rows), *words.missing(own)]
        parts.append(Section(f"{model}: {words.MODES[mode]}", [*overview, *details]))
    if others := [each for each in spreads if not _is_among(each.benchmark, each.spread, compared)]:
        diffs = _diffs_from_records(others, records) if text else []
        parts.append(Section("Spreads, widest first", [*spread_table(others), *diffs]))
    return parts if any(each.accounts for each in compared) else [*parts, _NO_ACCOUNTS]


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
    settings = words.settings(comparison)
    # A parser names its judge, which may be a folder.
    parts += [*account, replace(settings, rows=[list(map(public, row)) for row in settings.rows])]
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


def _diffs_from_records(spreads: Sequence[Placed], records: Records) -> list[Part]:
    """For results that `compare` did not make, such as logs."""
    parts: list[Part] = []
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
