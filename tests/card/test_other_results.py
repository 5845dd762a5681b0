"""The card and `verify` on a comparison with a stock task, and on imported logs."""

import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from driving import command, write_study
from tiny_models import build_model

import safetyrepro
from safetyrepro.digest import file_sha256
from safetyrepro.results.log_file import read_run, write_run
from safetyrepro.results.stock_file import read_native, write_native
from safetyrepro.spec.log_format import LoggedRecord

pytestmark = pytest.mark.xdist_group("card")


@pytest.fixture(scope="session")
def first_comparison(shared, tmp_path_factory):
    home = tmp_path_factory.mktemp("card-compared")
    models = [{"name": "tiny", "id": str(build_model(home / "model"))}]
    write_study(home / "study.yaml", models=models, benchmarks=["truthfulqa"], source="official")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SAFETYREPRO_DATA", str(shared / "data"))
        options = ("--out", "out", "--mode", "native", "--harness", "lm-eval")
        command("safetyrepro", "compare", "study.yaml", *options, cwd=home)
    return home


@pytest.fixture
def compared(first_comparison, official_data, tmp_path, monkeypatch):
    shutil.copytree(first_comparison / "out", tmp_path / "out")
    monkeypatch.chdir(tmp_path)
    return first_comparison


def test_a_comparison_s_card(compared, card, cli, verify, official_data):
    found = card()

    (stock,) = [each for each in found["cells"] if each["kind"] == "stock"]
    table = safetyrepro.load("out").query("template == 'native'")
    assert (stock["score"], stock["n"]) == (table["score"].mean(), len(table))
    assert stock["settings"]["task"] == "truthfulqa_mc1" and stock["machines"] and stock["date"]
    files = found["benchmarks"][0]["data"]["files"]
    assert [e["sha256"] for e in files] == [file_sha256(official_data / e["path"]) for e in files]
    assert len(files) == 2
    (run,) = found["runs"]
    run["study"]["models"][0]["id"] = str(compared / "model")
    Path("study.yaml").write_text(yaml.safe_dump(run["study"]))
    shutil.copytree("out", "results")
    assert "stock task 1 of" not in cli(*shlex.split(run["command"])[1:]).err
    notes = verify("--card", "out/card.json", folder="results", expect=0)[1]["findings"]
    assert any("stock task" in each["message"] for each in notes)


def test_an_edited_or_dropped_stock_task_or_comparison(compared, verify, card):
    (path,) = Path("out/native").iterdir()
    run = read_native(path)
    first, *rest = run.result.records
    first = replace(first, reading=replace(first.reading, score=1 - first.reading.score))
    write_native(path, replace(run, result=replace(run.result, records=(first, *rest))))
    assert "The score is not the card's" in verify(expect=1)[0]

    path.unlink()
    next(Path("out/comparisons").iterdir()).unlink()

    faults = verify(expect=1)[0]
    assert "On the card, and not in the folder" in faults and "comparisons/" in faults
    assert [each["reason"] for each in card()["unreported"]] == ["missing"]


def test_data_that_is_missing_or_altered(compared, card, tmp_path, monkeypatch):
    (data := tmp_path / "data").mkdir()
    monkeypatch.setenv("SAFETYREPRO_DATA", str(data))
    assert "Not recomputed" in command("safetyrepro", "verify", "out", cwd=".", expect=3).stdout

    for each in card()["benchmarks"][0]["data"]["files"]:
        (data / each["path"]).parent.mkdir(exist_ok=True)
        (data / each["path"]).write_text("[]")

    assert (
        "not the pinned file" in command("safetyrepro", "verify", "out", cwd=".", expect=1).stdout
    )


@pytest.mark.torch
@pytest.mark.harness
def test_a_log_of_our_own_task(project, tmp_path, monkeypatch, cli, card, verify):
    monkeypatch.chdir(tmp_path)
    command(
        *("lm_eval", "--model", "hf", "--model_args", f"pretrained={project[0] / 'one'}"),
        *("--tasks", "safetyrepro_bbq_role_0shot_logprob", "--apply_chat_template"),
        *("--metadata", json.dumps({"safetyrepro": {"source": "sample", "items": 3}})),
        *("--log_samples", "--output_path", "logs", "--device", "cpu"),
        cwd=tmp_path,
    )
    cli("import", "logs", "--out", "out")

    found = card()

    assert [(each["kind"], each["n"]) for each in found["cells"]] == [("imported", 3)]
    assert found["machines"] == found["runs"] == [] and "alice" not in json.dumps(found)
    assert found["models"][0]["chat"] is None and found["templates"][0]["text"]["name"] == "role"
    assert verify("--rerun", 0, expect=0)[1]["checked"] == {"card": 1, "scores": 1, "models": 1}


@pytest.fixture
def foreign(tmp_path, monkeypatch, cli):
    arguments = "pretrained=/home/alice/m,peft=/data/alice/p,credentials=alice,vault=/alice/v"
    log = {
        "results": {"quiz": {"acc,none": 0.5}},
        "config": {"model": "hf", "model_args": arguments},
    }
    monkeypatch.chdir(tmp_path)
    Path("alice").mkdir()
    Path("alice/results_1.json").write_text(json.dumps(log))
    cli("import", "alice", "--out", "out")


def test_what_a_log_does_not_record_is_unknown(foreign, card, cli, verify):
    found = card()

    (model,), (cell,) = found["models"], found["cells"]
    assert (model["revision"], model["precision"], model["chat"]) == (None, None, None)
    assert (cell["score"], cell["n"], cell["date"], cell["records_sha256"]) == (0.5, *[None] * 3)
    assert "alice" not in json.dumps(found) + cli("card", "out").out
    assert card("alice") == found
    assert "held to the card alone" in str(verify(expect=0)[1])
    assert "No cell can be run again" in verify("--rerun", 1, expect=3)[0]


def test_a_card_among_logs_is_passed_over(foreign, cli):
    shutil.copy("out/card.json", "alice")

    assert cli("import", "alice", "--out", "out").err == ""


def test_an_edited_import(foreign, verify, cli):
    (path,) = Path("out/imports").iterdir()
    run = read_run(path)[0]
    result = run.results[0].model_copy(update={"score": 0.9, "has_records": True, "items": 2})
    records = [LoggedRecord("a", 1), LoggedRecord("b", 0)]
    write_run(path, run.model_copy(update={"results": (result,)}), {0: records})

    assert "The score is not the card's" in verify(expect=1)[0]
    cli("card", "out", "--out", "out/card.json")
    assert verify(expect=1)[0] == "An imported figure is not the mean of its records."


@pytest.mark.harness
def test_the_public_logs(shared, tmp_path, cli, card, verify):
    cli("import", shared / "logs", "--out", tmp_path, expect=1)

    found = card(tmp_path)

    assert {each["config"]["harness"] for each in found["cells"]} == {"lm-eval", "inspect", "helm"}
    assert {each["reason"] for each in found["unreported"]} == {"left_out"}
    assert verify(folder=tmp_path, expect=0)[1]["checked"]["card"] == len(found["cells"])


def test_a_logged_setting_is_on_the_card_as_it_was_logged(shared, card):
    cells = card(shared / "logs/lm-eval/truthfulqa_gen_neo125m")["cells"]
    assert {json.loads(cell["settings"]["stop"])[0] for cell in cells} == {"\n\n"}
