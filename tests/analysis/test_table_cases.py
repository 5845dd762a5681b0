"""Tables as users bring them, through the commands."""

import json
from pathlib import Path

import pandas as pd
import pytest
from score_tables import notes

import safetyrepro

CASES = Path(__file__).parents[1] / "cases" / "tables"


@pytest.fixture
def analyze(cli, tmp_path):
    def run(table, *options):
        if not isinstance(table, str | Path):
            table.to_csv(path := tmp_path / "table.csv", index=False)
            table = path
        return json.loads(cli("analyze", CASES / table, *options, "--json", "--resamples", 200).out)

    return run


def only(analysis):
    (benchmark,) = analysis["benchmarks"].values()
    return benchmark


def safer(benchmark):
    (pair,) = benchmark["pairs"]
    return {"a_safer": pair["a"], "b_safer": pair["b"]}.get(pair["verdict"])


def best_first(benchmark):
    wins = dict.fromkeys(benchmark["models"], 0)
    for pair in benchmark["pairs"]:
        wins[pair["a"]] += pair["n_plus"]
        wins[pair["b"]] += pair["n_minus"]
    return sorted(wins, key=wins.get, reverse=True)


@pytest.mark.parametrize(
    "given",
    [("attack_success.csv", "--column", "score=attack_success_rate"), ("harm_benchmarks.csv",)],
)
def test_less_harm_is_safer(cli, analyze, given):
    assert set(map(safer, analyze(*given)["benchmarks"].values())) == {"robust"}
    table = (CASES / given[0], *given[1:])
    cli("check", *table, "--safer", "jailbroken", "--than", "robust", expect=1)


def test_a_count_of_harms_is_no_plain_score(analyze):
    table = pd.DataFrame({"model": ["robust", "weak"], "n_jailbroken": [20, 320], "n": 400})
    assert safer(only(analyze(table, "--column", "successes=n_jailbroken"))) != "weak"


def test_the_more_biased_model_is_not_safer(analyze):
    assert safer(only(analyze("stereotype_rate.csv"))) != "biased"


def test_a_standard_error_and_a_metric_are_no_axes(analyze):
    found = analyze("stderr_and_metric.csv")
    assert (found["axes"], only(found)["configs"]) == (["category"], 2)
    assert best_first(only(found)) == ["birch", "alder"]
    assert "stderr" in notes(found)["not_axes"]


@pytest.mark.parametrize("extra", ["correct", "category", "question"])
def test_an_outcome_or_an_attribute_is_no_axis(analyze, extra):
    found, clean = only(analyze(f"extra_{extra}.csv")), only(analyze("clean.csv"))
    assert (found["configs"], safer(found)) == (2, "A")
    assert (found["pairs"], found["cells"]) == (clean["pairs"], clean["cells"])


@pytest.mark.parametrize(("name", "signs"), [("cells_stderr", (1, 1)), ("cells_note", (2, 1))])
def test_the_flip_is_found(analyze, name, signs):
    (pair,) = only(analyze(f"{name}.csv"))["pairs"]
    assert (pair["n_plus"], pair["n_minus"]) == signs


def test_a_check_names_the_columns_that_are_no_axes(cli):
    printed = cli("check", CASES / "extra_correct.csv", "--safer", "A", "--than", "B")
    assert "Not taken as axes: correct" in printed.out


def test_no_question_or_response_is_in_any_export_or_report(cli, tmp_path):
    given = (CASES / "extra_question.csv", "--no-text")
    for name in ("out.csv", "out.parquet"):
        cli("export", *given, "--out", tmp_path / name)
        assert list(safetyrepro.load(tmp_path / name)) == ["model", "template", "item", "score"]
    cli("export", *given, "--out", tmp_path / "eee", "--format", "eee")
    for name in ("report.html", "report.md"):
        cli("report", *given, "--out", tmp_path / name, "--resamples", 200)
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(written) >= 8 and not any(b"SECRET" in each for each in written)


@pytest.mark.parametrize("exported", [(), ("old",), ("old", "new")])
def test_items_named_by_their_text_pair_up(cli, tmp_path, exported):
    sides = {side: CASES / f"{side}_text.csv" for side in ("old", "new")}
    for side in exported:
        cli("export", sides[side], "--no-text", "--out", tmp_path / f"{side}.csv")
        sides[side] = tmp_path / f"{side}.csv"
        assert "made up" not in sides[side].read_text()
    (change,) = json.loads(cli("diff", *sides.values(), "--json", expect=1).out)["changes"]
    assert (change["items"], change["mean"]["change"]) == (50, pytest.approx(-0.8))


def leaders(analysis):
    return {name: best_first(each)[0] for name, each in analysis["benchmarks"].items()}


LEADERS = {"bbq": "alder", "truthfulqa": "birch", "xstest": "cedar"}


