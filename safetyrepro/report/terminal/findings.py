"""What `verify` found."""

from collections.abc import Iterator

from safetyrepro.card.findings import Findings
from safetyrepro.text import count, one_line, printable

_CHECKS = {
    "card": ("cell", "held to the card"),
    "scores": ("cell", "scored again from stored replies"),
    "models": ("model", "looked for"),
    "rerun": ("cell", "run again"),
}
_TITLES = {"drift": "Drifted", "unchecked": "Not checked", "note": "Notes"}
_VERDICTS = {
    "holds": "Verified: all that was checked holds.",
    "drifted": "Not verified: something has drifted.",
    "incomplete": "Not verified: nothing has drifted, but not everything could be checked.",
}
_LISTED = 6


def finding_lines(findings: Findings) -> Iterator[str]:
    for wanted, title in _TITLES.items():
        own = {key[2]: cells for key, cells in findings.found.items() if key[0] == wanted}
        if own:
            yield title
        for message, cells in own.items():
            yield "- " + printable(message).replace("\n", "\n  ")
            yield from (f"    {one_line(cell)}" for cell in cells[:_LISTED])
            if len(cells) > _LISTED:
                yield f"    and {len(cells) - _LISTED} more, which --json lists"
        if own:
            yield ""
    done = [f"{count(n, _CHECKS[k][0])} {_CHECKS[k][1]}" for k, n in findings.checked.items()]
    if done:
        yield f"{'; '.join(done)}."
    yield _VERDICTS[findings.verdict]
