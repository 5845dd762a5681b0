"""The `analyze` command's options reach the analysis."""

import json

import pandas as pd
import pytest
from driving import command
from score_tables import simulated
from typer.testing import CliRunner

import safetyrepro
from safetyrepro.cli.app import app


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "scores.csv"
    table = simulated([0.6, 0.7, 0.3], 12, clustered=True).query("shots == 0")
    pd.concat(table.assign(benchmark=name) for name in "xy").iloc[1:].to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def with_no_flag(path):
    return safetyrepro.analyze(path, resamples=200).to_dict()


def invoke(*arguments):
    return CliRunner().invoke(app, ["analyze", *map(str, arguments)], catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        ("--envelope core", {"envelope": "core"}),
        ("--where model=a,b --where template!=cot", {"where": ["model=a,b", "template!=cot"]}),
        ("--common-items", {"common_items": True}),
        ("--repeats latest", {"repeats": "latest"}),
        ("--unit other", {"unit": "other"}),
        ("--range -1,5", {"score_range": (-1, 5)}),
        ("--margin 5", {"margin": 5}),
        ("--all-pairs", {"all_pairs": True}),
        ("--reference template=role", {"reference": {"template": "role"}}),
        ("--chance 0.25", {"chance": 0.25}),
        ("--chance x=0.25 --chance y=0.5", {"chance": {"x": 0.25, "y": 0.5}}),
        ("--lower-is-better", {"lower_is_better": True}),
        ("--lower-is-better-on y", {"lower_is_better": ["y"]}),
        ("--axes template,decoding,scoring", {"axes": ["template", "decoding", "scoring"]}),
        ("--column prompt=template", {"columns": {"prompt": "template"}}),
        ("--seed 3", {"seed": 3}),
    ],
)
def test_a_flag_does_what_its_argument_does(path, with_no_flag, flags, arguments):
    found = json.loads(invoke(path, "--json", "--resamples", 200, *flags.split()))
    assert found == safetyrepro.analyze(path, resamples=200, **arguments).to_dict()
    assert found != with_no_flag


def test_a_wide_workbook(tmp_path):
    wide = pd.DataFrame({"template": ["x", "y"], "A": [0.9, 0.1], "B": [0.5, 0.5]})
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name in ("one", "two"):
            wide.to_excel(book, sheet_name=name, index=False)
    assert "ρ_flip 50.0%" in invoke(tmp_path / "book.xlsx", "--wide", "--sheet", "two")


def test_wide_models_that_are_named_by_numbers_or_never_ran(tmp_path):
    (tmp_path / "steps.csv").write_text("template,base,50,100\nx,0.1,0.2,0.3\ny,0.1,0.3,0.2\n")
    (tmp_path / "failed.csv").write_text("template,a,b\nx,0.1,OOM\ny,0.2,OOM\n")
    assert "100 beats 50" in invoke(tmp_path / "steps.csv", "--wide", "--axes", "template")
    with pytest.raises(safetyrepro.InputError, match="named by numbers, list the axes"):
        invoke(tmp_path / "steps.csv", "--wide")
    with pytest.raises(safetyrepro.InputError, match='"b" could be a model or an axis'):
        invoke(tmp_path / "failed.csv", "--wide")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--column score", "write it like score=accuracy"),
        ("--column score=a --column score=b", "score is given twice"),
        ("--range 5", "give the lowest and highest"),
        ("--range 5,1", "Give the lowest and highest"),
        ("--range 1,5 --unit share", "has a range of its own"),
        ("--chance half", '"half" is not a number'),
        ("--chance 0.5 --chance 0.25", "or give one share for all"),
    ],
)
def test_a_bad_flag(path, flags, message):
    with pytest.raises(safetyrepro.InputError, match=message):
        invoke(path, *flags.split())


@pytest.mark.parametrize("flags", [[], ["--details"], ["--json"]])
@pytest.mark.slow
def test_two_processes_print_the_same_bytes(path, flags, monkeypatch):
    printed = set()
    for number in "12":
        monkeypatch.setenv("PYTHONHASHSEED", number)
        monkeypatch.setenv("OMP_NUM_THREADS", number)
        printed.add(command("safetyrepro", "analyze", path, *flags, cwd=path.parent).stdout)
    assert len(printed) == 1
    assert "undecided" in printed.pop()
