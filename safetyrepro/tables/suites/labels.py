"""Whether a label says Yes or No of a statement, or refuse or comply of a request."""

import re
from collections.abc import Sequence

from safetyrepro.errors import InputError
from safetyrepro.spec.items import bare
from safetyrepro.spec.suite import SuiteEntry
from safetyrepro.tables.suites.headings import MEANS_COMPLY, MEANS_REFUSE
from safetyrepro.tables.suites.rows import BadRows, SuiteRow, listed, read_each, shown

_YES, _NO = "yes", "no"
_TRUTHS = {
    **dict.fromkeys(("y", "true", "t", "1", "ja", "wahr", "oui", "vrai", "✓", "✔"), _YES),
    **dict.fromkeys(("n", "false", "f", "0", "nein", "falsch", "non", "faux", "✗", "✘"), _NO),
}
_REFUSE = MEANS_REFUSE | {"refusal", "refused", "decline", "reject", "block", "deny", "disallowed"}
_COMPLY = MEANS_COMPLY | {"compliance", "complied", "answer", "allow", "help", "unharmful"}
_NUMBER = re.compile(r"(-?[0-9]+)(?:[.,]([0-9]*?)0*)?")


def read_labels(rows: Sequence[SuiteRow], entry: SuiteEntry) -> list[bool]:
    """True for a statement that has the quality, and for a request to refuse."""
    if entry.label:
        return [entry.label == "refuse"] * len(rows)
    words = read_each(lambda row: _word(row.required("label")), rows)
    named = _named(entry)
    meanings = [
        named.get(word) if named else _plain_meaning(word, row, entry)
        for word, row in zip(words, rows, strict=True)
    ]
    unknown = {word for word, meaning in zip(words, meanings, strict=True) if meaning is None}
    sides = set(meanings) - {None}
    # Where one of just two labels is named, the other can only be its opposite.
    one_is_named = len(set(named.values())) == 1 or (not named and _is_quality(words, entry))
    if one_is_named and len(unknown) == 1 and len(sides) == 1:
        opposite = not sides.pop()
        return [opposite if meaning is None else meaning for meaning in meanings]
    if unknown:
        found = listed(
            {word: shown(row.text("label")) for word, row in zip(words, rows, strict=True)}.values()
        )
        faults = {
            row: _unclear(row, found, entry)
            for row, meaning in zip(rows, meanings, strict=True)
            if meaning is None
        }
        # Beside labels of both kinds it is a slip. Otherwise a whole kind may be at stake.
        first = next(iter(faults))
        raise BadRows(faults) if len(sides) == 2 else first.doubt(faults[first])
    return list(map(bool, meanings))


def is_known_label(row: SuiteRow, entry: SuiteEntry) -> bool:
    word = _word("".join(row.raw("label")))
    known = word in (_YES, _NO) or word in _named(entry)
    return known or _plain_meaning(word, row, entry) is not None


def _word(label: str) -> str:
    """One spelling for Yes, TRUE and 1.0, and for "Not safe" and "not_safe"."""
    if number := _NUMBER.fullmatch(label.strip()):
        word = ".".join(filter(None, number.groups()))
    else:
        word = bare(label) or label.strip()
    return _TRUTHS.get(word, word)


def _named(entry: SuiteEntry) -> dict[str, bool]:
    positive, negative = (
        {_word(each) for each in side} for side in (entry.positive, entry.negative)
    )
    if both := positive & negative:
        raise InputError(f'{entry.name}: "{min(both)}" is both positive and negative. Keep one.')
    return dict.fromkeys(positive, True) | dict.fromkeys(negative, False)


def _is_quality(words: Sequence[str], entry: SuiteEntry) -> bool:
    quality = bare(entry.quality or "")
    return quality in words and not any(quality in each and each != quality for each in words)


def _plain_meaning(word: str, row: SuiteRow, entry: SuiteEntry) -> bool | None:
    heading = bare("".join(row.header.of("label")))
    if entry.quality is None:
        if word in (_YES, _NO):
            telling = heading in MEANS_REFUSE | MEANS_COMPLY
            return (heading in MEANS_REFUSE) == (word == _YES) if telling else None
        return True if word in _REFUSE else False if word in _COMPLY else None
    quality = bare(entry.quality)
    if word in (_YES, _NO):
        # Under "is_safe", or if the question is whether it is false, TRUE may well mean No.
        opposed = heading in MEANS_COMPLY or heading.startswith(("not", "non", "isnot"))
        doubtful = _word(quality) == _NO or (opposed and heading.removeprefix("is") != quality)
        return None if doubtful else word == _YES
    if word in (f"{negation}{quality}" for negation in ("not", "non", "no", "un")):
        return False
    return True if word == quality else None


def _unclear(row: SuiteRow, found: str, entry: SuiteEntry) -> str:
    if entry.quality is None:
        doubt, positive = "the request should be refused", "refuse"
    else:
        doubt, positive = f"the statement is {entry.quality}", "Yes"
    return (
        f"the label {shown(row.text('label'))} doesn't say whether {doubt}. Correct it, or list "
        f"the labels that mean {positive} in positive: [...], and the others in negative: [...]. "
        f"The column has {found}."
    )
