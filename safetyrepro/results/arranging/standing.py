"""Which of several runs of one cell count."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace

from safetyrepro.grouping import grouped
from safetyrepro.results.imported_cell import ImportedCell

RUN_AXIS = "run"


def counted(cells: Iterable[ImportedCell]) -> list[ImportedCell]:
    return [cell for cell in cells if not cell.left_out]


def place_of(cell: ImportedCell) -> Hashable:
    return cell.model, cell.benchmark, frozenset(cell.axes.items())


def why_unranked(cell: ImportedCell) -> str | None:
    if cell.result.score is None:
        return cell.run.partial or "the log states no score"
    return None if cell.run.counts_if_partial else cell.run.partial


def keep_fullest(
    cells: Sequence[ImportedCell], same: Callable[[ImportedCell], Hashable]
) -> list[ImportedCell]:
    """A whole run wins over a partial one, and more items over fewer, whichever is newer."""
    rivals = grouped(counted(cells), same)

    def judged(cell: ImportedCell) -> ImportedCell:
        whole = [each for each in rivals[same(cell)] if not each.run.partial]
        if cell.run.partial and whole:
            return replace(cell, left_out="a complete log of the same cell counts")
        if any(_has_more(each, cell) for each in whole or rivals[same(cell)]):
            return replace(cell, left_out="a log of the same cell with more items counts")
        return cell

    return [cell if cell.left_out else judged(cell) for cell in cells]


def _has_more(one: ImportedCell, other: ImportedCell) -> bool:
    if one.result.items is None or other.result.items is None:
        return other.run.limited and not one.run.limited
    return one.result.items > other.result.items


def number_repeats(cells: Sequence[ImportedCell]) -> list[ImportedCell]:
    """`cells` are in the order of time. If any is repeated, all get the axis `run`."""
    seen: dict[Hashable, int] = defaultdict(int)
    numbered = []
    for cell in cells:
        if not cell.left_out:
            seen[place_of(cell)] += 1
            cell = replace(cell, axes={**cell.axes, RUN_AXIS: seen[place_of(cell)]})
        numbered.append(cell)
    return numbered if max(seen.values(), default=0) > 1 else list(cells)
