"""How far a results folder is."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from rich.console import Console

from safetyrepro.analysis.wording import count
from safetyrepro.report.text import plain
from safetyrepro.store.stops import Unfinished


def describe_status(declared: int, unfinished: Sequence[Unfinished]) -> dict[str, Any]:
    return {
        "declared": declared,
        "finished": declared - len(unfinished),
        "unfinished": [
            {
                "model": each.cell.model,
                "benchmark": each.cell.benchmark,
                "config": each.cell.axes,
                "reason": each.reason,
            }
            for each in unfinished
        ],
    }


def print_status(declared: int, unfinished: Sequence[Unfinished], console: Console) -> None:
    console.print(f"Finished: {declared - len(unfinished)} of {count(declared, 'cell')}.")
    by_reason = defaultdict(list)
    for each in unfinished:
        by_reason[each.reason].append(each.cell)
    for reason, cells in by_reason.items():
        console.print(plain(f"{count(len(cells), 'cell')}: {reason}"), style="bold", soft_wrap=True)
        for cell in cells:
            config = " ".join(f"{axis}={level}" for axis, level in cell.axes.items())
            console.print(plain(f"  {cell.model} on {cell.benchmark}: {config}"), soft_wrap=True)
