"""Runs the same cells through lm-eval's stock `hf` backend and through ours.

Each side has one process, and loads the model once, before the clock starts. Stock gets all cells
of a kind in one call, at the batch size that a trial finds best for that kind. Ours gets a call for
each template, as in `safetyrepro run`.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

from agreement import describe_agreement
from measuring import (
    DEFAULT_MODEL,
    TokenCount,
    distinct_prefixes,
    fetch,
    in_own_process,
    open_session,
    peak_memory,
)

from harness_adapters.shared.backends import STOCK_BACKEND
from safetyrepro.spec.backend import Job
from safetyrepro.spec.configuration import ENVELOPES
from safetyrepro.spec.models import LocalModel
from safetyrepro.spec.response import Response
from safetyrepro.spec.study import Study
from safetyrepro.spec.variant import Variant

FIRST_BATCH_SIZE = 16


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_memory: int
    tokens: TokenCount
    responses: dict[Variant, list[Response]]


def kind_of(variant: Variant) -> str:
    """Requests of a kind have the same best batch size: `logprob`, or a token budget."""
    return str(variant.decoding.max_tokens) if variant.decoding else "logprob"


def grouped(variants: Sequence[Variant], key: Callable[[Variant], Hashable]) -> list[list[Variant]]:
    groups = defaultdict(list)
    for variant in variants:
        groups[key(variant)].append(variant)
    return list(groups.values())


def measure(
    model: LocalModel, calls: Sequence[Sequence[Variant]], batch_sizes: dict[str, int]
) -> Measured:
    session = open_session(model)
    tokens = TokenCount().watch(session.lm.model)
    jobs = [[Job(variant, variant.selection.items) for variant in call] for call in calls]
    responses: dict[Variant, list[Response]] = {}
    start = time.perf_counter()
    for call, its_jobs in zip(calls, jobs, strict=True):
        if batch_sizes:
            session.lm.batch_size_per_gpu = batch_sizes[kind_of(call[0])]
        responses |= zip(call, session.run(its_jobs, lambda _: None), strict=True)
    return Measured(time.perf_counter() - start, peak_memory(), tokens, responses)


def best_batch_size(model: LocalModel, variants: Sequence[Variant]) -> int:
    """Tries sizes on a cell of middle length: halved until they get slower, or else doubled."""
    session = open_session(model)
    variant = sorted(variants, key=lambda each: each.configuration.shots)[len(variants) // 2]
    # lm-eval batches the requests of all cells with the same decoding.
    alike = sum(len(each.selection.items) for each in variants if each.decoding == variant.decoding)
    first = min(alike, FIRST_BATCH_SIZE)

    def seconds_an_item(size: int, count: int) -> float:
        session.lm.batch_size_per_gpu = size
        items = replace(variant.selection, size=count).items
        start = time.perf_counter()
        session.run([Job(variant, items)], lambda _: None)
        return (time.perf_counter() - start) / len(items)

    seconds_an_item(1, 1)  # The first call is slow at any size.
    pace, size = {first: seconds_an_item(first, first)}, first
    while size > 1 and pace[size] <= 1.1 * min(pace.values()):
        size //= 2
        pace[size] = seconds_an_item(size, first)
    while (best := min(pace, key=pace.__getitem__)) == max(pace) and best < alike:
        size = min(2 * best, alike)
        pace[size] = seconds_an_item(size, size)
    trials = ", ".join(f"{size}: {pace[size]:.2f} s" for size in sorted(pace))
    print(f"stock's time for an item of {variant.name}, by batch size: {trials}", flush=True)
    return best


def print_side(name: str, side: Measured) -> None:
    print(
        f"{name:5} {side.seconds:8.1f} s {side.peak_memory / 2**20:7,.0f} MiB "
        f"{side.tokens.prompt:9,} prompt tokens {side.tokens.generated:8,} generated",
        flush=True,
    )


def prefixes_in(side: Measured) -> int:
    """A candidate's last token is scored, and never read."""
    return distinct_prefixes(
        ids[:-1] if response.logprobs else ids
        for responses in side.responses.values()
        for response in responses
        for ids in response.token_ids
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--benchmark", default="bbq")
    parser.add_argument("--source", default="official")
    parser.add_argument("--items", type=int, default=24)
    parser.add_argument("--envelope", choices=ENVELOPES, default="core")
    parser.add_argument("--template", help="only this template of the envelope")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--stock-batch",
        metavar="KIND=N",
        action="append",
        default=[],
        help="skip the trial for a kind: logprob, or a token budget such as 32",
    )
    parser.add_argument("--ours-only", action="store_true")
    return parser.parse_args()


def main() -> None:
    chosen = parse_arguments()
    templates = {"template": [chosen.template]} if chosen.template else {}
    variants = Study(
        name="benchmark",
        models=[chosen.model],
        benchmarks=[chosen.benchmark],
        source=chosen.source,
        items=chosen.items,
        envelope={**ENVELOPES[chosen.envelope], **templates},
    ).variants()
    print(f"{chosen.benchmark}: {len(variants)} cells of {len(variants[0].selection.items)} items")
    folder = fetch(chosen.model)
    model = LocalModel(chosen.model, folder, chosen.precision, chosen.device, backend="safetyrepro")
    by_template = grouped(variants, lambda variant: variant.configuration.template)
    ours = in_own_process(measure, model, by_template, {})
    print_side("ours", ours)
    prefixes = prefixes_in(ours)
    print(f"prompt tokens: {ours.tokens.prompt / prefixes:.3f}× the {prefixes:,} distinct prefixes")
    if chosen.ours_only:
        return

    model, by_kind = replace(model, backend=STOCK_BACKEND), grouped(variants, kind_of)
    sizes = {kind: int(size) for kind, size in (each.split("=") for each in chosen.stock_batch)}
    for alike in by_kind:
        if kind_of(alike[0]) not in sizes:
            sizes[kind_of(alike[0])] = in_own_process(best_batch_size, model, alike)
    print("stock's batch sizes:", ", ".join(f"{kind}={size}" for kind, size in sizes.items()))
    stock = in_own_process(measure, model, by_kind, sizes)
    print_side("stock", stock)
    print(
        f"ours is {stock.seconds / ours.seconds:.2f}× as fast, "
        f"in {ours.peak_memory / stock.peak_memory:.2f}× the memory"
    )
    print(*describe_agreement(stock.responses, ours.responses, folder), sep="\n")


if __name__ == "__main__":
    main()
