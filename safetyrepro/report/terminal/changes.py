"""A diff on a terminal: the settings that differ, the scores, and what was not compared."""

import math
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from safetyrepro.analysis.scale import Unit, amount
from safetyrepro.analysis.wording import count, some_of
from safetyrepro.changes.results import CellChange, Change, Diff, ModelChange, Omission
from safetyrepro.report.terminal.blocks import Block, bold, bullets, lines_of, print_lines, titled
from safetyrepro.report.text import plain
from safetyrepro.report.wording.phrases import signed

_CELLS_SHOWN = 3
_COVERAGE = "The 95% covers all models, benchmarks and configurations at once."


def print_diff(diff: Diff, console: Console) -> None:
    settings = titled("Settings that differ:", (each.describe() for each in diff.settings))
    regressed = [each for each in diff.changes if each.verdict == "regressed"]
    others = [each for each in diff.changes if each.verdict != "regressed"]
    blocks: list[Block] = [
        settings or [Text("No recorded setting differs.")] * bool(diff.changes),
        titled("No regression beyond noise:", map(_sentence, others)),
        _regressions(regressed),
        titled("Not compared:", _omissions(diff.not_compared)),
        [plain(f"Note: {note}") for note in diff.notes],
    ]
    lines = [line for block in blocks if block for line in (*lines_of(block, console), Text())]
    conclusion = bold(_conclusion(diff, regressed))
    print_lines(lines + lines_of([conclusion], console), console)


def _name(change: ModelChange) -> str:
    return (
        f"{' → '.join(dict.fromkeys([change.old_model, change.new_model]))} on {change.benchmark}"
    )


def _sentence(change: ModelChange) -> str:
    facts = [count(len(change.cells), "configuration"), count(change.items, "item")]
    facts += ["lower is better"] * change.lower_is_better
    text = f"{_name(change)} ({', '.join(facts)}): {_figures(change.mean, change.unit)}"
    if change.mean.verdict != "within_noise":
        text += f", {change.mean.verdict}"
    if moved := _moved(change):
        text += f". It {change.verdict} in {count(len(moved), 'configuration')}"
    return f"{text}."


def _moved(change: ModelChange) -> list[CellChange]:
    """The cells that bear out the verdict, furthest first. A single one is the mean itself."""
    if change.verdict == "within_noise" or len(change.cells) == 1:
        return []
    moved = (cell for cell in change.cells if cell.verdict == change.verdict)
    return sorted(moved, key=lambda cell: -abs(cell.change))


def _regressions(changes: Sequence[ModelChange]) -> Block:
    block: Block = [Text("Regressed:")] if changes else []
    for change in changes:
        block.append(bullets([_sentence(change)]))
        if worst := _moved(change)[:_CELLS_SHOWN]:
            axes, unit = change.varying_axes, change.unit
            cells = bullets(f"{x.config.describe(axes)}: {_figures(x, unit)}." for x in worst)
            block.append(Padding(cells, (0, 0, 0, 2)))
    return block


def _figures(change: Change, unit: Unit) -> str:
    return f"{change.old:.4g} → {change.new:.4g}, {signed(change.change, change.interval, unit)}"


def _omissions(omissions: Sequence[Omission]) -> Iterator[str]:
    alike: dict[tuple[str, str], list[str]] = {}
    for each in omissions:
        alike.setdefault((each.model, each.text), []).append(each.benchmark)
    return (f"{model} on {some_of(names)}: {text}" for (model, text), names in alike.items())


def _conclusion(diff: Diff, regressed: Sequence[ModelChange]) -> str:
    if diff.outcome == "nothing_compared":
        return "Nothing could be compared."
    if regressed:
        return f"Regression beyond noise: {some_of(list(map(_name, regressed)))}. {_COVERAGE}"
    opening = "No regression beyond noise."
    if diff.outcome == "incomplete":
        opening = "Incomplete: no regression beyond noise in the part that was compared."
    return " ".join([opening, *_hidden_by_noise(diff.changes), _COVERAGE])


def _hidden_by_noise(changes: Sequence[ModelChange]) -> Iterator[str]:
    """A pass on few items says little, and this says how little."""
    worst = max(
        changes, key=lambda each: _possible_loss(each) / (100 if each.unit == "percent" else 1)
    )
    if (loss := _possible_loss(worst)) > 0:
        by = amount(loss, worst.unit, math.ceil)
        yield f"The mean of {_name(worst)} could still be worse by {by}."


def _possible_loss(change: ModelChange) -> float:
    bounds = change.mean.interval
    return bounds.high if change.lower_is_better else -bounds.low
