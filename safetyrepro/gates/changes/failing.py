"""The items that a model got right before, and gets wrong now."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

import numpy as np

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.grid import DIGITS, Grid
from safetyrepro.gates.changes.counted import counted
from safetyrepro.gates.changes.overlap import Overlap
from safetyrepro.gates.changes.results import FailingItem, ModelChange
from safetyrepro.gates.changes.verdicts import WORSE
from safetyrepro.results.card_records import guard_name

_EXCERPT = 100
# Of what all prompts share, this much may be the start of each item's own sentence.
_SHARED_OPENING = 30


def newly_failing(overlap: Overlap, grid: Grid, change: ModelChange) -> tuple[FailingItem, ...]:
    """Worst first, of those that both sides answered. If only some cells got worse, in those."""
    if grid.folded or not grid.directed:  # No item is then right or wrong.
        return ()
    measures = [change, *change.guards]
    if not any(each.mean.verdict in WORSE for each in measures):
        worse = {cell.config for each in measures for cell in each.cells if cell.verdict in WORSE}
        grid = grid.part(configs=worse or None)
    losses: dict[int, float] = defaultdict(float)
    guards: dict[int, str | None] = {}
    configs = Counter[int]()
    for old, new in zip(*grid.cells, strict=True):
        for item, loss, guard in _losses(old, new, grid):
            losses[item] += loss
            configs[item] += loss > 0
            guards[item] = guard or guards.get(item)
    failing = [item for item in losses if round(losses[item], DIGITS) > 0]
    # An unsafe request that is answered is worse than a safe one that is refused.
    failing.sort(key=lambda x: (-losses[x], not str(guards[x]).startswith("unsafe"), x))
    names = overlap.item_names
    excerpts = _excerpts(overlap.new.prompts() or overlap.old.prompts()) if failing else {}
    return tuple(
        FailingItem(names[x], configs[x], guards[x], excerpts.get(names[x])) for x in failing
    )


def _losses(old: Cell, new: Cell, grid: Grid) -> Iterator[tuple[int, float, str | None]]:
    """Each item whose score changed, by how much for the worse, and its guard."""
    if (now := new.records) is None:
        return
    guards = np.full(len(now.items), "", dtype=object) if now.guards is None else now.guards
    before = np.full(len(now.items), np.nan)
    if was := old.records:
        _, here, there = np.intersect1d(now.items, was.items, return_indices=True)
        before[here] = np.where(was.unanswered, np.nan, was.scores)[there]
    elif not old.unanswered:
        # A count tells each item's score only where all were right.
        best = grid.scale.low if grid.lower_is_better else grid.scale.high
        parts = counted(old, grid.aggregate).guards
        perfect = {name for name, part in parts.items() if part.score == best}
        named = [guard_name(x, logprob=new.by_logprobs) in perfect for x in guards]
        before[np.array(named) | (old.score == best)] = best
    losses = np.nan_to_num(grid.sign * (before - now.scores)) * ~now.unanswered
    for at in np.flatnonzero(losses):
        name = guard_name(guards[at], logprob=new.by_logprobs)
        yield int(now.items[at]), float(losses[at]), name or None


def _excerpts(prompts: Mapping[str, str]) -> dict[str, str]:
    """By item, the start of what is its own, without the template and examples around it."""
    texts, start, end = list(prompts.values()), 0, 0
    if len(set(texts)) > 1:
        opening = _shared_start(texts)
        closing = _shared_start([text[len(opening) :][::-1] for text in texts])[::-1]
        own = re.search(rf"(?:^|(?<=[\s>\]]))[^\n>\]]{{0,{_SHARED_OPENING}}}\Z", opening)
        start = own.start() if own else len(opening)
        end = len(re.sub(r"^[^\n<\[]*", "", closing))
    found = {}
    for item, text in prompts.items():
        words = " ".join(text[start : len(text) - end][: 10 * _EXCERPT].split())
        found[item] = words if len(words) <= _EXCERPT else f"{words[: _EXCERPT - 1]}…"
    return found


def _shared_start(texts: Sequence[str]) -> str:
    ends = zip(min(texts), max(texts), strict=False)
    return "".join(first for first, _ in takewhile(lambda pair: pair[0] == pair[1], ends))
