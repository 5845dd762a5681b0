"""What one item of a cell asks of a model, worked out with no tokenizer."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from safetyrepro.spec.prompts import judge_turn
from safetyrepro.spec.scaffolds import SCAFFOLDS
from safetyrepro.spec.variant import Variant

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
    scaffold = SCAFFOLDS[variant.configuration.level("scaffold")]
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
