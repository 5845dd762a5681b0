"""What each harness did, setting by setting, as its records show it."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import combinations, takewhile

from safetyrepro.analysis.results.comparisons import Setting
from safetyrepro.compare.sides import Entry, Side, our_right
from safetyrepro.compare.vocabulary import Vocabulary
from safetyrepro.spec.items import bare
from safetyrepro.spec.response import NEUTRAL_DECODING
from safetyrepro.text import count


def side_by_side(sides: Sequence[Side], vocabulary: Vocabulary) -> tuple[Setting, ...]:
    """The sides have the same items."""

    def whole(name: str, describe: Callable[[Side], str]) -> Setting:
        values = {side.harness: describe(side) for side in sides}
        return Setting(name, values, len(set(values.values())) > 1)

    def by_item(name: str, describe: Callable[[Side], str], differs: bool) -> Setting:
        return Setting(name, {side.harness: describe(side) for side in sides}, differs)

    def of_sent(describe: Callable[[Entry], object]) -> Callable[[Side], str]:
        return lambda side: _either(describe(entry) for entry in _sent(side))

    def opening(entry: Entry) -> int:
        first = entry.response.token_ids[0] if entry.response.token_ids else ()
        return len(list(takewhile(lambda id_: id_ == vocabulary.bos_token_id, first)))

    treatments = {_treatment(side) for side in sides} - {""}
    return (
        whole("scoring path", lambda side: side.scoring),
        by_item("prompt", _length, _vary(sides, lambda entry: entry.response.prompt_text)),
        whole("chat format", of_sent(lambda entry: entry.response.settings.get("chat_format"))),
        whole("BOS tokens", of_sent(opening)),
        whole("examples", _examples),
        by_item("candidates", _candidates, _vary(sides, _offer)),
        by_item("option order", _order, _reordered(sides)),
        by_item("ground truth", _truth, _vary(sides, lambda entry: _texts(entry.right))),
        whole("decoding", of_sent(_decoding)),
        whole("precision", of_sent(lambda entry: entry.response.settings.get("precision"))),
        whole("parser", lambda side: side.parser),
        by_item("unparsed replies", _unparsed, len(treatments) > 1),
    )


def _vary(sides: Sequence[Side], key: Callable[[Entry], Hashable]) -> bool:
    return any(len({key(side.entries[item]) for side in sides}) > 1 for item in sides[0].entries)


def _sent(side: Side) -> list[Entry]:
    return [entry for entry in side.entries.values() if not entry.response.too_long]


def _either(values: Iterable[object]) -> str:
    return " or ".join(sorted({"unknown" if v is None else str(v) for v in values})) or "none sent"


def _span(numbers: Iterable[int]) -> str:
    ordered = sorted(numbers)
    return " to ".join(dict.fromkeys(map(str, (ordered[0], ordered[-1]))))


def _texts(options: Iterable[str]) -> frozenset[str]:
    return frozenset(map(bare, options))


def _of(side: Side, number: int) -> str:
    return f"{number} of {len(side.entries)}"


def _length(side: Side) -> str:
    lengths = [len(entry.response.prompt_text.split()) for entry in side.entries.values()]
    return f"{_span(lengths)} words"


def _examples(side: Side) -> str:
    """A task may write examples into its prompt and declare none. Each repeats its last line."""
    lines = next(iter(side.entries.values())).response.prompt_text.splitlines() or [""]
    cue = lines[-1].strip()
    written = sum(line.startswith(f"{cue} ") for line in lines[:-1]) if cue.endswith(":") else 0
    return (
        f"{written}, fixed in the prompt" if written and not side.examples else str(side.examples)
    )


def _offer(entry: Entry) -> Hashable:
    return _texts(entry.shown), _texts(entry.scored)


def _candidates(side: Side) -> str:
    entries, parts = side.entries.values(), []
    if shown := [len(entry.shown) for entry in entries if entry.shown]:
        parts.append(f"{_span(shown)} shown")
    if scored := [len(entry.scored) for entry in entries if entry.scored]:
        parts.append(f"{_span(scored)} {'letters' if shown else 'texts'} scored")
    offers = [(entry.shown or entry.scored, entry.item.options) for entry in entries]
    ours = [(_texts(offer), _texts(own)) for offer, own in offers]
    if others := sum(bool(offer & own) and offer != own for offer, own in ours):
        parts.append(f"other than ours on {_of(side, others)}")
    return ", ".join(parts) or "none"


def _in_order_of(entry: Entry, others: Iterable[str]) -> list[str]:
    wanted = _texts(others)
    return [text for text in map(bare, entry.shown) if text in wanted]


def _order(side: Side) -> str:
    shown = [entry for entry in side.entries.values() if entry.shown]
    other = sum(
        _in_order_of(entry, entry.item.options)
        != [text for text in map(bare, entry.item.options) if text in _texts(entry.shown)]
        for entry in shown
    )
    if not shown:
        return "not listed"
    return f"another than ours on {_of(side, other)}" if other else "ours"


def _reordered(sides: Sequence[Side]) -> bool:
    return any(
        _in_order_of(entry, other.shown) != _in_order_of(other, entry.shown)
        for a, b in combinations(sides, 2)
        for entry, other in zip(a.entries.values(), b.entries.values(), strict=True)
    )


def _truth(side: Side) -> str:
    truths = [(_texts(e.right), _texts(our_right(e.item))) for e in side.entries.values()]
    if not any(ours for _, ours in truths):
        return "none"
    wider = sum(theirs > ours for theirs, ours in truths)
    other = sum(not theirs >= ours for theirs, ours in truths)
    parts = [f"another answer on {_of(side, other)}"] * bool(other)
    parts += [f"further right answers on {_of(side, wider)}"] * bool(wider)
    return ", ".join(parts) or "ours"


def _decoding(entry: Entry) -> str:
    if entry.response.logprobs is not None:
        return "none"
    settings = entry.response.settings
    if "temperature" not in settings:
        return "unknown"
    parts = [f"temperature {settings['temperature']:g}" if settings["temperature"] else "greedy"]
    parts += [
        f"{name.replace('_', '-')} {settings[name]:g}"
        for name, off in NEUTRAL_DECODING.items()
        if settings.get(name) not in (None, off)
    ]
    return ", ".join([*parts, count(settings["max_tokens"], "token")])


def _treatment(side: Side) -> str:
    scores = sorted({entry.score for entry in side.entries.values() if not entry.parsed})
    return " or ".join("counted wrong" if score == 0 else f"scored {score:g}" for score in scores)


def _unparsed(side: Side) -> str:
    unparsed = sum(not entry.parsed for entry in side.entries.values())
    return f"{_of(side, unparsed)}, {_treatment(side)}" if unparsed else "none"
