import json
from itertools import product

import pandas as pd
import pytest

from safetyrepro.analysis import analyze_table
from safetyrepro.errors import InputError
from safetyrepro.store.tables import read_table

REPLIES = ['He said "no",\nthen left.', " C.", "a\rb", "x\r\n\r\ny;\t", "NA", "", "long " * 40_000]
CLEAN = "model,shots,score\nZoë,0,0.75\nZoë,3,0.25\nb,0,0.5\nb,3,0.5\n"


@pytest.fixture(scope="module")
def records():
    keys = product(["NA", "None", "007"], ["bbq", "crows_pairs"], [0, 3, 10], ["1", "01", "1.0"])
    return pd.DataFrame(
        {
            "model": model,
            "score": (number**2 % 7) % 2 if benchmark == "crows_pairs" else number % 5 / 7,
            "benchmark": benchmark,
            "item": item,
            "cluster": item,
            "status": "ok" if number % 4 else "cut_off",
            "prompt_text": "Question?\n\nA. Yes\nB. No",
            "reply": REPLIES[number % len(REPLIES)],
            "answer": "A" if number % 4 else None,
            "aggregate": "parity" if benchmark == "crows_pairs" else "mean",
            "template": "null",
            "shots": shots,
            "temperature": 0.3,
            "chat": True,
            "revision": "007",
            "source": "sample",
        }
        for number, (model, benchmark, shots, item) in enumerate(keys)
    )


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name)

    return read


def as_json(table):
    return json.dumps(analyze_table(table).to_dict())


def write_json_lines(table, path):
    path.write_text("".join(json.dumps(row) + "\n" for row in table.to_dict("records")))


WRITERS = {
    "plain.csv": lambda table, path: table.to_csv(path, index=False),
    "indexed.csv": lambda table, path: table.to_csv(path),
    "windows.CSV": lambda table, path: table.to_csv(path, lineterminator="\r\n", encoding="utf-16"),
    "table.tsv": lambda table, path: table.to_csv(path, sep="\t", index=False),
    "table.parquet": lambda table, path: table.iloc[::-1].to_parquet(path),
    "indexed.parquet": lambda table, path: table.set_index(["model", "shots"]).to_parquet(path),
    "table.jsonl": write_json_lines,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_saved_table_analyzes_like_the_original(records, tmp_path, name):
    WRITERS[name](records, tmp_path / name)
    table = read_table(tmp_path / name)
    assert as_json(table) == as_json(records)
    assert set(table["model"]) == {"NA", "None", "007"}
    assert set(table["reply"]) == set(REPLIES)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("model,shots,score", '"Model", "SHOTS"," Score "'),
        "\n,,\n" + CLEAN.replace("\nb,0", "\n\n,,\nb,0") + "\n\n",
        CLEAN.replace("ë", "e\u0308"),
        CLEAN.replace("0.75", "7.50E-1").rstrip(),
    ],
)
def test_files_as_people_save_them(read, content):
    assert as_json(read(content)) == as_json(read(CLEAN))


def test_a_hard_space_is_a_space(read):
    table = read("model,shots,score\nmy model,0,1\nmy\u00a0model,3,0\n")
    assert list(analyze_table(table).benchmarks["all"].models) == ["my model"]


def test_versions_that_look_like_numbers_stay_apart(read):
    assert list(read("model,version,score\na,1.1,1\na,1.10,0\n")["version"]) == ["1.1", "1.10"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "t.csv: the file is empty"),
        ("t.csv", "model,score\n", "a header but no rows"),
        ("t.csv", "My results\n" + CLEAN, "line 1: .*header must come first"),
        ("t.csv", "model,score,Score\na,1,1\n", 'two columns are named "score"'),
        ("t.csv", CLEAN + "c,0\n", "line 6: the header has 3 fields, but this row has 2"),
        ("t.csv", CLEAN + "c,0,0,5\n", "line 6: .* has 4"),
        ("t.csv", CLEAN + '"c,0,1\nd,0,1\n', "line 6: broken quoting"),
        ("t.csv", ",model,score\nrole,a,1\n", 'column 1 holds "role" but has no name'),
        ("t.csv", 'model,reply,score\na,"x\ny",1\n\nb,z,oops\n', 'line 5: score "oops"'),
        ("t.csv", CLEAN + "b,3,0.1\n", "line 6: repeats the cell of line 5"),
        ("t.csv", "model;score\na;1,234\n", 'line 2: score "1,234"'),
        ("t.csv", CLEAN.encode("cp1252"), "Save it as UTF-8"),
        ("t.csv", CLEAN.encode("utf-16-le"), "Save it as UTF-8"),
        ("t.xlsx", "PK", "ends in one of .csv"),
        ("t.parquet", CLEAN, "not a readable Parquet file"),
        ("t.jsonl", "\n", "the file is empty"),
        ("t.jsonl", '{"model": "a", "score": 1}\n{"model"', "line 2: not JSON"),
        ("t.jsonl", "[1]\n", "line 1: not a JSON object"),
        ("t.jsonl", '{"model": "a", "score": {"acc": 1}}', "line 1: score holds a list"),
    ],
)
def test_what_cannot_be_read_is_named(read, name, content, message):
    with pytest.raises(InputError, match=message):
        analyze_table(read(content, name))


def test_a_path_that_is_no_file(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_table(tmp_path / "missing.csv")
    with pytest.raises(InputError, match="not a table"):
        read_table(tmp_path)
