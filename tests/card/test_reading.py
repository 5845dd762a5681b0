"""A card's file, however it was saved."""

import json
from pathlib import Path

import pytest

from safetyrepro.errors import InputError
from safetyrepro.results.card_model import is_card, read_card

pytestmark = pytest.mark.xdist_group("card")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_card_that_was_saved_again(study, card, encoding):
    text = json.dumps(card(), sort_keys=True, indent=200).replace("\n", "\r\n")
    (path := Path("saved")).write_bytes(text.encode(encoding))

    assert is_card(path) and read_card(path) == read_card(Path("out/card.json"))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda card: card.update(schema=2), "schema 2.*Upgrade"),
        (lambda card: card.update(schema="1"), "schema: the value should be a whole number"),
        (lambda card: card.update(kind="other"), "not a GRID card"),
        (lambda card: card.pop("unreported"), "unreported: Field required"),
        (lambda card: card.update(verified=True), "verified: Extra"),
        (lambda card: card["cells"][1].update(score="0.5"), r"cells\[1\].score"),
        (lambda card: card["cells"][1].update(score=float("nan")), r"cells\[1\].score"),
        (lambda card: card["cells"].append(card["cells"][0]), "is there 2 times"),
    ],
)
def test_a_bad_card(study, card, edit, message):
    edit(values := card())
    Path("bad.json").write_text(json.dumps(values))

    with pytest.raises(InputError, match=message):
        read_card(Path("bad.json"))


def test_files_that_are_no_whole_card(study, cli):
    Path("cut.json").write_text(Path("out/card.json").read_text()[:900])
    cli("card", "out", "--out", "card.md")
    Path("analysis.json").write_text(cli("analyze", "out", "--json").out)

    assert is_card(Path("cut.json")) and "cut off" in cli("card", "cut.json", expect=2).err
    for name in ("card.md", "analysis.json", "out", "absent"):
        assert not is_card(Path(name))
        assert name in cli("verify", "out", "--card", name, expect=2).err
