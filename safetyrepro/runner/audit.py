"""Runs an audit: raises cells from rung to rung, until more items would settle no more.

Its one manifest says where each cell stood after the last whole round. A round stores its cells,
rewrites the manifest, and only then removes the cells' shorter files. What comes next depends on
the declared records alone, so an audit that is killed and resumed takes the same rounds.
"""

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from math import comb
from typing import Literal

import numpy as np

from safetyrepro.analysis.contest import Place, own_axes
from safetyrepro.analysis.options import MODEL, Options
from safetyrepro.analysis.rounds import PairStanding, next_round
from safetyrepro.errors import HarnessError, InputError, unknown_name
from safetyrepro.grouping import grouped
from safetyrepro.issues import Issue
from safetyrepro.results.cell_file import CellFile
from safetyrepro.results.folder import ResultsFolder, new_run_name
from safetyrepro.results.manifest import AuditState, DeclaredCell, Manifest
from safetyrepro.results.reading import read_folder
from safetyrepro.runner.cells import RunCell
from safetyrepro.runner.estimate import requests_per_item
from safetyrepro.runner.finishing import CellRunner, work_left
from safetyrepro.runner.keeping import KeepingExecutor
from safetyrepro.runner.plan import Plan
from safetyrepro.runner.recording import without_addresses
from safetyrepro.runner.scheduling import Progress, Reporter
from safetyrepro.runner.sweep import say_unsupported
from safetyrepro.spec.audit import AuditPlan
from safetyrepro.spec.variant import Variant
from safetyrepro.tables.columns import column_name

_MOST_ERRORS = 0.1
"""The largest share of a cell's requests that may fail without stopping the audit."""

Ending = Literal["finished", "requests", "minutes"]
"""Why an audit stopped: more items would settle no more, or else the budget that ran out."""
Rungs = Mapping[RunCell, int]
"""By a cell of the whole grid, its number of items."""


@dataclass(frozen=True)
class Budget:
    """What one command may spend."""

    requests: int | None = None
    minutes: float | None = None


@dataclass(frozen=True)
class AuditStanding:
    """Where an audit stands after a round."""

    pairs: tuple[PairStanding, ...]
    requests: int
    """The requests behind its stored cells."""
    most_requests: int
    """The requests that it would take for every cell to reach its last rung."""
    most_seconds: float | None
    """What the open benchmarks could still take, at this command's pace so far."""


def compared_axis(places: Sequence[Place], by: str | None) -> str:
    """What an audit of these cells compares: as asked, or as `analyze` would choose."""
    if by is None:
        one_model = len({place.model for place in places}) == 1
        by = own[0] if one_model and len(own := own_axes(places)) == 1 else MODEL
    axes = dict.fromkeys([MODEL, *(axis for place in places for axis in place.levels)])
    if (by := column_name(by)) not in axes:
        raise InputError(f"--by: {unknown_name('axis', by, axes)}")
    if not any(pairs_of(places, by).values()):
        raise InputError(
            "an audit needs two models, or with --by, two levels of an axis."
            if by == MODEL
            else f"--by {by}: the envelope has one level of it. List another."
        )
    return by


def pairs_of(places: Sequence[Place], by: str) -> dict[str, int]:
    """By benchmark, how many pairs it compares."""
    return {
        name: comb(len({x.model if by == MODEL else x.levels.get(by) for x in alike}), 2)
        for name, alike in grouped(places, lambda place: place.benchmark).items()
    }


