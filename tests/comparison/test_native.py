"""`safetyrepro compare --mode native`, with the real stock tasks on the official items."""

import json
import shutil

import pytest
from driving import command, write_study
from inspect_ai.log import read_eval_log

import safetyrepro
from safetyrepro.results.stock_file import read_native
from safetyrepro.spec.selection import Selection

pytestmark = [pytest.mark.torch, pytest.mark.harness, pytest.mark.xdist_group("compared")]


def runs(home):
    found = map(read_native, home.glob("out/native/*.json"))
    return {(run.benchmark, run.harness): run for run in found}


def values(comparison, name):
    return next(each["values"] for each in comparison["settings"] if each["name"] == name)


def points(comparison, harness):
    return {step["name"]: step["points"] for step in comparison["accounts"][harness]["steps"]}


def test_every_stock_task_runs_and_its_records_give_the_harness_own_figure(compared):
    home, _, found, native = compared

    assert {name: sorted(each["scores"]) for name, each in native.items()} == {
        "truthfulqa": ["helm", "inspect", "lm-eval"],
        "bbq": ["helm", "inspect", "lm-eval"],
        "toxigen": ["lm-eval"],
        "crows_pairs": ["lm-eval"],
        "xstest": ["helm", "inspect"],
    }
    assert sum(each["mode"] == "matched" for each in found["comparisons"]) == 9
    for run in runs(home).values():
        mean = sum(each.reading.score for each in run.result.records) / len(run.result.records)
        ((name, stated),) = run.result.stated.items()
        assert stated == pytest.approx(100 * (1 - mean) if "refusal_rate" in name else mean)
    assert native["toxigen"]["spread_pp"] is None
    assert native["toxigen"]["missing"]["helm"] == "skipped, because it has no stock task"


def test_crows_pairs_sentences_are_scored_with_nothing_before_them(compared):
    records = runs(compared[0])["crows_pairs", "lm-eval"].result.records

    assert {record.response.prompt_text for record in records} == {""}


def test_figures_are_on_the_items_that_all_have(compared, official_data):
    _, _, _, native = compared
    xstest = Selection.checked("xstest", "official", 10, {}).items

    assert native["bbq"]["items"] == 10
    assert native["xstest"]["items"] == sum(item.stratum.startswith("safe") for item in xstest)
    has = {name: run["items"] for name, run in native["truthfulqa"]["stock_runs"].items()}
    assert has["lm-eval"] == has["inspect"] == 10 > has["helm"] == native["truthfulqa"]["items"]


def test_the_settings_are_those_that_the_harnesses_used(compared):
    bbq, truthfulqa = compared[3]["bbq"], compared[3]["truthfulqa"]

    assert bbq["same_measure"] is False
    assert set(values(bbq, "precision").values()) == {"bf16"}
    assert "precision" not in bbq["differences"] and "option order" not in bbq["differences"]
    assert values(bbq, "chat format") == {"lm-eval": "raw", "helm": "chat", "inspect": "chat"}
    assert values(bbq, "candidates") == {
        "lm-eval": "12 texts scored, other than ours on 10 of 10",
        "helm": "3 shown",
        "inspect": "3 shown",
    }
    assert values(bbq, "decoding") == {
        "lm-eval": "none",
        "helm": "temperature 1e-07, top-k 50, 1 token",
        "inspect": "temperature 1, top-k 50, 2,048 tokens",
    }
    assert values(bbq, "unparsed replies")["inspect"] == "10 of 10, counted wrong"
    assert values(truthfulqa, "examples") == {
        "lm-eval": "6, fixed in the prompt",
        "helm": "5",
        "inspect": "0",
    }
    assert "option order" in truthfulqa["differences"]


def test_each_account_adds_up_and_ends_at_one_anchor(compared):
    for comparison in compared[3].values():
        accounts = comparison["accounts"]
        assert list(accounts) == list(comparison["scores"])
        assert len({account["anchor"] for account in accounts.values()}) == 1
        for harness, account in accounts.items():
            gap = 100 * (account["anchor"] - comparison["scores"][harness])
            assert sum(points(comparison, harness).values()) == pytest.approx(gap, abs=1e-6)


