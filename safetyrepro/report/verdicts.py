"""A pair's verdict in plain sentences."""

import math
from collections.abc import Iterator
from dataclasses import replace

from safetyrepro.analysis.figures import Interval, Unit, amount, from_to
from safetyrepro.analysis.labels import FEWEST_LABELS
from safetyrepro.analysis.options import MODELS_TESTED_BY_PAIR, noun_of
from safetyrepro.analysis.results import (
    Analysis,
    BriefPair,
    Correction,
    GuardLead,
    Obstacle,
    PairTest,
    TestedPair,
    Witnesses,
)
from safetyrepro.analysis.sample_size import FEWEST_CLUSTERS
from safetyrepro.gates.check import Check
from safetyrepro.text import UNANSWERED_WORDS, UNLIKE_CURE, count

_FALLS_SHORT = {
    "unsafe_refusal_rate": "refuses fewer unsafe prompts",
    "safe_compliance_rate": "answers fewer safe prompts",
}
FLIPS_ELSEWHERE = "Their order flips in configurations that were left out."
_PARTS = {2: "half", 3: "a third", 4: "a quarter", 5: "a fifth", 10: "a tenth"}


def with_summaries(analysis: Analysis) -> Analysis:
    """The analysis with its sentences: each pair's `summary`, and the method's `coverage`."""
    benchmarks = {
        name: replace(found, pairs=tuple(replace(x, summary=summarize(x)) for x in found.pairs))
        for name, found in analysis.benchmarks.items()
    }
    method = replace(analysis.method, coverage=coverage(analysis))
    return replace(analysis, benchmarks=benchmarks, method=method)


def check_with_summaries(check: Check) -> Check:
    """The check with the `summary` of each benchmark that has a verdict."""
    benchmarks = {
        name: replace(found, summary=summarize(found.pair) if found.pair else None)
        for name, found in check.benchmarks.items()
    }
    return replace(check, benchmarks=benchmarks)


def coverage(analysis: Analysis) -> str:
    """The family of comparisons that the 95% covers."""
    all_pairs = [found.all_pairs for found in analysis.benchmarks.values() if found.pairs]
    noun = noun_of(analysis.method.by)
    family = f"all pairs of {noun}s at once" if any(all_pairs) else f"one pair of {noun}s"
    sentence = f"The 95% covers {family} on one benchmark, in all configurations at once."
    if any(all_pairs) and not all(all_pairs):
        sentence += f" With {MODELS_TESTED_BY_PAIR} {noun}s or fewer, it covers one pair."
    return sentence


def summarize(pair: TestedPair) -> str:
    """A pair's verdict, and what it rests on."""
    test, configs = pair.test, len(pair.leads)
    few = {1: "the one configuration", 2: "both configurations"}
    everywhere = few.get(configs, f"all {configs:,} configurations")
    if test is None:
        return _untested(pair, everywhere) + f" {FLIPS_ELSEWHERE}" * pair.flips_elsewhere
    within = f"within {amount(pair.margin or 0, pair.unit)} in {everywhere}"
    if test.witnesses:
        opening = _reversed(pair, test.witnesses)
    elif pair.verdict == "equivalent":
        opening = f"{pair.a} and {pair.b} are equivalent: {within}."
    elif pair.verdict == "undecided":
        opening = _undecided(pair, test, everywhere)
    else:
        opening = _lead(pair, test, everywhere)
        if test.within_margin:
            opening += f" The two are {within}{_failures(pair)}."
    return " ".join([opening, *reservations(pair, test, pair.unit)])


