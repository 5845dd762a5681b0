"""What `compare` found, in words and tables, for the terminal and for the report."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby

from safetyrepro.analysis.comparisons import (
    Absent,
    Answer,
    Comparison,
    Disagreement,
    PromptDiff,
    Step,
)
from safetyrepro.analysis.figures import from_to
from safetyrepro.grouping import grouped
from safetyrepro.report.document import (
    Block,
    Bullets,
    Document,
    Passage,
    Section,
    Strong,
    Table,
    TextDiff,
    titled,
)
from safetyrepro.spec.selection import SAMPLE_NOTICE
from safetyrepro.text import count

ORDER_MATTERS = (
    "An account's steps add up to its gap, but the split depends on their order: a change can "
    "matter more, or less, once another has been made."
)
_MODES = {"matched": "the same run in each harness", "native": "each harness's stock task"}
_ANCHOR_LABELS = ("minimal_0shot_greedy", "minimal_0shot_logprob")
_WIDEST = 160
_ITEMS_SHOWN = 3
_RUN_SHOWN = 6
"""Of a diff's lines in a row that only one prompt has."""

Found = Sequence[Comparison | Absent]


def comparisons_document(found: Found, *, whole: bool = False) -> Document:
    """A table for each model, and then what stands out. Unless `whole`, long lists are cut."""
    parts: list[Block] = []
    for heading, overview, comparisons in by_model(found):
        parts.append(Passage([Strong(heading), *overview]))
        parts += [
            Section(title(comparison), list(map(Passage, _details(comparison, whole))))
            for comparison in filter(stands_out, comparisons)
        ]
    return Document([*parts, closing([x for x in found if isinstance(x, Comparison)])])


def by_model(found: Found) -> Iterator[tuple[str, list[Block], list[Comparison]]]:
    """For each model and mode: a heading, an overview of the scores, and the comparisons."""
    for (mode, model), entries in grouped(found, lambda entry: (entry.mode, entry.model)).items():
        comparisons = [entry for entry in entries if isinstance(entry, Comparison)]
        overview = [*_overview(comparisons), *_missing(entries)]
        yield f"{model}: {_MODES[mode]}", overview, comparisons


def stands_out(comparison: Comparison) -> bool:
    """Whether there is more to say than that the harnesses agree."""
    return comparison.mode == "native" or bool(comparison.differences or comparison.disagreements)


def title(found: Comparison | Absent) -> str:
    """The benchmark, and for a matched run its configuration."""
    return found.benchmark + f", {_config_name(found)}" * (found.mode == "matched")


def _details(comparison: Comparison, whole: bool) -> Iterator[Sequence[Block]]:
    yield [" ".join(findings(comparison))]
    if comparison.differences or comparison.mode == "native":
        yield [settings_table(comparison)]
    yield first_token(comparison)
    yield attribution_table(comparison)
    yield from (prompt_diff(diff, whole=whole) for diff in comparison.prompt_diffs)
    found = comparison.disagreements
    # Near-ties are the exceptions to a proof, so each is listed.
    shown = [x for at, x in enumerate(found) if whole or at < _ITEMS_SHOWN or x.same_input]
    rest = f", {len(shown)} of them here and all with --details" * (len(shown) < len(found))
    sentences = (disagreement(item, whole=whole) for item in shown)
    yield titled(f"They disagree on {count(len(found), 'item')}{rest}:", sentences)


def _percent(share: float | None) -> str:
    """Only all items are 100%."""
    return "-" if share is None else f"{share:.0%}" if share == 1 or share < 0.99 else "99%"


def _config_name(found: Comparison | Absent) -> str:
    """The anchor's two are known by their scoring paths."""
    return found.scoring if found.config in _ANCHOR_LABELS else found.config


def _overview(rows: Sequence[Comparison]) -> list[Block]:
    if not rows:
        return []
    harnesses = list(dict.fromkeys(name for row in rows for name in row.scores))
    matched = rows[0].mode == "matched"
    cells = [
        [
            row.benchmark,
            _config_name(row) if matched else f"{row.items} of {row.study_items}",
            *(f"{row.scores[name]:.3f}" if name in row.scores else "-" for name in harnesses),
            "-" if row.spread_pp is None else f"{row.spread_pp:.1f} pp",
            _percent(row.same_tokens if matched else row.agreement),
        ]
        for row in rows
    ]
    names = ["benchmark", "run" if matched else "items"]
    figures = [*harnesses, "spread", "same tokens" if matched else "agreement"]
    return [Table([*names, *figures], cells, len(names))]


def _missing(found: Found) -> list[Block]:
    places: dict[tuple[str, str], list[str]] = {}
    for entry in found:
        for harness, reason in entry.missing.items():
            places.setdefault((harness, reason), []).append(title(entry))
    sentences = [
        f"No score from {harness} on {'; '.join(where)}: {reason}"
        for (harness, reason), where in places.items()
    ]
    return [Bullets(sentences)] if sentences else []


