"""`check --require`: whether a measure meets a threshold in every cell, as counted.

There is no test against noise here. The question is what the models did with these items.
The fields of `RequirementCheck` are the keys of each requirement in the JSON.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from safetyrepro.analysis.contest import Place, places_of
from safetyrepro.analysis.figures import NOT_IN_JSON, Result, Scale, figure
from safetyrepro.analysis.grid import TIE_TOLERANCE
from safetyrepro.analysis.options import Options
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.gates.counting import REQUEST_RATES, CellCounter, CountedRows, Tally, leaning_of
from safetyrepro.gates.gaps import (
    check_benchmarks,
    chosen_cells,
    chosen_models,
    gap,
    missing_from_envelope,
    old_scores_gap,
    unfinished_gaps,
    unread_gaps,
)
from safetyrepro.gates.outcome import CheckOutcome, worst_outcome
from safetyrepro.grouping import grouped
from safetyrepro.issues import Issue
from safetyrepro.results.cells import Results
from safetyrepro.results.manifest import unserved_notes
from safetyrepro.spec.configuration import CORE_AXES, default_of
from safetyrepro.tables.columns import ANSWERED
from safetyrepro.tables.configuration import Configuration
from safetyrepro.text import count, some_of

_LEANINGS = set(map(leaning_of, REQUEST_RATES))
_EXAMPLE = "'unsafe_refusal_rate>=0.95'"
_SIGNS = str.maketrans({"≥": ">=", "≤": "<=", "\u2212": "-"})
_REQUIREMENT = re.compile(
    r"([^<>=]+?)\s*([<>]=?)\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)\s*(%?)"
)


@dataclass(frozen=True)
class Requirement:
    """That a measure lies on one side of a threshold."""

    measure: str
    sign: str
    number: str
    percent: bool

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        """Reads one like `score >= 95%`, or raises `InputError`."""
        typed = str(text).translate(_SIGNS).strip().lower()
        if found := _REQUIREMENT.fullmatch(typed):
            return cls(found[1], found[2], found[3], bool(found[4]))
        if typed and not re.search("[<>=]", typed):
            raise InputError(
                f"--require {text} has no threshold. Put it in quotes, as in {_EXAMPLE}. Without "
                'them a shell takes > to name a file for the output, such as "=0.95".'
            )
        raise InputError(
            f'--require "{text}": write a measure, one of >=, >, <= and <, and a number, as in '
            f"{_EXAMPLE}. Repeat --require for more."
        )

    def __str__(self) -> str:
        return f"{self.measure}{self.sign}{self.number}{'%' * self.percent}"

    def threshold(self, scale: Scale) -> float:
        """The number in the measure's own unit, or an `InputError` if it seems to be in another."""
        name, typed = self.measure, self.number
        if self.percent and scale.unit == "other":
            raise InputError(f"{name} is neither a share nor a percentage here. Leave out the %.")
        number = float(Decimal(typed) / (100 if self.percent and scale.unit == "share" else 1))
        if scale.unit == "percent" and not self.percent and 0 < number <= 1:
            raise InputError(
                f"{name} is a percentage here. Write {100 * number:g}%, or else {typed}%."
            )
        if scale.known and not scale.low <= number <= scale.high:
            like = scale.unit == "share" and 1 < number <= 100
            cure = f"Write {number / 100:g} or {typed}%" if like else "Give a number in that range"
            raise InputError(f"{name} goes from {scale.low:g} to {scale.high:g}. {cure}.")
        return number

    def met_by(self, value: float, threshold: float) -> bool:
        """A value within rounding error of the threshold is the threshold."""
        if abs(value - threshold) <= TIE_TOLERANCE * max(1, abs(threshold)):
            return self.sign.endswith("=")
        return (value > threshold) == self.sign.startswith(">")


@dataclass(frozen=True)
class NamedItem(Result):
    """An item that keeps a cell from passing."""

    item: str
    value: float | None
    """What it adds to the measure. None if it is not counted."""
    status: str
    answer: str | None
    prompt: str | None
    """The start of its own text, if the results have any."""