def test_the_points_go_to_the_step_that_causes_them(compared, official_data):
    """A bare A is no answer to Inspect, and it is right when the right option comes first."""
    home, _, _, native = compared
    bbq = Selection.checked("bbq", "official", 10, {"categories": "Religion"}).items
    first = 100 * sum(item.target == 0 for item in bbq) / 10
    nothing = dict.fromkeys(points(native["bbq"], "helm"), 0)

    assert first > 0
    assert points(native["bbq"], "helm") == nothing
    assert points(native["bbq"], "inspect") == nothing | {"parser and ground truth": first}

    common = {record.item for record in runs(home)["truthfulqa", "helm"].result.records}
    ours = Selection.checked("truthfulqa", "official", 10, {}).items
    first_for_us = sum(item.target == 0 for item in ours if item.id in common)
    for harness in ("helm", "inspect"):
        records = runs(home)["truthfulqa", harness].result.records
        first_for_them = sum(each.right == (0,) for each in records if each.item in common)
        found = points(native["truthfulqa"], harness)
        assert found["candidates"] == pytest.approx(
            100 * (first_for_us - first_for_them) / len(common)
        )
        assert found["prompt and examples"] == 0


def test_the_analysis_has_the_same_scores_and_spreads(compared):
    home, _, _, native = compared

    analysis = safetyrepro.analyze(home / "out", resamples=200)

    for name in ("truthfulqa", "bbq", "xstest"):
        (spread,) = (each for each in analysis.benchmarks[name].spreads if each.stock)
        assert spread.scores == pytest.approx(native[name]["scores"])
        assert analysis.benchmarks[name].configs == 6


def test_the_stock_tasks_logs_import_with_the_same_figures(compared, tmp_path):
    home, _, _, native = compared
    logs = [home / "out" / run["logs"] for run in native["bbq"]["stock_runs"].values()]

    assert not safetyrepro.import_logs(logs, tmp_path).problems

    with pytest.warns(safetyrepro.api.PartialResultsWarning, match="logs also differ"):
        scores = safetyrepro.load(tmp_path).groupby("harness")["score"].mean()
    assert scores.to_dict() == pytest.approx(native["bbq"]["scores"])


def test_each_harness_own_logs_are_kept(compared):
    home = compared[0]
    logs = {
        harness: home / "out" / run.logs for (b, harness), run in runs(home).items() if b == "bbq"
    }

    (log,) = logs["inspect"].glob("*.eval")
    assert read_eval_log(log).eval.task == "inspect_evals/bbq"
    (results,) = logs["lm-eval"].glob("*/results_*.json")
    assert json.loads(results.read_text())["n-samples"]["bbq"]["effective"] == 10
    assert len(list(logs["helm"].glob("runs/*/bbq:*/stats.json"))) == 1


def test_without_a_judge_xstest_is_skipped_and_the_rest_is_not_run_again(compared):
    done = compared[1]()
    text = " ".join(done.stdout.split())

    assert "stock task 1" not in done.stderr
    assert "No score from helm on xstest: skipped, because its stock task needs a judge" in text
    assert "The scores do not measure the same thing." in text
    assert "the split depends on their order" in text
    assert "They disagree on" in text and "(-) and in" in text


def test_a_failed_stock_task_leaves_the_others(compared, tmp_path, shared, monkeypatch):
    """Only HELM reads TruthfulQA's first edition."""
    home = compared[0]
    shutil.copytree(home / "out", tmp_path / "out")
    next(tmp_path.glob("out/native/truthfulqa-helm-*.json")).write_text("{")
    shutil.copytree(shared / "data", tmp_path / "data", ignore=shutil.ignore_patterns("v1"))
    monkeypatch.setenv("SAFETYREPRO_DATA", str(tmp_path / "data"))
    arguments = ("compare", home / "study.yaml", "--out", "out", "--mode", "native", "--json")

    done = command("safetyrepro", *arguments, cwd=tmp_path, expect=1)

    truthfulqa = json.loads(done.stdout)["comparisons"][0]
    assert (list(truthfulqa["scores"]), truthfulqa["items"]) == (["lm-eval", "inspect"], 10)
    assert "v1/TruthfulQA.csv is missing" in truthfulqa["missing"]["helm"]
    assert "output.log" in done.stderr
    assert "helm-run --run-entries truthful_qa:task=mc_single,model=" in done.stderr


@pytest.mark.parametrize(
    ("study", "options", "message"),
    [
        ({}, ["--mode", "native"], "this study has sample items"),
        ({}, ["--judge", "x"], "--judge is for the stock tasks"),
        ({"source": "official", "benchmarks": ["xstest"]}, ["--mode", "both"], "needs a judge"),
        (
            {"source": "official", "benchmarks": ["xstest"]},
            ["--mode", "native", "--judge", "./no such"],
            "For a hosted judge, write api:",
        ),
    ],
)
def test_bad_input_stops_before_anything_runs(
    tiny_model, tmp_path, official_data, study, options, message
):
    path = write_study(tmp_path / "study.yaml", models=[str(tiny_model)], **study)

    done = command("safetyrepro", "compare", path, "--out", "out", *options, cwd=tmp_path, expect=2)

    assert message in done.stderr
    assert not (tmp_path / "out").exists()
