import pytest

from safetyrepro.text import printable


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
