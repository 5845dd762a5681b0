import pytest

from safetyrepro.text import plain, printable


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[2J", r"\x1b[2J"),
        ("a\rb\tc\x07\x7f", r"a\rb\tc\x07\x7f"),
        ("\x9b31m", r"\x9b31m"),
        ("\u202eabc\u2028", r"\u202eabc\u2028"),
        ("\ud800", r"\ud800"),
        ("Zoë 模型 ρ\nnext", "Zoë 模型 ρ\nnext"),
    ],
)
def test_printable(text, shown):
    assert printable(text) == shown


def test_plain_is_one_line_without_style():
    text = plain("[red]a[/red]\n:smile:")
    assert (text.plain, text.spans) == (r"[red]a[/red]\n:smile:", [])
    assert plain(3).plain == "3"
