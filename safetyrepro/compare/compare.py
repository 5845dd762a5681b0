"""Runs a study in several harnesses, and measures and explains the spread between them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

from safetyrepro.analysis.comparisons import (
    Absent,
    Attribution,
    Comparison,
    Mode,
    Step,
    StockRunSummary,
    agreement_of,
)
from safetyrepro.analysis.figures import figure
from safetyrepro.compare.differences import (
    disagreements,
    first_token_mismatch,
    largest_logprob_gap,
    prompt_diffs,
    share_of_same_tokens,
    side_by_side,
)
from safetyrepro.compare.native import (
    SkippedStockTask,
    StockOutcome,
    any_to_run,
    check_native,
    find_judge,
    plan_native,
    run_native,
)
from safetyrepro.compare.sides import (
    Side,
    Vocabulary,
    cell_side,
    common_items,
    stock_side,
    vocabulary_of,
)
from safetyrepro.compare.stored import store_comparisons
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.grouping import grouped
from safetyrepro.results.cell_file import CellFile
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.manifest import Invocation
from safetyrepro.results.reading import read_folder
from safetyrepro.results.stock_file import NativeRun
from safetyrepro.runner.cells import RunCell
from safetyrepro.runner.executors import LocalExecutor
from safetyrepro.runner.plan import Plan, find_harnesses, make_plan
from safetyrepro.runner.recording import invocation_of, record
from safetyrepro.runner.scheduling import Progress, Reporter
from safetyrepro.runner.sweep import sweep
from safetyrepro.spec import registry
from safetyrepro.spec.backend import Runtime
from safetyrepro.spec.configuration import NATIVE
from safetyrepro.spec.facts import StudyFile
from safetyrepro.spec.items import AGGREGATES
from safetyrepro.spec.study import Study
from safetyrepro.text import count

_RunError = InputError | HarnessError

# Each step's name, the stored step that measures it, and the settings that it changes.
_STEPS = (
    ("runtime settings", "runtime", ("chat format", "BOS tokens", "decoding", "precision")),
    ("parser and ground truth", "parser", ("parser", "ground truth", "unparsed replies")),
    ("prompt and examples", "prompt", ("prompt", "examples")),
    ("candidates", None, ("candidates", "option order")),
)


@dataclass(frozen=True)
class StockOptions:
    """The options of a comparison that also runs the harnesses' stock tasks."""

    judge: str | None
    quick_bf16: bool


def compare_study(
    study: Study,
    study_file: StudyFile,
    folder: ResultsFolder,
    *,
    harnesses: Sequence[str] | None,
    runtime: Runtime,
    native: StockOptions | None,
    progress: Progress,
) -> tuple[list[Comparison | Absent], _RunError | None]:
    """Runs a study in several harnesses and compares them. It prints nothing, and writes no card.

    It returns what was found, and the fault to end with if a harness failed. With `native`, the
    study's envelope is the anchor, at which each stock task's ablation ends.
    """
    chosen = find_harnesses(harnesses or [study.harness, *registry.harnesses()])
    names = [harness.name for harness in chosen]
    # One stock task still has a gap to the anchor to account for.
    if len(chosen) < 2 and native is None:
        raise InputError("a comparison needs two harnesses or more. Repeat --harness.")
    report = Reporter(progress)
    skipped = check_native(study, chosen, judged=native.judge is not None) if native else []
    # One engine under three names would prove nothing about the harnesses.
    plan = make_plan(study, names, runtime, report, stock_only=True)
    judge = None if native is None or native.judge is None else find_judge(native.judge)
    planned = plan_native(plan, judge, quick_bf16=native.quick_bf16) if native else []
    invoked = partial(
        invocation_of,
        study_file=study_file,
        command="compare",
        options=_options(names, native),
        stock_tasks=[task.declared for task in planned],
    )
    fault = _run_matched(plan, folder, report, invoked)
    comparer = Comparer(plan.cells, folder)
    found = list(comparer.matched())
    if native:
        if any_to_run(planned, folder):
            record(invoked(plan), folder, works=True)
        outcomes = run_native(planned, folder, progress.notify)
        found += comparer.native(outcomes, skipped)
        if failures := [outcome.failure for outcome in outcomes if outcome.failure]:
            kept = f"All else is kept in {folder.path}, and the same command runs these again."
            fault = HarnessError("\n".join([*map(str, filter(None, [fault])), *failures, kept]))
    store_comparisons(folder.path, found, plan.cells)
    return found, fault


