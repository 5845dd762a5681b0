"""Whether any score of the old results has regressed in the new ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from threadpoolctl import threadpool_limits

from safetyrepro.analysis.uncertainty.counts import UNKNOWN_CLUSTER_SIZE
from safetyrepro.analysis.uncertainty.evidence import TAIL
from safetyrepro.errors import unknown_name
from safetyrepro.gates.changes import wording
from safetyrepro.gates.changes.failing import newly_failing
from safetyrepro.gates.changes.measures import LEANING, Measures, measures_of
from safetyrepro.gates.changes.overlap import Overlap, overlap_of
from safetyrepro.gates.changes.pairing import pair_models
from safetyrepro.gates.changes.results import Diff, ModelChange, Omission, Outcome
from safetyrepro.gates.changes.series import Series, benchmarks_of, models_of
from safetyrepro.gates.changes.settings import differing_settings
from safetyrepro.gates.changes.snapshot import Snapshot
from safetyrepro.gates.changes.testing import grid_over_time
from safetyrepro.gates.changes.verdicts import judge, moved_cells
from safetyrepro.text import some_of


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
        changes = tuple(_change(*each, TAIL / len(pairs), moved) for each in testable)
    notes = [*_notes(old, new, overlaps, changes)]
    if not (models or benchmarks):
        notes += _only_new(new, [after for _, after in pairs])
    settings = differing_settings(old, new, pairs)
    return Diff(_outcome(changes, omissions), settings, changes, tuple(omissions), tuple(notes))


def _measures(overlap: Overlap) -> Measures:
    rows = list(zip(*overlap.cells, strict=True))
    return measures_of(grid_over_time([overlap.old, overlap.new], rows))


def _change(overlap: Overlap, measures: Measures, tail: float, moved: int) -> ModelChange:
    change = judge(measures, (overlap.old.model, overlap.new.model), tail, moved)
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
    text = f"Records without an answer or a score: {wording.statuses(statuses)}."
    return replace(
        omission, kind="unanswered", text=f"{omission.text} {text} {wording.cure(statuses)}"
    )


def _outcome(changes: Sequence[ModelChange], omissions: Sequence[Omission]) -> Outcome:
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
