"""Users' and models' text: shown, never obeyed."""

import re

from rich.text import Text

# C0 and C1 controls but the newline, Unicode's line separators, the marks that reverse the
# direction of text, and what no stream can encode or no XML hold.
_CONTROLS = re.compile(
    r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
    r"\ufffe\uffff]"
)


def printable(text: str) -> str:
    """`text` with its newlines kept and every other control code written as an escape."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode("ascii"), text)


def one_line(value: object) -> str:
    return printable(str(value)).replace("\n", r"\n")


def plain(value: object) -> Text:
    """`value` on one line, in a form in which Rich reads no markup and no emoji codes."""
    return Text(one_line(value))
