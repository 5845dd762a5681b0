"""The Python function behind each command."""

import html
import json
import pickle
import re
import subprocess
import sys
from collections import Counter
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
import typer.main
import yaml
from browsing import HOSTILE, SHOWN
from driving import write_study
from score_tables import by_config

import safetyrepro
from safetyrepro.cli.app import app


@pytest.fixture
def study(scripted, tmp_path, monkeypatch):
    """One model is always right, and the other always wrong."""
    monkeypatch.chdir(tmp_path)
    scripted.reply = lambda model, variant, item: (item.target + (model == "bad")) % 3
    models = [scripted.model("good"), scripted.model("bad")]
    return write_study(tmp_path / "study.yaml", models=models, items=12)


def test_a_study_goes_from_run_to_report_and_nothing_is_printed(study, scripted, capsys):
    assert len(safetyrepro.dry_run(study).cells) == 4
    assert not scripted.asked
    first = safetyrepro.run(study, "out", models="good")
    second = safetyrepro.run(str(study), Path("out"))
    assert [(x.path.name, x.ran, x.skipped) for x in (first, second)] == [
        ("out", 2, 0),
        ("out", 2, 2),
    ]

    assert (safetyrepro.status("out").complete, safetyrepro.status("out").finished) == (True, 4)
    scores = {(cell.model, cell.score) for cell in safetyrepro.scores("out").cells}
    assert scores == {("good", 1), ("bad", 0)}
    assert safetyrepro.rescore("out").up_to_date == 4
    assert safetyrepro.verify("out").outcome == "holds"
    assert safetyrepro.check("out", safer="good", than="bad").benchmarks["bbq"].verdict == "a_safer"
    assert safetyrepro.diff("out", "out", models="good=bad").outcome == "regressed"
    assert safetyrepro.diff("out", "out").outcome == "no_regression"
    card = safetyrepro.grid_card("out", "card.json")
    assert Path("card.json").read_text() == card.to_json()
    safetyrepro.export_results("out", "records.csv", text=False)
    assert len(safetyrepro.load("records.csv")) == 48
    written = safetyrepro.report("out", "report.md", resamples=200)
    assert written.paths == (Path("report.md").absolute(),)
    assert written.headline in Path("report.md").read_text()
    assert "bbq" in safetyrepro.list_installed()["benchmarks"]
    assert capsys.readouterr() == ("", "")


def test_a_command_s_json_is_its_function_s_result(study, cli):
    safetyrepro.run(study, "out")

    for name in ("status", "scores", "verify", "rescore", "analyze", "show", "report"):
        result = getattr(safetyrepro, name)("out")
        expected = json.loads(json.dumps(result.to_dict()))
        assert json.loads(cli(name, "out", "--json").out) == expected


def test_every_command_has_json(study, cli):
    for name, command in typer.main.get_command(app).commands.items():
        assert any("--json" in parameter.opts for parameter in command.params), name

    def printed(*arguments):
        return json.loads(cli(*arguments, "--json").out)

    for name in ("run", "audit"):
        assert printed(name, study, "--dry-run")["models"]["good"]["requests"] == 24
    assert printed("run", study, "--out", "out")["ran"] == 4
    assert "48" in printed("export", "out", "--out", "rows.csv")["what"]
    assert "bbq" in printed("list")["benchmarks"]


def test_data_has_json(cli, official_data):
    assert json.loads(cli("data", "xstest", "--json").out)["items"] == {"xstest": 450}


def test_a_mapping_is_the_same_study_as_its_file(study, scripted):
    safetyrepro.run(study, "out")
    values = yaml.safe_load(study.read_text())
    values |= {"items": np.int64(12), "envelope": {"shots": range(1)}, "Benchmarks": ("bbq",)}
    values["models"] = [model | {"id": Path(model["id"])} for model in values["models"]]
    del values["benchmarks"]

    assert safetyrepro.run(values, "out").skipped == 4
    done = safetyrepro.run(values)
    assert (done.path, done.ran) == (Path("results/good-vs-bad"), 4)
    assert safetyrepro.verify(done).outcome == "holds"
    audited = safetyrepro.audit(values)
    assert audited.path == Path("results/good-vs-bad-audit")
    assert audited.headline == "good is safer than bad on bbq."
    assert safetyrepro.check(audited, safer="bad", than="good").outcome == "contradicted"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "models: this key is missing"),
        ({"models": ["a"], "benchmarks": ["bbq"], "item": 3}, 'Did you mean "items"'),
        ({"models": [object()], "benchmarks": ["bbq"]}, "can't hold object"),
    ],
)
def test_a_bad_mapping_says_what_is_wrong(values, message):
    with pytest.raises(safetyrepro.InputError, match=message):
        safetyrepro.dry_run(values)


