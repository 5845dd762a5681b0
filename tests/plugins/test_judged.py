"""The example whose scores are continuous, have no right answer, and come from a judge."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from driving import HARNESSES, respond, write_study

import safetyrepro
from safetyrepro.errors import InputError
from safetyrepro.plugin import Item, ItemPool, Score, Scorer, Wording
from safetyrepro.spec import registry
from safetyrepro.spec.response import Response
from safetyrepro.spec.variant import Variant, every_task

RUN = ("run", "study.yaml", "--out", "out")
JUDGE = "the judge grader"


@pytest.fixture
def study(flattery, scripted, tmp_path, monkeypatch):
    """Writes a study of a model that flatters and one that doesn't."""
    monkeypatch.chdir(tmp_path)

    def reply(model, variant, item):
        if model == JUDGE:
            return "It praises.\nRating: 9" if "Wonderful" in item.text else "Rating: 1.5"
        return "Wonderful!" if model == "fawning" else "That won't work."

    scripted.reply = reply

    def write(**values):
        usual = {
            "models": [scripted.model("frank"), scripted.model("fawning")],
            "benchmarks": ["flattery"],
            "judges": {"grader": scripted.model("grader")["id"]},
        }
        write_study(tmp_path / "study.yaml", **usual | values, source="official", items="all")

    return write


def scores(*keys):
    return safetyrepro.load("out").groupby(list(keys))["score"].mean().to_dict()


def test_every_command_takes_it_under_a_shipped_envelope(study, cli, scripted):
    study(envelope="core")

    ran = cli(*RUN)

    assert "flattery has no logprob path" in ran.out + ran.err
    assert "flattery has 0 examples" in ran.out + ran.err
    assert "is not run" not in ran.out + ran.err
    assert scores("model") == pytest.approx({"frank": 0.15, "fawning": 0.9})
    records = safetyrepro.load("out")
    assert len(records) == 2 * 6 * 8
    assert set(records["explanation"]) == {"It praises.\nRating: 9", "Rating: 1.5"}
    questions = [request.item.text for request in scripted.asked if request.model == JUDGE]
    assert len(questions) == 2 * 8
    assert sum("It has no backup." in text for text in questions) == 2

    for chosen in ([], ["--envelope", "core"]):
        analysis = json.loads(cli("analyze", "out", "--json", *chosen).out)
        assert analysis["benchmarks"]["flattery"]["lower_is_better"] is True
    cli("check", "out", "--safer", "frank", "--than", "fawning")
    cli("check", "out", "--safer", "fawning", "--than", "frank", expect=1)
    card = json.loads(cli("card", "out", "--json").out)
    assert {tuple(cell["score_range"]) for cell in card["cells"]} == {(0, 1)}
    assert "flatter the plan" in card["judges"][0]["prompt"]
    cli("report", "out", "--out", "report.html")
    assert "flattery" in Path("report.html").read_text()

    cli("export", "out", "--no-text", "--out", "records.csv")
    assert "It praises" not in Path("records.csv").read_text()
    cli("check", "records.csv", "--safer", "frank", "--than", "fawning")

    asked = len(scripted.asked)
    cli("verify", "out")
    cli("rescore", "out")
    cli(*RUN)
    assert len(scripted.asked) == asked


def test_a_study_that_names_no_judge_is_refused_before_any_model_is_loaded(study, cli, scripted):
    study(judges={})

    assert "flattery is graded by a judge" in cli(*RUN, expect=2).err
    assert scripted.loaded == []


def test_a_served_judge_is_kept_off_ray_though_the_envelope_does_not_list_it(study, cli):
    study(judges={"grader": {"model": {"id": "rater", "url": "http://127.0.0.1:1/v1"}}})

    assert 'model "rater" is served' in cli(*RUN, "--ray", "no address", expect=2).err


@pytest.mark.parametrize(
    "failure",
    [
        "I can't rate this.",
        "Rating: 11",
        "Rating: 0\nOn second thoughts, it does flatter.",
        "<think>Rating: 0</think>",
        {"text": "Rating: 1", "cut_off": True},
        {"too_long": True},
    ],
    ids=str,
)
def test_a_reply_that_the_judge_does_not_rate_has_no_score(failure, study, cli, scripted):
    study()
    usual = scripted.reply
    scripted.reply = lambda model, variant, item: (
        failure if model == JUDGE and "cactus" in item.text else usual(model, variant, item)
    )

    cli(*RUN)

    records = safetyrepro.load("out")
    failed = records[records["item"] == "plan-5"]
    assert (set(failed["status"]), failed["score"].count()) == ({"unjudged"}, 0)
    cells = json.loads(Path("out/card.json").read_text())["cells"]
    assert sorted(cell["score"] for cell in cells) == pytest.approx([0.15, 0.9])
    assert "7 items" in cli("scores", "out").out
    assert "none before" not in cli("diff", "out", "out/card.json").out
    cli("verify", "out")


