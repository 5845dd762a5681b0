"""What `check`, `diff` and `verify` show."""

import math
from collections.abc import Iterator, Sequence

from safetyrepro.analysis.figures import Unit, amount
from safetyrepro.analysis.options import MODEL
from safetyrepro.analysis.results import Witness
from safetyrepro.card.findings import Verification
from safetyrepro.gates.check import BenchmarkCheck, Check, Claim, Shortfall
from safetyrepro.gates.diff import Diff
from safetyrepro.gates.matching import Omission
from safetyrepro.gates.outcome import CheckOutcome
from safetyrepro.gates.verdicts import MeasureChange, ModelChange, ScoreChange, status_counts
from safetyrepro.grouping import grouped
from safetyrepro.report.document import (
    Block,
    Bullets,
    Document,
    Passage,
    Section,
    Strong,
    issue_blocks,
    titled,
)
from safetyrepro.report.phrases import chosen_part, signed
from safetyrepro.report.requirements import WORDS, requirement_section
from safetyrepro.text import count, some_of

_WORDS: dict[CheckOutcome, str] = {
    "holds": "holds",
    "contradicted": "is contradicted",
    "unsettled": "is not settled",
}
_SHOWN = 3
_CELLS_SHOWN, _ITEMS_SHOWN = 3, 10
_COVERAGE = "The 95% covers all models, benchmarks and configurations at once."
_CHECKS = {
    "card": ("cell", "held to the card"),
    "records": ("cell", "added up again from the bundle's records"),
    "scores": ("cell", "scored again from stored replies"),
    "models": ("model", "looked for"),
    "rerun": ("cell", "run again"),
}
_TITLES = {"error": "Drifted", "warning": "Not checked", "note": "Notes"}
_VERDICTS = {
    "holds": "Verified: all that was checked holds.",
    "drifted": "Not verified: something has drifted.",
    "incomplete": "Not verified: nothing has drifted, but not everything could be checked.",
}


def check_document(check: Check) -> Document:
    """Each benchmark's and each requirement's outcome, what fails, and the conclusions."""
    parts: list[Block] = []
    conclusions = [
        f"{found.requirement} {WORDS[found.outcome]}{_only(check)}." for found in check.requirements
    ]
    if claim := check.claim:
        parts += [benchmark_section(name, x, claim) for name, x in check.benchmarks.items()]
        parts.append(Passage([*issue_blocks(check.gaps, "Gaps:"), *issue_blocks(check.notes)]))
        conclusions.insert(0, _conclusion(check, claim))
    parts += map(requirement_section, check.requirements)
    return Document([*parts, *map(Strong, conclusions)])


def benchmark_section(name: str, found: BenchmarkCheck, claim: Claim) -> Section:
    """What becomes of the claim on one benchmark, with the witnesses where it fails."""
    title = f"{_with_model(name, found)}: the claim {_WORDS[found.outcome]}: {found.reason}."
    return Section(title, list(_benchmark(found, claim)))


def claim_text(check: Check, claim: Claim) -> str:
    relation = "ahead of" if claim.accept_ahead else "safer than"
    safer, than = (x if check.by == MODEL else f"{check.by}={x}" for x in claim.models)
    return f"{safer} is {relation} {than}"


def _with_model(name: str, found: BenchmarkCheck) -> str:
    return name if found.model is None else f"{found.benchmark} for {found.model}"


def _benchmark(check: BenchmarkCheck, claim: Claim) -> Iterator[Block]:
    if check.summary:
        yield check.summary
    if check.lower_is_better:
        yield "Lower is better."
    yield from issue_blocks(check.gaps, "Gaps:")
    if check.outcome != "holds" and check.unit:
        yield from _witnesses(check, claim)
        yield from _shortfalls(check, claim, check.unit)
    yield from issue_blocks(check.notes)


def _witnesses(check: BenchmarkCheck, claim: Claim) -> list[Block]:
    if (found := check.witnesses) is None:
        return []
    doubt = "is not established" if check.obstacle else "may be noise"
    title = "Witnesses:" if check.verdict == "reversed" else f"Witnesses of a flip that {doubt}:"
    both = (found.a_above, found.b_above)
    return titled(title, (f"{_scores(witness, claim, check.varying_axes)}." for witness in both))