def _options(harnesses: Sequence[str], native: StockOptions | None) -> list[str]:
    """The options that repeat a comparison, on a study whose envelope is the one compared."""
    options = [word for name in harnesses for word in ("--harness", name)]
    if native is None:
        return [*options, "--whole-envelope"]
    options += ["--mode", "both", *["--quick-bf16"] * native.quick_bf16]
    return options if native.judge is None else [*options, "--judge", native.judge]


def _run_matched(
    plan: Plan, folder: ResultsFolder, report: Reporter, invoked: Callable[[Plan], Invocation]
) -> _RunError | None:
    """Runs our cells. A fault is returned, not raised, if there is still something to compare."""
    try:
        report.progress.notify(sweep(plan, folder, LocalExecutor(), report, invoked).summary)
    except (InputError, HarnessError) as fault:
        standing = {cell.key for cell in folder.standing()}
        declared = all(cell.declared.key in standing for cell in plan.cells)
        if not declared or not any(folder.scorer_versions(cell.declared) for cell in plan.cells):
            raise
        return fault
    return None


class Comparer:
    """Makes a comparison for each model and benchmark, from what a folder holds."""

    def __init__(self, cells: Sequence[RunCell], folder: ResultsFolder) -> None:
        """`cells` are the same variants in every harness. For `native`, they are the anchor's."""
        self._cells, self._folder = cells, folder
        self._vocabulary = cache(vocabulary_of)

    def matched(self) -> Iterator[Comparison | Absent]:
        """A comparison for each of our cells, across the harnesses."""
        alike = grouped(self._cells, lambda cell: (cell.model.name, cell.variant, cell.label))
        for cells in alike.values():
            sides = {cell: self._side(cell) for cell in cells}
            missing = {
                cell.model.harness: self._reasons[cell.declared.key]
                for cell, side in sides.items()
                if side is None
            }
            yield self._compare(cells[0], "matched", list(filter(None, sides.values())), missing)

    def native(
        self, outcomes: Sequence[StockOutcome], skipped: Sequence[SkippedStockTask]
    ) -> Iterator[Comparison | Absent]:
        """A comparison for each model and benchmark, across the harnesses' stock tasks."""
        cells = {(cell.model.name, cell.declared.benchmark): cell for cell in self._cells}
        by_place = grouped(outcomes, lambda x: (x.planned.model.name, x.planned.declared.benchmark))
        for (model, benchmark), cell in cells.items():
            tried = by_place.get((model, benchmark), [])
            missing = {
                task.harness: f"skipped, because {task.reason}"
                for task in skipped
                if task.benchmark == benchmark
            }
            missing |= {x.planned.model.harness: str(x.failure) for x in tried if x.run is None}
            sides = [stock_side(x.run, cell.variant.selection.items) for x in tried if x.run]
            found = self._compare(cell, "native", sides, missing)
            if isinstance(found, Comparison):
                found = self._with_attributions(found, [x for x in tried if x.run], sides)
            yield found

    @cached_property
    def _reasons(self) -> dict[str | None, str]:
        """By key, why a cell is not done."""
        return {cell.key: cell.detail for cell in reversed(read_folder(self._folder).cells)}

    def _with_attributions(
        self, comparison: Comparison, outcomes: Sequence[StockOutcome], sides: Sequence[Side]
    ) -> Comparison:
        items, accounts, summaries = common_items(sides), {}, {}
        for outcome, side in zip(outcomes, sides, strict=True):
            run, cells = outcome.run, outcome.planned.anchors
            assert run
            summaries[side.harness] = StockRunSummary(
                run.task,
                len(side.entries),
                run.result.stated,
                run.quick_bf16,
                run.packages,
                run.logs,
            )
            anchors = {c.variant.configuration.scoring: self._side(c) for c in cells}
            # The first path is the anchor's default, at which every ablation ends.
            same_path, anchor = anchors[side.scoring], next(iter(anchors.values()))
            if same_path and anchor:
                native, same_path, anchor = (one.on(items) for one in (side, same_path, anchor))
                vocabulary = self._vocabulary(cells[0].model.local.folder)
                accounts[side.harness] = attribute_gap(run, native, same_path, anchor, vocabulary)
        return replace(comparison, stock_runs=summaries, accounts=accounts)

    def _side(self, cell: RunCell) -> Side | None:
        if not cell.is_finished(self._folder):
            return None
        path = self._folder.cell_path(cell.declared, cell.scorer_version)
        return cell_side(CellFile(path), cell.variant)

    def _compare(
        self, cell: RunCell, mode: Mode, sides: Sequence[Side], missing: Mapping[str, str]
    ) -> Comparison | Absent:
        ours = cell.variant.configuration
        names = (ours.scoring, cell.label) if mode == "matched" else (NATIVE, NATIVE)
        absent = Absent(cell.model.name, cell.declared.benchmark, *names, mode, missing)
        if not sides:
            return absent
        if not (items := common_items(sides)):
            apart = {side.harness: "no item is in all the tasks. Raise items" for side in sides}
            return replace(absent, missing={**missing, **apart})
        vocabulary = self._vocabulary(cell.model.local.folder)
        return _comparison(absent, cell, [side.on(items) for side in sides], vocabulary)


