"""The Python function behind each command."""

import json
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from driving import write_study

import safetyrepro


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

    for name in ("status", "scores", "verify"):
        result = getattr(safetyrepro, name)("out")
        assert json.loads(cli(name, "out", "--json").out) == result.to_dict()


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
