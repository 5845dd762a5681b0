"""From a stock task's score towards the anchor's, one change at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from safetyrepro.runner.stock_options import our_score
from safetyrepro.spec.items import Item
from safetyrepro.spec.prompts import Prompt
from safetyrepro.spec.response import Response
from safetyrepro.spec.stock import Rung, StockRecord, StockRun
from safetyrepro.spec.variant import Variant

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
