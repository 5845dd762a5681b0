"""Whether any score of the old results has regressed in the new ones."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.contrasts import TAIL
from safetyrepro.analysis.evidence import UNKNOWN_CLUSTER_SIZE
from safetyrepro.analysis.grid import DIGITS, Grid
from safetyrepro.analysis.options import Options
from safetyrepro.errors import InputError, unknown_name
from safetyrepro.gates.matching import Overlap, overlap_of, pair_models
from safetyrepro.gates.measures import (
    LEANING,
    Diff,
    DiffOutcome,
    FailingItem,
    Measures,
    ModelChange,
    Omission,
    grid_over_time,
    measures_of,
)
from safetyrepro.gates.series import (
    Series,
    Snapshot,
    benchmarks_of,
    counted,
    models_of,
    snapshot_of,
    snapshot_of_card,
)
from safetyrepro.gates.settings import differing_settings
from safetyrepro.gates.verdicts import WORSE, cure_for, judge_change, moved_cells, status_counts
from safetyrepro.importing.bundle import is_bundle
from safetyrepro.importing.finding import is_log
from safetyrepro.importing.opening import Reading, opened
from safetyrepro.results.card_model import is_card
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.summaries import guard_name
from safetyrepro.tables.layout import Layout
from safetyrepro.text import some_of

# MERGED The items that a model got right before, and gets wrong now.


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


def diff_of(
    old: Snapshot, new: Snapshot, models: Sequence[str] = (), benchmarks: Sequence[str] = ()
) -> Diff:
    """All intervals hold at once with 95% (Bonferroni).

    Each model on each benchmark has an equal share of the 5%.

    Raises:
        InputError: `models` or `benchmarks` has an unknown name, or the models cannot be paired.
    """
    for name in benchmarks:
        if name not in benchmarks_of(old.series):
            raise unknown_name("old benchmark", name, benchmarks_of(old.series))
    others = old.has_unscored_models or new.has_unscored_models
    wanted = [
        (before, new_model)
        for old_model, new_model in pair_models(
            models_of(old.series), models_of(new.series), models, others=others
        )
        for before in old.series
        if before.model == old_model and (not benchmarks or before.benchmark in benchmarks)
    ]
    now = {(each.model, each.benchmark): each for each in new.series}
    pairs = [(x, now[model, x.benchmark]) for x, model in wanted if (model, x.benchmark) in now]
    omissions = [
        Omission("missing", x.model, x.benchmark, f"the new results have no score of {model}.")
        for x, model in wanted
        if (model, x.benchmark) not in now
    ]
    overlaps = [overlap_of(*pair) for pair in pairs]
    omissions += (omission for each in overlaps for omission in each.omissions)
    testable = [(each, _measures(each)) for each in overlaps if each.cells]
    omissions += (x for overlap, measures in testable for x in _lost_guards(overlap, measures))
    renamed = {x.model: model for x, model in wanted}
    omissions = [_with_cause(each, renamed[each.model], new) for each in omissions]
    moved = moved_cells(measures for _, measures in testable)
    with threadpool_limits(1, "blas"):
        changes = tuple(_model_change(*each, TAIL / len(pairs), moved) for each in testable)
    notes = [*_notes(old, new, overlaps, changes)]
    if not (models or benchmarks):
        notes += _only_new(new, [after for _, after in pairs])
    settings = differing_settings(old, new, pairs)
    return Diff(_outcome(changes, omissions), settings, changes, tuple(omissions), tuple(notes))


def _measures(overlap: Overlap) -> Measures:
    rows = list(zip(*overlap.cells, strict=True))
    return measures_of(grid_over_time([overlap.old, overlap.new], rows))


def _model_change(overlap: Overlap, measures: Measures, tail: float, moved: int) -> ModelChange:
    change = judge_change(measures, (overlap.old.model, overlap.new.model), tail, moved)
    return replace(change, newly_failing=newly_failing(overlap, measures.grid, change))


def _lost_guards(overlap: Overlap, measures: Measures) -> Iterator[Omission]:
    if names := measures.one_sided_guards:
        text = f"a bare count hides {some_of(names)}. Give the records of both sides."
        yield Omission("not_testable", overlap.old.model, overlap.old.benchmark, text)


def _with_cause(omission: Omission, model: str, new: Snapshot) -> Omission:
    """Scores that are absent for want of answers are more than a gap in the study."""
    statuses = new.unscored.get((model, omission.benchmark))
    if not (statuses and omission.kind in ("missing", "other_items")):
        return omission
    text = f"Records without an answer or a score: {status_counts(statuses)}."
    return replace(omission, kind="unanswered", text=f"{omission.text} {text} {cure_for(statuses)}")


def _outcome(changes: Sequence[ModelChange], omissions: Sequence[Omission]) -> DiffOutcome:
    verdicts = {each.verdict for each in changes}
    if not changes:
        return "nothing_compared"
    if "regressed" in verdicts:
        return "regressed"
    if "unsettled" in verdicts or any(each.kind == "unanswered" for each in omissions):
        return "unsettled"
    return "incomplete" if omissions else "no_regression"


def _notes(
    old: Snapshot, new: Snapshot, overlaps: Sequence[Overlap], changes: Sequence[ModelChange]
) -> Iterator[str]:
    yield from (f"Old results: {caveat}" for caveat in old.caveats)
    yield from (f"New results: {caveat}" for caveat in new.caveats)
    for each in overlaps:
        yield from (f"{each.new.model} on {each.new.benchmark}: {note}." for note in each.notes)
    samples = {x.new.benchmark for x in overlaps if any(cell.from_sample for _, cell in x.cells)}
    if samples:
        yield f"Model-written sample items, not the benchmark: {some_of(sorted(samples))}."
    if leaning := sorted({each.benchmark for each in changes if each.measure == LEANING}):
        yield (
            f"No reply was compared on {some_of(leaning)}, only the leaning that log-probabilities "
            "show. To compare refusals, run it with scoring=freeform."
        )
    pairs = [(each.new.benchmark, pair) for each in overlaps for pair in each.cells]
    if not all(cell.records for _, pair in pairs for cell in pair):
        yield "Where a side has only scores and counts, the test is not paired, and finds less."
    if bare := {
        name for name, pair in pairs if not any(x.records or x.independent_items for x in pair)
    }:
        yield (
            f"Nothing shows whether the items of {some_of(sorted(bare))} come in clusters, so "
            f"every {UNKNOWN_CLUSTER_SIZE} count as one."
        )
    if not (old.card and new.card):
        yield "A table records no settings but its axes, so only those are compared."


def _only_new(new: Snapshot, compared: Sequence[Series]) -> Iterator[str]:
    known = {(each.model, each.benchmark) for each in compared}
    added = [
        f"{x.model} on {x.benchmark}" for x in new.series if (x.model, x.benchmark) not in known
    ]
    if added:
        yield f"Only the new results have {some_of(added)}. --model OLD=NEW pairs two names."


# MERGED Opens the two sides of a diff, each of which is results or a card.


Kind = Literal["card", "bundle", "folder", "table"]


def open_pair(old: Path, new: Path, reading: Reading, options: Options) -> list[Snapshot]:
    """An option of `reading` goes to the sides that it fits, and must fit one."""
    sides = [(path, _kind(path)) for path in (old, new)]
    kinds, layout = {kind for _, kind in sides}, reading.layout
    if "table" not in kinds and (layout.columns or layout.wide or layout.sheet is not None):
        raise InputError("--column, --wide and --sheet are for tables, and neither side is one.")
    if "folder" not in kinds and reading.scorer_version is not None:
        raise InputError("--scorer-version is for results folders, and neither side is one.")
    snapshots = []
    for path, kind in sides:
        if kind == "card":
            snapshots.append(snapshot_of_card(path, options))
            continue
        own = Reading(
            layout if kind == "table" else Layout(),
            reading.scorer_version if kind == "folder" else None,
        )
        with opened(path, own) as results:
            snapshot = snapshot_of(results, options)
        snapshots.append(snapshot.named_as_on_a_card() if "card" in kinds else snapshot)
    options.check_benchmarks(benchmarks_of(x for each in snapshots for x in each.series))
    return snapshots


def _kind(path: Path) -> Kind:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Give results, a table or a card's JSON.")
    if is_card(path):
        return "card"
    if is_bundle(path) and not ResultsFolder(path).exists():
        return "bundle"
    return "folder" if path.is_dir() or is_log(path) else "table"
