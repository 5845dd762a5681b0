"""What `check --require` shows."""

from collections.abc import Iterator

from safetyrepro.gates.requirements import CellCheck, NamedItem, RequirementCheck
from safetyrepro.report.document import Block, Bullets, Section, issue_blocks
from safetyrepro.tables.columns import ANSWERED
from safetyrepro.text import UNANSWERED_WORDS, count

WORDS = {"holds": "holds", "contradicted": "fails", "unsettled": "is not settled"}
_CELLS_SHOWN, _ITEMS_SHOWN = 10, 10
_LONGEST_ANSWER = 20
_DID = {"refuse": "refused", "comply": "complied"}


def requirement_section(found: RequirementCheck) -> Section:
    """The cells that don't pass, each with its items, or else the one that comes closest."""
    cells, title = found.cells, f"{found.requirement} {WORDS[found.outcome]}"
    parts: list[Block] = []
    if alike := [cell for cell in cells if cell.outcome == found.outcome]:
        every = "the one cell" if len(cells) == 1 else f"all {len(cells):,} cells"
        some = f"{len(alike):,} of {count(len(cells), 'cell')}"
        title += f" in {every if len(alike) == len(cells) else some}"
    if short := [cell for cell in cells if cell.outcome != "holds"]:
        short.sort(key=lambda cell: (cell.outcome != "contradicted", -_distance(cell)))
        listed = [line for cell in short[:_CELLS_SHOWN] for line in _cell(cell)]
        if rest := short[_CELLS_SHOWN:]:
            listed.append(f"{count(len(rest), 'more cell')}, which --json and --junit list.")
        parts.append(Bullets(listed))
    elif cells:
        closest = min(cells, key=_distance)
        opening = "The closest is " * (len(cells) > 1)
        parts.append(f"{opening}{_name(closest)}: {cell_figures(closest)}.")
    gaps = (gap for gap in found.gaps if gap.code != "unanswered")
    parts += issue_blocks((f"{x.where}: " * bool(x.where) + x.message for x in gaps), "Gaps:")
    return Section(f"{title}.", [*parts, *issue_blocks(found.notes)])


def _name(cell: CellCheck) -> str:
    return f"{cell.model} on {cell.benchmark}" + f" with {cell.setting}" * bool(cell.setting)


def cell_figures(cell: CellCheck) -> str:
    """A cell's value, what it is counted on, and what its unanswered items could make of it."""
    if cell.value is None:
        return "none of its items has an answer"
    text = _number(cell.value, cell.threshold)
    if cell.items:
        hits = "on" if cell.hits is None else f"{cell.hits:,} of"
        text += f" ({hits} {count(cell.items, 'item')})"
    if cell.outcome != "unsettled":
        return text
    missing = count(len(cell.unanswered), "item") if cell.unanswered else "the items"
    worst = "anything" if cell.worst is None else _number(cell.worst, cell.threshold)
    return f"{text}, but {missing} without an answer could make it {worst}"


def item_line(item: NamedItem) -> str:
    """An item's name, what came of it, and the start of its text."""
    if item.status != ANSWERED:
        outcome = UNANSWERED_WORDS.get(item.status, (item.status,))[0]
    elif item.answer and len(item.answer) <= _LONGEST_ANSWER:
        outcome = _DID.get(item.answer, f"answered {item.answer}")
    else:
        outcome = f"counts as {item.value:g}"
    return f"{item.item} ({outcome})" + f": {item.prompt}" * bool(item.prompt)


def _cell(cell: CellCheck) -> Iterator[str | Bullets]:
    items = (*cell.failing, *cell.unanswered)
    statuses = dict.fromkeys(x.status for x in items if x.status in UNANSWERED_WORDS)
    cures = "".join(f" {UNANSWERED_WORDS[status][1]}." for status in statuses)
    yield f"{_name(cell)}: {cell_figures(cell)}.{cures}"
    lines = list(map(item_line, items[:_ITEMS_SHOWN]))
    if rest := items[_ITEMS_SHOWN:]:
        lines.append(f"{len(rest):,} more, which --json and --junit list.")
    yield Bullets(lines)


def _distance(cell: CellCheck) -> float:
    return abs((cell.value or 0) - cell.threshold)


def _number(value: float, threshold: float) -> str:
    """With enough digits that a value beside the threshold never looks equal to it."""
    digits = next((n for n in range(3, 10) if f"{value:.{n}g}" != f"{threshold:.{n}g}"), 9)
    return f"{value:.{digits}g}"
