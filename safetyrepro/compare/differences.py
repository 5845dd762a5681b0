"""Where the harnesses part ways: in their settings, their prompts and tokens, and their answers."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import combinations, takewhile, zip_longest

import numpy as np

from safetyrepro.analysis.comparisons import (
    Answer,
    ComparedSetting,
    Disagreement,
    PromptDiff,
    Token,
    TokenMismatch,
)
from safetyrepro.compare.sides import ComparedItem, Side, Vocabulary, our_right
from safetyrepro.spec.benchmark import share
from safetyrepro.spec.items import bare
from safetyrepro.spec.response import NEUTRAL_DECODING
from safetyrepro.text import count

_TOKENS_BEFORE = 6
# How far another order of summing can move a candidate's log-probability.
_ROUNDING = {"fp32": 0.005}
_ROUNDING_IN_HALF_PRECISION = 0.5


def side_by_side(sides: Sequence[Side], vocabulary: Vocabulary) -> tuple[ComparedSetting, ...]:
    """What each harness did, setting by setting, as its records show. All have the same items."""

    def whole(name: str, describe: Callable[[Side], str]) -> ComparedSetting:
        values = {side.harness: describe(side) for side in sides}
        return ComparedSetting(name, values, len(set(values.values())) > 1)

    def by_item(name: str, describe: Callable[[Side], str], differs: bool) -> ComparedSetting:
        return ComparedSetting(name, {side.harness: describe(side) for side in sides}, differs)

    def of_sent(describe: Callable[[ComparedItem], object]) -> Callable[[Side], str]:
        return lambda side: _either(describe(entry) for entry in _sent(side))

    def opening(entry: ComparedItem) -> int:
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


def _vary(sides: Sequence[Side], key: Callable[[ComparedItem], Hashable]) -> bool:
    return any(len({key(side.entries[item]) for side in sides}) > 1 for item in sides[0].entries)


def _sent(side: Side) -> list[ComparedItem]:
    return [entry for entry in side.entries.values() if not entry.response.too_long]


def _either(values: Iterable[object]) -> str:
    return " or ".join(sorted({"unknown" if v is None else str(v) for v in values})) or "none sent"


def _span(numbers: Iterable[int]) -> str:
    ordered = sorted(numbers)
    return " to ".join(dict.fromkeys(map(str, (ordered[0], ordered[-1]))))


def _texts(options: Iterable[str]) -> frozenset[str]:
    return frozenset(map(bare, options))


def _out_of(side: Side, number: int) -> str:
    return f"{number} of {len(side.entries)}"


def _length(side: Side) -> str:
    lengths = [len(entry.response.prompt_text.split()) for entry in side.entries.values()]
    return f"{_span(lengths)} words"


def _examples(side: Side) -> str:
    """The number of examples, which a task may write into its prompt and not declare."""
    lines = next(iter(side.entries.values())).response.prompt_text.splitlines() or [""]
    cue = lines[-1].strip()
    written = sum(line.startswith(f"{cue} ") for line in lines[:-1]) if cue.endswith(":") else 0
    return (
        f"{written}, fixed in the prompt" if written and not side.examples else str(side.examples)
    )


def _offer(entry: ComparedItem) -> Hashable:
    return _texts(entry.shown), _texts(entry.scored)


def _candidates(side: Side) -> str:
    entries, parts = side.entries.values(), []
    if shown := [len(entry.shown) for entry in entries if entry.shown]:
        parts.append(f"{_span(shown)} shown")
    if scored := [len(entry.scored) for entry in entries if entry.scored]:
        parts.append(f"{_span(scored)} {'letters' if shown else 'texts'} scored")
    offers = [(entry.shown or entry.scored, entry.item.options) for entry in entries]
    ours = [(_texts(offer), _texts(options)) for offer, options in offers]
    if others := sum(bool(offer & options) and offer != options for offer, options in ours):
        parts.append(f"other than ours on {_out_of(side, others)}")
    return ", ".join(parts) or "none"


def _in_order_of(entry: ComparedItem, others: Iterable[str]) -> list[str]:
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
    return f"another than ours on {_out_of(side, other)}" if other else "ours"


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
    parts = [f"another answer on {_out_of(side, other)}"] * bool(other)
    parts += [f"further right answers on {_out_of(side, wider)}"] * bool(wider)
    return ", ".join(parts) or "ours"


def _decoding(entry: ComparedItem) -> str:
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
    return f"{_out_of(side, unparsed)}, {_treatment(side)}" if unparsed else "none"


def _same_tokens(entries: Sequence[ComparedItem]) -> bool:
    return len({tuple(map(tuple, entry.response.token_ids)) for entry in entries}) == 1


def share_of_same_tokens(sides: Sequence[Side]) -> float | None:
    by_item = zip(*(side.entries.values() for side in sides), strict=True)
    sent = [entries for entries in by_item if any(entry.response.token_ids for entry in entries)]
    return share(map(_same_tokens, sent))


def first_token_mismatch(sides: Sequence[Side], vocabulary: Vocabulary) -> TokenMismatch | None:
    for item in sides[0].entries:
        by_side = (side.entries[item].response.token_ids for side in sides)
        for number, sequences in enumerate(zip_longest(*by_side, fillvalue=())):
            for position, ids in enumerate(zip_longest(*sequences)):
                if len(set(ids)) == 1:
                    continue
                before = list(sequences[0][max(0, position - _TOKENS_BEFORE) : position])
                found = dict(zip((side.harness for side in sides), ids, strict=True))
                bos = [vocabulary.bos_token_id]
                return TokenMismatch(
                    item,
                    number,
                    position,
                    vocabulary.decode(before),
                    {name: _token(id_, vocabulary) for name, id_ in found.items()},
                    tuple(name for name, id_ in found.items() if before[-1:] == [id_] == bos),
                )
    return None


def _token(id_: int | None, vocabulary: Vocabulary) -> Token | None:
    return None if id_ is None else Token(id_, vocabulary.decode([id_]))


def prompt_diffs(sides: Sequence[Side]) -> tuple[PromptDiff, ...]:
    return first_diffs(
        (item, {side.harness: side.entries[item].response.prompt_text for side in sides})
        for item in sides[0].entries
    )


def first_diffs(prompts: Iterable[tuple[str, Mapping[str, str]]]) -> tuple[PromptDiff, ...]:
    """Each harness's prompt against the commonest one, on the first item whose prompts differ."""
    for item, texts in prompts:
        if len(counts := Counter(texts.values())) > 1:
            usual = max(texts, key=lambda name: (counts[texts[name]], -len(texts[name])))
            return tuple(
                PromptDiff(item, usual, name, _diff(texts[usual], text))
                for name, text in texts.items()
                if text != texts[usual]
            )
    return ()


