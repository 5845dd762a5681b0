"""Where the harnesses' inputs part ways, in text and in tokens."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest

from safetyrepro.analysis.results.comparisons import PromptDiff, Token, TokenMismatch
from safetyrepro.compare.sides import Entry, Side
from safetyrepro.compare.vocabulary import Vocabulary
from safetyrepro.spec.benchmark import share

_TOKENS_BEFORE = 6


def same_tokens_on(entries: Sequence[Entry]) -> bool:
    return len({tuple(map(tuple, entry.response.token_ids)) for entry in entries}) == 1


def share_of_same_tokens(sides: Sequence[Side]) -> float | None:
    by_item = zip(*(side.entries.values() for side in sides), strict=True)
    sent = [entries for entries in by_item if any(each.response.token_ids for each in entries)]
    return share(map(same_tokens_on, sent))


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
    """On the first item that has any, each harness against the commonest prompt."""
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
