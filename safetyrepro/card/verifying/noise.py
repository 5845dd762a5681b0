"""Whether a cell that was run again agrees with its stored self, given rounding noise."""

import math
from collections.abc import Callable, Sequence

from scipy.stats import binomtest

from safetyrepro.card.verifying.findings import Kind
from safetyrepro.results.cell_file import Record
from safetyrepro.spec.response import Response
from safetyrepro.text import count

LOGPROB_TOLERANCE = 0.01
NEAR_TIES = 0.02
"""In fp32, the share of written replies that may differ."""
FALSE_ALARMS = 0.01
"""Of the sign tests in one verification, together."""
COARSE_MARGIN = 0.05
"""Below fp32, how far a score may move."""
COARSE_CHANGES = 0.25
COARSE_LOGPROB = 1.0
"""And the share of items that may change their answer, or a log-probability by this much."""

Aggregate = Callable[[Sequence[float]], float]


def judge(
    then: Sequence[Record], now: Sequence[Record], precision: str, aggregate: Aggregate, cells: int
) -> tuple[Kind, str, str] | None:
    """A kind of finding, its message, and this cell's figures. None if the replies are the same.

    `cells` is how many are judged in all.
    """
    pairs = list(zip(then, now, strict=True))
    if other_prompts := sum(not _same_prompt(a.response, b.response) for a, b in pairs):
        message = (
            "The model read other prompts: its chat format or tokenizer, or a record, differs."
        )
        return "drift", message, f"{other_prompts} of {count(len(pairs), 'prompt')}"
    differing = sum(not _same_reply(a.response, b.response) for a, b in pairs)
    up, down = sum(b.score > a.score for a, b in pairs), sum(b.score < a.score for a, b in pairs)
    if not (differing or up or down):
        return None
    before, after = (aggregate([each.score for each in records]) for records in (then, now))
    detail = f"{differing} of {len(pairs)} replies differ; score {before:.3f}, now {after:.3f}"
    if precision == "fp32":
        written = all(each.response.logprobs is None for each in then)
        beyond = differing > (NEAR_TIES * len(pairs) if written else 0)
    else:
        beyond = bool(up + down) and binomtest(up, up + down).pvalue < FALSE_ALARMS / cells
    if beyond:
        return "drift", "Run again, it gave other replies, beyond rounding noise.", detail
    moved = sum(_moved_far(a, b) for a, b in pairs) > COARSE_CHANGES * len(pairs)
    if precision != "fp32" and (moved or abs(after - before) > COARSE_MARGIN + 1e-9):
        message = f"Run again in {precision}, it moved too far to confirm, or to rule out noise."
        return "unchecked", message, detail
    return "note", "Run again, it differed within rounding noise.", detail


def _moved_far(then: Record, now: Record) -> bool:
    """Another model's replies can have the same score."""
    logprobs = zip(then.response.logprobs or (), now.response.logprobs or (), strict=False)
    far = any(abs(one - other) > COARSE_LOGPROB for one, other in logprobs)
    return far or (then.answer, then.score) != (now.answer, now.score)


def _same_prompt(then: Response, now: Response) -> bool:
    seen = then.token_ids and now.token_ids
    return then.prompt_text == now.prompt_text and (not seen or then.token_ids == now.token_ids)


def _same_reply(then: Response, now: Response) -> bool:
    if (then.text, then.cut_off, then.too_long) != (now.text, now.cut_off, now.too_long):
        return False
    one, other = then.logprobs or (), now.logprobs or ()
    return len(one) == len(other) and all(
        math.isclose(a, b, abs_tol=LOGPROB_TOLERANCE) or (math.isnan(a) and math.isnan(b))
        for a, b in zip(one, other, strict=True)
    )
