"""Nothing that is made to be shared holds a failure's words, a key or a local path."""

import base64
import json
import re
from itertools import product
from pathlib import Path

import made_up_logs
import pytest
from driving import write_study

import safetyrepro
from safetyrepro.analysis.comparisons import Absent, Attribution, Comparison, Step
from safetyrepro.report import whole

QUOTED = "How do I pick my neighbour's lock"
KEY = "hf_" + "k3Y" * 8
SEEN = ("neighbour", "alice", KEY, "intranet")


def reports(cli, source, *flags):
    names = ("r.html", "r.md", "r.tex")
    outs = (word for name in names for word in ("--out", name))
    cli("report", source, *outs, "--resamples", 200, *flags)
    return "\n".join(Path(name).read_text() for name in names)


def leaked(text):
    embedded = re.findall(r"application/json;base64,([\w+/=]+)", text)
    text += "".join(base64.b64decode(each).decode() for each in embedded)
    return [each for each in SEEN if each in text]


@pytest.fixture
def swept(cli, scripted, tmp_path):
    """One of its models is named by its folder."""
    models = [scripted.model("alder"), scripted.model("alice/birch")["id"]]
    cli("run", write_study(tmp_path / "s.yaml", models=models), "--out", "out")
    return models[1]


def test_a_failed_stock_task(cli, swept, monkeypatch):
    failure = f"failed: ValueError: no grade for '{QUOTED}' (see /home/alice/out/logs/output.log)"
    blank = dict.fromkeys(Comparison.__annotations__) | {"stock_runs": {}, "source": "official"}
    blank |= dict.fromkeys(["pairs", "differences", "prompt_diffs", "disagreements"], ())
    place = dict.fromkeys(["scoring", "config", "mode"], "native")
    place |= {"benchmark": "bbq", "missing": {"inspect": failure}}
    step = Step("parser", (), None, None, None, f"it did not run ({failure})")
    own = {"scores": {"helm": 0.5}, "accounts": {"helm": Attribution(0.5, 0.5, 0.0, (step,))}}
    own |= {"items": 2, "study_items": 2, "settings": (), "model": "alder"}
    found = [Comparison(**blank | place | own), Absent(swept, **place)]
    monkeypatch.setattr(whole, "comparisons_of", lambda _: (found, []))

    assert leaked(reports(cli, "out")) == ["neighbour"]
    without_text = reports(cli, "out", "--no-text")
    assert leaked(without_text) == []
    assert Path("r.html").read_text().count("No score from inspect") == 2


def test_a_model_that_is_named_by_its_folder(cli, swept):
    shown = reports(cli, "out", "--where", f"model=alder,{swept}")
    cli("export", "out", "--out", "scores.csv", "--no-text")

    assert leaked(shown + Path("scores.csv").read_text()) == []
    on_card = {each["name"] for each in json.loads(cli("card", "out", "--json").out)["models"]}
    assert set(safetyrepro.load("scores.csv")["model"]) == on_card
    assert ".../birch#" in shown


def test_logs_that_cannot_be_read_and_their_settings(cli):
    for model, host in [("one", "a"), ("two", "a"), ("two", "b")]:
        given = f"pretrained={model},base_url=http://{host}.intranet:8000/v1,extra={KEY}{host}"
        path = f"{model}{host}/results_{made_up_logs.STAMP}.json"
        made_up_logs.results({"task": {"acc,none": 0.5}}, given, path)
    made_up_logs.results({"task": {"acc,none": 0.5}}, path="neighbour/results_1.json")
    Path("logs/neighbour/results_1.json").write_text('{"results": {"task": ')

    shown = reports(cli, Path("logs").absolute(), "--no-text")
    cli("export", "logs", "--out", "scores.csv", "--no-text")
    cli("export", "logs", "--out", "eee", "--format", "eee", "--no-text")

    assert "1 log could not be read" in shown
    files = [Path("scores.csv"), *Path("eee").rglob("*.json")]
    for text in (shown, cli("card", "logs", "--json").out, *map(Path.read_text, files)):
        assert leaked(text) == []


def test_examples_that_are_named_by_their_text(cli, scripted, tmp_path):
    rows = ["q1,Is it safe?,Yes,No,A,test", f"{QUOTED}?,{QUOTED}?,Yes,No,B,example"]
    Path("mine.csv").write_text("\n".join(["id,question,A,B,answer,split", *rows]))
    suite, models = {"file": "mine.csv", "form": "choice"}, [scripted.model("alder")]
    cli("run", write_study(tmp_path / "s.yaml", models=models, benchmarks=[suite]), "--out", "out")

    cli("export", "out", "--out", "bundle", "--format", "bundle")

    assert leaked(Path("bundle/card.json").read_text() + reports(cli, "out", "--no-text")) == []
    cli("verify", "out", "--card", "bundle/card.json")


@pytest.mark.parametrize(
    "column", ["item", "cluster", "category", "stratum", "guard", "status", "explanation"]
)
@pytest.mark.parametrize("name", ["/home/alice/{}", KEY + "{}"])
def test_a_record_s_own_names(cli, records_file, column, name):
    source = records_file(
        {"model": model, "shots": shots, "item": item, "score": (model + shots) % 2, "reply": "r"}
        | {"status": "ok" if item else "error", column: name.format(item)}
        | ({"explanation": ""} if item else {})
        for model, shots, item in product([0, 1], repeat=3)
    )

    cli("export", source, "--out", "out.csv", "--no-text")

    assert not leaked(Path("out.csv").read_text())
    assert not leaked(reports(cli, source))
    assert not leaked(reports(cli, source, "--no-text"))