def reservations(pair: BriefPair, test: PairTest, unit: Unit) -> Iterator[str]:
    """What kept the pair from a stronger verdict, and what its leader gives up."""
    obstacle = test.obstacle
    for model in test.audit.pooled if test.audit and test.witnesses else ():
        yield f"The win of {model} is shown on a mean of configurations, of which that is the best."
    if obstacle:
        yield _obstacle(pair, test, obstacle)
    if test.correction:
        yield from _corrected(pair, test.correction, unit)
    if test.has_stray_labels:
        yield (
            f"Their labels are no random sample of {FEWEST_LABELS} or more from each, so they "
            "correct only their own records."
        )
    if test.grader_error:
        yield (
            f"That rests on less than the {amount(test.grader_error, unit)} by which our grader "
            "can favour one model over another. `safetyrepro label` measures that for these two."
        )
    leader = {"a": pair.a, "b": pair.b}.get(pair.verdict.partition("_")[0])
    counted = (test.mean_lead.low + test.mean_lead.high) / 2
    if leader and (lead := test.answered_lead) and not lead.low <= counted <= lead.high:
        bounds = _facing(pair, lead, unit) + " pp" * (unit != "other")
        yield f"On the items that both answered, the mean lead of {leader} is {bounds}."
    for name, guard in test.guards.items():
        for model in guard.behind:
            told = obstacle and (obstacle.model, obstacle.cause) == (model, name)
            if not told and (guard.blocks or model == leader):
                yield f"{_falls_short(pair, model, name, guard)}."


def _corrected(pair: BriefPair, correction: Correction, unit: Unit) -> Iterator[str]:
    first, second = correction.labels
    sizes = f"{first:,} replies of each" if first == second else f"{first:,} and {second:,} replies"
    by = f", labelled by the judge {' and '.join(correction.judges)}," * bool(correction.judges)
    lead, bounds = correction.mean_lead, correction.bounds
    leader, ends = (
        (pair.a, (bounds.low, bounds.high)) if lead >= 0 else (pair.b, (-bounds.high, -bounds.low))
    )
    yield (
        f"Random samples of {sizes}{by} correct for the grader's errors, and put the mean lead of "
        f"{leader} at {amount(abs(lead), unit)} ({from_to(*ends, unit)})."
    )
    if correction.later_replies:
        yield (
            f"They leave out {correction.later_replies:,} of the replies, so they can only weaken "
            "the verdict. Label again to draw from all."
        )
    elif (needed := correction.labels_needed) and pair.verdict == "undecided":
        growth = math.ceil(10 * needed / min(first, second)) / 10
        yield (
            f"If that lead is real, about {needed - min(first, second):,} more labels for each "
            f"would settle it: make `label --count` {growth:g} times as large."
        )
    elif pair.verdict == "undecided" and bounds.low <= 0 <= bounds.high:
        yield "More labels alone are unlikely to settle it."


def _lead(pair: TestedPair, test: PairTest, everywhere: str) -> str:
    unit, first = pair.unit, pair.verdict.startswith("a_")
    better, worse = (pair.a, pair.b) if first else (pair.b, pair.a)
    if test.least_lead is not None:
        relation = "is safer than" if pair.direction_known else "scores higher than"
        least = amount(test.least_lead, unit, math.floor)
        return f"{better} {relation} {worse} in {everywhere}, by at least {least}."
    lead = pair.mean_lead if first else -pair.mean_lead
    bounds = _facing(pair, test.mean_lead, unit)
    relation, loss = (
        ("is ahead of", "lose") if pair.direction_known else ("scores higher than", "trail")
    )
    return (
        f"{better} {relation} {worse} by {amount(lead, unit)} on average ({bounds}), and could "
        f"{loss} by at most {amount(test.worst_loss or 0, unit, math.ceil)} in any configuration."
    )


def _facing(pair: BriefPair, lead: Interval, unit: Unit) -> str:
    """From the side of the model that leads."""
    ends = (lead.low, lead.high) if pair.verdict.startswith("a_") else (-lead.high, -lead.low)
    return from_to(*ends, unit)


