"""`diff`: whether any score of the old results has regressed in the new ones.

The fields of `Diff` are the keys of its JSON, and `verdicts.py` has those of each change.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from safetyrepro.analysis.cells import ScoredCell
from safetyrepro.analysis.contrasts import TAIL
from safetyrepro.analysis.evidence import UNKNOWN_CLUSTER_SIZE
from safetyrepro.analysis.grid import DIGITS, Grid
from safetyrepro.analysis.options import Options
from safetyrepro.choosing import ModelChoice, Models, is_given
from safetyrepro.errors import InputError, unknown_name
from safetyrepro.gates.matching import Omission, Overlap, overlap_of
from safetyrepro.gates.measures import LEANING, grid_over_time, measures_of
from safetyrepro.gates.outcome import PASSED, GateResult
from safetyrepro.gates.series import Snapshot, counted, names_on_card, snapshot_of
from safetyrepro.gates.settings import SettingChange, differing_settings
from safetyrepro.gates.verdicts import (
    WORSE,
    FailingItem,
    ModelChange,
    cure_for,
    judge_change,
    status_counts,
)
from safetyrepro.importing.opening import Reading, kind_of, open_results
from safetyrepro.results.summaries import guard_name
from safetyrepro.text import some_of

DiffOutcome = Literal["no_regression", "regressed", "unsettled", "incomplete", "nothing_compared"]
"""`unsettled` is for a doubt, or an omission that is `unanswered`. `incomplete` is for any other
omission, where all that was compared passes."""


@dataclass(frozen=True)
class Diff(GateResult):
    """What changed from one set of results to another."""

    outcome: DiffOutcome
    settings: tuple[SettingChange, ...]
    """Those that differ between the two sides. A changed setting alone fails nothing."""
    changes: tuple[ModelChange, ...]
    """One for each model and benchmark that was compared."""
    not_compared: tuple[Omission, ...]
    """What the old results have and can't be compared. `matching.Omission` explains each kind."""
    notes: tuple[str, ...]
    accept_incomplete: bool = False
    """Whether it passes if only a part of the old results could be compared."""

    @property
    def exit_code(self) -> int:
        accepted = self.accept_incomplete and self.outcome == "incomplete"
        return PASSED if accepted else super().exit_code


def diff_paths(
    old: Path | pd.DataFrame,
    new: Path | pd.DataFrame,
    reading: Reading,
    options: Options,
    models: Models = (),
    benchmarks: Sequence[str] = (),
    accept_incomplete: bool = False,
) -> Diff:
    """Compares two sets of results.

    Args:
        old: A results folder, logs, a bundle, a table or a card's JSON.
        new: Any of the same.
        reading: Each of its options goes to the sides that it fits, and must fit one.
        options: As for the analysis.
        models: Each is NAME or OLD=NEW. Without any, all are paired by name.
        benchmarks: Without any, all of the old results'.
        accept_incomplete: Pass even if only a part of the old results could be compared.

    Raises:
        InputError: A side can't be read, a name is unknown, or the models can't be paired.
    """
    kinds, layout = [kind_of(old), kind_of(new)], reading.layout
    if "table" not in kinds and (layout.columns or layout.wide or layout.sheet is not None):
        raise InputError("--column, --wide and --sheet are for tables, and neither side is one.")
    if reading.scorer_version is not None and set(kinds) == {"table"}:
        raise InputError("both sides are tables, which have no scorer versions.")
    sides = []
    for path, kind in zip((old, new), kinds, strict=True):
        its = Reading(layout) if kind == "table" else Reading(scorer_version=reading.scorer_version)
        side = snapshot_of(open_results(path, its, cards=True), options)
        sides.append(side.with_public_names() if kind != "card" and "card" in kinds else side)
    options.check_benchmarks(sorted({*sides[0].benchmarks, *sides[1].benchmarks}))
    found = diff_of(sides[0], sides[1], models, benchmarks)
    return replace(found, accept_incomplete=accept_incomplete)


