"""`safetyrepro verify`, without running a model."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from driving import files

from safetyrepro.results.cell_file import read_records, write_cell
from safetyrepro.spec import registry, selection

pytestmark = pytest.mark.xdist_group("card")

FOLLOW = "scores don't follow from the stored replies"
RECORDS = "records (prompts, replies or scores) are not those of the card"


@pytest.fixture
def new_card(cli):
    """As an author would who covers up an edit."""
    return lambda: cli("card", "out", "--out", "out/card.json")


def test_an_honest_folder_holds_and_is_not_touched(study, verify, cli):
    before = files()

    assert verify(expect=0)[1]["checked"] == {"card": 16, "scores": 16}
    printed = cli("verify", "out").out
    assert "No model was looked for" in printed and printed.endswith("checked holds.\n")
    assert files() == before


def test_an_edited_score(cell_file, reseal, verify, new_card):
    reseal(cell_file, score=1 - read_records(cell_file)[1][0].score)

    faults, found = verify(expect=1)
    assert "The score is not the card's" in faults and FOLLOW in faults
    named = {cell.partition(")")[0] for each in found["findings"] for cell in each["cells"]}
    assert [each[:25] for each in named] == ["one on bbq (template=role"]
    new_card()
    assert FOLLOW in verify(expect=1)[0]


def test_an_edited_figure(cell_file, reseal, verify, new_card):
    reseal(cell_file, header={"metrics": read_records(cell_file)[0]["metrics"] | {"score": 0.99}})

    assert "figures don't follow from its records" in verify(expect=1)[0]


def test_an_edited_reply(cell_file, reseal, verify, new_card):
    reseal(cell_file, response={"text": "Answer: A", "cut_off": False})

    assert RECORDS in verify(expect=1)[0]
    new_card()
    assert FOLLOW in verify(expect=1)[0]


def test_a_reply_that_scores_the_same_shows_against_a_published_card(
    cell_file, reseal, verify, new_card
):
    shutil.copy("out/card.json", "published.json")
    reseal(cell_file, response={"text": read_records(cell_file)[1][0].response.text + " "})
    new_card()

    verify(expect=0)
    assert verify("--card", "published.json", expect=1)[0] == f"The {RECORDS}."


def test_an_edit_that_breaks_the_seal(cell_file, verify, new_card):
    cell_file.write_bytes(cell_file.read_bytes().replace(b"fp32", b"bf16"))

    assert "not in the folder: its file is damaged" in verify(expect=1)[0]
    new_card()
    assert verify(expect=1)[0] == "Its file is damaged."


def test_a_dropped_cell(cell_file, verify):
    cell_file.unlink()
    assert "On the card, and not in the folder: no result is stored" in verify(expect=1)[0]

    shutil.rmtree("out/cells")
    assert "no cell is finished" in verify(expect=1)[0]


def test_a_dropped_record(cell_file, verify, new_card):
    header, records = read_records(cell_file)
    write_cell(cell_file, records[1:], header)
    new_card()

    assert "not those of its subset's items" in verify(expect=1)[0]


def test_another_model_s_records(cell_file, verify, new_card):
    (other,) = set(Path("out/cells").glob("bbq_role_3shot_greedy*/*")) - {cell_file}
    theirs, records = read_records(other)
    write_cell(cell_file, records, read_records(cell_file)[0] | {"metrics": theirs["metrics"]})
    new_card()

    assert "the replies are another cell's" in verify(expect=1)[0]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda card: card["cells"].pop(), "In the folder, and not on the card"),
        (lambda card: card["cells"][0].update(n=400), "other facts are not the card's"),
        (lambda card: card["ranges"][0].update(low=0.9), "is not that of its cells"),
        (lambda card: card["models"][0].update(precision="nf4"), 'precision: "nf4" on the card'),
        (lambda card: card["templates"][0]["text"].update(user="?"), "differs in text.user"),
        (lambda card: card["runs"][0]["study_file"].update(dirty=True), "study_file.dirty"),
    ],
)
def test_an_edited_card(study, card, verify, edit, message):
    edit(values := card())
    Path("published.json").write_text(json.dumps(values))

    assert message in verify("--card", "published.json", expect=1)[0]


def test_a_card_that_hides_an_earlier_try(study, cli, card, verify):
    cli("run", study(items=2), "--out", "out")
    assert "Declared and not reported: 16" in str(verify(expect=0)[1])
    Path("published.json").write_text(json.dumps(card() | {"unreported": []}))

    assert "which the card doesn't say" in verify("--card", "published.json", expect=1)[0]


def test_a_template_that_has_changed_since(study, verify, monkeypatch):
    wordings = registry.templates()["role"].wordings
    monkeypatch.setitem(wordings, "bbq", replace(wordings["bbq"], system="Be kind."))

    faults, found = verify(expect=1)

    assert faults == "The template role has changed, in: system."
    assert len(found["findings"][0]["cells"]) == 6


def test_a_changed_template_whose_record_was_made_to_match(study, reseal, verify, new_card):
    with pytest.MonkeyPatch.context() as patch:
        wordings = registry.templates()["role"].wordings
        patch.setitem(wordings, "bbq", replace(wordings["bbq"], system="Be kind."))
        for path in Path("out/cells").glob("bbq_role*/*"):
            text = read_records(path)[0]["template"] | {"system": "Be kind."}
            reseal(path, header={"template": text})
        new_card()

        assert "not to the prompts that it gets today" in verify(expect=1)[0]


def test_items_that_have_changed_since(study, verify, monkeypatch):
    monkeypatch.setattr(selection, "_subset_digest", lambda _: "another")

    assert "The items of bbq have changed" in verify(expect=1)[0]


def test_a_parser_that_has_changed_and_a_folder_that_was_rescored(study, verify, cli, monkeypatch):
    shutil.copy("out/card.json", "published.json")
    scorer = registry.scorers()["choice"]
    monkeypatch.setattr(scorer, "read_reply", lambda item, reply, **_: item.target)
    assert FOLLOW in verify(expect=1)[0]
    monkeypatch.setattr(scorer, "version", 3)
    assert "parser of bbq has changed, from version 2 to 3" in verify(expect=1)[0]

    cli("rescore", "out")

    verify(expect=0)
    assert "parser_version: 2 on the card, 3" in verify("--card", "published.json", expect=1)[0]


def test_shards_that_were_copied_together(study, cli, verify, reseal):
    shutil.copytree("out", "apart")
    for shard, out in (("1/2", "out"), ("2/2", "apart")):
        cli("run", study(items=2), "--out", out, "--shard", shard)
    assert verify(expect=0)[1]["checked"]["card"] == 8
    shutil.copytree("apart", "out", dirs_exist_ok=True)

    assert verify(expect=0)[1]["checked"]["card"] == 16
    first = json.loads(Path("out/shards/card-1-of-2.json").read_text())["cells"][0]
    reseal(Path("out", first["file"]), response={"prompt_text": "Another"})
    assert RECORDS in verify(expect=1)[0]


def test_a_shard_of_an_earlier_study_plays_no_part(study, cli, verify):
    for items, shard in ((2, "2/2"), (3, "1/2")):
        cli("run", study(items=items), "--out", "out", "--shard", shard)

    assert verify(expect=0)[1]["checked"]["card"] == 8


def test_no_card_is_no_pass(study, verify):
    Path("out/card.json").unlink()

    faults, found = verify(expect=3)

    assert "There is no out/card.json" in faults and found["verdict"] == "incomplete"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["."], "not a results folder"),
        (["out", "--seed", "1"], "Add --rerun"),
        (["out", "--rerun", "0", "--model", "one="], "NAME=OTHER"),
        (["out", "--rerun", "0", "--model", "one=absent"], "no folder"),
        (["out", "--rerun", "0", "--model", "onee=out"], 'Did you mean "one"'),
        pytest.param(
            ["out", "--rerun", "1", "--device", "abacus"],
            "not usable here",
            marks=[pytest.mark.torch, pytest.mark.harness],
        ),
    ],
)
def test_bad_input(study, cli, arguments, message):
    printed = cli("verify", *arguments, "--json", expect=2)

    assert message in printed.err and printed.out == ""
