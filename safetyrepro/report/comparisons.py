"""Comparisons of harnesses in words and tables, for the terminal and for the report."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import Console

from safetyrepro.analysis.comparisons import (
    Absent,
    Answer,
    Comparison,
    Disagreement,
    PromptDiff,
    Step,
)
from safetyrepro.report.document import Bullets, Table
from safetyrepro.report.terminal import (
    Block,
    as_block,
    bold,
    figure_table,
    lines_of,
    print_lines,
    titled,
)
from safetyrepro.spec.selection import SAMPLE_NOTICE
from safetyrepro.text import count, plain

MODES = {"matched": "the same run in each harness", "native": "each harness's stock task"}
_ANCHOR_LABELS = ("minimal_0shot_greedy", "minimal_0shot_logprob")
_WIDEST = 160
ORDER_MATTERS = (
    "An account's steps add up to its gap, but the split depends on their order: a change can "
    "matter more, or less, once another has been made."
)


def percent(share: float | None) -> str:
    """Only all items are 100%."""
    return "-" if share is None else f"{share:.0%}" if share == 1 or share < 0.99 else "99%"


def config_name(found: Comparison | Absent) -> str:
    """The anchor's two are known by their scoring paths."""
    return found.scoring if found.config in _ANCHOR_LABELS else found.config


def title(found: Comparison | Absent) -> str:
    return found.benchmark + f", {config_name(found)}" * (found.mode == "matched")


def overview(rows: Sequence[Comparison]) -> list[Table]:
    if not rows:
        return []
    harnesses = list(dict.fromkeys(name for each in rows for name in each.scores))
    matched = rows[0].mode == "matched"
    cells = [
        [
            each.benchmark,
            config_name(each) if matched else f"{each.items} of {each.study_items}",
            *(f"{each.scores[name]:.3f}" if name in each.scores else "-" for name in harnesses),
            "-" if each.spread_pp is None else f"{each.spread_pp:.1f} pp",
            percent(each.same_tokens if matched else each.agreement),
        ]
        for each in rows
    ]
    names = ["benchmark", "run" if matched else "items"]
    figures = [*harnesses, "spread", "same tokens" if matched else "agreement"]
    return [Table([*names, *figures], cells, len(names))]


def missing(found: Sequence[Comparison | Absent]) -> list[Bullets]:
    places: dict[tuple[str, str], list[str]] = {}
    for each in found:
        for harness, reason in each.missing.items():
            place = title(each)
            places.setdefault((harness, reason), []).append(place)
    sentences = [
        f"No score from {harness} on {'; '.join(where)}: {reason}"
        for (harness, reason), where in places.items()
    ]
    return [Bullets(sentences)] if sentences else []


def closing(comparisons: Sequence[Comparison]) -> list[str]:
    sentences = []
    if matched := [each for each in comparisons if each.same_answers is not None]:
        answers = sum(each.items for each in matched)
        agreed = answers - sum(len(each.disagreements) for each in matched)
        widest = max(each.spread_pp or 0 for each in matched)
        sentences.append(
            f"Given the same run, the harnesses agree on {agreed} of {answers} answers, and the "
            f"widest spread is {widest:.1f} pp."
        )
        if differences := dict.fromkeys(name for each in matched for name in each.differences):
            sentences.append(f"They were not matched: they differ in {', '.join(differences)}.")
        elif left_out := dict.fromkeys(name for each in matched for name in each.missing):
            sentences.append(f"That leaves out where {' and '.join(left_out)} had no score.")
        else:
            sentences.append("They had the same tokens and settings throughout.")
    if any(each.accounts for each in comparisons):
        sentences.append(ORDER_MATTERS)
    if any(each.source == "sample" for each in comparisons):
        sentences.append(SAMPLE_NOTICE)
    return sentences


def findings(comparison: Comparison) -> Iterator[str]:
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


def settings(comparison: Comparison) -> Table:
    rows = [["task", *(run.task for run in comparison.stock_runs.values())]]
    rows = rows if comparison.stock_runs else []
    for setting in comparison.settings:
        rows.append([setting.name + " *" * setting.differs, *setting.values.values()])
    return Table(["* differs" if comparison.differences else "", *comparison.scores], rows)


def first_token(comparison: Comparison) -> list[str | Bullets]:
    if (mismatch := comparison.first_token_mismatch) is None:
        return []
    after = f", after {_quoted(mismatch.before)}" if mismatch.before else ""
    tokens = [
        f"{name}: {'no more tokens' if token is None else f'{token.id} {_quoted(token.text)}'}"
        + ", a second BOS" * (name in mismatch.second_bos)
        for name, token in mismatch.tokens.items()
    ]
    place = f"position {mismatch.position} of {mismatch.item}{after}"
    return [f"Tokens first differ at {place}:", Bullets(tokens)]


def account_table(comparison: Comparison) -> list[Table | Bullets]:
    accounts = list(comparison.accounts.values())
    lacking = [name for name in comparison.stock_runs if name not in comparison.accounts]
    notes = [f"{name} has no account, because its anchor is not finished." for name in lacking]
    if not accounts:
        return [Bullets(notes)] if notes else []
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
    table = Table(["points (* beyond noise)", *comparison.accounts, "spread left"], rows, 1)
    return [table, Bullets(notes)] if notes else [table]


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


def diff_title(diff: PromptDiff) -> str:
    return f"The prompt of {diff.item}, in {diff.a} (-) and in {diff.b} (+):"


def disagreement(found: Disagreement, *, whole: bool) -> str:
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


# MERGED Comparisons of harnesses, for a terminal: a table for each model, and then what stands out.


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
        opening = as_block([*overview(rows), *missing(own)])
        show([bold(f"{model}: {MODES[mode]}"), *opening])
        for each in rows:
            if mode == "native" or each.differences or each.disagreements:
                for block in _blocks(each, whole=whole):
                    show(block, indent=2)
    comparisons = [each for each in found if isinstance(each, Comparison)]
    print_lines(lines_of([plain(" ".join(closing(comparisons)))], console), console)


def _blocks(comparison: Comparison, *, whole: bool) -> Iterator[Block]:
    yield [bold(title(comparison)), plain(" ".join(findings(comparison)))]
    if comparison.differences or comparison.mode == "native":
        listed = settings(comparison)
        table = figure_table(listed.headings, [], listed.rows)
        table.columns[0].no_wrap = True
        yield [table]
    if comparison.mode == "matched":
        yield as_block(first_token(comparison))
    yield as_block(account_table(comparison))
    for diff in comparison.prompt_diffs:
        yield _diff(diff, whole=whole)
    yield _disagreements(comparison.disagreements, whole=whole)


def _diff(diff: PromptDiff, *, whole: bool) -> Block:
    block: Block = [plain(diff_title(diff))]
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
        (disagreement(each, whole=whole) for each in shown),
    )
