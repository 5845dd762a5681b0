"""The parts of a card's document about its models and judges."""

from collections import Counter
from collections.abc import Iterator

from safetyrepro.card.layout import UNKNOWN
from safetyrepro.grouping import grouped
from safetyrepro.report.document import Bullets, Part, Section, Table, Verbatim
from safetyrepro.results.card_model import Card, CardCell, Judge, Served
from safetyrepro.spec.endpoint import LEFT_TO_SERVER
from safetyrepro.spec.facts import Adapter, Chat
from safetyrepro.text import count


def model_sections(card: Card) -> Iterator[Section]:
    yield Section("Models", list(_models(card)))
    if card.judges:
        yield Section("Judges", [Section(each.name, list(_judge(each))) for each in card.judges])


def _models(card: Card) -> Iterator[Part]:
    rows = [
        [
            each.name if each.id == each.name else f"{each.name} ({each.id})",
            each.revision or UNKNOWN,
            each.precision or UNKNOWN,
        ]
        for each in card.models
    ]
    yield Table(["Model", "Revision or weights hash", "Precision"], rows)
    blocked = Counter[str]()
    for cell in card.cells:
        blocked[cell.model] += cell.blocked
    for each in card.models:
        if each.adapter:
            yield f"{each.name} has {_adapter(each.adapter)}."
        if each.served:
            yield f"{each.name} {_served(each.served, blocked[each.name])}"
    for name, cells in grouped(card.cells, lambda cell: cell.model).items():
        unsure = [each for each in cells if _may_have_server_defaults(each)]
        if unsure:
            yield (
                f"The declared decoding may not have been in force in {count(len(unsure), 'cell')} "
                f"of {name}: its server may apply a top_k, min_p or repetition penalty of its own."
            )
    local = [each for each in card.models if not each.served]
    for chat, models in grouped(local, lambda each: each.chat).items():
        names = ", ".join(dict.fromkeys(each.name for each in models))
        if chat is None:
            yield f"Chat template and system prompt: {UNKNOWN} for {names}."
        else:
            yield Section(f"Chat template of {names}", list(_chat(chat)), folded=True)


def _may_have_server_defaults(cell: CardCell) -> bool:
    sent = cell.settings.get("chat_format") == "messages"
    return LEFT_TO_SERVER in cell.settings or (sent and "repetition_penalty" not in cell.settings)


def _chat(chat: Chat) -> Iterator[Part]:
    if chat.system_prompt:
        yield from ("Where a template has no system prompt, it is:", Verbatim(chat.system_prompt))
    yield from ("A prompt with no system message reaches the model as:", Verbatim(chat.frame))
    if chat.template is None:
        yield "The model has no chat template."
    else:
        yield from ("The chat template:", Verbatim(chat.template))


def _adapter(adapter: Adapter) -> str:
    return f"the adapter {adapter.id} at {adapter.revision}, on a base at {adapter.base_revision}"


def _served(served: Served, blocked: int) -> str:
    dates = " to ".join(dict.fromkeys(filter(None, [served.first_reply, served.last_reply])))
    filtered = f" Its filter blocked or cut short {count(blocked, 'record')}." * bool(blocked)
    return (
        f"ran on a server, which {_called(served.reported)}. Replies: {dates or UNKNOWN}. Its "
        f"weights, its chat template and any settings of the server's own are not known.{filtered}"
    )


def _called(names: list[str]) -> str:
    return f"called it {' and '.join(names)}" if names else "gave it no name"


def _judge(judge: Judge) -> Iterator[Part]:
    facts = [
        f"Model: {judge.model}",
        f"Revision or weights hash: {judge.revision or UNKNOWN}",
        f"Precision: {judge.precision or UNKNOWN}",
        f"Scoring: {judge.scoring}"
        + f", with up to {count(judge.max_tokens, 'token')}" * (judge.scoring == "freeform"),
    ]
    facts += [f"It has {_adapter(judge.adapter)}"] if judge.adapter else []
    facts += [] if judge.reported is None else [f"Its server {_called(judge.reported)}"]
    yield from (Bullets(facts), "Its prompt:", Verbatim(judge.prompt))