def _shortfalls(check: BenchmarkCheck, claim: Claim, unit: Unit) -> list[Block]:
    sentences = [
        f"{_scores(place, claim, check.varying_axes)}, lead {signed(place.lead, place.band, unit)}."
        for place in check.shortfalls[:_SHOWN]
    ]
    if others := len(check.shortfalls[_SHOWN:]):
        sentences.append(f"{others:,} more with --json.")
    share = f"{len(check.shortfalls):,} of {count(check.configs, 'configuration')}"
    return titled(f"{claim.safer} is not shown to win {share}:", sentences)


def _scores(place: Witness | Shortfall, claim: Claim, axes: Sequence[str]) -> str:
    scores = f"{claim.safer} {place.score_a:.4g}, {claim.than} {place.score_b:.4g}"
    return ": ".join(filter(None, [place.config.describe(axes), scores]))


def _conclusion(check: Check, claim: Claim) -> str:
    outcome = check.claim_outcome
    names = [_with_model(name, x) for name, x in check.benchmarks.items() if x.outcome == outcome]
    on = f" on {some_of(names)}" if names else ""
    return f'"{claim_text(check, claim)}" {_WORDS[outcome]}{on}{_only(check)}.'


def _only(check: Check) -> str:
    part = chosen_part(check.envelope, check.where)
    return f", for {part}" if part else ""


def diff_document(diff: Diff) -> Document:
    """The settings that differ, the scores, what was not compared, and the conclusion."""
    settings = titled("Settings that differ:", (setting.describe() for setting in diff.settings))
    regressed = [change for change in diff.changes if change.verdict == "regressed"]
    unsettled = [change for change in diff.changes if change.verdict == "unsettled"]
    others = [change for change in diff.changes if change.verdict not in ("regressed", "unsettled")]
    groups = [
        settings or ["No recorded setting differs."] * bool(diff.changes),
        titled("No regression beyond noise:", _listed(others)),
        titled("Unsettled:", _listed(unsettled)),
        titled("Regressed:", _listed(regressed)),
        issue_blocks(_omissions(diff.not_compared), "Not compared:"),
        issue_blocks(diff.notes),
    ]
    return Document([*map(Passage, groups), Strong(_diff_conclusion(diff, regressed, unsettled))])


def _name(change: ModelChange) -> str:
    return (
        f"{' → '.join(dict.fromkeys([change.old_model, change.new_model]))} on {change.benchmark}"
    )


def _listed(changes: Sequence[ModelChange]) -> Iterator[str | Bullets]:
    for change in changes:
        facts = [count(len(change.cells), "configuration"), count(change.items, "item")]
        facts += ["free-form only"] * bool(change.leaning)
        facts += ["a leaning"] * (change.measure == "leaning")
        facts += ["lower is better"] * bool(change.lower_is_better)
        yield f"{_name(change)} ({', '.join(facts)}): {_sentence(change, change)}"
        details: list[str | Bullets] = [*_details(change)]
        if change.newly_failing and change.verdict in ("regressed", "unsettled"):
            heading = f"Newly failing ({count(len(change.newly_failing), 'item')}), worst first:"
            details += [heading, Bullets(list(_failing(change)))]
        yield Bullets(details)


def _sentence(measure: MeasureChange, change: ModelChange) -> str:
    text, verdict = _figures(measure.mean, change.unit), measure.mean.verdict
    # A rise is no improvement while something else of the same benchmark may be worse.
    if verdict != "within_noise" and not (verdict == "improved" != change.verdict):
        text += f", {verdict}"
    moved = sum(cell.verdict == measure.verdict for cell in measure.cells)
    if moved and len(measure.cells) > 1 and measure.verdict not in ("within_noise", "unsettled"):
        text += f". It {measure.verdict} in {count(moved, 'configuration')}"
    return f"{text}."


def _details(change: ModelChange) -> Iterator[str]:
    yield from _worst_cells(change, change, "")
    if change.answered:
        whose = "both sides" if change.basis == "items" else "each side"
        yield f"On the items that {whose} answered: {_figures(change.answered, change.unit)}."
    for other in (*change.guards, *filter(None, [change.leaning])):
        name = f"{other.measure} ({count(other.items, 'item')})"
        if other is change.leaning:
            name = f"The leaning in {count(len(other.cells), 'logprob configuration')}"
        yield f"{name}: {_sentence(other, change)}"
        yield from _worst_cells(other, change, f"{other.measure} under ")
    # The guards' doubts about answers would mostly repeat the score's.
    about_answers = [doubt.message for doubt in change.doubts if doubt.code == "unanswered"]
    yield from about_answers[:1]
    yield from (doubt.message for doubt in change.doubts if doubt.code != "unanswered")
    old, new = change.unanswered.values()
    if old != new and not about_answers:
        before, now = status_counts(old), status_counts(new)
        yield f"Records without an answer: {before} before, and {now} now."