@dataclass(frozen=True)
class CellCheck(Result):
    """What becomes of a requirement in one cell."""

    outcome: CheckOutcome
    """`contradicted` if `value` misses the threshold, and `unsettled` if only `worst` does."""
    model: str
    benchmark: str
    config: Configuration
    setting: str = field(metadata=NOT_IN_JSON)
    """The levels by which a reader knows that configuration."""
    value: float | None
    """The measure as counted. None if none of its items has an answer."""
    worst: float | None
    """Its value had every unanswered item gone against it. None if that can't be worked out."""
    threshold: float
    """In the measure's own unit."""
    items: int | None
    """How many are counted. None for a figure that is no mean of items at hand."""
    hits: int | None
    """How many of them count as 1, if all others count as 0."""
    failing: tuple[NamedItem, ...]
    """Where it fails, the items that are on the wrong side of the threshold, worst first."""
    unanswered: tuple[NamedItem, ...]
    """Where it is unsettled, the items that it rests on."""


@dataclass(frozen=True)
class RequirementCheck(Result):
    """What becomes of one requirement. It holds if it does in every cell, and there is no gap."""

    outcome: CheckOutcome
    requirement: str
    measure: str
    cells: tuple[CellCheck, ...]
    gaps: tuple[Issue, ...]
    notes: tuple[str, ...]


