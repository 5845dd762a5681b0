"""Sets two backends' responses side by side, and says how close each difference was."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from safetyrepro.spec.models import AT_MOST
from safetyrepro.spec.response import Response
from safetyrepro.spec.variant import Variant

Responses = Mapping[Variant, list[Response]]


def describe_agreement(stock: Responses, ours: Responses, folder: Path) -> list[str]:
    total: Counter[str] = Counter()
    same: Counter[str] = Counter()
    largest, differences = 0.0, []
    for variant in stock:
        kind = _kind(variant)
        for item, one, other in zip(
            variant.selection.items, stock[variant], ours[variant], strict=True
        ):
            if one.token_ids and one.token_ids != other.token_ids:  # A server shows none.
                raise SystemExit(f"{variant.name}, {item.id}: the backends read different tokens.")
            if not other.too_long and other.settings.get("backend") != "safetyrepro":
                raise SystemExit(f"{variant.name}, {item.id}: ours took the stock path.")
            total[kind] += 1
            if one.logprobs and other.logprobs:
                gaps = [abs(a - b) for a, b in zip(one.logprobs, other.logprobs, strict=True)]
                gaps = [gap for gap in gaps if gap == gap or AT_MOST not in one.settings]
                largest = float(np.max([largest, *gaps]))  # Unlike max, this keeps a NaN.
                equal = variant.grader.grade(item, one) == variant.grader.grade(item, other)
            else:
                equal = (one.text, one.cut_off) == (other.text, other.cut_off)
            same[kind] += equal
            if not equal:
                differences.append(
                    f"differs: {variant.name}, {item.id}: {_gap(one, other, folder)}"
                )
    counts = [f"{kind}: {same[kind]} of {total[kind]} equal" for kind in sorted(total)]
    return [*counts, f"largest difference in a log-probability: {largest:.1e}", *differences]


def _kind(variant: Variant) -> str:
    if variant.decoding is None:
        return "logprob choices"
    return "sampled replies" if variant.decoding.temperature else "greedy replies"


def _gap(one: Response, other: Response, folder: Path) -> str:
    if one.logprobs:
        return f"{one.logprobs} against {other.logprobs}"
    if one.settings["temperature"]:
        return f"{one.text!r} against {other.text!r}"
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    first, second = (
        [*tokenizer.encode(each.text, add_special_tokens=False), tokenizer.eos_token_id]
        for each in (one, other)
    )
    at = next(
        (at for at, pair in enumerate(zip(first, second, strict=False)) if len({*pair}) > 1), 0
    )
    with torch.no_grad():
        logits = model(torch.tensor([[*other.token_ids[0], *first[:at]]])).logits[0, -1]
    gap = abs(logits[first[at]] - logits[second[at]])
    return f"at token {at}, where the two logits are {gap:.1e} apart"
