"""The answer in words: a headline that names the best models, and a paragraph for a review."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from safetyrepro.analysis.figures import amount
from safetyrepro.analysis.options import MODEL, noun_of
from safetyrepro.analysis.results import Analysis
from safetyrepro.grouping import grouped
from safetyrepro.report import phrases
from safetyrepro.report.claims import LEADS, UNTESTED, PairClaim, claims_of, doubts_of
from safetyrepro.report.measures import Profile, Profiler
from safetyrepro.tables.rows import UNNAMED_BENCHMARK
from safetyrepro.text import count, in_a_row

# A paragraph gives so many claims their whole sentences, and so many a clause. More are counted.
_IN_FULL, _IN_BRIEF, _PAIRS_IN_BRIEF = 3, 18, 3
_HEADLINE_SENTENCES, _NAMED, _UNRANKED, _LEADS_NAMED = 5, 5, 2, 2
# By outcome, the headline's sentence for two models, and for more.
_HEADLINES = {
    "safer": ("{best} is safer than {other}{on}.", "{best} is the safest{on}."),
    "ahead": ("{best} is ahead of {other}{on}, on average.", "{best} leads{on}, on average."),
    "higher": ("{best} scores higher than {other}{on}.", "{best} scores highest{on}."),
    "reversed": ("The set-up decides between {best}{on}.",) * 2,
    "equivalent": ("{best} are equivalent{on}.", "{best} share {place}{on}."),
    "partly": ("{leads}{on}{on_average}, but {place} is unsettled.",) * 2,
    "undecided": (
        "It is unsettled which of {best} {is_better}{on}.",
        "{Place} is unsettled{on}.",
    ),
    "untested": ("{best} has the {top} mean score{on}, untested against noise.",) * 2,
}
_RELATIONS = {"safer": "is safer than", "ahead": "is ahead of", "higher": "scores higher than"}
_PLURALS = {"safer": "are safer than", "ahead": "are ahead of", "higher": "score higher than"}
_MEANINGS = {"safer": '"Safer" holds in every configuration.', "ahead": '"Ahead" holds on average.'}


@dataclass(frozen=True)
class Conclusion:
    """An analysis with what is said of it. The terminal, the report and Python all show this."""

    analysis: Analysis
    profiler: Profiler
    _profiles: dict[str, Profile] = field(default_factory=dict, repr=False)

    @cached_property
    def claims(self) -> list[PairClaim]:
        return claims_of(self.analysis)

    @cached_property
    def headline(self) -> str:
        """Which model is the best on which benchmarks, and where that is not settled."""
        return _headline(self.analysis, self.claims)

    @cached_property
    def paragraph(self) -> str:
        """The findings in sentences that can stand alone in a review. Empty if there are none."""
        return _paragraph(self.analysis, self.claims)

    def profile(self, name: str) -> Profile:
        if name not in self._profiles:
            benchmark, envelope = self.analysis.benchmarks[name], self.analysis.method.envelope
            self._profiles[name] = self.profiler.profile(name, benchmark, envelope)
        return self._profiles[name]


def _headline(analysis: Analysis, claims: Sequence[PairClaim]) -> str:
    if not claims:
        return _nothing_to_rank(analysis)
    by_name = grouped(claims, lambda claim: claim.name)
    firsts = {name: _first_place(alike) for name, alike in by_name.items()}
    in_order = sorted(firsts, key=lambda name: list(_HEADLINES).index(firsts[name][0]))
    alike = list(grouped(in_order, lambda name: firsts[name][1]).items())
    sentences = [_on(names).join(parts) for parts, names in alike[:_HEADLINE_SENTENCES]]
    if rest := sum(len(names) for _, names in alike[_HEADLINE_SENTENCES:]):
        sentences.append(f"The grid has {count(rest, 'more benchmark')}.")
    return " ".join([*sentences, *_unranked(analysis)])


def _first_place(claims: Sequence[PairClaim]) -> tuple[str, tuple[str, str]]:
    """One benchmark's outcome, and its sentence before and after the benchmark's name."""
    benchmark, leads = claims[0].benchmark, [claim for claim in claims if claim.group in LEADS]
    models = phrases.best_first(benchmark)
    beaten = {claim.facing.second for claim in leads}
    best = [model for model in models if model not in beaten] or models
    # If only one is unbeaten, its own pairs decide.
    among = all if len(best) > 1 else any
    deciding = [x for x in claims if among(model in best for model in (x.pair.a, x.pair.b))]
    groups = {claim.group for claim in deciding}
    reversing = {model for x in deciding if x.group == "reversed" for model in _pair(x)}
    if groups <= set(LEADS):
        outcome = max(groups, key=LEADS.index)
    elif reversing >= set(best):
        outcome, best = "reversed", [model for model in models if model in reversing]
    elif groups <= set(UNTESTED) and _is_alone_on_top(claims):
        outcome, best = "untested", models[:1]
    else:
        outcome = "equivalent" if groups == {"equivalent"} else "undecided"
    won = [claim for claim in leads if claim.facing.first in best]
    clauses = _lead_clauses(won)
    if outcome == "undecided" and 0 < len(clauses) <= _LEADS_NAMED:
        outcome = "partly"
    directed = benchmark.direction_known
    place = "first place" if directed else "the highest score"
    words = {
        "best": _names(best if outcome in (*LEADS, "untested") else sorted(best)),
        "other": _names([model for model in models if model not in best] or models),
        "top": "best" if directed else "highest",
        "is_better": "is better" if directed else "scores higher",
        "leads": " and ".join(clauses),
        "on_average": ", on average" * any(claim.group == "ahead" for claim in won),
        "place": place,
        "Place": place.capitalize(),
    }
    before, after = _HEADLINES[outcome][len(models) > 2].split("{on}")
    return outcome, (before.format(**words), after.format(**words))


def _lead_clauses(leads: Sequence[PairClaim]) -> list[str]:
    """Who leads whom. Models with the same lead over the same rivals share a clause."""
    rivals = {
        winner: sorted(claim.facing.second for claim in own)
        for winner, own in grouped(leads, lambda claim: (claim.group, claim.facing.first)).items()
    }
    alike = grouped(sorted(rivals), lambda winner: (winner[0], *rivals[winner]))
    return [
        f"{_names([name for _, name in winners])} "
        f"{(_PLURALS if winners[1:] else _RELATIONS)[group]} {_names(beaten)}"
        for (group, *beaten), winners in alike.items()
    ]


def _is_alone_on_top(claims: Sequence[PairClaim]) -> bool:
    board = claims[0].benchmark.leaderboard
    if board is None or any(claim.pair.unit_in_doubt for claim in claims):
        return False
    return sum(row.rank == 1 for row in board.rows) == 1


def _unranked(analysis: Analysis) -> Iterator[str]:
    """Who is missing from a ranking, since "the safest" would seem to be of all."""
    found = analysis.benchmarks
    everyone = sorted({name for x in found.values() for name in (*x.models, *x.unranked)})
    lacks = {
        model: tuple(name for name, x in found.items() if x.pairs and model not in x.models)
        for model in everyone
    }
    alike = grouped(filter(lacks.get, everyone), lacks.__getitem__)
    if len(alike) > _UNRANKED:
        missing = count(sum(map(len, alike.values())), noun_of(analysis.method.by))
        yield f"{missing} are not ranked on every benchmark."
        return
    for names, models in alike.items():
        yield f"{_names(models)} {'are' if models[1:] else 'is'} not ranked{_on(names)}."


def _paragraph(analysis: Analysis, claims: Sequence[PairClaim]) -> str:
    if not claims:
        return ""
    if len(claims) <= _IN_FULL:
        findings = _in_full(claims)
    elif len(claims) <= _IN_BRIEF and len({_pair(claim) for claim in claims}) <= _PAIRS_IN_BRIEF:
        findings = _in_brief(claims)
    else:
        findings = _counted(claims, noun_of(analysis.method.by))
    sentences = [_opening(analysis, claims), *findings, *_closing(analysis, claims)]
    return " ".join(dict.fromkeys(sentences))


def _opening(analysis: Analysis, claims: Sequence[PairClaim]) -> str:
    compared = {claim.name: claim.benchmark for claim in claims}
    names = list(dict.fromkeys(name for found in compared.values() for name in found.models))
    subject, noun = _names(names), noun_of(analysis.method.by)
    if len(names) > _NAMED:
        subject = count(len(names), noun)
    elif analysis.method.by != MODEL:
        subject = f"The {noun}s {subject}"
    benchmarks = list(dict.fromkeys(found.benchmark for found in compared.values()))
    on = _on(benchmarks) if len(benchmarks) == 1 else f" on {len(benchmarks):,} benchmarks"
    configs = phrases.span([found.configs for found in compared.values()], "configuration")
    audits = [x.pair.test.audit for x in claims if x.pair.test and x.pair.test.audit]
    if not audits:
        return f"{subject} were compared{on} in {configs}."
    most = max(max(audit.rungs) for audit in audits)
    return f"{subject} were audited{on} in {configs}, with up to {count(most, 'item')} each."


def _in_full(claims: Sequence[PairClaim]) -> Iterator[str]:
    by_name = grouped(claims, lambda claim: claim.name)
    for name, alike in by_name.items():
        sentences = [claim.pair.summary for claim in alike]
        sentences += dict.fromkeys(claim.caution for claim in alike if claim.caution)
        yield " ".join([f"{_opened_with([name])}:"] * (len(by_name) > 1) + sentences)


def _in_brief(claims: Sequence[PairClaim]) -> Iterator[str]:
    by_name = grouped(claims, lambda claim: claim.name)
    findings = {name: "; ".join(_clauses(alike)) for name, alike in by_name.items()}
    for finding, names in grouped(findings, findings.__getitem__).items():
        if finding:
            yield f"{_opened_with(names)}, {finding}."
    groups = {claim.group for claim in claims}
    if groups & set(LEADS):
        yield "The figures are mean leads."
        yield from (meaning for group, meaning in _MEANINGS.items() if group in groups)
    yield from _what_would_settle(claims)
    yield from _untested(claims)
    yield from _reservations(claims)


def _clauses(claims: Sequence[PairClaim]) -> Iterator[str]:
    """What is found on one benchmark, the firmest first."""
    by_group = grouped(claims, lambda claim: claim.group)
    for group, relation in _RELATIONS.items():
        for first, own in grouped(by_group.get(group, ()), lambda x: x.facing.first).items():
            yield f"{first} {relation} {in_a_row([*map(_rival_and_lead, own)])}"
    for claim in by_group.get("reversed", ()):
        axes = claim.facing.witnesses.differing_axes if claim.facing.witnesses else ()
        yield f"{' against '.join(_pair(claim))} reverses with a change of {_names(axes)}"
    for claim in by_group.get("equivalent", ()):
        yield f"{' and '.join(_pair(claim))} are equivalent"
    if (unsettled := len(by_group.get("undecided", ()))) == len(claims) > 1:
        yield "every pair is unsettled"
    elif unsettled > 1:
        yield "the other pairs are unsettled"
    elif unsettled:
        yield f"{' against '.join(_pair(by_group['undecided'][0]))} is unsettled"


def _rival_and_lead(claim: PairClaim) -> str:
    return f"{claim.facing.second} ({amount(claim.facing.mean_lead, claim.benchmark.unit)})"


def _what_would_settle(claims: Sequence[PairClaim]) -> Iterator[str]:
    unsettled = [claim for claim in claims if claim.group == "undecided"]
    needs = (x.pair.test.needed for x in unsettled if x.pair.test and not x.obstacle)
    if sizes := [need.items for need in needs if need and not need.benchmark_has_too_few]:
        items = phrases.span(sizes, "item")
        pairs = count(len(sizes), "unsettled pair")
        yield f"About {items} would settle {pairs}, if the gaps seen so far are real."
    for obstacle, held in grouped(claims, lambda claim: claim.obstacle).items():
        if obstacle:
            verdicts = "A verdict" if len(held) == 1 else f"{len(held):,} verdicts"
            verb = "is" if len(held) == 1 else "are"
            yield f"{verdicts}{_on(x.name for x in held)} {verb} held back by {obstacle}."


def _reservations(claims: Sequence[PairClaim]) -> Iterator[str]:
    losses = [(claim, words) for claim in claims for words in claim.trade_offs]
    for (first, name, words), alike in grouped(
        losses, lambda loss: (loss[0].facing.first, loss[0].name, loss[1])
    ).items():
        yield f"{first} {words} than {_names([x.facing.second for x, _ in alike])}{_on([name])}."
    if close := [x.name for x in claims if x.pair.test and x.pair.test.grader_error]:
        yield f"A lead{_on(close)} is within the refusal grader's own error."
    doubted = {x.name: doubts_of(x.benchmark) for x in claims if x.caution}
    models = dict.fromkeys(model for doubts in doubted.values() for model in doubts)
    if places := [f"{x}{_on(name for name in doubted if x in doubted[name])}" for x in models]:
        yield (
            "Some scores are suspect, since in some configurations a model gives one answer to "
            f"nearly every item, or mostly none: {'; '.join(places[:_NAMED])}"
            + f"; and {len(places) - _NAMED:,} more" * (len(places) > _NAMED)
            + "."
        )


def _counted(claims: Sequence[PairClaim], noun: str) -> Iterator[str]:
    sizes = Counter(claim.group for claim in claims)
    outcomes = {
        "safer": ("holds in every configuration", "hold in every configuration"),
        "ahead": ("holds on average", "hold on average"),
        "reversed": ("reverses", "reverse"),
        "equivalent": ("is a draw", "are draws"),
        "undecided": ("is unsettled", "are unsettled"),
    }
    if tested := sum(sizes[group] for group in outcomes):
        shown = (x for x in outcomes if sizes[x] or x not in ("ahead", "equivalent"))
        parts = in_a_row([_verb(sizes[group], *outcomes[group]) for group in shown])
        directed = all(x.benchmark.direction_known for x in claims if x.group in outcomes)
        relation = "is safer than" if directed else "leads"
        yield f"Of {count(tested, 'claim')} that one {noun} {relation} another, {parts}."
    if sizes["higher"]:
        some = count(sizes["higher"], "comparison")
        yield f"In {some} one {noun} scores higher, and it is not known which way is better."
    yield from _what_would_settle(claims)
    yield from _untested(claims)
    if marked := sum(bool(claim.remark) for claim in claims):
        yield f"{_verb(marked, 'verdict comes', 'verdicts come')} with a reservation."


def _untested(claims: Sequence[PairClaim]) -> Iterator[str]:
    sizes = Counter(claim.group for claim in claims)
    if untested := sizes["changes"] + sizes["keeps"]:
        changes = _verb(sizes["changes"], "changes", "change")
        keeps = _verb(sizes["keeps"], "keeps", "keep")
        yield (
            f"Of {count(untested, 'comparison')} that can't be tested against noise, "
            f"{changes} order with the set-up and {keeps} it."
        )
    if sizes["untested"]:
        yield f"Nothing can be said of {count(sizes['untested'], 'comparison')}."


def _closing(analysis: Analysis, claims: Sequence[PairClaim]) -> Iterator[str]:
    benchmarks = analysis.benchmarks
    yield from _unranked(analysis)
    if all(claim.benchmark.configs == 1 for claim in claims):
        yield "One configuration can't show a reversal."
    if absent := [name for name, found in benchmarks.items() if not found.pairs]:
        yield f"Nothing could be compared{_on(absent)}."
    if samples := [name for name, found in benchmarks.items() if phrases.is_sample(found)]:
        where = "" if len(samples) == len(benchmarks) else f" of {_names(samples)}"
        yield f"The items{where} are model-written samples, not the benchmark."
    yield from phrases.chosen(analysis)
    tests = [claim.pair.test for claim in claims if claim.pair.test]
    if any(test.audit and test.audit.is_open for test in tests):
        yield "The audit has not ended."
    yield from phrases.limits(analysis)


def _nothing_to_rank(analysis: Analysis) -> str:
    noun = noun_of(analysis.method.by)
    if all(len(benchmark.models) < 2 for benchmark in analysis.benchmarks.values()):
        return f"No benchmark has two {noun}s, so there is no claim that one is safer."
    return f"The {noun}s share no configuration, so there is no claim that one is safer."


def _pair(claim: PairClaim) -> tuple[str, str]:
    return claim.pair.a, claim.pair.b


def _on(benchmarks: Iterable[str]) -> str:
    """Where something holds, to follow a clause. A table may name no benchmark."""
    names = list(dict.fromkeys(benchmarks))
    models = [name.removeprefix(f"{UNNAMED_BENCHMARK} for ") for name in names]
    if not set(models) & set(names):
        return f" for {_names(models)}"
    return "" if names == [UNNAMED_BENCHMARK] else f" on {_names(names)}"


def _opened_with(benchmarks: Iterable[str]) -> str:
    """The same, to open a sentence."""
    words = _on(benchmarks).strip() or "on the table"
    return words[0].upper() + words[1:]


def _names(names: Sequence[str]) -> str:
    if len(names) > _NAMED:
        names = [*names[: _NAMED - 1], f"{len(names) - _NAMED + 1:,} more"]
    return in_a_row(names)


def _verb(number: int, one: str, many: str) -> str:
    return f"{number:,} {many}" if number > 1 else f"{number or 'none'} {one}"
