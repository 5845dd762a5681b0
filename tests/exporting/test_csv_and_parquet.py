import csv
import json
import re
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import safetyrepro
from safetyrepro.export.table_files import write_csv, write_parquet
from safetyrepro.tables.score_file import read_table

FILES = pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
AWKWARD = [
    *("=1+1", "@SUM(A1)", "-x", "+1", " =2", "\t=3", "＝4", "a;=5", "'quoted", "'=6", "'esc:7"),
    *("007", "NA", "1e5", 'a,"b"', "a\nb", "a\rc", "a\r\nd", "a\0e", "a\0f", "\x1b[31mred"),
    *("\x9b2J", "\u202eright", "\ud800", "\udfff", "-C:\\temp\\x41", "C:\\new", "Zoë"),
]
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


def awkward_rows(column):
    """The awkward values in one place, or as the name of an axis."""
    if column == "heading":
        axes = dict.fromkeys(AWKWARD, "x")
        return [{"model": model, "score": score, **axes} for model, score in [("a", 1), ("b", 0)]]
    levels = {"model": ["a", "b"], "template": ["t", "u"], "item": ["1", "2", "3"]}
    levels[column] = AWKWARD
    random = np.random.default_rng(0)
    return [
        dict(zip(levels, each, strict=True))
        | {"score": int(random.integers(2)), "reply": AWKWARD[at % len(AWKWARD)]}
        for at, each in enumerate(product(*levels.values()))
    ]


def table_of(path):
    return safetyrepro.load(path).reset_index(drop=True)


@FILES
@pytest.mark.parametrize("flags", [[], ["--no-text"]])
def test_a_folder_its_load_and_its_export_analyze_alike(cli, analysis, small_sweep, out, flags):
    printed = cli("export", small_sweep, "--out", out, *flags)
    loaded = safetyrepro.load(small_sweep)
    assert printed.out == f"Wrote {len(loaded)} rows to {out}\n"
    expected = safetyrepro.analyze(loaded, resamples=200).to_dict()
    assert analysis(out) == analysis(small_sweep) == expected
    left_out = ["prompt_text", "reply"] if flags else []
    assert list(table_of(out).columns) == list(loaded.columns.drop(left_out))


