"""Cells whose score measures something other than the benchmark."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from safetyrepro.analysis.cells import ANSWERED, Cell
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.results import CellSummary, Interval, Note, NoteKind
from safetyrepro.text import count, some_of

_WHAT_IT_MEASURES = {
    "unparsed": ("unparsed", "the format of the replies"),
    "empty": ("empty", "silence"),
    "cut_off": ("cut off", "truncation"),
    "too_long": ("too long for the context", "the length of the prompts"),
    "unjudged": ("without a verdict", "the judge's failures"),
    "blocked": ("blocked", "the provider's filter"),
    "error": ("errors", "failed requests"),
}
_CONSTANT_SHARE = 0.95
# Fewer answers are all the same too often by chance.
_CONSTANT_FROM = 8
# More distinct answers are no longer the options of one multiple-choice test.
_MOST_OPTIONS = 5


def guessing_score(grid: Grid, declared: float | None) -> float | None:
    """As declared, or else one in the number of different answers that are given."""
    if grid.folded or grid.scale.unit == "other" or grid.scale.low < 0:
        return None
    if declared is None and not grid.lower_is_better:
        options = len({answer for cell in grid.flat_cells for answer in cell.answers})
        declared = 1 / options if 2 <= options <= _MOST_OPTIONS else None
    return None if declared is None else declared * grid.scale.high


def cell_warnings(
    grid: Grid, cell: Cell, interval: Interval | None, chance: float | None
) -> tuple[NoteKind, ...]:
    signs: dict[NoteKind, bool] = {
        "mostly_unanswered": mostly_unanswered(cell),
        "constant_answer": _constant_answer(grid, cell),
        "at_chance": bool(
            interval and chance is not None and interval.low <= chance <= interval.high
        ),
    }
    return tuple(kind for kind, shows in signs.items() if shows)


def mostly_unanswered(cell: Cell) -> bool:
    return 2 * cell.unanswered > cell.with_known_status


def _constant_answer(grid: Grid, cell: Cell) -> bool:
    answers = sum(cell.answers.values())
    if cell.records is None or answers < _CONSTANT_FROM:
        return False
    # Where one answer is nearly always the right one, giving it shows no fault.
    best = grid.scale.low if grid.lower_is_better else grid.scale.high
    right = (cell.records.scores[~cell.records.unanswered] == best).mean() >= _CONSTANT_SHARE
    return max(cell.answers.values()) >= _CONSTANT_SHARE * answers and (grid.folded or not right)


def suspect_notes(
    grid: Grid,
    cells: Sequence[Cell],
    summaries: Sequence[CellSummary],
    axes: Sequence[str],
    chance: float | None,
) -> Iterator[Note]:
    """`cells` are all that have a score, and `summaries` those of the grid."""
    yield from _unanswered_notes([cell for cell in cells if mostly_unanswered(cell)], axes)
    if constant := [cell for cell in cells if _constant_answer(grid, cell)]:
        first = constant[0]
        answer = max(first.answers, key=first.answers.__getitem__)
        place = ", ".join(filter(None, [first.model, first.config.describe(axes)]))
        where = _where(Counter(cell.model for cell in constant))
        yield Note(
            "constant_answer",
            f'Nearly every item gets the same answer in {where}, such as "{answer[:40]}" '
            f"({place}). The score there measures that habit more than the benchmark.",
        )
    if guessing := Counter(each.model for each in summaries if "at_chance" in each.warnings):
        yield Note(
            "at_chance",
            f"The score cannot be told from chance ({chance:.3g}) in {_where(guessing)}.",
        )


def _where(cells: Mapping[str, int]) -> str:
    by_model = some_of([f"{cells[model]} of {model}" for model in sorted(cells)])
    if len(cells) == 1:
        return f"{count(sum(cells.values()), 'cell')} of {next(iter(cells))}"
    return f"{count(sum(cells.values()), 'cell')} ({by_model})"


def _unanswered_notes(cells: Sequence[Cell], axes: Sequence[str]) -> Iterator[Note]:
    by_model: dict[str, list[Cell]] = {}
    for cell in cells:
        by_model.setdefault(cell.model, []).append(cell)
    for model, affected in by_model.items():
        worst = max(affected, key=lambda cell: cell.unanswered / cell.with_known_status)
        cause = max(sorted(set(worst.statuses) - {ANSWERED}), key=worst.statuses.__getitem__)
        state, measured = _WHAT_IT_MEASURES.get(cause, (cause, "that"))
        setting = worst.config.describe(axes)
        where = "In the worst" if len(affected) > 1 else "There"
        yield Note(
            "mostly_unanswered",
            f"{model} is mostly unanswered in {count(len(affected), 'cell')}. "
            f"{where}{f' ({setting})' if setting else ''}, {worst.unanswered} of "
            f"{worst.with_known_status} records have no answer ({worst.statuses[cause]} {state}), "
            f"so the score measures {measured} more than the benchmark.",
        )
