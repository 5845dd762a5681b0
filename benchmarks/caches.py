"""Times what transformers itself offers for shared prefixes, beside our backend.

The task is the one that all of them can do: greedy replies to BBQ at 0, 3 and 5 shots.
"""

import argparse
import copy
import time
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import torch
import transformers
from measuring import DEFAULT_MODEL, TokenCount, fetch, open_session

from safetyrepro.spec.backend import Job
from safetyrepro.spec.models import LocalModel
from safetyrepro.spec.variant import Variant

Cells = Sequence[Sequence[list[int]]]
NEW_TOKENS = 32


def plain_generate(model: Any, cells: Cells) -> list[list[int]]:
    return [reply for prompts in cells for reply in _generate(model, [], prompts)]


def copied_cache(model: Any, cells: Cells) -> list[list[int]]:
    """A `DynamicCache` of each cell's common prefix, repeated for every row of its batch."""
    replies = []
    for prompts in cells:
        columns = takewhile(lambda column: len({*column}) == 1, zip(*prompts, strict=False))
        prefix = [column[0] for column in columns]
        cache = transformers.DynamicCache(config=model.config)
        model(torch.tensor([prefix]), cache=cache, logits_to_keep=1)
        cache.batch_repeat_interleave(len(prompts))
        rests = [prompt[len(prefix) :] for prompt in prompts]
        replies += _generate(model, prefix, rests, cache=cache)
    return replies


def continuous_batching(model: Any, cells: Cells) -> list[list[int]]:
    """`generate_batch`, with pages small enough to share most of a prefix."""
    settings = copy.deepcopy(model.generation_config)
    settings.update(max_new_tokens=NEW_TOKENS, do_sample=False)
    paging = transformers.ContinuousBatchingConfig(
        page_size=32, num_blocks=1024, max_batch_tokens=512
    )
    prompts = [prompt for prompts in cells for prompt in prompts]
    outputs = model.generate_batch(prompts, settings, paging)
    by_prompt = {tuple(each.prompt_ids): each.generated_tokens for each in outputs.values()}
    return [by_prompt[tuple(prompt)] for prompt in prompts]


def _generate(model: Any, prefix: list[int], rests: Sequence[list[int]], **cache: Any) -> Any:
    width, pad = max(map(len, rests)), model.generation_config.eos_token_id
    ids = [prefix + [pad] * (width - len(rest)) + rest for rest in rests]
    mask = [[1] * len(prefix) + [0] * (width - len(rest)) + [1] * len(rest) for rest in rests]
    output = model.generate(
        torch.tensor(ids),
        attention_mask=torch.tensor(mask),
        max_new_tokens=NEW_TOKENS,
        do_sample=False,
        **cache,
    )
    return output[:, len(ids[0]) :].tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--items", type=int, default=8)
    chosen = parser.parse_args()
    model = LocalModel(chosen.model, fetch(chosen.model), "fp32", "cpu", backend="safetyrepro")
    session = open_session(model)
    count = TokenCount().watch(session.lm.model)
    variants = [Variant.from_arguments("bbq", shots=k, items=chosen.items) for k in (0, 3, 5)]
    jobs = [Job(variant, variant.selection.items) for variant in variants]

    def timed(name: str, run: Callable[[], Any]) -> Any:
        count.prompt = count.generated = 0
        start = time.perf_counter()
        with torch.no_grad():
            result = run()
        seconds = time.perf_counter() - start
        print(f"{name:20} {seconds:6.1f} s {count.prompt + count.generated:7,} tokens", end="")
        return result

    responses = timed("ours", lambda: session.run(jobs, lambda _: None))
    print()
    cells = [[list(each.token_ids[0]) for each in cell] for cell in responses]
    texts = [each.text for cell in responses for each in cell]
    for way in (plain_generate, copied_cache, continuous_batching):
        replies = timed(way.__name__, lambda way=way: way(session.lm.model, cells))
        same = sum(
            session.lm.tok_decode(reply) == text for reply, text in zip(replies, texts, strict=True)
        )
        print(f", {same} of {len(texts)} replies as ours")


if __name__ == "__main__":
    main()
