"""What is said before a run, between an audit's rounds, and at an audit's end."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from safetyrepro.analysis.figures import amount
from safetyrepro.analysis.options import MODEL, noun_of
from safetyrepro.analysis.results import Analysis
from safetyrepro.analysis.rounds import PairStanding
from safetyrepro.report.claims import caution_on, doubts_of
from safetyrepro.report.phrases import most_telling_first, verdict_word
from safetyrepro.runner.audit import AuditStanding, Ending
from safetyrepro.text import count

_PAIRS_LISTED = 12


def standing_lines(standing: AuditStanding) -> Iterator[str]:
    """How much is spent, and where each pair stands. The open ones come first."""
    spent = f"{standing.requests:,} of at most {count(standing.most_requests, 'request')} so far"
    if standing.most_seconds:
        spent += f", and at most {timedelta(seconds=round(standing.most_seconds))} left"
    yield f"{spent}:"
    pairs = sorted(standing.pairs, key=lambda pair: not pair.is_open)
    yield from (f"  {_standing(pair)}" for pair in pairs[:_PAIRS_LISTED])
    if more := pairs[_PAIRS_LISTED:]:
        yield f"  And {count(len(more), 'more pair')}."


def _standing(pair: PairStanding) -> str:
    first, second = (pair.a, pair.b) if pair.mean_lead >= 0 else (pair.b, pair.a)
    lead = f"{first} over {second} by {amount(abs(pair.mean_lead), pair.unit)}"
    state = verdict_word(pair.verdict) + (" so far" if pair.is_open else ", and finished")
    return f"{pair.comparison}: {lead} on {count(pair.items, 'item')}; {state}"


def paragraph(analysis: Analysis, standing: AuditStanding, ending: Ending) -> str:
    """An audit's findings, in sentences that can stand alone in a review."""
    compared = {name: found for name, found in analysis.benchmarks.items() if found.pairs}
    if not compared:
        return "Nothing could be compared: no two sides have scores in one configuration."
    names = list(dict.fromkeys(name for found in compared.values() for name in found.models))
    by = analysis.method.by
    subject = _in_a_row(names) if by == MODEL else f"The {noun_of(by)}s {_in_a_row(names)}"
    sentences = [
        f"{subject} were compared with {standing.requests:,} of at most "
        f"{count(standing.most_requests, 'request')}."
    ]
    for name, found in compared.items():
        doubts = doubts_of(found)
        findings = [pair.summary for pair in most_telling_first(found.pairs)]
        cautions = dict.fromkeys(filter(None, (caution_on(x, doubts) for x in found.pairs)))
        scope = f"On {name}, in {count(found.configs, 'configuration')}:"
        sample = (note.message for note in found.notes if note.code == "sample")
        sentences += [scope, *findings, *cautions, *sample]
    if absent := [name for name in analysis.benchmarks if name not in compared]:
        sentences.append(f"Nothing could be compared on {_in_a_row(absent)}.")
    if ending != "finished":
        sentences.append(f"The audit stopped early, at its budget of {ending}.")
    covers = "verdicts together have" if len(names) > 2 else "verdict has"
    each = " for each model" * (len({found.model for found in compared.values()}) > 1)
    return " ".join([*sentences, f"Each benchmark's {covers} 95% confidence{each}."])


def _in_a_row(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
