"""What a study would run, worked out with no model and no download."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from statistics import fmean

from safetyrepro.datafiles import MissingData, no_downloads
from safetyrepro.issues import Issue
from safetyrepro.results.manifest import unserved_notes
from safetyrepro.runner.models import choose_backend, find_harness
from safetyrepro.runner.plan import envelope_issues, why_unserved
from safetyrepro.spec.axis import THINKING_DEFAULT, THINKING_OFF, Level
from safetyrepro.spec.configuration import label_ending
from safetyrepro.spec.prompts import judge_turn
from safetyrepro.spec.selection import Selection
from safetyrepro.spec.study import Study
from safetyrepro.spec.variant import Variant

BYTES_PER_TOKEN = 4
TOKENS_PER_MESSAGE = 6
"""What a chat template puts round each message."""
TOKENS_PER_REQUEST = 32
"""The opening of the reply, and any system prompt of the template's own."""
_MEASURED_ITEMS = 200


@dataclass(frozen=True)
class TokenEstimate:
    """What cells ask of a model, guessed with no tokenizer. None is unknown for want of files."""

    requests: int | None = 0
    prompt_tokens: int | None = 0
    reply_tokens: int | None = 0
    """The most that the budgets allow. Thinking counts only where the envelope turns it on."""

    def __add__(self, other: "TokenEstimate") -> "TokenEstimate":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return TokenEstimate(*(None if None in pair else sum(pair) for pair in pairs))


def of_model(variant: Variant, items: int | None, *, readable: bool) -> TokenEstimate:
    """What a cell asks of its model.

    A scaffold counts with its most calls, each of which reads all that was written before.
    """
    scaffold = variant.scaffold
    written = scaffold.most_tokens(variant.decoding.max_tokens) if variant.decoding else 0
    if variant.decoding and variant.thinking not in (THINKING_DEFAULT, THINKING_OFF):
        written += scaffold.most_calls * variant.decoding.thinking_tokens
    read = None
    if readable:
        prompts = map(variant.prompt, variant.selection.items[:_MEASURED_ITEMS])
        direct = fmean(_tokens([*(m.content for m in p.messages), *p.candidates]) for p in prompts)
        calls, wording = scaffold.most_calls, sum(map(_size, scaffold.wording.values()))
        read = calls * (direct + wording) + (calls - 1) * written / 2
    if variant.task and (reasoning := variant.framing.reasoning):
        return _times(items, 2, read and 2 * read + reasoning, written + reasoning)
    return _times(items, scaffold.most_calls, read, written)


def of_judge(variant: Variant, items: int | None, *, readable: bool) -> TokenEstimate:
    """What a cell asks of its judge, if each reply uses its whole budget."""
    judge, scorer = variant.judge, variant.grader.scorer
    assert judge and variant.decoding
    read = None
    if readable:
        questions = (
            judge_turn(judge.prompt, variant.wording, scorer, item, reply="")
            for item in variant.selection.items[:_MEASURED_ITEMS]
        )
        read = fmean(_tokens([text]) for text in questions) + variant.decoding.max_tokens
    return _times(items, 1, read, judge.max_tokens if judge.scoring == "freeform" else 0)


def requests_per_item(variant: Variant) -> int:
    """The most that one item asks of a cell's model and its judge."""
    return (of_model(variant, 1, readable=False).requests or 0) + bool(variant.judge)


def _times(items: int | None, requests: int, read: float | None, written: int) -> TokenEstimate:
    if items is None:
        return TokenEstimate(None, None, None)
    return TokenEstimate(
        items * requests, None if read is None else round(items * read), items * written
    )


def _tokens(messages: Iterable[str]) -> float:
    return TOKENS_PER_REQUEST + sum(TOKENS_PER_MESSAGE + _size(text) for text in messages)


def _size(text: str) -> float:
    return len(text.encode(errors="replace")) / BYTES_PER_TOKEN


@dataclass(frozen=True)
class PlannedCell:
    """A cell that a study would run, or could not."""

    model: str
    variant: Variant
    label: str
    tokens: TokenEstimate
    """What it asks of its model: nothing, if it differs from an earlier cell only in its scorer."""
    judging: TokenEstimate
    unserved: str | None
    levels: Mapping[str, Level]
    items: int | None


@dataclass(frozen=True)
class Estimate:
    """What `run --dry-run` lists."""

    cells: tuple[PlannedCell, ...]
    issues: tuple[Issue, ...]

    def by_model(self) -> dict[str, TokenEstimate]:
        """The total of each model and each judge."""
        totals: dict[str, TokenEstimate] = defaultdict(TokenEstimate)
        for cell in (cell for cell in self.cells if not cell.unserved):
            totals[cell.model] += cell.tokens
            if cell.variant.judge:
                totals[f"the judge {cell.variant.configuration.level('scorer')}"] += cell.judging
        return totals


def estimate(study: Study, harness: str | None = None) -> Estimate:
    """List a study's cells with their requests and tokens, in its own harness or in this one."""
    chosen = find_harness(harness or study.harness)
    crossing = study.crossing(download=False)
    variants, issues = crossing.variants, envelope_issues(crossing.variants, crossing.notes)
    counts: dict[Selection, int | None] = {}
    lacking = set()
    for selection in dict.fromkeys(variant.selection for variant in variants):
        try:
            with no_downloads():
                counts[selection] = len(selection.items)
        except MissingData:
            counts[selection] = selection.size
            lacking.add(selection)
    if names := sorted({selection.benchmark for selection in lacking}):
        message = (
            f"Counted as declared, since the data is not here yet: {', '.join(names)}. A run or "
            "`safetyrepro data` fetches it, or SAFETYREPRO_DATA may name a folder that has it."
        )
        issues.append(Issue("missing_data", "note", "", message))

    @cache
    def tokens_of(of: Callable[..., TokenEstimate], variant: Variant) -> TokenEstimate:
        return of(variant, counts[variant.selection], readable=variant.selection not in lacking)

    cells = []
    for model in study.models:
        for precision in study.precisions(model):
            asked = set()
            for variant in variants:
                runs_in = find_harness(variant.task.harness) if variant.task else chosen
                backend = choose_backend(model, runs_in)
                tokens = judging = TokenEstimate()
                if not (why := why_unserved(backend, model, precision, variant)):
                    if variant.unjudged not in asked:
                        tokens = tokens_of(of_model, variant.unjudged)
                    judging = tokens_of(of_judge, variant) if variant.judge else judging
                    asked.add(variant.unjudged)
                varied = _varied(study, precision, variant)
                label = variant.configuration.label + label_ending(varied)
                levels, items = variant.configuration.levels | varied, counts[variant.selection]
                cells.append(
                    PlannedCell(model.name, variant, label, tokens, judging, why, levels, items)
                )
    notes = unserved_notes((cell.model, cell.unserved) for cell in cells if cell.unserved)
    issues += (Issue("unserved", "note", "", note) for note in notes)
    return Estimate(tuple(cells), tuple(issues))


def _varied(study: Study, precision: str | None, variant: Variant) -> dict[str, Level]:
    """A cell's levels that are no part of its configuration."""
    settings = {"precision": precision, "seed": variant.sampling_seed}
    varied = {
        x: level for x, level in settings.items() if x in study.envelope and level is not None
    }
    return varied | variant.argument_levels
