"""Whether any score of the old results has regressed in the new ones."""

from collections.abc import Iterator, Sequence

from threadpoolctl import threadpool_limits

from safetyrepro.analysis.results import Interval, figure
from safetyrepro.analysis.uncertainty.evidence import TAIL
from safetyrepro.analysis.uncertainty.sources import Sources
from safetyrepro.analysis.wording import some_of
from safetyrepro.changes.overlap import Overlap, overlap_of
from safetyrepro.changes.pairing import pair_models
from safetyrepro.changes.results import (
    CellChange,
    Change,
    Diff,
    ModelChange,
    Movement,
    Omission,
    Outcome,
)
from safetyrepro.changes.series import Series, benchmarks_of, models_of
from safetyrepro.changes.settings import differing_settings
from safetyrepro.changes.snapshot import Snapshot
from safetyrepro.changes.testing import cell_changes, grid_over_time, mean_change, movement
from safetyrepro.errors import unknown_name
from safetyrepro.protocol.aggregates import mean

_GRAVEST_FIRST: tuple[Movement, ...] = ("regressed", "improved", "within_noise")


def diff_of(
    old: Snapshot, new: Snapshot, models: Sequence[str] = (), benchmarks: Sequence[str] = ()
) -> Diff:
    """All intervals hold at once with 95% (Bonferroni).

    Each model on each benchmark has an equal share of the 5%. Half of that goes to its mean, which
    finds a small drop everywhere, and half to its cells, which find a large one somewhere.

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
    testable = [each for each in overlaps if each.cells]
    with threadpool_limits(1, "blas"):
        changes = tuple(_measure(each, TAIL / len(testable)) for each in testable)
    notes = [*_notes(old, new, overlaps, changes)]
    if not (models or benchmarks):
        notes += _only_new(new, [after for _, after in pairs])
    settings = differing_settings(old, new, pairs)
    return Diff(_outcome(changes, omissions), settings, changes, tuple(omissions), tuple(notes))


def _measure(overlap: Overlap, tail: float) -> ModelChange:
    grid = grid_over_time([overlap.old, overlap.new], list(zip(*overlap.cells, strict=True)))
    evidence = Sources.of(grid).covering()
    assert evidence is not None
    configs = len(grid.configs)
    tail /= min(configs, 2)

    def change(old: float, new: float, bounds: Interval) -> Change:
        verdict = movement(bounds, lower_is_better=grid.lower_is_better)
        return Change(figure(old), figure(new), figure(new - old), bounds, verdict)

    was, now = map(mean, grid.scores.tolist())
    overall = change(was, now, mean_change(grid, evidence, 0, 1, tail))
    each = map(change, *grid.scores, cell_changes(grid, evidence, 0, 1, tail / configs))
    cells = tuple(CellChange(**vars(x), config=c) for x, c in zip(each, grid.configs, strict=True))
    return ModelChange(
        old_model=overlap.old.model,
        new_model=overlap.new.model,
        benchmark=grid.benchmark,
        verdict=min((x.verdict for x in (overall, *cells)), key=_GRAVEST_FIRST.index),
        basis=evidence.basis,
        items=min(cell.n or 0 for cell, _ in overlap.cells),
        unit=grid.scale.unit,
        lower_is_better=grid.lower_is_better,
        varying_axes=tuple(grid.levels),
        mean=overall,
        cells=cells,
    )


def _outcome(changes: Sequence[ModelChange], omissions: Sequence[Omission]) -> Outcome:
    if not changes:
        return "nothing_compared"
    if any(each.verdict == "regressed" for each in changes):
        return "regressed"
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
    if any(each.basis == "counts" for each in changes):
        yield "Where a side has only scores and counts, the test is not paired, and finds less."
    if bare := sorted({each.new.benchmark for each in overlaps if each.assumes_independence}):
        yield (
            f"The items of {some_of(bare)} are taken to be independent. If they come in clusters, "
            "as BBQ's do, a regression there may be a false alarm."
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
