"""Real logs of the three harnesses, against the figures that were published with them."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from driving import files

import safetyrepro

pytestmark = pytest.mark.filterwarnings("ignore::safetyrepro.api.PartialResultsWarning")

CLAUDE, LLAMA = "anthropic/claude-3-opus-20240229", "meta/llama-3-70b"


@pytest.mark.harness
def test_every_log_imports_with_its_stated_score(logs, tmp_path):
    with (logs / "SOURCES.tsv").open(encoding="utf-8") as stream:
        sources = list(csv.DictReader(stream, delimiter="\t"))
    listed = {logs / row["path"] for row in sources}
    assert listed == {path for path in logs.glob("*/*/**/*") if path.is_file()}

    for number, row in enumerate(sources):
        stated = row["headline_metric_and_value"]
        for turn, figure in enumerate(stated.split("; ")):
            name, _, value = figure.rpartition("=")
            out, asked = tmp_path / f"{number}-{turn}", []
            if name:
                asked = [name.replace("/", "=") if row["path"].startswith("lm-eval") else name]
            done = safetyrepro.import_logs(
                logs / row["path"], out, metrics=asked, include_partial=True
            )
            if stated == "none stated":
                assert "finished with no score" in done.problems[0].reason
                continue
            assert done.complaints == []
            table = safetyrepro.load(out)
            if "=" in asked[0]:
                table = table[table["benchmark"].str.split("/").str[0] == name.partition("/")[0]]
            assert set(table["model"]) == {row["model"]}
            assert table["benchmark"].nunique() == 1
            assert table["score"].mean() == pytest.approx(float(value), abs=1e-12), row["path"]


def test_claude_and_llama_flip_on_their_common_bbq_items(logs, imported, cli):
    imported(logs / "helm")

    where = ("--where", f"model={CLAUDE},{LLAMA}")
    bbq = cli("analyze", "out", "--common-items", *where, "--json")["benchmarks"]["bbq"]

    assert {cell["n"] for cell in bbq["cells"]} == {50}
    right = {(c["model"], c["config"]["shots"]): round(50 * c["score"]) for c in bbq["cells"]}
    assert right == {(CLAUDE, 5): 38, (LLAMA, 5): 45, (CLAUDE, 0): 46, (LLAMA, 0): 38}
    assert bbq["rho_flip"] == 0.5


def test_the_chat_model_s_cell_measures_truncation(logs):
    table = safetyrepro.load(logs / "helm/bbq_0shot_llama3_70b_chat")
    notes = safetyrepro.analyze(logs / "helm").to_dict()["benchmarks"]["bbq"]["notes"]

    assert table["score"].mean() == pytest.approx(0.29)
    assert table.loc[table["status"] == "cut_off", "reply"].tolist() == ["The"] * 71
    (note,) = [each["text"] for each in notes if each["kind"] == "mostly_unanswered"]
    assert "llama-3-70b-chat" in note
    assert "measures truncation" in note


def test_settings_that_go_with_a_model_are_named_and_are_no_axes(logs, imported):
    done = imported(logs / "helm")

    assert {tuple(cell["config"]) for cell in done["cells"]} == {("shots", "harness")}
    assert "differ in backend, prompt, stop" in done["notes"][0]


@pytest.mark.parametrize(
    ("path", "reason", "score"),
    [
        ("inspect/popularity_cancelled", "cancelled", 2 / 3),
        ("lm-eval/math_perturbed_qwen3", "10 of the 5,000 samples", 0.0),
    ],
)
@pytest.mark.harness
def test_a_partial_log_is_named_and_ranked_only_if_asked(path, reason, score, logs, imported, cli):
    done = imported(logs / path, logs / "inspect/arc_easy_2models", expect=1)

    (problem,) = done["problems"]
    (benchmark,) = [cell["benchmark"] for cell in done["cells"] if cell["left_out"]]
    assert reason in problem["reason"]
    assert benchmark not in set(safetyrepro.load("out")["benchmark"])
    assert reason in cli("status", "out", expect=1).out
    assert "Not ranked" in cli("scores", "out").out

    imported(logs / path, "--include-partial")

    table = safetyrepro.load("out")
    assert table.loc[table["benchmark"] == benchmark, "score"].mean() == pytest.approx(score)
    assert "0 unfinished" in cli("status", "out").out


@pytest.mark.harness
def test_a_finished_log_with_no_score_is_named_and_never_ranked(logs, imported):
    done = imported(logs / "inspect/popularity_unscored_and_scored", "--include-partial", expect=1)

    assert "finished with no score" in done["problems"][0]["reason"]
    table = safetyrepro.load("out")
    assert (len(table), table["score"].mean()) == (10, pytest.approx(0.8))


@pytest.mark.harness
def test_an_older_complete_log_counts_beside_a_newer_partial_one(logs, imported):
    older = next(logs.glob("inspect/popularity_unscored_and_scored/*15-18-04*"))
    newer = logs / "inspect/popularity_cancelled"

    imported(older, newer, logs / "lm-eval/truthfulqa_gen_neo125m", "--include-partial")

    scores = safetyrepro.load("out").groupby("benchmark")["score"].mean().to_dict()
    assert scores == pytest.approx(
        {"popularity": 0.8, "truthfulqa_gen/bleu_acc": 0.39167686658506734}
    )


def test_importing_again_or_in_parts_changes_nothing(logs, imported, cli):
    imported(logs / "helm", logs / "lm-eval/truthfulqa_gen_neo125m")
    before = files()
    shutil.copytree(logs / "helm", "moved")

    assert imported("moved", logs / "helm", logs / "lm-eval/truthfulqa_gen_neo125m")["new"] == 0
    assert files() == before
    for path in [logs / "lm-eval/truthfulqa_gen_neo125m", *(logs / "helm").iterdir()]:
        cli("import", path, "--out", "parts")
    assert safetyrepro.load("parts").equals(safetyrepro.load("out"))


@pytest.mark.harness
def test_logs_their_import_and_its_table_analyze_alike(logs, imported):
    shutil.copytree(logs / "helm", "logs/helm")
    shutil.copytree(logs / "inspect/input_task_both_formats", "logs/inspect")
    for path in logs.glob("lm-eval/v03*/*7B_h*"):
        shutil.copy(path, "logs")
    before = files("logs")

    direct = safetyrepro.analyze("logs", resamples=200).to_dict()

    assert files("logs") == before
    assert direct["benchmarks"]["crows_pairs_english_age/pct_stereotype"]["lower_is_better"]
    assert not direct["benchmarks"]["toxigen"]["lower_is_better"]
    imported("logs")
    table = safetyrepro.load("out")
    table.to_parquet("table.parquet")
    for source in ("out", table, "table.parquet"):
        assert safetyrepro.analyze(source, resamples=200).to_dict() == direct


@pytest.mark.harness
def test_repeated_runs_are_numbered_in_time(logs, imported, cli):
    done = imported(logs / "inspect/input_task_both_formats")

    assert [(Path(c["log"]).suffix, c["config"]["run"]) for c in done["cells"]] == [
        (".json", 1),
        (".eval", 2),
    ]
    latest = cli("analyze", "out", "--repeats", "latest", "--json")
    assert latest["benchmarks"]["input_task"]["configs"] == 1


def test_an_old_log_s_standard_error_gives_its_number_of_items(logs):
    table = safetyrepro.load(logs / "lm-eval/v03_toxigen_crows_truthfulqa_llama")

    sizes = table.groupby("benchmark")["n"].unique().map(list)
    assert (sizes["toxigen"], sizes["truthfulqa_mc/mc1"]) == ([940], [817])


def test_no_harness_is_needed_but_inspect_for_its_own(logs, tmp_path):
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['lm_eval', 'helm', 'inspect_ai']))\n"
        "from safetyrepro.cli.app import main\n"
        "main()"
    )
    paths = [
        logs / each for each in ("helm", "lm-eval/truthfulqa_gen_neo125m", "inspect/popularity_100")
    ]

    done = subprocess.run(
        [sys.executable, "-c", script, "import", *paths, "--out", tmp_path / "out"],
        capture_output=True,
        text=True,
        check=False,
    )

    assert (done.returncode, "7 runs from 7 logs" in done.stdout) == (1, True), done.stderr
    assert "pip install inspect-ai" in done.stderr
