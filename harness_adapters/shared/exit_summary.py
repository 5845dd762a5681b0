"""What a harness's own command says last, once it has run a benchmark in several configurations."""

import atexit
import math
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from safetyrepro.spec.configuration import CORE_AXES
from safetyrepro.text import count, one_line


class ExitSummary:
    """Collects the cells' scores, to say the lowest, the highest and the next command."""

    def __init__(self) -> None:
        self.logs: str | None = None
        """The folder in which the command keeps its logs, if it keeps the replies."""
        self.failed: set[str] = set()
        """The ids of the tasks that ended without a score."""
        self._scores = defaultdict[tuple[str, str, str], dict[str, tuple[float, int]]](dict)
        """By model, benchmark and source, each configuration's score and number of items."""

    def add(self, model: str, arguments: Mapping[str, Any], score: float, items: int) -> None:
        """Notes the score of the task that has these arguments, unless no item had one."""
        if not math.isnan(score):
            levels = ", ".join(f"{axis}={arguments[axis]}" for axis in CORE_AXES)
            self._scores[model, arguments["benchmark"], arguments["source"]][levels] = score, items

    def lines(self) -> Iterator[str]:
        envelopes = {key: scores for key, scores in self._scores.items() if len(scores) > 1}
        for (model, benchmark, source), scores in envelopes.items():
            sample = " (model-written sample items)" * (source == "sample")
            items = count(max(items for _, items in scores.values()), "item")
            yield f"{model} on {benchmark}{sample}, in {len(scores)} configurations of {items}:"
            for name, pick in (("lowest ", min), ("highest", max)):
                levels = pick(scores, key=scores.__getitem__)
                yield f"  {name} score {scores[levels][0]:.3f} with {levels}"
        if not envelopes:
            return
        if self.failed:
            yield f"Not counted, since they failed: {count(len(self.failed), 'configuration')}."
        yield "Part of that range is noise. For a verdict, run a second model too."
        if self.logs:
            yield f"Next: safetyrepro analyze {shlex.quote(self.logs)}"
        else:
            names = dict.fromkeys(benchmark for _, benchmark, _ in envelopes)
            options = "".join(f" --benchmark {name}" for name in names)
            yield f"Next: safetyrepro audit MODEL OTHER_MODEL{options}"


@cache
def exit_summary() -> ExitSummary:
    """This process's summary. It waits for exit, as no task can print after the table."""
    atexit.register(_print, summary := ExitSummary())
    return summary


def _print(summary: ExitSummary) -> None:
    sys.stdout.flush()
    if lines := list(summary.lines()):
        print("\nSafetyRepro", *map(one_line, lines), sep="\n", file=sys.stderr)