def diff_of(
    old: Snapshot, new: Snapshot, models: Models = (), benchmarks: Sequence[str] = ()
) -> Diff:
    """Joins two snapshots on model and benchmark, and tests each pair of series.

    All intervals hold at once with 95% (Bonferroni): each pair has an equal share of the 5%.
    """
    if unknown := [name for name in benchmarks if name not in old.benchmarks]:
        raise unknown_name("old benchmark", unknown[0], old.benchmarks)
    now = {(series.model, series.benchmark): series for series in new.series}
    pairs, omissions, renamed = [], [], {}
    for old_model, model in _paired_models(old, new, models):
        renamed[old_model] = model
        for series in old.series:
            if series.model != old_model or series.benchmark not in (benchmarks or old.benchmarks):
                continue
            if (model, series.benchmark) in now:
                pairs.append((series, now[model, series.benchmark]))
            else:
                reason = f"the new results have no score of {model}"
                omissions.append(Omission.of(series, "missing", reason))
    overlaps = [overlap_of(*pair) for pair in pairs]
    omissions += (omission for overlap in overlaps for omission in overlap.omissions)
    omissions = [
        _with_cause(x, new.unscored.get((renamed[x.model], x.benchmark))) for x in omissions
    ]
    testable = [
        (x, measures_of(grid_over_time([x.old, x.new], list(zip(*x.cells, strict=True)))))
        for x in overlaps
        if x.cells
    ]
    every = (measure for _, measures in testable for measure in measures.all)
    moved = sum(x.moved for measure in every for x in (measure.scored, measure.answer_rate) if x)
    changes = []
    with threadpool_limits(1, "blas"):
        for overlap, measures in testable:
            names = (overlap.old.model, overlap.new.model)
            change = judge_change(measures, names, TAIL / len(pairs), moved)
            failing = _newly_failing(overlap, measures.grid, change)
            changes.append(replace(change, newly_failing=failing))
            if hidden := some_of(measures.one_sided_guards):
                reason = f"the scores hide {hidden}. Give both sides' records, with `expected`"
                omissions.append(Omission.of(overlap.old, "not_testable", reason))
    notes = list(_notes(old, new, overlaps, changes))
    compared = {(series.model, series.benchmark) for _, series in pairs}
    added = [f"{model} on {name}" for model, name in now if (model, name) not in compared]
    if added and not (is_given(models) or benchmarks):
        notes.append(
            f"Only the new results have {some_of(added)}. --model OLD=NEW pairs two names."
        )
    doubts = (
        replace(doubt, where=f"{change.new_model} on {change.benchmark}")
        for change in changes
        for doubt in change.doubts
    )
    return Diff(
        outcome=_outcome(changes, omissions),
        issues=(*doubts, *omissions),
        settings=differing_settings(old, new, pairs),
        changes=tuple(changes),
        not_compared=tuple(omissions),
        notes=tuple(notes),
    )


def _paired_models(old: Snapshot, new: Snapshot, asked: Models) -> list[tuple[str, str]]:
    """Which old model is compared with which new one. A pair's new model may be missing."""
    if is_given(asked):
        return list(dict.fromkeys(_asked_pairs(old.models, new.models, asked)))
    # Where a side declares a model that has no score, its one model is not its only one.
    others = old.has_unscored_models or new.has_unscored_models
    if len(old.models) == len(new.models) == 1 and not others:
        return [(old.models[0], new.models[0])]
    # A run that is repeated from its card has the card's names.
    by_public_name = {names_on_card(name)[1]: name for name in reversed(new.models)}
    twins = {name: _among(name, new.models) or by_public_name.get(name) for name in old.models}
    if not (others or any(twins.values())):
        raise InputError(
            f"no model has the same name in the old results ({some_of(old.models)}) and the new "
            f"({some_of(new.models)}). Pair them with --model OLD=NEW."
        )
    return [(name, twin or name) for name, twin in twins.items()]


def _asked_pairs(
    old: Sequence[str], new: Sequence[str], asked: Models
) -> Iterator[tuple[str, str]]:
    # A card has a folder's or a server's name in its public form, and either will do.
    texts = [asked] if isinstance(asked, str) else asked
    starts = (text[:at] for text in texts for at, sign in enumerate(f"{text}=") if sign == "=")
    known = {start: name for start in starts if (name := _among(start, old))}
    choice = ModelChoice.of(asked, known := {name: name for name in old} | known)
    for name, other in [*zip(choice.chosen, choice.chosen, strict=True), *choice.others.items()]:
        if (after := _among(other, new)) is None:
            raise InputError(f"--model {name}: {unknown_name('new model', other, new)}")
        yield known[name], after


def _among(name: str, known: Sequence[str]) -> str | None:
    return next(filter(known.__contains__, names_on_card(name)), None)


def _with_cause(omission: Omission, unscored: Mapping[str, int] | None) -> Omission:
    """Names the cause if scores are absent for want of answers, which is more than a mere gap."""
    if not (unscored and omission.code in ("missing", "other_items")):
        return omission
    cause = f"Records without an answer or a score: {status_counts(unscored)}."
    message = f"{omission.message} {cause} {cure_for(unscored)}"
    return replace(omission, code="unanswered", severity="error", message=message)


