"""The terminal's renderer."""

import io

import pytest
from rich.console import Console

from safetyrepro.issues import Issue
from safetyrepro.report.document import (
    Bullets,
    Document,
    Passage,
    Section,
    Strong,
    Table,
    TextDiff,
    Verbatim,
    issue_blocks,
)
from safetyrepro.report.markdown import to_markdown
from safetyrepro.report.terminal import print_document

HOSTILE = "[red]a[/red] :smile: \x1b[2J"


def printed(*parts, width=20, **layout):
    output = io.StringIO()
    print_document(Document(parts, **layout), Console(file=output, width=width, color_system=None))
    return output.getvalue().splitlines()


def test_sections_are_indented_and_set_off_by_one_blank_line():
    inner = [Passage([Bullets(["one two three four five", Bullets(["six"])])]), Passage([])]

    assert printed(Section("Title", inner), Strong("End")) == [
        "Title",
        "  - one two three",
        "    four five",
        "    - six",
        "",
        "End",
    ]


def test_an_unwrapped_document_has_a_line_for_each_row_at_any_width():
    table = Table(["name", "n"], [["a name that is too long", "1"], ["b", "10"]], 1)

    assert printed(Section("Title", [table]), "End", wrapped=False, spaced=False) == [
        "Title",
        "  name                      n",
        "  a name that is too long   1",
        "  b                        10",
        "End",
    ]


@pytest.mark.parametrize("wrapped", [True, False])
def test_text_stays_text_in_every_block(wrapped):
    parts = [
        HOSTILE,
        Strong(HOSTILE),
        Bullets([HOSTILE]),
        Table([HOSTILE], [[HOSTILE]]),
        TextDiff([HOSTILE], clipped=True),
        Section(HOSTILE, [Verbatim(HOSTILE, HOSTILE)]),
    ]

    lines = printed(*parts, width=80, wrapped=wrapped)

    assert [line.lstrip("- ") for line in lines] == [r"[red]a[/red] :smile: \x1b[2J"] * 9


def test_an_issue_s_message_is_said_once_with_its_places():
    issues = [Issue("scores", "error", f"cell {n}", "It differs.") for n in range(8)]

    assert issue_blocks(issues) == ["Note: It differs."]
    assert to_markdown(Passage(issue_blocks(issues, "Drifted", places=True))).splitlines() == [
        "Drifted",
        "",
        "- It differs.",
        *(f"  - cell {n}" for n in range(6)),
        "  - and 2 more, which --json lists",
    ]
