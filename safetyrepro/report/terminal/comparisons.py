"""Comparisons of harnesses, for a terminal: a table for each model, and then what stands out."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import Console

from safetyrepro.analysis.results.comparisons import Absent, Comparison, Disagreement, PromptDiff
from safetyrepro.report.terminal.blocks import (
    Block,
    as_block,
    bold,
    figure_table,
    lines_of,
    print_lines,
    titled,
)
from safetyrepro.report.wording import comparison_words as words
from safetyrepro.text import count, plain

_ITEMS_SHOWN = 3
_RUN_SHOWN = 6
"""Of a diff's lines in a row that only one prompt has."""


def print_comparisons(
    found: Sequence[Comparison | Absent], console: Console, *, whole: bool = False
) -> None:
    """Unless `whole`, long diffs and lists of items are cut."""

    def show(block: Block, indent: int = 0) -> None:
        if block:
            print_lines([*lines_of(block, console, indent), plain("")], console)

    for mode, model in dict.fromkeys((each.mode, each.model) for each in found):
        own = [each for each in found if (each.mode, each.model) == (mode, model)]
        rows = [each for each in own if isinstance(each, Comparison)]
        overview = as_block([*words.overview(rows), *words.missing(own)])
        show([bold(f"{model}: {words.MODES[mode]}"), *overview])
        for each in rows:
            if mode == "native" or each.differences or each.disagreements:
                for block in _blocks(each, whole=whole):
                    show(block, indent=2)
    comparisons = [each for each in found if isinstance(each, Comparison)]
    print_lines(lines_of([plain(" ".join(words.closing(comparisons)))], console), console)


def _blocks(comparison: Comparison, *, whole: bool) -> Iterator[Block]:
    yield [bold(words.title(comparison)), plain(" ".join(words.findings(comparison)))]
    if comparison.differences or comparison.mode == "native":
        settings = words.settings(comparison)
        table = figure_table(settings.headings, [], settings.rows)
        table.columns[0].no_wrap = True
        yield [table]
    if comparison.mode == "matched":
        yield as_block(words.first_token(comparison))
    yield as_block(words.account_table(comparison))
    for diff in comparison.prompt_diffs:
        yield _diff(diff, whole=whole)
    yield _disagreements(comparison.disagreements, whole=whole)


def _diff(diff: PromptDiff, *, whole: bool) -> Block:
    block: Block = [plain(words.diff_title(diff))]
    for sign, run in groupby(diff.lines, lambda line: line[:1]):
        lines = list(run)
        if not whole and len(lines) > _RUN_SHOWN + 1:
            half = _RUN_SHOWN // 2
            lines[half:-half] = [f"{sign}[{len(lines) - _RUN_SHOWN} more lines]"]
        for line in map(plain, lines):
            line.stylize({"-": "red", "+": "blue"}.get(sign, ""))
            line.no_wrap, line.overflow = not whole, "fold" if whole else "ellipsis"
            block.append(line)
    return block


def _disagreements(found: Sequence[Disagreement], *, whole: bool) -> Block:
    # Near-ties are the exceptions to a proof, so each is listed.
    shown = [each for at, each in enumerate(found) if whole or at < _ITEMS_SHOWN or each.same_input]
    rest = f", {len(shown)} of them here and all with --details" * (len(shown) < len(found))
    return titled(
        f"They disagree on {count(len(found), 'item')}{rest}:",
        (words.disagreement(each, whole=whole) for each in shown),
    )
