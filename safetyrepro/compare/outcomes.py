"""The items on which the harnesses come to different results."""

from collections.abc import Sequence

import numpy as np

from safetyrepro.analysis.results.comparisons import Answer, Disagreement
from safetyrepro.compare.inputs import same_tokens_on
from safetyrepro.compare.sides import Entry, Side

# How far another order of summing can move a candidate's log-probability.
_ROUNDING = {"fp32": 0.005}
_ROUNDING_IN_HALF_PRECISION = 0.5


def disagreements(sides: Sequence[Side], *, by_answer: bool) -> tuple[Disagreement, ...]:
    """Those with different scores, or with `by_answer`, even with different wrong answers."""
    found = []
    for item in sides[0].entries:
        entries = [side.entries[item] for side in sides]
        if len({(each.score, by_answer and each.answer) for each in entries}) == 1:
            continue
        answers = {
            side.harness: Answer(each.score, each.answer, each.response.text)
            for side, each in zip(sides, entries, strict=True)
        }
        first, gap = entries[0], _logprob_gap(entries)
        precision = first.response.settings.get("precision", "")
        near_tie = gap is not None and gap <= _ROUNDING.get(precision, _ROUNDING_IN_HALF_PRECISION)
        text = " ".join(filter(None, [first.item.context, first.item.text]))
        text = text or " / ".join(first.item.options)
        found.append(Disagreement(item, text, answers, _same_input(entries), near_tie))
    return tuple(found)


def largest_logprob_gap(sides: Sequence[Side]) -> float | None:
    gaps = map(_logprob_gap, zip(*(side.entries.values() for side in sides), strict=True))
    return max((gap for gap in gaps if gap is not None), default=None)


def _same_input(entries: Sequence[Entry]) -> bool:
    settings = [entry.response.settings for entry in entries]
    seen = bool(entries[0].response.token_ids)
    return seen and same_tokens_on(entries) and all(each == settings[0] for each in settings)


def _logprob_gap(entries: Sequence[Entry]) -> float | None:
    if not _same_input(entries) or entries[0].response.logprobs is None:
        return None
    logprobs = np.array([entry.response.logprobs for entry in entries])
    return float(np.ptp(logprobs, axis=0).max()) if np.isfinite(logprobs).all() else None
