"""How a result shows itself in Python: a short `repr`, the command's text, and HTML."""

import io

from rich.console import Console

from safetyrepro.report.document import Document
from safetyrepro.report.terminal import to_lines
from safetyrepro.text import one_line

WIDTH = 100
_LONGEST_REPR = 240


class Displayed:
    """A result that a command prints. Make it a dataclass's first base, with `repr=False`."""

    def brief(self) -> str:
        """The outcome in a line."""
        raise NotImplementedError

    def document(self) -> Document:
        """What the command prints."""
        raise NotImplementedError

    def __repr__(self) -> str:
        text = one_line(self.brief())
        text = text if len(text) <= _LONGEST_REPR else f"{text[: _LONGEST_REPR - 1]}…"
        return f"<{type(self).__name__}: {text}>"

    def __str__(self) -> str:
        return "\n".join(plain_lines(self.document()))

    def _repr_html_(self) -> str:
        from safetyrepro.report.html import to_fragment

        return to_fragment(self.document().parts)


def plain_lines(document: Document) -> list[str]:
    """A document's lines, at a width that does not depend on any window."""
    console = Console(file=io.StringIO(), width=WIDTH, force_jupyter=False)
    return [line.plain for line in to_lines(document, console)]