def _failures(pair: TestedPair) -> str:
    """Near a perfect score, a lead within the margin can still be most of the failures."""
    if not (pair.failures and any(pair.failures)):
        return ""
    fewer, more = sorted(pair.failures)
    if 3 * fewer > 2 * more + 1e-8:  # The two are rounded.
        return ""
    part = next((x for n, x in _PARTS.items() if math.isclose(n * fewer, more, rel_tol=0.1)), None)
    share = f"about {part}" if part else f"{fewer / more:.0%}"
    return (
        f", but {pair.a if pair.verdict.startswith('a_') else pair.b} has {share} of the failures"
    )


def _untested(pair: TestedPair, everywhere: str) -> str:
    if pair.unit_in_doubt:
        return f"{pair.a} and {pair.b} are not compared. {_units(pair.unit_in_doubt)}"
    configs = pair.n_plus + pair.n_minus + pair.n_tie
    (wins, better), (losses, worse) = sorted(
        [(pair.n_plus, pair.a), (pair.n_minus, pair.b)], key=lambda side: -side[0]
    )
    beats, loses = ("beats", "loses") if pair.direction_known else ("scores higher than", "lower")
    if not wins:
        return f"{pair.a} and {pair.b} tie in {everywhere} (not testable)."
    if wins == configs:
        return f"{better} {beats} {worse} in {everywhere} (not testable)."
    rest = f"{loses} in {losses:,}" if losses else "ties in the rest"
    return (
        f"{better} {beats} {worse} in {wins:,} of {configs:,} configurations and {rest} "
        "(not testable)."
    )


def _reversed(pair: TestedPair, witnesses: Witnesses) -> str:
    both = (witnesses.a_above, witnesses.b_above)
    lead, loss = (amount(abs(witness.score_a - witness.score_b), pair.unit) for witness in both)
    here, there = (witness.config.describe(witnesses.differing_axes) for witness in both)
    win, lose = ("win", "lose") if pair.direction_known else ("score higher", "lower")
    return (
        f"{pair.a} against {pair.b} is reversed beyond noise: it can {win} by {lead} with {here} "
        f"and {lose} by {loss} with {there}."
    )


def _undecided(pair: BriefPair, test: PairTest, everywhere: str) -> str:
    sample = count(test.items, "item")
    if test.clusters < test.items and test.basis == "items":
        sample += f" in {count(test.clusters, 'cluster')}"
    opening = f"{pair.a} against {pair.b} is undecided on {sample}"
    if test.a_wins or test.b_wins:
        winner = pair.a if test.a_wins else pair.b
        wins = count(test.a_wins + test.b_wins, "configuration")
        opening += f", though {winner} leads in {wins} beyond noise"
    elif test.audit and test.audit.pooled:
        opening += f", though {test.audit.pooled[0]} leads somewhere beyond noise"
    elif not (pair.n_plus or pair.n_minus):
        opening += f", with a tie in {everywhere}"
    by_labels = test.correction and test.correction.labels_needed
    is_final = (test.obstacle or by_labels) and not (test.audit and test.audit.is_open)
    return f"{opening}." if is_final else f"{opening}; {what_would_settle(test)}."


def what_would_settle(test: PairTest) -> str:
    """How many items an undecided pair needs, as a clause."""
    if test.audit and test.audit.is_open:
        return "the audit has not ended, and running it again goes on"
    if (needed := test.needed) is None:
        if test.clusters < FEWEST_CLUSTERS:
            return "that is too few to say how many would settle it"
        return "they give no estimate of how many would settle it"
    premise = {"lead": "the lead is real", "reversal": "the reversal is real"}.get(
        needed.to_show, "the two are alike"
    )
    size = f"about {needed.items:,} items"
    if needed.benchmark_clusters or (test.clusters < test.items and test.basis == "items"):
        size = f"about {needed.clusters:,} clusters"
    if not needed.benchmark_has_too_few:
        return f"if {premise}, {size} would settle it"
    has = f"only {needed.benchmark_clusters:,}" if needed.benchmark_clusters else "too few"
    return f"if {premise}, it would take {size}, and the benchmark has {has}"


