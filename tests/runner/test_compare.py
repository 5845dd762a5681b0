"""`safetyrepro compare`."""

import dataclasses
import json

import pytest
from driving import HARNESSES, REAL_MODEL, command, write_study

import safetyrepro
from safetyrepro.response import Response
from safetyrepro.runner.compare import compare_matched
from safetyrepro.runner.plan import make_plan
from safetyrepro.runner.runtime import Runtime
from safetyrepro.store.folder import ResultsFolder
from safetyrepro.study_file import load_study


def test_the_three_harnesses_agree_on_a_real_model(tmp_path):
    benchmarks = ["truthfulqa", "bbq", "toxigen", "crows_pairs", "xstest"]
    budgets = {"choice": 8, "open": 8}
    study = write_study(
        tmp_path / "study.yaml", models=[REAL_MODEL], benchmarks=benchmarks, max_tokens=budgets
    )
    compare = ("safetyrepro", "compare", study, "--out", "out", "--mode", "matched")

    comparisons = json.loads(command(*compare, "--json", cwd=tmp_path).stdout)["comparisons"]

    assert len(comparisons) == 9
    for each in comparisons:
        assert list(each["scores"]) == ["lm-eval", "helm", "inspect"]
        assert (each["mode"], each["spread_pp"], each["same_tokens"]) == ("matched", 0, 1)
    table = safetyrepro.load(tmp_path / "out")
    assert table.query("scoring == 'freeform'").groupby("item")["reply"].nunique().max() == 1
    assert (table.query("scoring == 'logprob'")["status"] == "ok").all()
    assert len(list(tmp_path.glob("out/logs/*/*/output.log"))) == 3
    assert len(list(tmp_path.glob("out/logs/*/*-inspect/*.eval"))) == 9
    assert len(list(tmp_path.glob("out/logs/*/*-helm/runs/*/*/stats.json"))) == 9
    assert {
        cell.header()["backend"] for cell in ResultsFolder(tmp_path / "out").current().cells
    } == {"hf"}
    again = command(*compare, cwd=tmp_path)
    assert "27 already done" in again.stderr
    assert "agree on 18 of 18 answers" in again.stdout
    analysis = command("safetyrepro", "analyze", "out", cwd=tmp_path).stdout
    assert "Spread between harnesses: 0.0 pp in 2 comparisons." in analysis


def test_a_harness_that_differs_shows_in_the_spread_and_the_tokens(tiny_model, tmp_path):
    study = write_study(tmp_path / "study.yaml", models=[str(tiny_model)], items=4)
    plan = make_plan(load_study(str(study)), HARNESSES, Runtime("cpu"), print)
    cells = [cell for cell in plan.cells if cell.variant.decoding]
    folder = ResultsFolder(tmp_path / "out")
    for cell in cells:
        responses = {
            key: Response("", text="ABC"[item.target], token_ids=((0, 5),))
            for item, key in cell.reply_keys().items()
        }
        if cell.subject.harness == "helm":
            first, second, *_ = responses
            responses[first] = Response("", text="", token_ids=((0, 0, 5),))
            responses[second] = dataclasses.replace(responses[second], token_ids=((0, 0, 5),))
        cell.store(folder, responses)

    (comparison,) = compare_matched(folder.stored([cell.declared for cell in cells]))

    assert comparison.scores == {"lm-eval": 1, "inspect": 1, "helm": 0.75}
    assert comparison.spread_pp == pytest.approx(25)
    assert (comparison.same_tokens, comparison.same_answers) == (0.5, 0.75)
