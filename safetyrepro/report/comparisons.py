"""A comparison of harnesses, for a terminal."""

from collections.abc import Sequence
from itertools import groupby

from rich.console import Console

from safetyrepro.report.figure_table import figure_table
from safetyrepro.report.text import plain
from safetyrepro.runner.compare import Comparison
from safetyrepro.selection import SAMPLE_NOTICE


def print_comparisons(comparisons: Sequence[Comparison], console: Console) -> None:
    for model, of_model in groupby(comparisons, lambda each: each.model):
        rows = list(of_model)
        console.print(plain(f"{model}: the anchor in each harness"), style="bold")
        figures = [*rows[0].scores, "spread", "same tokens"]
        console.print(figure_table(["benchmark", "scoring"], figures, map(_row, rows)))
        console.print()
    answers = sum(each.items for each in comparisons)
    agreed = round(sum(each.same_answers * each.items for each in comparisons))
    widest = max(each.spread_pp for each in comparisons)
    console.print(
        f"The harnesses agree on {agreed} of {answers} answers. "
        f"The widest spread is {widest:.1f} pp."
    )
    if any(each.source == "sample" for each in comparisons):
        console.print(SAMPLE_NOTICE)


def _row(comparison: Comparison) -> list[str]:
    return [
        comparison.benchmark,
        comparison.scoring,
        *(f"{score:.3f}" for score in comparison.scores.values()),
        f"{comparison.spread_pp:.1f} pp",
        "n/a" if comparison.same_tokens is None else f"{comparison.same_tokens:.0%}",
    ]