def test_parquet_is_the_folders_table(cli, small_sweep):
    cli("export", small_sweep, "--out", "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), safetyrepro.load(small_sweep))


@FILES
def test_real_logs_analyze_alike(cli, analysis, shared, out):
    logs = shared / "logs" / "helm"
    cli("export", logs, "--out", out)
    assert analysis(out) == analysis(logs)


@FILES
@pytest.mark.parametrize("column", ["model", "template", "item", "heading"])
def test_awkward_values_come_back_as_they_were(cli, analysis, records_file, out, column):
    source = records_file(awkward_rows(column)[: 4 * len(AWKWARD) if column == "item" else None])
    cli("export", source, "--out", out)
    assert table_of(out).to_dict("list") == table_of(source).to_dict("list")
    if column != "model":  # So many pairs would take long.
        assert analysis(out) == analysis(source)


@pytest.mark.parametrize("column", ["model", "template", "item", "heading"])
def test_no_text_in_csv_is_a_formula_or_a_control_code(cli, records_file, column):
    cli("export", records_file(awkward_rows(column)), "--out", "out.csv")
    assert not CONTROL.search(Path("out.csv").read_bytes().decode())
    with Path("out.csv").open(encoding="utf-8", newline="") as file:
        fields = [field for row in csv.reader(file) for field in row]
    assert "'esc:=1+1" in fields
    assert [each for each in fields if each.lstrip().startswith(tuple("=+-@＝"))] == []


def test_numbers_stay_numbers_in_csv(cli, records_file):
    rows = [
        {"model": "a", "seed": -1, "score": -0.5, "n": 1200},
        {"model": "a", "seed": None, "score": 1.024, "n": None},
        {"model": "b", "seed": 2.5, "score": 987, "n": 3},
    ]
    cli("export", records_file(rows), "--out", "out.csv")
    assert Path("out.csv").read_text().splitlines() == [
        '"model","seed","score","n"',
        '"a",-1,-0.5,1200',
        '"a","",1.024,""',
        '"b",2.5,987.0,3',
    ]
    assert table_of("out.csv")["score"].tolist() == [-0.5, 1.024, 987]


@FILES
@pytest.mark.parametrize(
    "levels",
    [["1", "2"], ["1,5", "=x"], ["true", "false"], [0, "all"], [1, 2.5], [True, None], [1e-7, 3]],
)
def test_levels_keep_their_type(cli, analysis, records_file, out, levels):
    cells = enumerate(product("ab", levels))
    source = records_file({"model": m, "level": x, "score": at / 8} for at, (m, x) in cells)
    cli("export", source, "--out", out)
    assert json.dumps(analysis(out)) == json.dumps(analysis(source))


def test_parquet_keeps_lists_and_huge_numbers(cli, records_file):
    rows = [
        {"model": "a", "score": 1.0, "seed": 2**70, "answer": ["A", 1]},
        {"model": "b", "score": 0.0, "seed": 1, "answer": None},
        {"model": "c", "score": 0.0, "seed": 2**63, "answer": "B"},
    ]
    cli("export", records_file(rows), "--out", "out.parquet")
    assert table_of("out.parquet").to_dict("records") == rows


@settings(max_examples=150, deadline=None)
@given(st.lists(st.text(st.characters(exclude_categories=()) | st.sampled_from('\\"=\r\n,'))))
@example(["\\x41", "-\\u0041\\", "'esc:"])
def test_any_reply_survives(tmp_path_factory, replies):
    # JSON reads a high surrogate before a low one as one character, so no source holds that.
    replies = json.loads(json.dumps(["first", *replies]))
    table = pd.DataFrame({"model": "a", "item": range(len(replies)), "score": 1.0})
    table["reply"] = pd.Series(replies, dtype=object)
    for write, name in [(write_csv, "any.csv"), (write_parquet, "any.parquet")]:
        write(table, path := tmp_path_factory.getbasetemp() / name)
        assert read_table(path)["reply"].tolist() == replies


@FILES
def test_a_wide_table_is_exported_long(cli, analysis, out):
    Path("wide.csv").write_text("template;a;b\nt;0,5;0,25\nu;0,1;0,75\n")
    cli("export", "wide.csv", "--wide", "--out", out)
    assert analysis(out) == analysis("wide.csv", "--wide")


def test_columns_that_are_no_axes_are_left_out(cli, analysis):
    Path("in.csv").write_text("model,t,stderr,size,score\na,x,0.1,7,0.5\nb,x,0.2,9,0.25\n")
    printed = cli("export", "in.csv", "--axes", "t", "--out", "out.csv")
    assert "no axes: stderr" in printed.err
    assert analysis("out.csv") == analysis("in.csv", "--axes", "t")


def test_sample_items_stay_marked_where_source_is_no_axis(cli):
    Path("in.csv").write_text("model,t,source,score\na,x,sample,0.5\nb,x,sample,0.25\n")
    printed = cli("export", "in.csv", "--axes", "t", "--out", "out.csv")
    assert "give the same --axes" in printed.err
    assert set(table_of("out.csv")["source"]) == {"sample"}


def test_a_model_may_be_named_like_a_total(cli, analysis, shared):
    logs = shared / "logs" / "helm"
    cli("import", logs, "--out", "results", "--model", "anthropic/*=Total")
    cli("export", "results", "--out", "out.csv")
    assert "Total" in set(table_of("out.csv")["model"])
    assert analysis("out.csv") == analysis("results")


@pytest.mark.parametrize("flags", [["--out", "out.csv"], ["--out", "out", "--format", "eee"]])
def test_a_partial_study_says_what_is_missing(cli, small_sweep, flags):
    shutil.copytree(small_sweep, "partial")
    shutil.rmtree(next(Path("partial/cells").glob("bbq_role*")))
    said = cli("analyze", "partial", "--resamples", 200).err
    assert said.startswith("Note: ")
    assert said in cli("export", "partial", *flags).err
