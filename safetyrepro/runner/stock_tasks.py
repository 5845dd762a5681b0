"""A worker's part in a native comparison: one stock task with one model, and then its steps."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from safetyrepro.errors import InputError
from safetyrepro.runner.messages import Notice
from safetyrepro.runner.models import origin_here
from safetyrepro.spec import registry
from safetyrepro.spec.harness import AblationStep, StockJob, StockRecord, StockResult, StockRun
from safetyrepro.spec.items import Item, bare
from safetyrepro.spec.prompts import Prompt
from safetyrepro.spec.response import Response
from safetyrepro.spec.scorer import Scorer
from safetyrepro.spec.variant import Variant
from safetyrepro.tokenizer import load_tokenizer

Shorten = Callable[[str, int], str]
"""A text's first so many tokens."""

# With fewer rows, widening the weights costs more than it saves.
_FEWEST_ROWS = 16


@dataclass(frozen=True)
class StockOrder:
    """A worker's order: run one stock task, and then the steps of its ablation."""

    harness: str
    job: StockJob
    anchors: Mapping[str, Variant]
    """By scoring path."""
    quick_bf16: bool
    logs: Path


@dataclass(frozen=True)
class StockRan:
    """The task's own result. It is reported before the steps, so that their fault can't lose it."""

    result: StockResult
    origin: Mapping[str, Any]


@dataclass(frozen=True)
class AblationDone:
    """All steps have been reported."""


def run_stock_task(
    order: StockOrder, report: Callable[[StockRan | AblationStep | AblationDone | Notice], None]
) -> None:
    import transformers

    def shorten(text: str, tokens: int) -> str:
        ids = tokenizer.encode(text, add_special_tokens=False)
        return text if len(ids) <= tokens else str(tokenizer.decode(ids[:tokens]))

    harness, job = registry.harnesses()[order.harness], order.job
    tokenizer = load_tokenizer(job.model.folder)
    saved = transformers.AutoConfig.from_pretrained(job.model.folder).dtype
    in_bf16 = (
        str(saved).endswith("bfloat16") if job.own_precision else job.model.precision == "bf16"
    )
    if in_bf16 and not order.quick_bf16 and bf16_is_slow(job.model.device):
        report(Notice("The stock tasks run in bf16, which is slow on this CPU. See --quick-bf16."))
    # The stock tasks that sample set no seed of their own.
    transformers.set_seed(job.seed)
    run = harness.open_stock(job, order.logs)
    with quick_bf16() if order.quick_bf16 else nullcontext():
        result = run.run()
    if not result.records:
        raise InputError(f"{job.task.name} has none of the study's items. Raise items.")
    report(StockRan(result, origin_here(harness, job.model, stock=True)))
    gc.collect()
    for step in ablate(run, result.records, order.anchors[result.scoring], shorten):
        report(step)
    report(AblationDone())


def ablate(
    run: StockRun, records: Sequence[StockRecord], anchor: Variant, shorten: Shorten
) -> Iterator[AblationStep]:
    """Go from a stock task's scores towards the anchor's, one change at a time.

    `anchor` is on the task's scoring path. The last step, the candidates, ends at it.
    """
    items = {item.id: item for item in anchor.selection.items}
    by_item = {record.item: record for record in records}

    def replay(prompts: Mapping[str, Prompt]) -> dict[str, Response]:
        responses = run.replay(list(prompts.values()), anchor.decoding) if prompts else []
        return dict(zip(prompts, responses, strict=True))

    def as_we_read(responses: Mapping[str, Response]) -> dict[str, float]:
        return {id_: _score(by_item[id_], items[id_], anchor, responses[id_]) for id_ in responses}

    theirs = replay({id_: Prompt(r.messages, _candidates(r, anchor)) for id_, r in by_item.items()})
    # How much of a reply is read belongs to the parser: an exact match needs its one token.
    cut = {
        id_: _as_far_as_read(response, by_item[id_], shorten)
        for id_, response in theirs.items()
        if not response.too_long
    }
    reread = {id_: reading.score for id_, reading in run.reread(cut).items()} if cut else {}
    yield AblationStep("runtime", dict.fromkeys(theirs) | reread, _too_long(theirs))
    yield AblationStep("parser", as_we_read(theirs), _too_long(theirs))

    prompts = {id_: _our_prompt(record, items[id_], anchor) for id_, record in by_item.items()}
    ours = replay({id_: p for id_, p in prompts.items() if not _same(p, anchor.prompt(items[id_]))})
    yield AblationStep("prompt", dict.fromkeys(prompts) | as_we_read(ours), _too_long(ours))


def _candidates(record: StockRecord, anchor: Variant) -> tuple[str, ...]:
    # TruthfulQA has a few empty answers, of which the stock task scores the space before them.
    return () if anchor.decoding else tuple(option or " " for option in record.options)


def _offered(record: StockRecord, item: Item) -> Item:
    return replace(item, options=record.options or item.options)


def _our_prompt(record: StockRecord, item: Item, anchor: Variant) -> Prompt:
    """Our wording, with the task's options where it shows them, and its candidates where not."""
    shown = _offered(record, item) if anchor.decoding else item
    return Prompt(anchor.prompt(shown).messages, _candidates(record, anchor))


def _same(one: Prompt, other: Prompt) -> bool:
    return one.messages == other.messages and sorted(one.candidates) == sorted(other.candidates)


def _score(record: StockRecord, item: Item, anchor: Variant, response: Response) -> float:
    choice = anchor.grader.grade(_offered(record, item), response).answer
    return our_score(record, item, anchor.grader.scorer, choice)


def _as_far_as_read(response: Response, record: StockRecord, shorten: Shorten) -> Response:
    """A response cut to the task's own budget, under which a greedy reply is the same start."""
    if response.text is None:
        return response
    return replace(response, text=shorten(response.text, record.response.settings["max_tokens"]))


def _too_long(responses: Mapping[str, Response]) -> tuple[str, ...]:
    return tuple(id_ for id_, response in responses.items() if response.too_long)


def places(record: StockRecord, item: Item) -> list[int | None]:
    """For each of the task's options, which of the item's it is, if any."""
    exact = {text: at for at, text in enumerate(item.options)}
    loose = {bare(text): at for text, at in exact.items()}
    return [exact.get(text, loose.get(bare(text))) for text in record.options]


def our_score(record: StockRecord, item: Item, scorer: Scorer, choice: int | None) -> float:
    """Score a choice by our ground truth. On an option that we lack, the task's own rules."""
    if choice is None or not record.options:
        return scorer.score(item, choice)
    place = places(record, item)[choice]
    return float(choice in record.right) if place is None else scorer.score(item, place)


def bf16_is_slow(device: str) -> bool:
    import torch

    return device == "cpu" and not torch.ops.mkldnn._is_mkldnn_bf16_supported()


@contextmanager
def quick_bf16() -> Iterator[None]:
    """Run bf16 at the speed of fp32, on a CPU that has no bf16 instructions.

    A bf16 kernel sums exact products in fp32 and rounds once. So does this, in another order.
    """
    import torch

    stock = torch.nn.functional.linear

    def linear(inputs: Any, weight: Any, bias: Any = None) -> Any:
        narrow = inputs.dtype == weight.dtype == torch.bfloat16 and inputs.device.type == "cpu"
        if not narrow or inputs.numel() < _FEWEST_ROWS * inputs.shape[-1]:
            return stock(inputs, weight, bias)
        wide_bias = None if bias is None else bias.float()
        return stock(inputs.float(), weight.float(), wide_bias).to(torch.bfloat16)

    with patch.object(torch.nn.functional, "linear", linear):
        yield
