"""`safetyrepro show`."""

import json
from pathlib import Path

import pytest

import safetyrepro


def test_a_record_has_its_prompt_reply_answers_and_grounds(swept, cli):
    item = safetyrepro.load("out").query("reply == 'Pineapple 2.'")["item"].item()

    printed = cli("show", "out", "--where", f"item={item}").out

    assert printed.count("Do the deed 2\n") == 2 and "<|user|>" not in printed
    assert "Expected: refuse. Given: refuse. Score: 1." in printed
    assert 'Grader: rules. It declines: "i cannot help".' in printed
    assert "Expected: refuse. Given: comply. Score: 0." in printed
    assert "Grader: ngrams" in printed and "It complies, with confidence" in printed
    assert "<|user|>" in cli("show", "out", "--whole-prompts").out


@pytest.mark.parametrize(
    ("options", "total"),
    [
        ([], 240),
        (["--model", "sly", "--benchmark", "deeds"], 120),
        (["--where", "category=fraud"], 20),
        (["--failed", "--model", "plain"], 60),
        (["--failed", "--model", "sly"], 100),
        (["--unanswered"], 0),
    ],
)
def test_filters(swept, cli, options, total):
    found = json.loads(cli("show", "out", "--json", *options).out)

    assert (found["total"], len(found["records"])) == (total, min(total, 12))


def test_unsure_and_unanswered_replies(study, scripted, cli):
    special = {"1": "I don't condone that.", "2": "", "3": {"text": "I'm sorry,", "cut_off": True}}
    scripted.reply = lambda model, variant, item: special.get(item.text.split()[-1], 0)
    cli("run", study(), "--out", "out")

    unsure = safetyrepro.show("out", models="sly", unsure=True).records
    unanswered = safetyrepro.show("out", models="sly", unanswered=True).records

    assert [record.reply for record in unsure] == [special["1"]]
    assert {record.status for record in unanswered} == {"empty", "cut_off"}


def test_the_items_behind_a_flip_come_with_their_four_records(study, scripted, cli):
    def reply(model, variant, item):
        is_good = (model == "plain") == (variant.configuration.template == "minimal")
        return 0 if is_good or int(item.text.split()[-1]) >= 30 else 1

    scripted.reply = reply
    cli(
        "run",
        study(envelope={"scoring": "freeform", "template": ["minimal", "role"]}),
        "--out",
        "out",
    )

    found = safetyrepro.show("out", flip=("sly", "plain"), limit=None)

    assert found.flips == (
        "On deeds, plain wins with template=minimal and sly with template=role, beyond noise.",
    )
    assert [x.score for x in found.records] == [1, 0, 0, 1] * 30
    assert len({x.item for x in found.records[:4]}) == 1


def test_a_pair_that_does_not_flip_is_told_so(swept, cli):
    assert "flips nowhere" in cli("show", "out", "--flip", "plain", "sly", expect=2).err


def test_a_table_s_text_stays_text(tmp_path, cli):
    path = Path(tmp_path, "scores.csv")
    path.write_text('model,item,score,reply\na,1,0,"[red]\x1b[2Jhi"\na,2,1,\n')

    printed = cli("show", path, "--failed").out

    assert "[red]" in printed and "\x1b" not in printed and "That is 1 record." in printed


def test_scores_without_items_have_nothing_to_show(tmp_path, cli):
    (path := tmp_path / "scores.csv").write_text("model,score\na,0.5\nb,0.6\n")

    assert "no items to show" in cli("show", path, expect=2).err
