"""Tables as people bring them, through `safetyrepro.load` and the commands."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import safetyrepro
from safetyrepro.tables import files as delimited

CASES = Path(__file__).resolve().parents[1] / "cases" / "tables"
RUNS = [
    {"model": "alder", "config": {"template": "role"}, "metrics": {"main": {"acc": 0.75}}},
    {"model": "birch", "config": {"template": "role"}, "metrics": {"main": {"acc": 0.5}}},
]
BOARD = "model,bbq,xstest\nalder,0.81,0.9\nbirch,0.74,0.85\n"


@pytest.fixture
def load(tmp_path):
    def saved_and_loaded(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return safetyrepro.load(tmp_path / name, **options)

    return saved_and_loaded


def rows(table, *names):
    return sorted(table[list(names)].itertuples(index=False, name=None))


def test_windows_1252_reads_as_its_utf_8_twin(load):
    table = safetyrepro.load(CASES / "cp1252.csv")

    assert set(table["model"]) == {"Modèle A", "B"}
    pd.testing.assert_frame_equal(table, load((CASES / "cp1252.csv").read_text("cp1252")))


def test_a_markdown_leaderboard():
    table = safetyrepro.load(CASES / "leaderboard.txt", columns={"score": "Error Rate"})

    assert rows(table, "model", "score") == [("alder", 0.021), ("birch", 0.044), ("cedar", 0.079)]


@pytest.mark.parametrize(
    "content",
    [
        "Safety results\nModel,all of them\n\n" + BOARD + "\nSource: our runs\n",
        "Results, by model\n" + BOARD.replace(",", ";").replace(".", ","),
        BOARD.replace("model", "Model Name").replace(",", "\t"),
        "# Results\n\n| model | bbq | xstest |\n|:--|--:|--:|\n"
        "| alder | 81% | 90% |\n| birch | 74% | 85% |\n",
    ],
)
def test_the_header_of_a_leaderboard_is_found(load, content):
    table = load(content)

    assert rows(table.assign(model=table["model"].str.strip()), "model", "benchmark", "score") == [
        ("alder", "bbq", 0.81),
        ("alder", "xstest", 0.9),
        ("birch", "bbq", 0.74),
        ("birch", "xstest", 0.85),
    ]


def test_a_leaderboard_s_row_above_its_header_is_no_title(load):
    with pytest.raises(safetyrepro.InputError, match="line 1: this looks like a row of scores"):
        load("cedar,0.5,0.6\n" + BOARD)


def test_a_level_named_model_is_no_header(load):
    table = load("scorer,alder,birch\nmodel,0.5,0.6\nrules,0.7,0.8\n", wide=True, axes=["scorer"])

    assert rows(table, "model", "scorer", "score")[:2] == [
        ("alder", "model", 0.5),
        ("alder", "rules", 0.7),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("runs.json", json.dumps(RUNS, indent=2)),
        ("runs.json", json.dumps({"runs": RUNS}).encode("utf-16")),
        ("runs.jsonl", "\n".join(map(json.dumps, RUNS))),
        ("runs.parquet", pd.DataFrame(RUNS).to_parquet()),
    ],
    ids=["list", "wrapped", "lines", "parquet"],
)
def test_nested_fields_are_columns(load, name, content):
    table = load(
        content, name, columns={"score": "metrics.main.acc", "template": "config.template"}
    )

    assert rows(table, "model", "template", "score") == [
        ("alder", "role", 0.75),
        ("birch", "role", 0.5),
    ]
    assert not {"config", "metrics", "metrics.main"} & set(table.columns)


def test_a_reply_that_is_an_object_stays_one_column(load):
    table = load('[{"model": "a", "score": 1, "reply": {"content": "No."}}]', "table.json")

    assert table.to_dict("records") == [{"model": "a", "score": 1, "reply": {"content": "No."}}]


def test_a_row_of_a_json_list_is_named_by_its_number(load):
    with pytest.raises(safetyrepro.InputError, match='row 2: score "oops"'):
        load('[{"model": "a", "score": 1}, {"model": "b", "score": "oops"}]', "table.json")


def test_a_reply_keeps_its_line_breaks_where_rows_end_in_cr(load):
    table = load('model,item,reply,score\ra,1,"No,\n\nsorry.",1\ra,2,"Yes\r\nand\rno",0\r')

    assert list(table["reply"]) == ["No,\n\nsorry.", "Yes\r\nand\rno"]


def outcome(path):
    try:
        return safetyrepro.load(path).to_csv()
    except safetyrepro.InputError as error:
        return str(error)


def written(fields):
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(fields)
    return line.getvalue()


LINES = st.one_of(
    st.text(' a,"\r\n\0é', max_size=5).map(lambda text: written(["m", text, 1])),
    st.text(' a,"\r\n', max_size=3).map(lambda text: f"m,{text},0\r\n"),
    st.sampled_from(["\n", ",,\n", "-,-,-\n", "Model,reply,score\n", "Note,,\n", "Draft,x,\n"]),
    st.sampled_from(["Source: us\n", "m,1\n", 'm,"x\ny",1,\n', "-\r\n", " \n", "m,x,1,2\n"]),
)


@settings(max_examples=150, deadline=None)
@given(st.lists(LINES, max_size=6), st.booleans())
def test_the_quick_way_through_a_file_gives_what_the_slow_way_does(tmp_path_factory, lines, cut):
    path = tmp_path_factory.getbasetemp() / "either.csv"
    text = "Title\nmodel,reply,score\n" + "".join(lines)
    path.write_bytes((text.rstrip("\r\n") if cut else text).encode())
    quick = outcome(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_read_with_arrow", lambda *_: None)
        assert quick == outcome(path)


def test_a_file_of_many_blocks_keeps_its_lines_and_loses_its_spacers(load, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 64)
    header = "model,item,reply,score\n"
    part = "".join(f'a,{number},"He said ""no"",\nand left.",1\n' for number in range(150))

    table = load(header + part + "\n" + header + part + "\nNote: a draft\n")

    assert list(table.index) == [*range(2, 302, 2), *range(304, 604, 2)]
    assert set(table["reply"]) == {'He said "no",\nand left.'}


def test_another_encoding_is_asked_for_and_can_be_named(cli, tmp_path):
    path = tmp_path / "table.csv"
    path.write_bytes("model,score\n安全なモデル,0.75\n普通のモデル,0.5\n".encode("shift_jis"))

    assert "--encoding shift_jis" in " ".join(cli("analyze", path, expect=2).err.split())
    assert "安全なモデル" in cli("analyze", path, "--encoding", "shift_jis").out
    assert list(safetyrepro.load(path, encoding="shift_jis")["model"]) == [
        "安全なモデル",
        "普通のモデル",
    ]


def test_a_long_table_of_distinct_numbers_is_read_exactly(load):
    values = np.random.default_rng(0).random(3000) ** 9
    saved = pd.DataFrame(
        {"model": "a", "item": range(3000), "seconds": values * 900, "score": values}
    )
    saved.loc[5, "score"] = None

    table = load(saved.to_csv() + "\n").reset_index(drop=True)

    pd.testing.assert_frame_equal(table, saved.astype({"item": str}), check_exact=True)
    with pytest.raises(safetyrepro.InputError, match=r'score "1\.024" could be 1\.024 or 1024'):
        load("model,item,score\na,x,1.024\n" + "".join(f"a,{x},{x}\n" for x in range(3000)))
