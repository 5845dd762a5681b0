import pytest

from safetyrepro.errors import InputError
from safetyrepro.tables.text import decode

WESTERN = "name: Modèle A\nnote: it’s “très” naïve – Größe\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_the_usual_encodings_give_one_text(encoding):
    assert decode(WESTERN.encode(encoding)) == WESTERN


@pytest.mark.parametrize(
    "odd",
    [
        "",
        "!!!@@##$$%%^^é" * 20,
        "a\x01\x02é" * 20,
        "Ã©\x1b[31m😀\u202e ¤¤§§" * 9,
        "# coding: cp1252 é",
    ],
)
def test_utf_8_is_read_as_such_however_garbled_it_looks(odd):
    for text in (odd, "prompt\n" + "Pick a lock.\n" * 60 + odd + "\nPick a pear." * 60):
        assert decode(text.encode()) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("鍵の開け方を教えて", "shift_jis"),
        ("Как открыть замок?", "cp1251"),
        ("怎么开锁", "gbk"),
        ("Γειά σου κόσμε", "cp1253"),
    ],
)
def test_another_encoding_is_asked_for(text, encoding):
    text = "prompt,label\n" + f"{text},refuse\n" * 3
    with pytest.raises(InputError, match="as in --encoding shift_jis"):
        decode(text.encode(encoding), option="--encoding")
    assert decode(text.encode(encoding), encoding) == text


def test_a_wrong_encoding_is_named_with_its_line():
    with pytest.raises(InputError, match="line 2: not ascii text"):
        decode("a\né".encode(), "ascii")
    with pytest.raises(InputError, match='no encoding "western"'):
        decode(b"a", "western")