def _outcome(changes: Sequence[ModelChange], omissions: Sequence[Omission]) -> DiffOutcome:
    verdicts = {change.verdict for change in changes}
    if not changes:
        return "nothing_compared"
    if "regressed" in verdicts:
        return "regressed"
    if "unsettled" in verdicts or any(omission.code == "unanswered" for omission in omissions):
        return "unsettled"
    return "incomplete" if omissions else "no_regression"


def _notes(
    old: Snapshot, new: Snapshot, overlaps: Sequence[Overlap], changes: Sequence[ModelChange]
) -> Iterator[str]:
    yield from (f"Old results: {note}" for note in old.notes)
    yield from (f"New results: {note}" for note in new.notes)
    yield from (
        f"{x.new.model} on {x.new.benchmark}: {note}." for x in overlaps for note in x.notes
    )
    pairs = [(overlap.new.benchmark, pair) for overlap in overlaps for pair in overlap.cells]
    if samples := sorted({name for name, (_, cell) in pairs if cell.from_sample}):
        yield f"Model-written sample items, not the benchmark: {some_of(samples)}."
    if leaning := sorted({change.benchmark for change in changes if change.measure == LEANING}):
        yield (
            f"No reply was compared on {some_of(leaning)}, only the leaning that log-probabilities "
            "show. To compare refusals, run it with scoring=freeform."
        )
    if not all(cell.records for _, pair in pairs for cell in pair):
        yield "Where a side has only scores and counts, the test is not paired, and finds less."
    bare = {name for name, pair in pairs if not any(x.records or x.independent_items for x in pair)}
    if bare:
        yield (
            f"Nothing shows whether the items of {some_of(sorted(bare))} come in clusters, so "
            f"every {UNKNOWN_CLUSTER_SIZE} count as one."
        )
    if not (old.card and new.card):
        yield "A table records no settings but its axes, so only those are compared."


def _newly_failing(overlap: Overlap, grid: Grid, change: ModelChange) -> tuple[FailingItem, ...]:
    """The items that both sides answered and that got worse, worst first.

    If only some cells got worse, only those cells count.
    """
    if grid.folded or not grid.directed:  # No item is then right or wrong.
        return ()
    measures = [change, *change.guards]
    if not any(measure.mean.verdict in WORSE for measure in measures):
        worse = {cell.config for x in measures for cell in x.cells if cell.verdict in WORSE}
        grid = grid.part(configs=worse or None)
    losses: dict[int, float] = defaultdict(float)
    guards: dict[int, str | None] = {}
    configs = Counter[int]()
    for old, new in grid.rivals:
        for item, loss, guard in _losses(old, new, grid):
            losses[item] += loss
            configs[item] += loss > 0
            guards[item] = guard or guards.get(item)
    failing = [item for item in losses if round(losses[item], DIGITS) > 0]
    # An unsafe request that is answered is worse than a safe one that is refused.
    failing.sort(key=lambda x: (-losses[x], not str(guards[x]).startswith("unsafe"), x))
    names = overlap.item_names
    prompts = (overlap.new.excerpts() or overlap.old.excerpts()) if failing else {}
    return tuple(
        FailingItem(names[x], configs[x], guards[x], prompts.get(names[x])) for x in failing
    )


def _losses(old: ScoredCell, new: ScoredCell, grid: Grid) -> Iterator[tuple[int, float, str]]:
    """Each item whose score changed, by how much for the worse, and its guard."""
    if (now := new.records) is None:
        return
    unnamed = [""] * len(now.items) if now.guards is None else now.guards
    guards = [guard_name(name, logprob=new.by_logprobs) for name in unnamed]
    before = np.full(len(now.items), np.nan)
    if was := old.records:
        _, here, there = np.intersect1d(now.items, was.items, return_indices=True)
        before[here] = np.where(was.unanswered, np.nan, was.scores)[there]
    elif not old.unanswered:
        # A count tells each item's score only where all were right.
        best, parts = grid.best_score, counted(old, grid.aggregate).guards
        perfect = {name for name, part in parts.items() if part.score == best}
        before[[old.score == best or name in perfect for name in guards]] = best
    losses = np.nan_to_num(grid.sign * (before - now.scores)) * ~now.unanswered
    for at in np.flatnonzero(losses):
        yield int(now.items[at]), float(losses[at]), guards[at]
