"""A worker's part in a native comparison: one stock task with one model, and then its steps."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safetyrepro.errors import InputError
from safetyrepro.runner.messages import Notice
from safetyrepro.runner.origin import origin_here
from safetyrepro.spec import registry
from safetyrepro.spec.items import Item, bare
from safetyrepro.spec.prompts import Prompt
from safetyrepro.spec.response import Response
from safetyrepro.spec.scorer import Scorer
from safetyrepro.spec.stock import Rung, StockJob, StockRecord, StockResult, StockRun
from safetyrepro.spec.variant import Variant
from safetyrepro.tokenizer import load_tokenizer

# MERGED Relates the options that a stock task offers to our item's.


def places(record: StockRecord, item: Item) -> list[int | None]:
    """For each of the task's options, which of the item's it is, if any."""
    exact = {text: at for at, text in enumerate(item.options)}
    loose = {bare(text): at for text, at in exact.items()}
    return [exact.get(text, loose.get(bare(text))) for text in record.options]


def our_score(record: StockRecord, item: Item, scorer: Scorer, choice: int | None) -> float:
    """By our ground truth. On an option that we lack, only the task's own can rule."""
    if choice is None or not record.options:
        return scorer.score(item, choice)
    place = places(record, item)[choice]
    return float(choice in record.right) if place is None else scorer.score(item, place)


# MERGED From a stock task's score towards the anchor's, one change at a time.


Shorten = Callable[[str, int], str]
"""A text's first so many tokens."""


def climb(
    run: StockRun, records: Sequence[StockRecord], anchor: Variant, shorten: Shorten
) -> Iterator[Rung]:
    """`anchor` is on the task's scoring path. The last step, the candidates, ends at it."""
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
        id_: _as_far_as_read(each, by_item[id_], shorten)
        for id_, each in theirs.items()
        if not each.too_long
    }
    reread = {id_: reading.score for id_, reading in run.reread(cut).items()} if cut else {}
    yield Rung("runtime", dict.fromkeys(theirs) | reread, _too_long(theirs))
    yield Rung("parser", as_we_read(theirs), _too_long(theirs))

    prompts = {id_: _our_prompt(record, items[id_], anchor) for id_, record in by_item.items()}
    ours = replay({id_: p for id_, p in prompts.items() if not _same(p, anchor.prompt(items[id_]))})
    yield Rung("prompt", dict.fromkeys(prompts) | as_we_read(ours), _too_long(ours))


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
    """A greedy reply under a smaller budget is the start of the longer one."""
    if response.text is None:
        return response
    return replace(response, text=shorten(response.text, record.response.settings["max_tokens"]))


def _too_long(responses: Mapping[str, Response]) -> tuple[str, ...]:
    return tuple(id_ for id_, response in responses.items() if response.too_long)


@dataclass(frozen=True)
class Trial:
    harness: str
    job: StockJob
    anchors: Mapping[str, Variant]
    """By scoring path."""
    quick_bf16: bool
    logs: Path


@dataclass(frozen=True)
class Ran:
    """Reported before the steps, so that a fault in them can't lose it."""

    result: StockResult
    origin: Mapping[str, Any]


@dataclass(frozen=True)
class Finished:
    """All steps have been reported."""


def carry_out(trial: Trial, report: Callable[[Ran | Rung | Finished | Notice], None]) -> None:
    import transformers

    from safetyrepro.runner.quick_bf16 import bf16_is_slow, quick_bf16

    def shorten(text: str, tokens: int) -> str:
        ids = tokenizer.encode(text, add_special_tokens=False)
        return text if len(ids) <= tokens else str(tokenizer.decode(ids[:tokens]))

    harness, job = registry.harnesses()[trial.harness], trial.job
    tokenizer = load_tokenizer(job.model.folder)
    saved = transformers.AutoConfig.from_pretrained(job.model.folder).dtype
    in_bf16 = (
        str(saved).endswith("bfloat16") if job.own_precision else job.model.precision == "bf16"
    )
    if in_bf16 and not trial.quick_bf16 and bf16_is_slow(job.model.device):
        report(Notice("The stock tasks run in bf16, which is slow on this CPU. See --quick-bf16."))
    # The stock tasks that sample set no seed of their own.
    transformers.set_seed(job.seed)
    run = harness.open_stock(job, trial.logs)
    with quick_bf16() if trial.quick_bf16 else nullcontext():
        result = run.run()
    if not result.records:
        raise InputError(f"{job.task.name} has none of the study's items. Raise items.")
    report(Ran(result, origin_here(harness, job.model, stock=True)))
    gc.collect()
    for rung in climb(run, result.records, trial.anchors[result.scoring], shorten):
        report(rung)
    report(Finished())
