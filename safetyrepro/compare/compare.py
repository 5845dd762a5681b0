"""A comparison for each model and benchmark, matched or native."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from safetyrepro.analysis.agreement import agreement_of
from safetyrepro.analysis.results import figure
from safetyrepro.analysis.results.comparisons import Absent, Comparison, Mode, StockRunSummary
from safetyrepro.compare.account import account_of
from safetyrepro.compare.inputs import first_token_mismatch, prompt_diffs, share_of_same_tokens
from safetyrepro.compare.outcomes import disagreements, largest_logprob_gap
from safetyrepro.compare.settings import side_by_side
from safetyrepro.compare.sides import Side, cell_side, common_items, stock_side
from safetyrepro.compare.stock_plan import Skipped
from safetyrepro.compare.stock_run import Outcome
from safetyrepro.compare.vocabulary import Vocabulary, vocabulary_of
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.runner.cell import Cell
from safetyrepro.spec.envelopes import NATIVE


class Comparer:
    def __init__(self, cells: Sequence[Cell], folder: ResultsFolder) -> None:
        """`cells` are the same variants in every harness. For `native`, they are the anchor's."""
        self._cells = cells
        declared = [cell.declared for cell in cells]
        self._why = {each.cell.key: each.reason for each in folder.unfinished(declared)}
        whole = [each for each in declared if each.key not in self._why]
        self._stored = {each.declared.key: each for each in folder.stored(whole)}
        self._vocabulary = cache(vocabulary_of)

    def matched(self) -> Iterator[Comparison | Absent]:
        alike = defaultdict(list)
        for cell in self._cells:
            alike[cell.subject.name, cell.variant, cell.label].append(cell)
        for cells in alike.values():
            sides = [side for cell in cells if (side := self._side(cell))]
            missing = {
                cell.subject.harness: self._why[cell.declared.key]
                for cell in cells
                if cell.declared.key in self._why
            }
            yield self._compare(cells[0], "matched", sides, missing)

    def native(
        self, outcomes: Sequence[Outcome], skipped: Sequence[Skipped]
    ) -> Iterator[Comparison | Absent]:
        firsts = {(c.subject.name, c.declared.benchmark): c for c in self._cells}
        for (model, benchmark), cell in firsts.items():
            own = [
                each
                for each in outcomes
                if (each.planned.subject.name, each.planned.job.selection.benchmark)
                == (model, benchmark)
            ]
            missing = {
                s.harness: f"skipped, because {s.reason}"
                for s in skipped
                if s.benchmark == benchmark
            }
            missing |= {e.planned.subject.harness: str(e.failure) for e in own if e.run is None}
            sides = [stock_side(e.run, cell.variant.selection.items) for e in own if e.run]
            found = self._compare(cell, "native", sides, missing)
            if isinstance(found, Comparison):
                found = self._with_accounts(found, [each for each in own if each.run], sides)
            yield found

    def _with_accounts(
        self, comparison: Comparison, outcomes: Sequence[Outcome], sides: Sequence[Side]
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
            # The first path is the anchor's default, at which every account ends.
            same_path, anchor = anchors[side.scoring], next(iter(anchors.values()))
            if same_path and anchor:
                native, same_path, anchor = (each.on(items) for each in (side, same_path, anchor))
                vocabulary = self._vocabulary(cells[0].subject.model.folder)
                accounts[side.harness] = account_of(run, native, same_path, anchor, vocabulary)
        return replace(comparison, stock_runs=summaries, accounts=accounts)

    def _side(self, cell: Cell) -> Side | None:
        stored = self._stored.get(cell.declared.key)
        return cell_side(stored, cell.variant) if stored else None

    def _compare(
        self,
        cell: Cell,
        mode: Mode,
        sides: Sequence[Side],
        missing: Mapping[str, str],
    ) -> Comparison | Absent:
        ours = cell.variant.configuration
        names = (ours.scoring, cell.label) if mode == "matched" else (NATIVE, NATIVE)
        absent = Absent(cell.subject.name, cell.declared.benchmark, *names, mode, missing)
        if not sides:
            return absent
        if not (items := common_items(sides)):
            apart = {side.harness: "no item is in all the tasks. Raise items" for side in sides}
            return replace(absent, missing={**missing, **apart})
        vocabulary = self._vocabulary(cell.subject.model.folder)
        return _comparison(absent, cell, [side.on(items) for side in sides], vocabulary)


def _comparison(
    place: Absent, cell: Cell, sides: Sequence[Side], vocabulary: Vocabulary
) -> Comparison:
    items, matched = len(sides[0].entries), place.mode == "matched"
    several, settings = len(sides) > 1, side_by_side(sides, vocabulary)
    scores = {side.harness: side.scores for side in sides}
    agreed = agreement_of(scores, sides[0].clusters, sides[0].aggregate) if several else None
    parted = disagreements(sides, by_answer=matched)
    mismatch = first_token_mismatch(sides, vocabulary)
    differences = [each.name for each in settings if each.differs]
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