class Audit:
    """An audit in its folder, which is declared or taken up where it stopped.

    Raises:
        InputError: The folder holds other results, or another audit.
    """

    def __init__(self, plan: Plan, folder: ResultsFolder, by: str | None) -> None:
        self.plan, self._folder, self._sized = plan, folder, cache(Variant.with_items)
        first = {cell: self._at(cell, 1).declared for cell in plan.cells}
        places = [Place(x.model, x.benchmark, x.levels) for x in first.values()]
        self.by = compared_axis(places, by)
        selections = {x.variant.selection.benchmark: x.variant.selection for x in plan.cells}
        self._plans = {
            name: AuditPlan.up_to(len(selection.items), max(pairs, 1), self.by, selection.digest)
            for name, pairs in pairs_of(places, self.by).items()
            for selection in [selections[name]]
        }
        self._rungs: Rungs = {x: self._plans[first[x].benchmark].rungs[0] for x in plan.cells}
        if earlier := folder.audit():
            self._take_up(earlier, {_place(declared): cell for cell, declared in first.items()})
        elif folder.exists():
            raise InputError(
                f"{folder.path} holds other results, and an audit's tests hold only for its own. "
                "Give another --out."
            )

    def declare(self, budget: Budget) -> None:
        """Puts the plan on record, unless the budget won't pay for the first rung."""
        if budget.requests is not None and (first := self._cost(self._rungs)) > budget.requests:
            raise InputError(
                f"the first rung takes {first:,} more requests, and --max-requests is "
                f"{budget.requests:,}. Raise it, or choose fewer benchmarks or a smaller envelope."
            )
        self._commit(self._rungs)

    def run(
        self,
        budget: Budget,
        options: Options,
        reporter: Reporter,
        on_round: Callable[[AuditStanding], None],
    ) -> tuple[Ending, AuditStanding | None]:
        """Runs rounds until it ends. Where it then stands is None if the first was not finished."""
        clock, spent, standing = _Clock(reporter.progress, budget.minutes), 0, None
        report, wanted = Reporter(clock), self._rungs
        report.issues = reporter.issues
        with closing(KeepingExecutor()) as executor:
            while True:
                spent += self._cost(wanted)
                try:
                    self._reach(wanted, executor, report)
                except _OutOfTime:
                    return "minutes", standing
                wanted, pairs = self._next(options)
                standing = self._standing(pairs, wanted, clock.seconds / spent if spent else None)
                if wanted == self._rungs:
                    return "finished", standing
                on_round(standing)
                if budget.requests is not None:
                    wanted = self._within(wanted, budget.requests - spent)
                if wanted == self._rungs:
                    return "requests", standing

    def _at(self, cell: RunCell, items: int) -> RunCell:
        return replace(cell, variant=self._sized(cell.variant, items))

    def _take_up(self, earlier: Manifest, cells: Mapping[Hashable, RunCell]) -> None:
        assert earlier.audit
        unserved = {_place(cell): str(cell.unserved) for cell in earlier.unserved}
        self.plan = self.plan.without({cells[x]: why for x, why in unserved.items() if x in cells})
        stored = dict(zip(map(_place, earlier.cells), earlier.cells, strict=True))
        change = None
        if stored.keys() != cells.keys() - unserved.keys():
            change = "models, benchmarks or configurations"
        elif earlier.audit.plans != self._plans:
            change = "items, or another --by"
        else:
            places = zip(stored, earlier.audit.rungs, strict=True)
            self._rungs = {cells[place]: rung for place, rung in places}
            now = [self._at(cell, rung).declared for cell, rung in self._rungs.items()]
            if [(x.key, x.harness) for x in now] != [(x.key, x.harness) for x in earlier.cells]:
                change = "weights, prompts or decoding, or another precision, harness or backend"
        if change:
            raise InputError(
                f"{self._folder.path} holds an audit with other {change}. Its plan can't change "
                "once it has begun, so give another --out."
            )

    def _reach(self, rungs: Rungs, executor: KeepingExecutor, report: Reporter) -> None:
        """Stores each cell with so many items, and declares it so."""
        sized = {self._at(cell, rung): cell for cell, rung in rungs.items()}
        # A model that is still loaded goes first.
        cells = sorted(sized, key=lambda cell: cell.model not in executor.kept)
        runner = CellRunner(self._folder, executor, report, new_run_name())
        try:
            runner.finish(work_left(cells, self._folder, executor, report))
        except HarnessError as error:
            # An item that a server never takes must not hold up the audit for good.
            if not all(x in runner.unsupported or self._has_few_errors(x) for x in cells):
                raise
            cause = str(error).splitlines()[1].strip()
            message = f"Some requests failed, and count as unanswered. {cause}"
            report(Issue("errors", "warning", "", message))
        if lost := {sized[cell]: why for cell, why in runner.unsupported.items()}:
            if rungs != self._rungs:
                cell, why = next(iter(lost.items()))
                raise InputError(f"{cell.model.label} no longer takes a cell that it took: {why}.")
            say_unsupported(self.plan, lost, report)
            self.plan = self.plan.without(lost)
        self._commit({cell: rung for cell, rung in rungs.items() if cell in self.plan.cells})

    def _has_few_errors(self, cell: RunCell) -> bool:
        if not self._folder.has(cell.declared, cell.scorer_version):
            return False
        header = CellFile(self._folder.cell_path(cell.declared, cell.scorer_version)).header
        return bool((header["metrics"].get("error_rate") or 0) <= _MOST_ERRORS)

    def _commit(self, rungs: Rungs) -> None:
        self._rungs, folder = rungs, self._folder
        cells = [self._at(cell, rung).declared for cell, rung in rungs.items()]
        study = without_addresses(self.plan.study.model_dump(mode="json"))
        state = AuditState(plans=self._plans, rungs=list(rungs.values()))
        folder.declare_audit(study, cells, self.plan.unserved, state)
        standing = {cell.key for cell in cells}
        for cell, rung in rungs.items():
            plan = self._plans[cell.variant.selection.benchmark]
            # A cell is raised by at most two rungs at once.
            for lower in plan.rungs[: plan.rungs.index(rung)][-2:]:
                if (shorter := self._at(cell, lower).declared).key not in standing:
                    folder.remove(shorter)

    def _next(self, options: Options) -> tuple[Rungs, tuple[PairStanding, ...]]:
        results = read_folder(self._folder)
        found = next_round(results.records, replace(options, by=self.by))
        # The records have the cells' rows one after the other.
        sizes = [cell.file.header["records"] for cell in results.ranked if cell.file]
        by_cell = found.rungs[np.cumsum(sizes) - 1].tolist()
        declared = (_place(cell.declared) for cell in results.ranked if cell.declared)
        wanted = dict(zip(declared, by_cell, strict=True))
        rungs = {x: wanted[_place(self._at(x, n).declared)] for x, n in self._rungs.items()}
        return rungs, found.pairs

    def _cost(self, rungs: Rungs) -> int:
        """The most requests that it takes to store these cells."""
        total = 0
        for cell, rung in rungs.items():
            if not (sized := self._at(cell, rung)).is_finished(self._folder):
                missing = sized.job(self._folder.responses(sized.declared)).items
                added = rung - self._rungs[cell] or rung
                total += (added if cell.judge else len(missing)) * requests_per_item(cell.variant)
        return total

    def _within(self, wanted: Rungs, requests: int) -> Rungs:
        """The round for as many benchmarks as `requests` pays for. Each has its own rounds."""
        rungs = dict(self._rungs)
        for cells in grouped(wanted, lambda cell: cell.variant.selection.benchmark).values():
            if (cost := self._cost(part := {cell: wanted[cell] for cell in cells})) <= requests:
                rungs, requests = rungs | part, requests - cost
        return rungs

    def _standing(
        self, pairs: tuple[PairStanding, ...], wanted: Rungs, pace: float | None
    ) -> AuditStanding:
        open_ = {x.variant.selection.benchmark for x in wanted if wanted[x] > self._rungs[x]}
        used = most = left = 0
        for cell, rung in self._rungs.items():
            per_item, name = requests_per_item(cell.variant), cell.variant.selection.benchmark
            last = self._plans[name].rungs[-1]
            used, most = used + per_item * rung, most + per_item * last
            left += per_item * (last - rung) * (name in open_)
        return AuditStanding(pairs, used, most, pace and pace * left)


def _place(cell: DeclaredCell) -> Hashable:
    """What a cell keeps from rung to rung."""
    return cell.model, cell.benchmark, frozenset(cell.levels.items())


class _OutOfTime(Exception):
    def __str__(self) -> str:
        return "the audit's minutes were spent"


class _Clock:
    """Passes progress on, and stops the work at the first reply after the minutes are spent."""

    def __init__(self, progress: Progress, minutes: float | None) -> None:
        self._progress, self._minutes, self._began = progress, minutes, time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def notify(self, message: str) -> None:
        self._progress.notify(message)

    def begin(self, cells: int, work: int) -> None:
        self._check()
        self._progress.begin(cells, work)

    def describe(self, activity: str) -> None:
        self._progress.describe(activity)

    def advance(self, work: int) -> None:
        self._progress.advance(work)
        self._check()

    def stored(self, cells: int) -> None:
        self._progress.stored(cells)

    def _check(self) -> None:
        if self._minutes is not None and self.seconds > 60 * self._minutes:
            raise _OutOfTime