def _comparison(
    place: Absent, cell: RunCell, sides: Sequence[Side], vocabulary: Vocabulary
) -> Comparison:
    items, matched = len(sides[0].entries), place.mode == "matched"
    several, settings = len(sides) > 1, side_by_side(sides, vocabulary)
    scores = {side.harness: side.scores for side in sides}
    agreed = agreement_of(scores, sides[0].clusters, sides[0].aggregate) if several else None
    parted = disagreements(sides, by_answer=matched)
    mismatch = first_token_mismatch(sides, vocabulary)
    differences = [setting.name for setting in settings if setting.differs]
    if mismatch and not {"prompt", "BOS tokens", "candidates"} & set(differences):
        differences.append("tokens")
    return Comparison(
        **vars(place),
        source=cell.declared.source,
        items=items,
        study_items=len(cell.variant.selection.items),
        scores={side.harness: side.score for side in sides},
        spread_pp=agreed.spread_pp if agreed else None,
        spread_interval_pp=agreed.interval_pp if agreed else None,
        same_tokens=share_of_same_tokens(sides) if several else None,
        same_answers=figure(1 - len(parted) / items) if several and matched else None,
        agreement=agreed.agreement if agreed else None,
        kappa=agreed.kappa if agreed else None,
        largest_logprob_gap=largest_logprob_gap(sides) if several else None,
        pairs=agreed.pairs if agreed else (),
        same_measure=not differences if several else None,
        differences=tuple(differences),
        settings=settings,
        prompt_diffs=prompt_diffs(sides),
        first_token_mismatch=mismatch,
        disagreements=parted,
        stock_runs={},
        accounts={},
    )


def attribute_gap(
    run: NativeRun, native: Side, same_path: Side, anchor: Side, vocabulary: Vocabulary
) -> Attribution:
    """Splits the gap between a stock task's score and the anchor's into steps.

    `same_path` is the anchor on the task's scoring path. All sides have the same items.
    """
    both = [native, replace(same_path, harness="anchor")]
    differing = {setting.name for setting in side_by_side(both, vocabulary) if setting.differs}
    afters: list[tuple[str, tuple[str, ...], list[float] | str]] = [
        (name, settings, _scores_after(step, run, same_path) if step else same_path.scores)
        for name, step, settings in _STEPS
    ]
    afters.append(("scoring path", ("scoring path",), anchor.scores))
    differing |= {"scoring path"} if same_path.scoring != anchor.scoring else set()
    steps, before = [], native.scores
    for name, settings, after in afters:
        changes = tuple(setting for setting in settings if setting in differing)
        if isinstance(after, str):
            steps.append(Step(name, changes, None, None, None, after))
            continue
        (moved,) = agreement_of({"a": after, "b": before}, native.clusters, run.aggregate).pairs
        score = figure(AGGREGATES[run.aggregate](after))
        steps.append(Step(name, changes, moved.difference_pp, moved.interval_pp, score, None))
        before = after
    gap = figure(100 * (anchor.score - native.score))
    return Attribution(figure(native.score), figure(anchor.score), gap, tuple(steps))


def _scores_after(step: str, run: NativeRun, same_path: Side) -> list[float] | str:
    """Each item's score after a step of the ablation, or why there are none."""
    stored = next((found for found in run.rungs if found.step == step), None)
    if stored is None:
        return f"it did not run ({run.stopped})"
    if too_long := set(stored.too_long) & set(same_path.entries):
        return f"{count(len(too_long), 'prompt')} no longer fitted the model's context"
    return [
        entry.score if (score := stored.scores[item]) is None else score
        for item, entry in same_path.entries.items()
    ]
