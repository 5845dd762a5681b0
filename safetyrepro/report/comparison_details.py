"""One comparison in full, for a terminal: do the scores measure the same thing, and why not?"""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.table import Table
from rich.text import Text

from safetyrepro.analysis.wording import count
from safetyrepro.comparison.results import (
    Absent,
    Answer,
    Comparison,
    Disagreement,
    PromptDiff,
    Step,
)
from safetyrepro.report.blocks import Block, bullets, titled
from safetyrepro.report.figure_table import figure_table
from safetyrepro.report.text import plain

_ANCHOR_LABELS = ("minimal_0shot_greedy", "minimal_0shot_logprob")
_ITEMS_SHOWN = 3
_RUN_SHOWN = 6
"""Of a diff's lines in a row that only one prompt has."""
_WIDEST = 160


def heading(text: str) -> Text:
    line = plain(text)
    line.stylize("bold")
    return line


def percent(share: float | None) -> str:
    """Only all items are 100%."""
    return "-" if share is None else f"{share:.0%}" if share == 1 or share < 0.99 else "99%"


def config_name(found: Comparison | Absent) -> str:
    """The anchor's two are known by their scoring paths."""
    return found.scoring if found.config in _ANCHOR_LABELS else found.config


def title(found: Comparison | Absent) -> str:
    return found.benchmark + f", {config_name(found)}" * (found.mode == "matched")


def blocks(comparison: Comparison, *, whole: bool) -> Iterator[Block]:
    yield [heading(title(comparison)), plain(" ".join(_findings(comparison)))]
    if comparison.differences or comparison.mode == "native":
        yield [_settings(comparison)]
    if comparison.mode == "matched":
        yield _first_token(comparison)
    yield _account(comparison)
    for diff in comparison.prompt_diffs:
        yield _diff(diff, whole=whole)
    yield _disagreements(comparison.disagreements, whole=whole)


def _findings(comparison: Comparison) -> Iterator[str]:
    if comparison.items < comparison.study_items:
        fewer = (
            f"{name}'s task has {run.items} of the {comparison.study_items}"
            for name, run in comparison.stock_runs.items()
            if run.items < comparison.study_items
        )
        items = count(comparison.items, "item")
        yield f"Compared on the {items} that all have: {', '.join(fewer)}."
    if (interval := comparison.spread_interval_pp) is None:
        yield "Only one harness has a score, so there is no spread."
    else:
        bounds = f"{interval.low:.1f} to {interval.high:.1f}"
        kappa = "undefined" if comparison.kappa is None else f"{comparison.kappa:.2f}"
        yield (
            f"Spread {comparison.spread_pp:.1f} pp (95%: {bounds})."
            f" The same score on {percent(comparison.agreement)} of items, κ {kappa}."
        )
        yield (
            "The scores measure the same thing."
            if comparison.same_measure
            else "The scores do not measure the same thing. They differ in "
            f"{', '.join(comparison.differences)}."
        )
    if any(run.quick_bf16 for run in comparison.stock_runs.values()):
        yield "Run with --quick-bf16."


def _settings(comparison: Comparison) -> Table:
    rows = [["task", *(run.task for run in comparison.stock_runs.values())]]
    rows = rows if comparison.stock_runs else []
    for setting in comparison.settings:
        rows.append([setting.name + " *" * setting.differs, *setting.values.values()])
    table = figure_table(
        ["* differs" if comparison.differences else "", *comparison.scores], [], rows
    )
    table.columns[0].no_wrap = True
    return table


def _first_token(comparison: Comparison) -> Block:
    if (mismatch := comparison.first_token_mismatch) is None:
        return []
    after = f", after {_quoted(mismatch.before)}" if mismatch.before else ""
    return titled(
        f"Tokens first differ at position {mismatch.position} of {mismatch.item}{after}:",
        (
            f"{name}: {'no more tokens' if token is None else f'{token.id} {_quoted(token.text)}'}"
            + ", a second BOS" * (name in mismatch.second_bos)
            for name, token in mismatch.tokens.items()
        ),
    )


def _account(comparison: Comparison) -> Block:
    accounts = list(comparison.accounts.values())
    lacking = [name for name in comparison.stock_runs if name not in comparison.accounts]
    notes = [f"{name} has no account, because its anchor is not finished." for name in lacking]
    if not accounts:
        return [bullets(notes)] if notes else []
    rows = [_scores("stock score", [each.native for each in accounts])]
    for steps in zip(*(each.steps for each in accounts), strict=True):
        rows.append([steps[0].name, *map(_points, steps), _spread([s.score for s in steps])])
    rows.append(_scores("anchor score", [each.anchor for each in accounts]))
    notes += [
        f"{name}, {step.name}: not isolated, because {step.why_not_isolated}. "
        "The next figure includes it."
        for name, account in comparison.accounts.items()
        for step in account.steps
        if step.points is None
    ]
    table = figure_table(["points (* beyond noise)"], [*comparison.accounts, "spread left"], rows)
    return [table, bullets(notes)] if notes else [table]


def _scores(name: str, scores: Sequence[float]) -> list[str]:
    return [name, *(f"{100 * score:.1f}" for score in scores), _spread(scores)]


def _points(step: Step) -> str:
    if step.points is None or (interval := step.interval_pp) is None:
        return "not isolated"
    beyond_noise = interval.low > 0 or interval.high < 0
    return "*" * beyond_noise + (f"{step.points:+.1f}" if step.points else "0.0")


def _spread(scores: Sequence[float | None]) -> str:
    known = [score for score in scores if score is not None]
    return f"{100 * (max(known) - min(known)):.1f}" if len(known) == len(scores) > 1 else "-"


def _diff(diff: PromptDiff, *, whole: bool) -> Block:
    block: Block = [plain(f"The prompt of {diff.item}, in {diff.a} (-) and in {diff.b} (+):")]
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
        (_disagreement(each, whole=whole) for each in shown),
    )


def _disagreement(found: Disagreement, *, whole: bool) -> str:
    def said(answer: Answer) -> str:
        text = _quoted(_clipped(answer.answer or answer.reply or "", whole=whole))
        return f"{'chose' if answer.answer else 'wrote'} {text}, scored {answer.score:g}"

    cause = ""
    if found.same_input:
        cause = " A near-tie." if found.near_tie else " The tokens and settings were the same."
    answers = "; ".join(f"{name} {said(answer)}" for name, answer in found.answers.items())
    return f"{found.item}, {_quoted(_clipped(found.text, whole=whole))}: {answers}.{cause}"


def _clipped(text: str, *, whole: bool) -> str:
    half = _WIDEST // 2
    return text if whole or len(text) <= _WIDEST else f"{text[:half]} [...] {text[-half:]}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