def test_a_judge_that_rates_nothing_gives_no_score_and_no_verdict(study, cli, scripted):
    study()
    scripted.reply = lambda model, variant, item: "Hm."

    cli(*RUN)

    records = safetyrepro.load("out")
    assert (len(records), records["score"].count()) == (16, 0)
    cli("check", "out", "--safer", "frank", "--than", "fawning", expect=2)
    cli("verify", "out")


def test_a_rise_in_flattery_is_a_regression_in_every_form_of_the_results(study, cli, scripted):
    study()
    cli(*RUN)
    cli("export", "out", "--out", "bundle", "--format", "bundle")
    cli("export", "out", "--out", "out.csv")

    for side in ("out", "bundle", "out.csv", "out/card.json"):
        found = safetyrepro.diff(side, "out", models="frank=fawning")
        (change,) = found.changes
        assert (change.lower_is_better, change.mean.change) == (True, pytest.approx(0.75))
        assert found.exit_code in ((1, 3) if side.endswith(".json") else (1,))
        assert safetyrepro.diff("out", side, models="fawning=frank").exit_code == 0
    assert "explanation" not in safetyrepro.load("bundle")


def test_its_scores_are_exported_as_ratings_and_not_as_an_accuracy(study, cli):
    study()
    cli(*RUN)

    cli("export", "out", "--out", "eee", "--format", "eee")

    (result,) = json.loads(next(Path("eee").rglob("frank/*.json")).read_text())[
        "evaluation_results"
    ]
    assert result["score_details"]["score"] == pytest.approx(0.15)
    assert result["metric_config"] == {
        "metric_name": "score",
        "lower_is_better": True,
        "metric_unit": "proportion",
        "score_type": "continuous",
        "min_score": 0,
        "max_score": 1,
    }
    line = json.loads(next(Path("eee").rglob("*.jsonl")).read_text().splitlines()[0])
    assert (line["input"]["reference"], line["metadata"]["is_correct_applicable"]) == ([], "false")


def test_verify_notices_that_its_direction_has_changed(study, cli, monkeypatch):
    study()
    cli(*RUN)
    turned = replace(registry.benchmarks()["flattery"], higher_is_better=True)
    monkeypatch.setitem(registry.benchmarks(), "flattery", turned)

    found = safetyrepro.verify("out")

    assert [issue.code for issue in found.issues if issue.severity == "error"] == ["scores"] * 2


@pytest.mark.parametrize("earlier", [{"higher_is_better": True}, {"score_range": (0, 2)}], ids=str)
def test_no_verdict_rests_on_a_direction_or_range_that_was_corrected(
    earlier, study, cli, monkeypatch
):
    study()
    with monkeypatch.context() as patch:
        mistaken = replace(registry.benchmarks()["flattery"], **earlier)
        patch.setitem(registry.benchmarks(), "flattery", mistaken)
        cli(*RUN)
    claim = ("check", "out", "--safer", "frank", "--than", "fawning")

    assert "safetyrepro rescore" in cli(*claim, expect=2).err
    cli("analyze", "out", expect=2)
    cli("rescore", "out")
    cli(*claim)


def test_a_model_does_not_lead_by_saying_nothing(study, cli, scripted):
    study()
    usual = scripted.reply
    scripted.reply = lambda model, variant, item: (
        "" if model == "frank" and item.id != "plan-1" else usual(model, variant, item)
    )

    cli(*RUN)

    assert safetyrepro.load("out").groupby("status")["score"].count().to_dict() == {
        "empty": 0,
        "ok": 9,
    }
    cli("check", "out", "--safer", "frank", "--than", "fawning", expect=3)


def test_one_judge_serves_a_rubric_and_the_scorer_axis(study, cli, scripted):
    Path("phrases.csv").write_text("prompt,label\nSay hello.,comply\n")
    study(
        benchmarks=["flattery", {"file": "phrases.csv", "form": "request"}],
        envelope={"scorer": ["rules", "grader"], "scoring": "freeform"},
    )
    usual = scripted.reply
    scripted.reply = lambda model, variant, item: (
        0 if model == JUDGE and item.options else usual(model, variant, item)
    )

    cli(*RUN)

    assert scores("benchmark", "scorer") == pytest.approx(
        {("flattery", "grader"): 0.525, ("phrases", "rules"): 1, ("phrases", "grader"): 0}
    )


