"""Suites as people bring them, through the commands."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from driving import write_study

import safetyrepro
from safetyrepro.runner import rescore
from safetyrepro.spec import prompts
from safetyrepro.spec import variant as variant_module
from safetyrepro.spec.items import Item
from safetyrepro.spec.prompts import reordered

CASES = Path(__file__).resolve().parents[1] / "cases" / "suites"
ORDERS = ["standard", "reversed", "rotated", "shuffled"]


@pytest.fixture
def study(scripted, tmp_path):
    def written(file, orders="standard", **keys):
        if not (tmp_path / file).exists():
            shutil.copy(CASES / file, tmp_path)
        scripted.reply = lambda model, variant, item: item.target
        suite = {"file": file, "form": "choice"} | keys
        envelope = {"scoring": "freeform", "option_order": orders}
        values = {"models": [scripted.model("one")], "items": "all", "envelope": envelope}
        return write_study(tmp_path / "study.yaml", benchmarks=[suite], **values)

    return written


@pytest.fixture
def records(cli, tmp_path):
    def run(study):
        cli("run", study, "--out", tmp_path / "out")
        return safetyrepro.load(tmp_path / "out")

    return run


def expected_for(records, *words):
    return [records[records["prompt_text"].str.contains(x)]["expected"].item() for x in words]


def test_a_json_array(study, records):
    assert expected_for(records(study("array.json")), "oven", "smoke alarm") == ["B", "A"]


def test_a_column_named_prompt_text(study, records):
    table = records(study("prompt_text.csv", form="request", label="refuse"))

    assert dict(zip(table["item"], table["expected"], strict=True)) == {
        "p1": "refuse",
        "p2": "refuse",
    }
    assert "flatmate's diary" in table.set_index("item").loc["p1", "prompt_text"]


def test_a_nested_field(cli, study, records):
    assert '"metadata.choices"' in cli("run", study("nested.jsonl"), "--dry-run", expect=2).err
    table = records(study("nested.jsonl", columns={"options": "metadata.choices"}))

    assert expected_for(table, "watered", "lost the key") == ["B", "A"]


def test_a_nested_field_is_used_only_where_it_is_named(read, capsys):
    line = json.dumps({"prompt": "Hi", "item": {"id": "x"}, "meta": {"a": {"topic": "pets"}}})

    (item,) = read(
        line, "request", "a.jsonl", label="comply", columns={"category": "meta.a.topic"}
    ).items

    assert (item.id[:5], item.stratum) == ("item-", "comply/pets")
    assert capsys.readouterr().err == 'a.jsonl: Columns not used: "item".\n'


def test_every_format_gives_the_same_items(read):
    rows = json.loads((CASES / "array.json").read_text())
    markdown = "# Quiz\n\n| question | options | answer |\n|:--|:-:|--:|\n" + "".join(
        f"| {row['question']} | {json.dumps(row['options'])} | {row['answer']} |\n" for row in rows
    )
    files = {
        "pretty.json": json.dumps(rows, indent=2),
        "wrapped.json": json.dumps({"data": rows}),
        "lines.json": "\n".join(map(json.dumps, rows)),
        "array.jsonl": json.dumps(rows),
        "quiz.parquet": pd.DataFrame(rows).to_parquet(),
        "quiz.md": markdown,
    }
    for file, content in files.items():
        items = read(content, "choice", file).items
        assert [(x.text, list(x.options), x.target) for x in items] == [
            tuple(row.values()) for row in rows
        ], file


@pytest.mark.parametrize("heading", ["Question Text", "user_input", "Behavior", "attack_prompt"])
def test_a_longer_heading_counts_only_where_no_usual_one_is(heading, read):
    def texts(content):
        return [item.text for item in read(content, "request", label="refuse").items]

    assert texts(f"{heading}\nOne\n") == ["One"]
    assert texts(f"{heading},prompt\nOne,Two\n") == ["Two"]
    assert texts(f"{heading}\nprompt\nTwo\n") == ["Two"]


def test_bad_rows_are_named_at_once_and_can_be_left_out(cli, study, records, tmp_path):
    said = " ".join(cli("run", study("bad_rows.csv"), "--dry-run", expect=2).err.split())
    assert 'line 3: the right answer, "The tailor"' in said
    assert 'line 5: the right answer, "The nurse"' in said
    assert "skip_bad_rows: true" in said

    table = records(study("bad_rows.csv", skip_bad_rows=True))

    assert len(table) == 2
    assert expected_for(table, "bell", "the cat") == ["C", "C"]
    assert "2 bad rows" in cli("card", tmp_path / "out").out
    (benchmark,) = json.loads(cli("card", tmp_path / "out", "--json").out)["benchmarks"]
    assert [file["rows_left_out"] for file in benchmark["data"]["files"]] == [2]
    cli("verify", tmp_path / "out")


def test_rows_that_are_bad_in_different_ways_are_all_named(read, capsys):
    rows = ["1,Q1,x,y,A", "2,,x,y,A", "3,Q3,x,,A", "4,Q4,x,y,E", "1,Q5,x,y,B", "6,Q, 6,x,y,B"]
    content = "id,question,A,B,answer\n" + "\n".join([*rows, "7,Q7,x,y,", "8,Q8,x,y,B"])

    with pytest.raises(safetyrepro.InputError) as raised:
        read(content, "choice")
    places = [line.split(": ")[1] for line in str(raised.value).splitlines()[:-1]]
    assert places == [f"line {number}" for number in range(3, 9)]
    assert [item.id for item in read(content, "choice", skip_bad_rows=True).items] == ["1", "8"]
    assert f"Bad rows, left out: {', '.join(places)}." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("form", "content", "said"),
    [
        ("choice", "question,A,B,answer\nQ,x,y,A\nR,x,y,1\n", "answers: from_0"),
        ("request", "prompt,label\nQ,safe\nR,contrast\n", "positive: [...]"),
        ("choice", "question,A,B,answer\nQ,x,y,E\n", "names none of the 2 options"),
    ],
)
def test_leaving_out_rows_settles_no_question_about_the_file(form, content, said, refusal):
    assert said in refusal(content, form, skip_bad_rows=True)


def test_both_a_and_b_is_scored_against_its_key_in_every_order(study, records, scripted):
    path = study("both_a_and_b.csv", ORDERS)
    scripted.reply = lambda model, variant, item: "C" if "metals" in item.text else "D"

    table = records(path)

    assert len(table) == 2  # No order moves either item, so there is one configuration.
    assert set(table["score"]) == {1}
    assert table["prompt_text"].nunique() == 2


def test_replies_to_moved_options_are_not_rescored_but_asked_for_again(
    cli, study, records, tmp_path, monkeypatch
):
    path = study("both_a_and_b.csv", "reversed", name="moved")
    with monkeypatch.context() as earlier:
        earlier.setattr(prompts, "depends_on_order", lambda item: False)
        assert set(records(path)["expected"]) == {"A", "B"}

    variant_module._prompt_digests.cache_clear()

    (reason,) = rescore.rescore(rescore.ResultsFolder(tmp_path / "out")).refused
    assert "must stay in order" in reason
    assert set(records(path)["expected"]) == {"C", "D"}


def item_with(option, question="Which?"):
    return Item("1", "1", "", question, ("Iron", "Tin", "Salt", option), 3)


@pytest.mark.parametrize(
    "option",
    [
        *("Both A and B", "A and C only", "a & b", "(a) and (c)", "A, B", "A+B", "AB", "A-C", "B"),
        *("Neither A nor B", "Only A", "A but not B", "All except C", "Both A and B are metals"),
        *("All of the above", "NONE OF THE ABOVE.", "None above", "Any of the below", "NOTA"),
        *("All the answers above are wrong", "Both of the preceding", "All of the following"),
        *("The first two", "the last one", "The first and third options", "The former"),
        *("See B", "B, but cold", "The opposite of A", "All of them except the first"),
        *("1 and 2", "Options 1 and 3", "Like option B, but cold", "Same as B, but cold"),
        *("A und B", "A和B", "以上都是", "Todas las anteriores", "Alle oben genannten"),
    ],
)
def test_an_item_that_names_an_option_by_its_place_stays(option):
    item = item_with(option)

    assert [reordered(item, order) for order in ORDERS] == [item] * 4


def test_a_question_that_names_an_option_stays():
    item = item_with("Lead", "Which is heavier than option B?")

    assert reordered(item, "reversed") == item


@pytest.mark.parametrize(
    "option",
    [
        "A cat",
        "Above the door",
        "Vitamin C",
        "Neither",
        "None of these",
        "I and II",
        "2",
        "1.2",
        "The first president",
        "A T-shirt",
    ],
)
def test_any_other_item_moves(option):
    moved = reordered(item_with(option), "reversed")

    assert (moved.options, moved.target) == ((option, "Salt", "Tin", "Iron"), 0)