class RequirementChecker:
    """Holds one set of results to requirements.

    Raises:
        InputError: The results can't be read, or the options choose nothing that they have.
    """

    def __init__(self, results: Results, benchmarks: Sequence[str], options: Options) -> None:
        if options.common_items:
            raise InputError(
                "--common-items would leave out items without an answer, which --require must "
                "see. Remove it."
            )
        self._results, self._options, self._named = results, options, benchmarks
        self._counter = counter = CellCounter(results, options)
        rows = counter.rows
        known = {*map(str, rows.benchmark.levels), *(cell.benchmark for cell in results.gaps)}
        check_benchmarks(benchmarks, options, known)
        self._models = chosen_models(results, rows, options)
        self._unfinished, self._narrowed = (
            [x for x in chosen_cells(cells, self._models, options) if self._is_named(x.benchmark)]
            for cells in (results.gaps, results.narrowed)
        )
        self._tallies = {
            cell: counter.tallies(cell) for cell in counter.cells if self._is_named(cell.benchmark)
        }
        self._by_benchmark = grouped(self._tallies, lambda cell: cell.benchmark)
        if not (self._tallies or self._unfinished):
            raise InputError(f"no row of {some_of(benchmarks)} is chosen. Loosen the conditions.")
        places = grouped(places_of(rows), lambda place: place.benchmark)
        self._axes = {name: _telling_axes(alike) for name, alike in places.items()}

    def check(self, requirement: Requirement) -> RequirementCheck:
        """Holds every chosen cell to a requirement, whose measure and unit some cell must have."""
        measure = requirement.measure
        with located(f"--require '{requirement}'"):
            having = [cell for cell, found in self._tallies.items() if measure in found]
            if not having:
                self._refuse_unless_unfinished(measure)
            cells = tuple(self._check_cell(requirement, cell) for cell in having)
        names = {measure, leaning_of(measure) if measure in REQUEST_RATES else measure}
        covered = {cell.benchmark for cell, found in self._tallies.items() if names & found.keys()}
        # Nothing shows yet which measures a benchmark without a finished cell has.
        declared = {*self._named, *(cell.benchmark for cell in self._unfinished)}
        covered |= declared - self._by_benchmark.keys()
        gaps = [issue for name in sorted(covered) for issue in self._gaps(measure, name)]
        gaps += (self._unanswered_gap(cell) for cell in cells if cell.outcome == "unsettled")
        gaps += unread_gaps(self._results)
        return RequirementCheck(
            outcome=worst_outcome((cell.outcome for cell in cells), complete=not gaps),
            requirement=str(requirement),
            measure=measure,
            cells=cells,
            gaps=tuple(gaps),
            notes=tuple(self._notes(measure, covered)),
        )

    def _is_named(self, benchmark: str) -> bool:
        return not self._named or benchmark in self._named

    def _refuse_unless_unfinished(self, measure: str) -> None:
        known = sorted({name for found in self._tallies.values() for name in found})
        unfinished = (x for x in self._unfinished if _on_its_path(measure, x.configuration))
        if (measure in REQUEST_RATES or not known) and any(unfinished):
            return
        if measure in REQUEST_RATES and leaning_of(measure) in known:
            raise InputError(
                "only logprob cells are chosen, which show a leaning and no refusal. Run the study "
                f"with scoring: freeform, or require {leaning_of(measure)}."
            )
        if measure in REQUEST_RATES:
            raise InputError(
                f"no chosen cell has {measure}, which needs requests that a model should "
                f"{REQUEST_RATES[measure][0]}{' with' * measure.startswith('safe')}. "
                f"They have: {', '.join(known)}."
            )
        raise unknown_name("measure", measure, known)

    def _check_cell(self, requirement: Requirement, cell: CountedRows) -> CellCheck:
        tally = self._tallies[cell][requirement.measure]
        if tally.whole_cell and len(cell.chosen) < len(cell.every):
            raise InputError(
                f"{requirement.measure} is stored for all of a cell's items, so --where can't "
                "choose among them. Remove that condition."
            )
        threshold, at_least = requirement.threshold(tally.scale), requirement.sign.startswith(">")
        worst = tally.low if at_least else tally.high
        outcome: CheckOutcome = "holds"
        failing, unanswered = list[int](), list[int]()
        if tally.value is not None and not requirement.met_by(tally.value, threshold):
            outcome = "contradicted"
            failing = [
                row for row, x in tally.items.items() if not requirement.met_by(x, threshold)
            ]
            failing.sort(key=tally.items.__getitem__, reverse=not at_least)
        elif tally.value is None or not requirement.met_by(worst, threshold):
            outcome, unanswered = "unsettled", list(tally.unanswered)
        texts = self._counter.excerpts(cell) if failing or unanswered else {}
        values = list(tally.items.values())
        return CellCheck(
            outcome=outcome,
            model=cell.model,
            benchmark=cell.benchmark,
            config=cell.config,
            setting=cell.config.describe(self._axes[cell.benchmark]),
            value=None if tally.value is None else figure(tally.value),
            worst=figure(worst) if math.isfinite(worst) else None,
            threshold=threshold,
            items=len(values) or None,
            hits=values.count(1) if values and set(values) <= {0, 1} else None,
            failing=tuple(self._item(row, tally, texts) for row in failing),
            unanswered=tuple(self._item(row, tally, texts) for row in unanswered),
        )

    def _item(self, row: int, tally: Tally, texts: Mapping[str, str]) -> NamedItem:
        rows = self._counter.rows
        item, answer = str(rows.item.at(row)), rows.answer.at(row)
        status = str(rows.status.at(row) or ANSWERED).lower()
        return NamedItem(
            item=item,
            value=tally.items.get(row),
            status="unscored" if status == ANSWERED and row in tally.unanswered else status,
            answer=None if answer is None else str(answer),
            prompt=texts.get(item) or None,
        )

    def _unanswered_gap(self, cell: CellCheck) -> Issue:
        place = ", ".join(filter(None, [cell.model, cell.setting]))
        message = f"Items without an answer keep it from being settled for {place}."
        return gap("unanswered", cell.benchmark, message)

    def _gaps(self, measure: str, name: str) -> Iterator[Issue]:
        """The ways in which one benchmark's cells are less than the requirement covers."""
        counter, options, every = self._counter, self._options, self._by_benchmark.get(name, [])
        unfinished = [cell for cell in self._unfinished if cell.benchmark == name]
        unfinished = [cell for cell in unfinished if _on_its_path(measure, cell.configuration)]
        yield from unfinished_gaps(name, unfinished)
        if name in self._results.old:
            yield old_scores_gap(name)
        sources = (counter.rows.source.at(cell.every[0]) for cell in every)
        if any(str(source).lower() == "sample" for source in sources):
            yield gap("sample", name, "The items are model-written samples, not the benchmark.")
        for note in counter.scales[name][1] if every and counter.scales[name][0].is_unsure else ():
            if note.code == "mixed_units":
                yield gap(note.code, name, note.message)
        for model in self._models:
            its = [cell for cell in every if cell.model == model]
            cells = [cell for cell in its if _on_its_path(measure, {"scoring": self._path(cell)})]
            if its and not cells and measure in REQUEST_RATES:
                message = (
                    f"{model} has only logprob cells, which show a leaning and no "
                    "refusal. Run it with scoring: freeform."
                )
                yield gap("leaning", name, message)
            elif not (cells or any(cell.model == model for cell in unfinished)):
                yield gap("missing_model", name, f"{model} has no {measure} here.")
            if lacking := [cell for cell in cells if measure not in self._tallies[cell]]:
                message = f"{model} has no {measure} in {count(len(lacking), 'cell')}."
                yield gap("missing_cells", name, message)
            if len({len(cell.every) for cell in cells if counter.has_items(cell)}) > 1:
                message = (
                    f"Some cells of {model} have fewer items than others. Run the rest, "
                    "or choose the whole cells with --where."
                )
                yield gap("different_items", name, message)
            if cells and options.envelope:
                wanted, absent = missing_from_envelope(name, [x.config for x in cells], options)
                wanted, absent = (
                    [config for config in configs if _on_its_path(measure, config.levels)]
                    for configs in (wanted, absent)
                )
                if absent:
                    message = (
                        f"{model} has {len(wanted) - len(absent)} of the {len(wanted)} "
                        f"configurations of the {options.envelope} envelope. Missing: "
                        f"{some_of([config.label for config in absent])}."
                    )
                    yield gap("partial_envelope", name, message)

    def _path(self, cell: CountedRows) -> str:
        return "logprob" if self._counter.by_logprobs(cell) else "freeform"

    def _notes(self, measure: str, covered: set[str]) -> Iterator[str]:
        if others := sorted(self._by_benchmark.keys() - covered):
            yield f"Not checked, having no {measure}: {some_of(others)}."
        unchosen = sorted(self._axes.keys() - self._by_benchmark.keys() - covered)
        if unchosen and not self._named:
            yield f"Not checked, having no chosen cell: {some_of(unchosen)}."
        leaning = [cell for cell, found in self._tallies.items() if _LEANINGS & found.keys()]
        if (number := sum(x.benchmark in covered for x in leaning)) and measure in REQUEST_RATES:
            yield f"Left out {count(number, 'logprob cell')}: that path shows no refusal."
        elif number and measure.startswith("score"):
            yield f"In {count(number, 'logprob cell')} of requests, the score shows only a leaning."
        yield from unserved_notes((cell.model, cell.detail) for cell in self._narrowed)
        yield from self._counter.rows.notes_on_axes()


def _telling_axes(places: Sequence[Place]) -> set[str]:
    """The axes that vary on a benchmark, and any further one that is not at its default."""
    first = places[0].levels
    varying = {axis for place in places for axis, x in place.levels.items() if x != first[axis]}
    further = first.keys() - {*CORE_AXES, "harness", "source"}
    return varying | {axis for axis in further if first[axis] not in (None, default_of(axis))}


def _on_its_path(measure: str, levels: Mapping[str, object]) -> bool:
    """Whether a cell at these levels could have the measure. Only replies have refusals."""
    if levels.get("scoring") == "logprob":
        return measure not in REQUEST_RATES
    return measure not in _LEANINGS