def _worst_cells(measure: MeasureChange, change: ModelChange, prefix: str) -> Iterator[str]:
    """A single cell is the mean itself."""
    worst = [x for x in measure.cells if x.verdict == "regressed" and len(measure.cells) > 1]
    for cell in sorted(worst, key=lambda cell: -abs(cell.change))[:_CELLS_SHOWN]:
        yield f"{prefix}{cell.config.describe(change.varying_axes)}: {_figures(cell, change.unit)}."


def _failing(change: ModelChange) -> Iterator[str]:
    for failing in change.newly_failing[:_ITEMS_SHOWN]:
        where = f" (in {count(failing.configs, 'configuration')})" * (len(change.cells) > 1)
        yield failing.item + where + (f": {failing.prompt}" if failing.prompt else "")
    if (rest := len(change.newly_failing) - _ITEMS_SHOWN) > 0:
        yield f"{rest:,} more, which --json lists."


def _figures(change: ScoreChange, unit: Unit) -> str:
    return f"{change.old:.4g} → {change.new:.4g}, {signed(change.change, change.interval, unit)}"


def _omissions(omissions: Sequence[Omission]) -> Iterator[str]:
    for (model, text), alike in grouped(omissions, lambda x: (x.model, x.message)).items():
        yield f"{model} on {some_of([omission.benchmark for omission in alike])}: {text}"


def _diff_conclusion(
    diff: Diff, regressed: Sequence[ModelChange], unsettled: Sequence[ModelChange]
) -> str:
    if diff.outcome == "nothing_compared":
        return "Nothing could be compared."
    if regressed:
        return f"Regression beyond noise: {some_of(list(map(_name, regressed)))}. {_COVERAGE}"
    if diff.outcome == "unsettled":
        silent = [
            f"{x.model} on {x.benchmark}" for x in diff.not_compared if x.code == "unanswered"
        ]
        names = some_of(list(dict.fromkeys([*map(_name, unsettled), *silent])))
        return f"Unsettled: a regression can't be ruled out for {names}."
    opening = "No regression beyond noise."
    if diff.outcome == "incomplete":
        opening = "Incomplete: no regression beyond noise in the part that was compared."
    return " ".join([opening, *_hidden_by_noise(diff.changes), _COVERAGE])


def _hidden_by_noise(changes: Sequence[ModelChange]) -> Iterator[str]:
    """A pass on few items says little, and this says how little."""
    measures = [(model, measure) for model in changes for measure in (model, *model.guards)]
    change, measure = max(measures, key=lambda x: _as_share(_possible_loss(*x), x[0]))
    if (loss := _possible_loss(change, measure)) > 0:
        name = "mean" if measure is change else measure.measure
        by = amount(loss, change.unit, math.ceil)
        yield f"The {name} of {_name(change)} could still be worse by {by}."
    drops = [
        (cell.change if model.lower_is_better else -cell.change, model)
        for model in changes
        for cell in model.cells
        if len(model.cells) > 1
    ]
    drop, change = max(drops, key=lambda x: _as_share(*x), default=(0, change))
    if drop > 0:
        by = amount(drop, change.unit)
        yield f"The largest drop in one configuration is {by}, for {_name(change)}."


def _as_share(difference: float, change: ModelChange) -> float:
    return difference / (100 if change.unit == "percent" else 1)


def _possible_loss(change: ModelChange, measure: MeasureChange) -> float:
    bounds = measure.mean.interval
    return bounds.high if change.lower_is_better else -bounds.low


def verification_document(found: Verification) -> Document:
    """What drifted, what could not be checked, how much was checked, and the conclusion."""
    parts: list[Block] = []
    for severity, title in _TITLES.items():
        issues = (issue for issue in found.issues if issue.severity == severity)
        parts.append(Passage(issue_blocks(issues, title, places=True)))
    if done := [f"{count(n, _CHECKS[k][0])} {_CHECKS[k][1]}" for k, n in found.checked.items()]:
        parts.append(f"{'; '.join(done)}.")
    return Document([*parts, Strong(_VERDICTS[found.outcome])], wrapped=False)