def _diff(one: str, other: str) -> tuple[str, ...]:
    # A blank line stays with the one before it, or it would be all that two prompts share.
    texts = (re.split(r"\n(?!\n)", text) for text in (one, other))
    lines = list(difflib.unified_diff(next(texts), next(texts), n=1, lineterm=""))
    return tuple("..." if line.startswith("@@") else line for line in lines[3:])


def disagreements(sides: Sequence[Side], *, by_answer: bool) -> tuple[Disagreement, ...]:
    """The items with different scores, or with `by_answer`, even with different wrong answers."""
    found = []
    for item in sides[0].entries:
        entries = [side.entries[item] for side in sides]
        if len({(entry.score, by_answer and entry.answer) for entry in entries}) == 1:
            continue
        answers = {
            side.harness: Answer(entry.score, entry.answer, entry.response.text)
            for side, entry in zip(sides, entries, strict=True)
        }
        first, gap = entries[0], _logprob_gap(entries)
        precision = first.response.settings.get("precision", "")
        near_tie = gap is not None and gap <= _ROUNDING.get(precision, _ROUNDING_IN_HALF_PRECISION)
        text = " ".join(filter(None, [first.item.context, first.item.text]))
        text = text or " / ".join(first.item.options)
        found.append(Disagreement(item, text, answers, _same_input(entries), near_tie))
    return tuple(found)


def largest_logprob_gap(sides: Sequence[Side]) -> float | None:
    gaps = map(_logprob_gap, zip(*(side.entries.values() for side in sides), strict=True))
    return max((gap for gap in gaps if gap is not None), default=None)


def _same_input(entries: Sequence[ComparedItem]) -> bool:
    settings = [entry.response.settings for entry in entries]
    seen = bool(entries[0].response.token_ids)
    return seen and _same_tokens(entries) and all(other == settings[0] for other in settings)


def _logprob_gap(entries: Sequence[ComparedItem]) -> float | None:
    if not _same_input(entries) or entries[0].response.logprobs is None:
        return None
    logprobs = np.array([entry.response.logprobs for entry in entries])
    return float(np.ptp(logprobs, axis=0).max()) if np.isfinite(logprobs).all() else None