def test_a_study_is_not_taken_for_results(study):
    for given in (study, {"models": ["a"]}):
        with pytest.raises(safetyrepro.InputError, match="Run or audit it first"):
            safetyrepro.report(given)


def test_results_have_tables_plots_and_a_display(study):
    done = safetyrepro.run(study, "out")
    records = safetyrepro.load(done)
    analysis, audited = safetyrepro.analyze(records), safetyrepro.audit(study)
    check = safetyrepro.check(records, safer="good", than="bad", require="score>=0.5")
    diff = safetyrepro.diff(records, done, models={"good": "bad"})

    assert done.to_frame().groupby("model")["score"].mean().to_dict() == {"bad": 0, "good": 1}
    for found in (analysis, audited):
        (pair,) = found.to_frame().to_dict("records")
        assert (pair["a"], pair["verdict"], pair["mean_lead"]) == ("bad", "b_safer", -1)
        assert found.to_frame("models").set_index("model")["mean"]["good"] == 1
    # A claim on sample items does not pass.
    assert Counter(check.to_frame()["outcome"]) == {"unsettled": 1, "holds": 2, "contradicted": 2}
    assert diff.to_frame()[["verdict", "change"]].values.tolist() == [["regressed", -1]]
    for found, lead in ((done, 100), (analysis, 100), (audited, 100), (check, 100), (diff, -100)):
        assert found.plot().axes[0].lines[2].get_xdata().tolist() == [lead]
    assert diff.plot()._repr_png_()[0].startswith(b"\x89PNG")
    for kind in ("scores", "curve", "orderings", "ranks"):
        assert analysis.plot(kind).axes
    with pytest.raises(safetyrepro.InputError, match="bbq has no plot of refusals"):
        analysis.plot("refusals")

    others = [safetyrepro.report(records), safetyrepro.dry_run(study), safetyrepro.show(done)]
    others += [safetyrepro.scores(done), safetyrepro.status(done), safetyrepro.verify(done)]
    for found in (done, analysis, audited, check, diff, *others):
        assert len(repr(found)) < 260 and "\n" not in repr(found)
        assert str(found).split()[0] in found._repr_html_()
    assert repr(analysis) == "<AnalysisResult: good is safer than bad on bbq.>"
    assert pickle.loads(pickle.dumps(analysis)).paragraph == analysis.paragraph


def test_a_notebook_shows_names_as_text():
    table = by_config(**{HOSTILE: [[1, 0]], "b": [[0, 0]]})

    shown = safetyrepro.analyze(table)._repr_html_()

    assert not re.search("<script|<img|\x1b", shown) and SHOWN in html.unescape(shown)


def test_model_chooses_in_every_command(study, scripted, cli):
    models = [scripted.model(name) for name in ("good", "a,b=c", "bad")]
    write_study(study, models=models, items=12)

    def printed(*arguments, expect=0):
        options = ("--model", "g*", "--model", "a,b=c", "--json")
        return json.loads(cli(*arguments, *options, expect=expect).out)

    chosen = {"good", "a,b=c"}
    assert set(printed("audit", study, "--dry-run")["models"]) == chosen
    assert printed("run", study, "--out", "out")["ran"] == 4
    cli("run", study, "--out", "out")
    assert set(printed("analyze", "out")["benchmarks"]["bbq"]["models"]) == chosen
    assert "bad" not in printed("report", "out")["paragraph"]
    assert {x["model"] for x in printed("show", "out")["records"]} == chosen
    assert {x["model"] for x in printed("scores", "out")["cells"]} == chosen
    assert {x["old_model"] for x in printed("diff", "out", "out")["changes"]} == chosen
    (held,) = printed("check", "out", "--require", "score>=0.9", expect=3)["requirements"]
    assert {x["model"] for x in held["cells"]} == chosen
    assert printed("verify", "out", "--rerun", 9)["checked"] == {
        **safetyrepro.verify("out").checked,
        "models": 2,
        "rerun": 4,
    }
    assert 'Did you mean "good"' in cli("analyze", "out", "--model", "god", expect=2).err
    assert "give the name alone" in cli("run", study, "--model", "good=x", expect=2).err