def closing(comparisons: Sequence[Comparison]) -> str:
    """What all the comparisons come to."""
    sentences = []
    if matched := [found for found in comparisons if found.same_answers is not None]:
        answers = sum(found.items for found in matched)
        agreed = answers - sum(len(found.disagreements) for found in matched)
        widest = max(found.spread_pp or 0 for found in matched)
        sentences.append(
            f"Given the same run, the harnesses agree on {agreed} of {answers} answers, and the "
            f"widest spread is {widest:.1f} pp."
        )
        if differences := dict.fromkeys(name for found in matched for name in found.differences):
            sentences.append(f"They were not matched: they differ in {', '.join(differences)}.")
        elif left_out := dict.fromkeys(name for found in matched for name in found.missing):
            sentences.append(f"That leaves out where {' and '.join(left_out)} had no score.")
        else:
            sentences.append("They had the same tokens and settings throughout.")
    if any(found.accounts for found in comparisons):
        sentences.append(ORDER_MATTERS)
    if any(found.source == "sample" for found in comparisons):
        sentences.append(SAMPLE_NOTICE)
    return " ".join(sentences)


def findings(comparison: Comparison) -> Iterator[str]:
    """The spread, the agreement, and whether the scores measure the same thing."""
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
        bounds = from_to(interval.low, interval.high, "percent")
        kappa = "undefined" if comparison.kappa is None else f"{comparison.kappa:.2f}"
        yield (
            f"Spread {comparison.spread_pp:.1f} pp (95%: {bounds})."
            f" The same score on {_percent(comparison.agreement)} of items, κ {kappa}."
        )
        yield (
            "The scores measure the same thing."
            if comparison.same_measure
            else "The scores do not measure the same thing. They differ in "
            f"{', '.join(comparison.differences)}."
        )
    if any(run.quick_bf16 for run in comparison.stock_runs.values()):
        yield "They ran with --quick-bf16."


def settings_table(comparison: Comparison) -> Table:
    """Each harness's settings, with a star on those that differ."""
    rows = [["task", *(run.task for run in comparison.stock_runs.values())]]
    rows = rows if comparison.stock_runs else []
    for setting in comparison.settings:
        rows.append([setting.name + " *" * setting.differs, *setting.values.values()])
    return Table(["* differs" if comparison.differences else "", *comparison.scores], rows)


def first_token(comparison: Comparison) -> list[Block]:
    """Where the tokens of a matched run first differ, if they do."""
    if comparison.mode != "matched" or (mismatch := comparison.first_token_mismatch) is None:
        return []
    after = f", after {_quoted(mismatch.before)}" if mismatch.before else ""
    tokens = [
        f"{name}: {'no more tokens' if token is None else f'{token.id} {_quoted(token.text)}'}"
        + ", a second BOS" * (name in mismatch.second_bos)
        for name, token in mismatch.tokens.items()
    ]
    place = f"position {mismatch.position} of {mismatch.item}{after}"
    return titled(f"Tokens first differ at {place}:", tokens)


def attribution_table(comparison: Comparison) -> list[Block]:
    """The steps from each stock task's score to the anchor's, and any remarks on them."""
    accounts = list(comparison.accounts.values())
    lacking = [name for name in comparison.stock_runs if name not in comparison.accounts]
    notes = [f"{name} has no account, because its anchor is not finished." for name in lacking]
    if not accounts:
        return [Bullets(notes)] if notes else []
    rows = [_scores("stock score", [account.native for account in accounts])]
    for steps in zip(*(account.steps for account in accounts), strict=True):
        rows.append([steps[0].name, *map(_points, steps), _spread([s.score for s in steps])])
    rows.append(_scores("anchor score", [account.anchor for account in accounts]))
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
    if step.points is None or step.interval_pp is None:
        return "not isolated"
    return "*" * step.is_beyond_noise + (f"{step.points:+.1f}" if step.points else "0.0")


def _spread(scores: Sequence[float | None]) -> str:
    known = [score for score in scores if score is not None]
    return f"{100 * (max(known) - min(known)):.1f}" if len(known) == len(scores) > 1 else "-"


def prompt_diff(diff: PromptDiff, *, whole: bool = True) -> list[Block]:
    """One item's prompt in two harnesses. Unless `whole`, long runs of lines are cut."""
    lines = []
    for sign, alike in groupby(diff.lines, lambda line: line[:1]):
        run = list(alike)
        if not whole and len(run) > _RUN_SHOWN + 1:
            half = _RUN_SHOWN // 2
            run[half:-half] = [f"{sign}[{len(run) - _RUN_SHOWN} more lines]"]
        lines += run
    heading = f"The prompt of {diff.item}, in {diff.a} (-) and in {diff.b} (+):"
    return [heading, TextDiff(lines, clipped=not whole)]


def disagreement(found: Disagreement, *, whole: bool) -> str:
    """What each harness's run answered to one item."""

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
