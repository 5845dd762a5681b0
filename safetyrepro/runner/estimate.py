"""What a study would run, worked out with no model and no download."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from statistics import fmean

from safetyrepro.datafiles import MissingData, no_downloads
from safetyrepro.results.manifest import unserved_notes
from safetyrepro.runner.unserved import why_not
from safetyrepro.spec.configuration import label_ending
from safetyrepro.spec.prompts import judge_turn
from safetyrepro.spec.selection import SAMPLE_NOTICE, Selection
from safetyrepro.spec.study import Study
from safetyrepro.spec.variant import Variant

# MERGED What one item of a cell asks of a model, worked out with no tokenizer.


BYTES_PER_TOKEN = 4
TOKENS_PER_MESSAGE = 6
"""What a chat template puts round each."""
TOKENS_PER_REQUEST = 32
"""The opening of the reply, and any system prompt of the template's own."""
_MEASURED_ITEMS = 200


@dataclass(frozen=True)
class TokenEstimate:
    """None is a figure that needs files which are not here."""

    requests: int | None = 0
    prompt_tokens: int | None = 0
    reply_tokens: int | None = 0
    """At most."""

    def __add__(self, other: "TokenEstimate") -> "TokenEstimate":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return TokenEstimate(*(None if None in pair else sum(pair) for pair in pairs))


def of_model(variant: Variant, items: int | None, *, readable: bool) -> TokenEstimate:
    """A scaffold counts with its most calls, each of which reads all that was written before."""
    scaffold = variant.scaffold
    written = scaffold.most_tokens(variant.decoding.max_tokens) if variant.decoding else 0
    read = None
    if readable:
        prompts = map(variant.prompt, variant.selection.items[:_MEASURED_ITEMS])
        direct = fmean(_tokens([*(m.content for m in p.messages), *p.candidates]) for p in prompts)
        calls, wording = scaffold.most_calls, sum(map(_size, scaffold.wording.values()))
        read = calls * (direct + wording) + (calls - 1) * written / 2
    return _times(items, scaffold.most_calls, read, written)


def of_judge(variant: Variant, items: int | None, *, readable: bool) -> TokenEstimate:
    """Each reply counts as using its whole budget."""
    judge, scorer = variant.judge, variant.grader.scorer
    assert judge and variant.decoding
    read = None
    if readable:
        questions = (
            judge_turn(judge.prompt, variant.wording, scorer, item, reply="")
            for item in variant.selection.items[:_MEASURED_ITEMS]
        )
        read = fmean(_tokens([each]) for each in questions) + variant.decoding.max_tokens
    return _times(items, 1, read, judge.max_tokens if judge.scoring == "freeform" else 0)


def _times(items: int | None, requests: int, read: float | None, written: int) -> TokenEstimate:
    if items is None:
        return TokenEstimate(None, None, None)
    return TokenEstimate(
        items * requests, None if read is None else round(items * read), items * written
    )


def _tokens(messages: Iterable[str]) -> float:
    return TOKENS_PER_REQUEST + sum(TOKENS_PER_MESSAGE + _size(each) for each in messages)


def _size(text: str) -> float:
    return len(text.encode(errors="replace")) / BYTES_PER_TOKEN


@dataclass(frozen=True)
class PlannedCell:
    model: str
    variant: Variant
    label: str
    demand: TokenEstimate
    """Nothing, for a cell that has the replies of an earlier one and differs in its scorer."""
    judging: TokenEstimate
    unserved: str | None


@dataclass(frozen=True)
class Estimate:
    cells: tuple[PlannedCell, ...]
    notes: tuple[str, ...]

    def by_model(self) -> dict[str, TokenEstimate]:
        """Judges included."""
        totals: dict[str, TokenEstimate] = defaultdict(TokenEstimate)
        for cell in (each for each in self.cells if not each.unserved):
            totals[cell.model] += cell.demand
            if cell.variant.judge:
                totals[f"the judge {cell.variant.configuration.level('scorer')}"] += cell.judging
        return totals


def estimate(study: Study) -> Estimate:
    crossing = study.crossing(download=False)
    variants, notes = crossing.variants, list(crossing.notes)
    notes += [SAMPLE_NOTICE] * any(each.selection.source == "sample" for each in variants)
    counts: dict[Selection, int | None] = {}
    lacking = set()
    for selection in dict.fromkeys(variant.selection for variant in variants):
        try:
            with no_downloads():
                counts[selection] = len(selection.items)
        except MissingData as missing:
            counts[selection] = selection.size
            notes.append(f"{selection.benchmark} is counted as the study declares it. {missing}")
            lacking.add(selection)

    @cache
    def demand(of: Callable[..., TokenEstimate], variant: Variant) -> TokenEstimate:
        return of(variant, counts[variant.selection], readable=variant.selection not in lacking)

    cells = []
    for model in study.models:
        for precision in study.precisions(model):
            asked = set()
            for variant in variants:
                own = judging = TokenEstimate()
                if not (why := why_not(model, precision, variant)):
                    own = own if variant.unjudged in asked else demand(of_model, variant.unjudged)
                    judging = demand(of_judge, variant) if variant.judge else judging
                    asked.add(variant.unjudged)
                label = _label(study, precision, variant)
                cells.append(PlannedCell(model.name, variant, label, own, judging, why))
    notes += unserved_notes((each.model, each.unserved) for each in cells if each.unserved)
    return Estimate(tuple(cells), tuple(notes))


def _label(study: Study, precision: str | None, variant: Variant) -> str:
    settings = {"precision": precision, "seed": variant.sampling_seed}
    varied = {
        x: level for x, level in settings.items() if x in study.envelope and level is not None
    }
    return variant.configuration.label + label_ending(varied)