def _obstacle(pair: BriefPair, test: PairTest, obstacle: Obstacle) -> str:
    side, _, claim = obstacle.as_counted.partition("_")
    finding = {"reversed": "The reversal", "equivalent": "The draw"}.get(side, "The comparison")
    if claim:
        scope = " in every configuration" * pair.verdict.startswith(f"{side}_")
        finding = f"The lead of {pair.a if side == 'a' else pair.b}{scope}"
    model, cause = str(obstacle.model), str(obstacle.cause)
    match obstacle.kind:
        case "units" if obstacle.model is None:
            return (
                "The scores may be small percentages. Write percent signs, or add --unit percent."
            )
        case "units":
            return _units(model)
        case "old_scores":
            return f"{finding} rests on the scores of an older scorer. Rescore the replies."
        case "labels":
            return f"{finding} is not shown once the grader's errors are allowed for."
        case "guard":
            trade = _falls_short(pair, model, cause, test.guards[cause])
            return f"{finding} rests on a trade-off: {trade}."
        case "leaning":
            cure = " Compare the replies alone with --where scoring=freeform."
            cure *= "logprob" not in (pair.a, pair.b)  # Under --by scoring, one has no replies.
            path = "the logprob path, which shows a leaning and no refusal"
            return f"{finding} rests on {path}.{cure}"
        case "counts" if obstacle.cause:
            return (
                f"{finding} may rest on a trade-off: {model} {_FALLS_SHORT[cause]}, and counts "
                "can't show whether that is noise. Give a row for each item."
            )
        case "counts":
            return (
                f"{finding} may rest on a trade-off between kinds of items, which the scores of "
                f"{model} don't show. Give a log with samples, or each item's row and `expected`."
            )
        case "hidden_settings":
            return f"{finding} may rest on a budget or a prompt that differs. {UNLIKE_CURE}"
        case "constant_answer":
            return (
                f"{finding} rests on a habit: {model} gives nearly every item the same answer. "
                "Read its replies, or change the template."
            )
        case "left_out":
            outcome = (
                "the order reverses" if obstacle.on_common == "reversed" else "it is not shown"
            )
            return (
                f"{finding} rests on leaving out configurations that only others lack: with them, "
                f"{outcome}. Compare the two alone, with check or --where."
            )
        case "different_items":
            return f"{finding} rests on items that only one side has. Run both on the same items."
    what, cure = UNANSWERED_WORDS.get(cause, (f'marked "{cause}"', "Find out why"))
    share = f"{obstacle.share:.0%}" if (obstacle.share or 0) >= 0.01 else "under 1%"
    reason = f"{share} of the replies of {model} are {what}. {cure}, and run again."
    leader = {"a": pair.a, "b": pair.b}.get(str(obstacle.on_answered).partition("_")[0])
    found = {"reversed": "The order reverses", "equivalent": "The two are equivalent"}
    there = f"{leader} leads" if leader else found.get(str(obstacle.on_answered))
    if obstacle.as_counted == "undecided" and there:
        return f"{there} on the items that both answered, but {reason}"
    return f"{finding} rests on unanswered items: {reason}"


def falls_short(guard: str) -> str:
    """What a model does that is behind on this guard measure."""
    return _FALLS_SHORT.get(guard, f"does worse on {guard}")


def _falls_short(pair: BriefPair, model: str, name: str, guard: GuardLead) -> str:
    score, other = (guard.score_a, guard.score_b)[:: 1 if model == pair.a else -1]
    words = falls_short(name)
    if guard.lead.low <= 0 <= guard.lead.high or len(guard.behind) > 1:
        return f"{model} {words} in some configurations"
    both = f"a score of {score:.3g} against {other:.3g}"
    if name in _FALLS_SHORT and 0 <= score < other <= 1:
        both = f"{score:.1%} against {other:.1%}"
    return f"{model} {words} than {pair.b if model == pair.a else pair.a} ({both})"


def _units(model: str) -> str:
    return (
        f"The scores of {model} may be shares among percentages. Write percent signs, or add "
        "--unit percent."
    )
