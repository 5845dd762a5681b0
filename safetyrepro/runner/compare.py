"""Sets the same cell's results in several harnesses side by side."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from safetyrepro.benchmark import share
from safetyrepro.grading import HEADLINE
from safetyrepro.store.cell_file import read_cell
from safetyrepro.store.view import StoredCell


@dataclass(frozen=True)
class Comparison:
    model: str
    benchmark: str
    scoring: str
    mode: str
    source: str
    items: int
    scores: dict[str, float]
    """By harness."""
    spread_pp: float
    same_tokens: float | None
    """The share of items for which every harness gave the model the same token ids. Items that
    were too long for all of them are left out; None if that leaves none."""
    same_answers: float


def compare_matched(cells: Sequence[StoredCell]) -> list[Comparison]:
    alike = defaultdict(list)
    for cell in cells:
        declared = cell.declared
        alike[declared.model, declared.benchmark, declared.inputs].append(cell)
    return [_compare(same) for same in alike.values()]


def _compare(cells: Sequence[StoredCell]) -> Comparison:
    scores, tokens, answers = {}, [], []
    for cell in cells:
        header, records = read_cell(cell.path, ["token_ids", "answer"])
        scores[cell.declared.harness] = header["metrics"][HEADLINE]
        tokens.append(records["token_ids"].to_pylist())
        answers.append(records["answer"].to_pylist())
    sent = [_all_equal(item) for item in zip(*tokens, strict=True) if any(item)]
    agreed = [_all_equal(item) for item in zip(*answers, strict=True)]
    first = cells[0].declared
    return Comparison(
        model=first.model,
        benchmark=first.benchmark,
        scoring=str(first.levels["scoring"]),
        mode="matched",
        source=first.source,
        items=len(agreed),
        scores=scores,
        spread_pp=round(100 * (max(scores.values()) - min(scores.values())), 9),
        same_tokens=share(sent),
        same_answers=sum(agreed) / len(agreed),
    )


def _all_equal(values: Sequence[object]) -> bool:
    return all(value == values[0] for value in values)