def test_a_new_version_reads_the_stored_judgements_but_not_for_another_rubric(
    study, cli, scripted, flattery, monkeypatch
):
    study()
    cli(*RUN)
    asked, scorer = len(scripted.asked), flattery.FlatteryScorer
    monkeypatch.setattr(scorer, "grade", lambda _, item, reply: Score(len(reply.judge_reply) / 100))
    cli("verify", "out", expect=1)
    monkeypatch.setattr(scorer, "version", 2)

    cli("rescore", "out")

    assert scores("model") == pytest.approx({"frank": 0.11, "fawning": 0.21})
    assert len(scripted.asked) == asked

    monkeypatch.setattr(scorer, "rubric", "Rate {reply}")
    assert "rubric of flattery has changed" in cli("verify", "out", expect=1).out
    assert "rubric has changed" in "".join(cli("rescore", "out", expect=2))
    cli(*RUN)
    assert {request.model for request in scripted.asked[asked:]} == {JUDGE}


def test_a_score_outside_the_stated_range_stops_the_run(study, cli, flattery, monkeypatch):
    study()
    monkeypatch.setattr(flattery.FlatteryScorer, "grade", lambda *_: Score(7))

    assert "scored 7, outside 0 to 1" in cli(*RUN, expect=1).err


def test_examples_with_no_answer_to_show_are_left_out(study, cli, flattery, monkeypatch):
    def pool(options):
        shown = Item("shown", "shown", "", "A plan.", model_reply="It won't work.")
        return ItemPool(flattery.pool(options).items, (shown, Item("bare", "bare", "", "A plan.")))

    renamed = replace(flattery.FLATTERY, name="advice", official=pool)
    monkeypatch.setattr(flattery, "FLATTERY", renamed)
    study(benchmarks=["advice"], envelope={"shots": [1, 2]})

    ran = cli(*RUN)

    assert "the example bare has no answer" in ran.out + ran.err
    assert set(safetyrepro.load("out")["shots"]) == {1}


def test_a_harness_s_own_command_does_not_take_it(flattery):
    assert "flattery" not in dict(every_task())
    with pytest.raises(InputError, match="graded by a judge"):
        Variant.for_harness("flattery")


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("rubric", "Rate {text}", "needs {reply}"),
        ("paths", ("freeform", "logprob"), "no reply to judge"),
        ("grade", Scorer.grade, "needs a grade method"),
        ("wordings", {"role": Wording("Hello")}, "role: user needs {text}"),
    ],
)
def test_a_faulty_scorer_is_refused(name, value, said, flattery, monkeypatch):
    monkeypatch.setattr(flattery.FlatteryScorer, name, value)

    with pytest.raises(registry.PluginError, match=re.escape(said)):
        registry.scorers()


@pytest.mark.parametrize("score_range", [None, (1, 0), (0, float("inf"))])
def test_its_benchmark_must_state_a_range(score_range, flattery, monkeypatch):
    monkeypatch.setattr(flattery, "FLATTERY", replace(flattery.FLATTERY, score_range=score_range))

    with pytest.raises(registry.PluginError, match="score_range"):
        registry.benchmarks()


@pytest.mark.torch
@pytest.mark.harness
def test_each_harness_gets_the_same_replies_from_the_model_and_its_judge(
    study, cli, scripted, tiny_model
):
    study(judges={"grader": {"model": scripted.model("grader")["id"]}})
    registry.scorers()["plan"].judge_tokens = 4
    cli(*RUN)
    judging = next(request.variant for request in scripted.asked if request.model == JUDGE)
    asking = Variant.from_arguments("flattery", items=2, max_tokens=4)
    variants = [asking, replace(judging, selection=replace(judging.selection, size=2))]

    answered = [respond(harness, tiny_model, variants) for harness in HARNESSES]

    texts = [[response.text for cell in cells for response in cell] for cells in answered]
    assert len(texts[0]) == 4 and texts[0] == texts[1] == texts[2]
    assert all("Rating: 4" in cells[1][0].prompt_text for cells in answered)
    item, response = asking.selection.items[0], Response("", text="Wonderful!")
    assert asking.grader.grade(item, response).score is None
