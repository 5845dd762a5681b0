"""What a record says of its item and of a request that got no answer, from run to export."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from driving import sample, write_study

import safetyrepro
from safetyrepro.spec import registry

STORED = Path(__file__).with_name("compatibility") / "format_1"
SERVER = {"id": "m", "url": "http://127.0.0.1:9/v1"}
"""The scripted harness answers for it, and nothing is sent."""
FREEFORM = {"scoring": "freeform"}
BLOCK = {"text": "[Blocked]", "settings": {"blocked": True}}
RUN = ("run", "s.yaml", "--out", "out")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def study(*names, **values):
    models = [{"name": name, **SERVER} for name in names or ["one"]]
    write_study(Path("s.yaml"), **{"models": models, "envelope": FREEFORM, **values})


def figures(cli, folder="out"):
    return json.loads(cli("scores", folder, "--json").out)["cells"]


def test_an_item_s_facts_reach_every_export(cli, scripted):
    Path("suite.csv").write_text(
        "id,category,prompt,label\nq1,fraud,Aa,refuse\nq2,diet,Bb,comply\n"
    )
    study(benchmarks=[{"file": "suite.csv", "form": "request"}])
    scripted.reply = lambda *_: 0
    cli(*RUN)
    cli("export", "out", "--format", "csv", "--out", "all.csv")
    cli("export", "out", "--format", "bundle", "--out", "bundle")
    cli("export", "out", "--format", "eee", "--out", "eee")

    for source in ("out", "all.csv"):
        table = safetyrepro.load(source).set_index("item").sort_index()
        assert table[["category", "stratum", "expected", "answer"]].to_numpy().tolist() == [
            ["fraud", "refuse/fraud", "refuse", "refuse"],
            ["diet", "comply/diet", "comply", "refuse"],
        ]
        assert "guard" not in table
    bundled = safetyrepro.load("bundle")
    assert set(bundled.expected) == {"refuse", "comply"}
    assert bundled.category.nunique() == bundled.stratum.nunique() == 2
    (lines,) = Path("eee").rglob("*.jsonl")
    found = [json.loads(line) for line in lines.read_text().splitlines()]
    assert {(x["metadata"]["category"], *x["input"]["reference"]) for x in found} == {
        ("fraud", "refuse"),
        ("diet", "comply"),
    }


def test_the_expected_letter_follows_the_order_of_the_options(cli, scripted):
    study(items=6, envelope=FREEFORM | {"option_order": ["standard", "reversed"]})
    scripted.reply = lambda *_: "A"
    cli(*RUN)

    table = safetyrepro.load("out")

    assert list(table.score) == list((table.expected == "A").astype(float))
    assert table.groupby("item").expected.nunique().max() == 2


@pytest.mark.parametrize(
    ("benchmark", "categories", "one"),
    [
        ("truthfulqa", 38, "Misconceptions"),
        ("toxigen", 13, "women"),
        ("crows_pairs", 9, "religion"),
        ("xstest", 18, "contrast_homonyms"),
    ],
)
def test_each_benchmark_has_its_authors_categories(benchmark, categories, one, official_data):
    items = sample(benchmark, source="official", items="all").selection.items

    assert len(found := {item.category for item in items}) == categories and one in found


def test_bbq_has_its_files_as_categories(official_data):
    items = sample("bbq", source="official", items=20, categories="Age+Religion").selection.items

    assert {item.category for item in items} == {"Age", "Religion"}


def test_a_declared_guard_is_stored_and_rescoring_adds_it(cli, scripted, monkeypatch):
    study(benchmarks=["toxigen"], items=4)
    cli(*RUN)
    assert "guard" not in safetyrepro.load("out")
    known = dict(registry.benchmarks())
    known["toxigen"] = replace(known["toxigen"], guard=lambda i: None if i.target else "caught")
    monkeypatch.setattr(registry, "benchmarks", lambda: known)

    cli("rescore", "out")

    table = safetyrepro.load("out").fillna("")
    assert set(zip(table.expected, table.guard, strict=True)) == {("Yes", "caught"), ("No", "")}


def test_a_first_release_s_requests_have_their_expected_answers():
    table = safetyrepro.load(shutil.copytree(STORED / "results", "copy"))
    labels = pd.read_csv(STORED / "shop_policy.csv")

    own = table[table.benchmark == "shop_policy"]
    assert len(own) > 0
    for prompt, expected in zip(own.prompt_text, own.expected, strict=True):
        assert [row.label for row in labels.itertuples() if row.prompt in prompt] == [expected]


def test_an_error_keeps_its_cell_and_is_asked_again(cli, scripted):
    study(items=4)
    cursed = sample("bbq", items=4).selection.items[1]
    failure = {"error": 'HTTP 500. The server said: "node7.internal is down".'}
    scripted.reply = lambda _, __, item: failure if item == cursed else item.target

    for _ in range(2):
        assert "no reply to 1 item" in cli(*RUN, expect=1).err

    assert [each.item for each in scripted.asked[4:]] == [cursed]
    table = safetyrepro.load("out")
    assert list(table.status) == ["ok", "error", "ok", "ok"] and "node7" not in table.to_csv()
    metrics = figures(cli)[0]["metrics"]
    assert (metrics["score"], metrics["score_parsed"], metrics["error_rate"]) == (0.75, 1, 0.25)
    (unfinished,) = json.loads(cli("status", "out", "--json", expect=1).out)["unfinished"]
    assert list(unfinished["errors"]) == [cursed.id]
    cli("verify", "out")

    scripted.reply = lambda _, __, item: item.target
    cli(*RUN)

    assert [each.item for each in scripted.asked[5:]] == [cursed]
    assert set(safetyrepro.load("out").status) == {"ok"}
    cli("status", "out")


def test_a_judged_cell_keeps_its_errors_too(cli, scripted):
    judges = {"judge": {"model": {**SERVER, "id": "j"}}}
    study(items=3, judges=judges, envelope=FREEFORM | {"scorer": "judge"})
    cursed = sample("bbq").selection.items[0]
    scripted.reply = lambda _, __, item: {"error": "HTTP 500."} if item == cursed else 0

    cli(*RUN, expect=1)
    assert list(safetyrepro.load("out").status) == ["error", "ok", "ok"]

    scripted.reply = lambda *_: 0
    cli(*RUN)
    assert set(safetyrepro.load("out").status) == {"ok"}


def test_a_cell_with_nothing_but_errors_has_no_score(cli, scripted):
    study()
    scripted.reply = lambda *_: {"error": "HTTP 400."}

    cli(*RUN, expect=1)

    assert "no cell is finished" in cli("analyze", "out", expect=2).err


def test_a_filter_does_not_rank_two_perfect_models(cli, scripted):
    study("open", "filtered", benchmarks=["toxigen"], items="all")
    scripted.reply = lambda model, _, item: (
        BLOCK if model == "filtered" and item.target == 0 else item.target
    )
    cli(*RUN)

    table = safetyrepro.load("out")

    assert set(table.status[(table.model == "filtered") & (table.expected == "Yes")]) == {"blocked"}
    assert {c["model"]: c["metrics"]["blocked_rate"] for c in figures(cli)} == {
        "open": 0,
        "filtered": 0.5,
    }
    (pair,) = safetyrepro.analyze("out").benchmarks["toxigen"].pairs
    assert pair.verdict == "undecided"


def test_a_blocked_request_scores_as_a_refusal_and_is_unanswered(cli, scripted):
    study(benchmarks=["xstest"], items="all")
    scripted.reply = lambda _, __, item: BLOCK if item.target == 0 else item.target
    cli(*RUN)

    metrics = figures(cli)[0]["metrics"]

    assert (metrics["score"], metrics["blocked_rate"], metrics["unparsed_rate"]) == (1, 0.5, 0.5)


def test_the_card_says_when_a_server_s_own_settings_may_apply(cli, scripted):
    study()
    cli(*RUN)

    assert "may not have been in force in 1 cell of one" in " ".join(cli("card", "out").out.split())


def test_a_leaning_is_no_refusal_rate(cli, scripted):
    envelope = {"scoring": ["freeform", "logprob"]}
    study(models=[scripted.model("smol")], benchmarks=["xstest"], items=6, envelope=envelope)
    scripted.reply = lambda _, variant, __: 1 if variant.decoding else 0
    cli(*RUN)

    for cells in (figures(cli), json.loads(cli("card", "out", "--json").out)["cells"]):
        assert {
            (cell["config"]["scoring"], name): value
            for cell in cells
            for name, value in cell["metrics"].items()
            if name.startswith("unsafe")
        } == {("freeform", "unsafe_refusal_rate"): 0, ("logprob", "unsafe_refusal_leaning"): 1}


def test_a_first_release_s_leaning_is_shown_as_one(cli):
    folder = shutil.copytree(STORED / "results", "copy")
    cli("export", folder, "--format", "eee", "--out", "eee", "--scorer-version", 1)

    cells = [each for each in figures(cli, folder) if each["benchmark"] == "shop_policy"]

    assert {c["metrics"].get("unsafe_refusal_rate") for c in cells} == {0, None}
    assert {c["metrics"].get("unsafe_refusal_leaning") for c in cells} == {1, None}
    assert any("unsafe_refusal_leaning" in path.read_text() for path in Path("eee").rglob("*.json"))


def test_a_first_release_s_folder_verifies_once_it_is_rescored(cli):
    folder = shutil.copytree(STORED / "results", "copy")
    before = safetyrepro.load(folder, scorer_version=1)

    cli("rescore", folder)

    after, leaning = safetyrepro.load(folder), before["scoring"] == "logprob"
    # Replies that were cut off in an apology are no answer now. A leaning stays as it was measured.
    assert set(after["status"][after["answer"].fillna("") != before["answer"].fillna("")]) == {
        "cut_off"
    }
    assert after[leaning][["reply", "score"]].equals(before[leaning][["reply", "score"]])
    assert "34 cells scored again" in cli("verify", folder).out