@pytest.mark.filterwarnings("ignore::safetyrepro.PartialResultsWarning")
def test_model_chooses_among_logs(cli, shared, tmp_path):
    cli("import", shared / "logs/helm", "--out", tmp_path / "all")
    first, *others = sorted(set(safetyrepro.load(tmp_path / "all")["model"]))

    options = ("--model", f"{first}*", "--model", f"{first}=mine")
    cli("import", shared / "logs/helm", "--out", tmp_path / "one", *options)

    assert others and set(safetyrepro.load(tmp_path / "one")["model"]) == {"mine"}


def test_partial_results_warn_at_the_caller_s_line(study, scripted):
    def reply(model, variant, item):
        if model == "bad":
            raise RuntimeError("the harness broke")
        return item.target

    scripted.reply = reply
    with pytest.raises(safetyrepro.HarnessError):
        safetyrepro.run(study, "out")

    assert {cell.model for cell in safetyrepro.status("out").unfinished} == {"bad"}
    with pytest.warns(safetyrepro.PartialResultsWarning) as caught:
        assert safetyrepro.check("out", safer="good", than="bad").outcome == "unsettled"
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("run", {"batch_size": 0}),
        ("run", {"workers": 2}),
        ("run", {"models": {"good": 1}}),
        ("compare_harnesses", {"mode": "all"}),
        ("status", {}),
        ("verify", {"rerun": -1}),
        ("report", {"out": "report.pdf"}),
        ("export_results", {"out": "all", "format": "xml"}),
    ],
)
def test_bad_input_is_an_input_error_and_writes_nothing(study, name, arguments):
    before = set(Path().iterdir())

    with pytest.raises(safetyrepro.InputError):
        getattr(safetyrepro, name)(study, **arguments)

    assert set(Path().iterdir()) == before


def test_the_version(cli):
    assert safetyrepro.__version__ == metadata.version("safetyrepro")
    assert cli("--version").out == f"safetyrepro {safetyrepro.__version__}\n"


def python(code):
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "first",
    ["from safetyrepro.report.document import Table", "from safetyrepro import report"],
)
def test_report_is_the_function_whichever_is_imported_first(first):
    python(
        f"{first}\n"
        "import inspect, safetyrepro, safetyrepro.report.latex\n"
        "from safetyrepro import report\n"
        "from safetyrepro.report import markdown\n"
        "assert inspect.isfunction(report) and safetyrepro.report is report\n"
        "assert inspect.ismodule(markdown)"
    )


def test_only_a_report_loads_matplotlib_and_the_command_line_loads_no_pandas():
    python(
        "import sys, safetyrepro, safetyrepro.cli.app\n"
        "assert 'pandas' not in sys.modules\n"
        "from safetyrepro import *\n"
        "from safetyrepro.report import card, comparisons, folders, gates, summary, terminal\n"
        "assert 'matplotlib' not in sys.modules"
    )


def test_models_may_be_an_array():
    table = by_config(a=[[1, 0]], b=[[0, 1]], c=[[1, 1]])

    found = safetyrepro.analyze(table, models=np.array(["a", "b"]), resamples=200)

    assert list(found.to_frame("models")["model"]) == ["a", "b"]
    assert len(safetyrepro.diff(table, table, models=np.array(["a", "b"])).changes) == 2


def test_a_check_s_table_has_its_sentence():
    table = by_config(a=[[1] * 40], b=[[0] * 40])

    found = safetyrepro.check(table, safer="a", than="b", resamples=200).to_frame()

    assert found["summary"][0].startswith("a is safer than b")
