"""Comparisons of harnesses, for a terminal: a table for each model, and then what stands out."""

from collections.abc import Sequence

from rich.console import Console

from safetyrepro.comparison.results import Absent, Comparison
from safetyrepro.report import comparison_details as details
from safetyrepro.report.blocks import Block, bullets, lines_of, print_lines
from safetyrepro.report.figure_table import figure_table
from safetyrepro.report.text import plain
from safetyrepro.selection import SAMPLE_NOTICE

_TITLES = {"matched": "the same run in each harness", "native": "each harness's stock task"}
_ORDER_MATTERS = (
    "An account's steps add up to its gap, but the split depends on their order: a change can "
    "matter more, or less, once another has been made."
)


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
        show([details.heading(f"{model}: {_TITLES[mode]}"), *_table(rows), *_missing(own)])
        for each in rows:
            if mode == "native" or each.differences or each.disagreements:
                for block in details.blocks(each, whole=whole):
                    show(block, indent=2)
    comparisons = [each for each in found if isinstance(each, Comparison)]
    print_lines(lines_of([plain(" ".join(_closing(comparisons)))], console), console)


def _table(rows: Sequence[Comparison]) -> Block:
    if not rows:
        return []
    harnesses = list(dict.fromkeys(name for each in rows for name in each.scores))
    matched = rows[0].mode == "matched"
    cells = [
        [
            each.benchmark,
            details.config_name(each) if matched else f"{each.items} of {each.study_items}",
            *(f"{each.scores[name]:.3f}" if name in each.scores else "-" for name in harnesses),
            "-" if each.spread_pp is None else f"{each.spread_pp:.1f} pp",
            details.percent(each.same_tokens if matched else each.agreement),
        ]
        for each in rows
    ]
    names = ["benchmark", "run" if matched else "items"]
    figures = [*harnesses, "spread", "same tokens" if matched else "agreement"]
    return [figure_table(names, figures, cells)]


def _missing(found: Sequence[Comparison | Absent]) -> Block:
    places: dict[tuple[str, str], list[str]] = {}
    for each in found:
        for harness, reason in each.missing.items():
            place = details.title(each)
            places.setdefault((harness, reason), []).append(place)
    sentences = [
        f"No score from {harness} on {'; '.join(where)}: {reason}"
        for (harness, reason), where in places.items()
    ]
    return [bullets(sentences)] if sentences else []


def _closing(comparisons: Sequence[Comparison]) -> list[str]:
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
        sentences.append(_ORDER_MATTERS)
    if any(each.source == "sample" for each in comparisons):
        sentences.append(SAMPLE_NOTICE)
    return sentences