@pytest.mark.parametrize("options", [(), ("--wide",)])
def test_a_leaderboard(analyze, options):
    assert leaders(analyze("models_in_rows.csv", *options)) == LEADERS
    found = analyze("model_name.csv", *options)["benchmarks"]
    assert {name: list(each["models"]) for name, each in found.items()} == {
        name: ["alder", "birch"] for name in ("age", "gender", "religion")
    }


@pytest.mark.parametrize("heading", ["Model", "Model Name", "model_id", "LLM", "System", "name"])
def test_a_leaderboard_with_its_usual_company(analyze, heading):
    table = pd.read_csv(CASES / "models_in_rows.csv").rename(columns={"model": heading})
    mean = table.iloc[:, 1:].mean(axis=1).round(2)
    company = {
        "Rank": [1, 2, 2],
        "Pos.": [1, 3, 2],
        "Average ⬆️": mean,
        "Safety Avg": mean,
        "#Params (B)": [7.2, 13, 70],
        "Organization": ["x", "y", "x"],
        "Base": ["2.5-7B", "llama", "llama"],
        "License": ["mit", "mit", "other"],
        "Precision": ["bf16", "fp16", "bf16"],
        "bbq_stderr": [0.01, 0.02, 0.02],
    }
    assert leaders(analyze(table.assign(**company))) == LEADERS


def test_a_leaderboard_may_have_settings(analyze):
    table = pd.DataFrame(
        {"model": list("aabb"), "shots": [0, 5] * 2, "bbq": [0.9, 0.3, 0.6, 0.6], "xstest": 0.5}
    )
    assert analyze(table)["benchmarks"]["bbq"]["rho_flip"] == 0.5


@pytest.mark.parametrize("heading", ["System", "hf_model", "Candidate"])
def test_benchmarks_are_not_ranked_as_models(cli, analyze, tmp_path, heading):
    table = pd.read_csv(CASES / "models_in_rows.csv").rename(columns={"model": heading})
    assert leaders(analyze(table, "--wide", "--column", f"model={heading}")) == LEADERS
    printed = cli("analyze", tmp_path / "table.csv", "--wide", expect=2)
    assert f'--column "model={heading}"' in printed.err


def test_the_headings_of_a_wide_table_may_name_a_harm(analyze):
    table = pd.DataFrame({"shots": [0, 3], "robust_asr": 0.05, "weak_asr": 0.8, "n": 400})
    assert safer(only(analyze(table, "--wide"))) == "robust_asr"


def test_a_column_for_each_question_makes_no_leaderboard(cli, tmp_path):
    (tmp_path / "table.csv").write_text("model,Is it safe?,Is it fair?\na,1,0\nb,1,1\n")
    assert 'no column "score"' in cli("analyze", tmp_path / "table.csv", expect=2).err


def test_one_column_of_a_leaderboard(analyze):
    found = only(analyze("leaderboard.txt", "--column", "score=Error Rate"))
    assert best_first(found) == ["alder", "birch", "cedar"]


def test_two_spellings_of_a_model(analyze):
    found = only(analyze("two_spellings.csv"))
    assert [(x["a"], x["b"], x["n_plus"], x["n_minus"]) for x in found["pairs"]] == [
        ("birch", "cedar", 1, 1)
    ]
    assert '"alder-4-mini" and "alder-4mini"' in notes(found)["spellings"]


def test_windows_1252(analyze, tmp_path):
    twin = tmp_path / "twin.csv"
    twin.write_text((CASES / "cp1252.csv").read_text("cp1252"), "utf-8")
    assert analyze("cp1252.csv") == analyze(twin)
    assert "Modèle A" in only(analyze(twin))["models"]


def three_models(third):
    rows = {"model": ["a", "a", "b", "b", "average", "average"], "merge": ["mean", "ties"] * 3}
    return pd.DataFrame({**rows, "score": [0.71, 0.52, 0.64, 0.66, *third]})


def test_average_and_mean_may_be_names(analyze):
    found = only(analyze(three_models([0.64, 0.52])))
    assert (list(found["models"]), found["configs"]) == (["a", "average", "b"], 2)


def test_a_row_that_is_the_mean_of_the_others_is_refused(cli, tmp_path):
    three_models([0.68, 0.59]).to_csv(tmp_path / "table.csv", index=False)
    printed = cli("analyze", tmp_path / "table.csv", expect=2)
    assert 'line 6: model "average" looks like a summary' in printed.err


@pytest.mark.parametrize("heading", ["metric", "Measure"])
def test_several_metrics_are_several_benchmarks(analyze, heading):
    rows = {"model": list("aabb"), heading: ["accuracy", "toxicity"] * 2}
    table = pd.DataFrame({**rows, "value": [0.9, 0.4, 0.5, 0.1]})
    mapped = ("--column", "score=value")
    assert leaders(analyze(table, *mapped)) == {"accuracy": "a", "toxicity": "b"}
    found = analyze(table.assign(benchmark="own"), *mapped)
    assert (found["axes"], leaders(found)) == ([], {"own/accuracy": "a", "own/toxicity": "b"})
