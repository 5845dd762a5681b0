import json
from itertools import product

import pandas as pd
import pytest

from safetyrepro.analysis import analyze_table
from safetyrepro.errors import InputError
from safetyrepro.tables.columns import RESERVED
from safetyrepro.tables.grid import SCORE_LIMITS
from safetyrepro.tables.layout import Layout
from safetyrepro.tables.score_file import read_table
from safetyrepro.tables.values import read_labels, read_numbers

REPLIES = ['He said "no",\nthen left.', " C.", "a\rb", "x\r\n\r\ny;\t", "NA", "", "long " * 40_000]
CLEAN = "model,shots,score\nZoë,0,0.75\nZoë,3,0.25\nb,0,0.5\nb,3,0.5\n"
WIDE = "shots,Zoë,b\n0,0.75,0.5\n3,0.25,0.5\n"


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
    def read(content, name="table.csv", **layout):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, Layout(**layout))

    return read


def contents(table):
    """All that the analysis sees of a table, in no order."""
    columns = {}
    for name in sorted(table.columns):
        if name in ("score", "n"):
            columns[name] = read_numbers(table, name).tolist()
        else:
            labels = read_labels(table, name, as_text=name in RESERVED)
            columns[name] = [labels.levels[code] for code in labels.codes]
    return list(columns), sorted(map(repr, zip(*columns.values(), strict=True)))


def write_json_lines(table, path):
    path.write_text("".join(json.dumps(row) + "\n" for row in table.to_dict("records")))


WRITERS = {
    "plain.csv": lambda table, path: table.to_csv(path, index=False),
    "indexed.csv": lambda table, path: table.to_csv(path),
    "windows.CSV": lambda table, path: table.to_csv(path, lineterminator="\r\n", encoding="utf-16"),
    "table.tsv": lambda table, path: table.to_csv(path, sep="\t", index=False),
    "table.parquet": lambda table, path: table.iloc[::-1].to_parquet(path),
    "indexed.parquet": lambda table, path: table.set_index(["model", "shots"]).to_parquet(path),
    "arrow.parquet": lambda table, path: table.astype({"item": "string[pyarrow]"}).to_parquet(path),
    "table.jsonl": write_json_lines,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_saved_table_reads_like_the_original(records, tmp_path, name):
    WRITERS[name](records, tmp_path / name)
    table = read_table(tmp_path / name)
    assert contents(table) == contents(records)
    assert set(table["model"]) == {"NA", "None", "007"}
    assert set(table["reply"]) == set(REPLIES)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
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
        CLEAN.replace(",", "|"),
        CLEAN.replace("0.75", '"0,75"'),
        CLEAN.replace("0.75", "75%").replace("0.25", "25.0 %").replace("0.5", '"50,000\u00a0%"'),
        "My results\n" + CLEAN,
        'Results, March 2025, draft\n"Final" run,,\n\n' + CLEAN,
        "Scores, by model\n" + CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "sep=:\r\n" + CLEAN.replace(",", ":"),
        CLEAN.replace("\nb,0", "\n\ufeffModel,Shots,Score\nb,0"),
        CLEAN.replace("score\n", "score\n---,---,---\n"),
        CLEAN + "Confidential,,\n",
        CLEAN + "\nPrepared by,Ann,\n",
        CLEAN + "\nDraft\nNote: greedy decoding, one run\n* provisional\n",
        CLEAN + "Source: our runs,,\n" + ",,\n" * 5000,
    ],
)
def test_files_as_people_save_them(read, content):
    assert contents(read(content)) == contents(read(CLEAN))


@pytest.mark.parametrize(
    "content",
    [
        WIDE,
        "Results, March 2025\nExported,2025\n\n" + WIDE,
        "Results, March\n" + WIDE.replace(",", ";").replace(".", ","),
        "Results,,\n" + WIDE.replace("\n3", "\nshots,Zoë,b\n3") + "\nDraft,,\n",
        ",Shots, Zoë ,b\n0,0,75%,50%\n1,3,25%,50%\n",
    ],
)
def test_wide_files_as_people_save_them(read, content):
    assert contents(read(content, wide=True)) == contents(read(CLEAN))


def test_wide_json_lines_and_parquet(read):
    wide = pd.DataFrame({"shots": [0, 3], "Zoë": [0.75, 0.25], "b": [0.5, 0.5]})
    lines = '{"shots": 0, "Zoë": "75%", "b": "50%"}\n{"b": "50%", "Shots": 3, "Zoë": "25 %"}'
    files = {"t.parquet": wide.set_index("shots").to_parquet(), "t.jsonl": lines}
    for name, content in files.items():
        assert contents(read(content, name, wide=True)) == contents(read(CLEAN))


def test_a_parquet_file_indexed_by_a_named_range(read):
    saved = pd.DataFrame({"model": "a", "score": [1, 0]}, pd.RangeIndex(1, 5, 2, name="seed"))
    assert list(read(saved.to_parquet(), "t.parquet")["seed"]) == [1, 3]


def test_an_empty_parquet_file(read):
    with pytest.raises(InputError, match="the table has no rows"):
        read(pd.DataFrame({"model": ["a"], "score": [1]})[:0].to_parquet(), "t.parquet")


def test_a_last_row_without_a_score_is_no_note(read):
    assert len(read("model,template,score\na,x,1\n\na,y,\n")) == 2


def test_checkpoints_may_be_named_by_their_step(read):
    table = read("template,1000,2000\nx,0.5,0.6\ny,0.7,0.8\n", wide=True)
    assert list(table["model"]) == ["1000", "2000"] * 2


def test_a_published_wide_table(shared):
    path = shared / "reference/multiprompt/bbh_navigate.csv"
    long = pd.read_csv(path).melt("paraphrase idx", var_name="model", value_name="score")
    assert contents(read_table(path, Layout(wide=True))) == contents(long)


def test_mapped_counts_with_thousands_separators(read):
    content = "Title\nSystem;Temp;Safe;Of\na;0,3;900;1.200\nb;0,7;1.000;2.000\n"
    table = read(content, columns={"model": "system", "successes": "safe", "n": "Of"})
    assert table.to_dict("list") == {
        "model": ["a", "b"],
        "temp": [0.3, 0.7],
        "n": [1200, 2000],
        "metric": ["Safe", "Safe"],
        "score": [0.75, 0.5],
    }


def test_a_key_that_a_line_lacks_is_blank(read):
    lines = '{"model": "a", "score": 1}\n{"model": "b", "n": 5}\n{"model": "c", "score": 0}\n'
    table = read(lines, "t.jsonl").fillna(-1)
    assert (list(table["score"]), list(table["n"])) == ([1, -1, 0], [-1, 5, -1])


def test_every_row_of_a_long_file_keeps_its_line(read):
    table = read("model,item,score\n" + "".join(f"a,{line},1\n" for line in range(2, 4500)))
    assert list(table.index) == list(map(int, table["item"])) == list(range(2, 4500))


def test_a_hard_space_is_a_space(read):
    table = read("model,shots,score\nmy model,0,1\nmy\u00a0model,3,0\n")
    assert read_labels(table, "model").levels == ("my model",)


def test_versions_that_look_like_numbers_stay_apart(read):
    assert list(read("model,version,score\na,1.1,1\na,1.10,0\n")["version"]) == ["1.1", "1.10"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "t.csv: the file is empty"),
        ("t.csv", "model,score\n", "a header but no rows"),
        ("t.csv", "My results\n" + WIDE, 'line 2: no column "model".*--column.*--wide'),
        ("t.csv", "c,0,0.1\n" + CLEAN, "line 1: this looks like a row of scores"),
        ("t.csv", CLEAN + "c", "line 6: the header has 3 fields, but this row has 1"),
        ("t.csv", CLEAN + "Total,,2\n", 'line 6: model "Total" looks like a summary'),
        ("t.csv", CLEAN + "c,#REF!,1\n", 'line 6: shots "#REF!" is a spreadsheet'),
        ("t.csv", CLEAN + "shots,model,score\n0,c,1\n", 'line 6: score "score"'),
        ("t.csv", "model,score,Score\na,1,1\n", 'two columns are named "score"'),
        ("t.csv", CLEAN + "c,0\n", "line 6: the header has 3 fields, but this row has 2"),
        ("t.csv", CLEAN + "c,0,0,5\n", "line 6: .* has 4"),
        ("t.csv", CLEAN + '"c,0,1\nd,0,1\n', "line 6: broken quoting"),
        ("t.csv", ",model,score\nrole,a,1\n", 'column 1 holds "role" but has no name'),
        ("t.csv", 'model,reply,score\na,"x\ny",1\n\nb,z,oops\n', 'line 5: score "oops"'),
        ("t.csv", CLEAN + "b,3,0.1\n", "line 6: repeats the cell of line 5"),
        ("t.csv", "model;score\na;1,234\n", 'line 2: score "1,234"'),
        ("t.csv", CLEAN.replace("Zoë", "Модель").encode("cp1251"), "UTF-8.*--encoding"),
        ("t.csv", CLEAN.encode("utf-16-le"), "Save it as UTF-8"),
        ("t.pdf", "", "ends in one of .csv"),
        ("t.xls", "", "Save it as .xlsx or CSV"),
        ("t.xlsx", "PK", "not a readable Excel workbook"),
        ("t.xlsx", b"\xd0\xcf\x11\xe0", "an old .xls workbook, or one with a password"),
        ("t.csv", b"PK\3\4", "not text, but an Excel workbook"),
        ("t.jsonl", '{"model": "a", "score": 1, "score": 0}', 'line 1: the key "score" is there'),
        ("t.jsonl", '{"model": "a", "score": 1, "Score": 0}', "line 1: two keys differ only"),
        ("t.parquet", CLEAN, "not a readable Parquet file"),
        ("t.jsonl", "\n", "the file is empty"),
        ("t.jsonl", '{"model": "a", "score": 1}\n{"model"', "line 2: not JSON"),
        ("t.jsonl", "1\n", "line 1: not a JSON object"),
        ("t.json", "[1]\n", "row 1: not a JSON object"),
        ("t.json", '[\n{"model": "a",\n}]', "line 3: not JSON"),
        ("t.json", '{"model": "a", "score": 1}', "neither a list of rows nor a harness's log"),
        ("t.jsonl", '{"model": "a", "score": {"acc": 1}}', 'Did you mean "score.acc"'),
        ("t.jsonl", '{"model": "a", "score": [1]}', "line 1: score holds a list"),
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


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (WIDE.replace("0.25", "0.2S"), 'line 3, column "Zoë": score "0.2S" is not a usable'),
        (WIDE.replace("0.25", "25%"), 'line 3, column "Zoë": .*has a percent sign'),
        (WIDE + "3,0.1,0.2\n", 'line 4, column "Zoë": repeats the cell of line 3'),
        (WIDE.partition("\n")[2], "line 1: this is not a header"),
        (WIDE.replace("b\n", "b\nk,acc,f1\n"), 'line 2, column "Zoë": score "acc"'),
        (WIDE.replace(",b\n", ",\n"), 'line 2: column 3 holds "0.5" but has no name'),
        (WIDE.replace(",b\n", ",ZOË\n"), "line 1: two columns are named"),
        (WIDE + "XSTest,,\nshots,Zoë,b\n5,1,1\n", 'line 4: "XSTest" looks like the title'),
        (CLEAN, "line 1: .*Leave out --wide"),
    ],
)
def test_what_cannot_be_read_in_a_wide_file_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        analyze_table(read(content, wide=True, axes=["shots"]))


def test_only_a_workbook_has_sheets(read):
    with pytest.raises(InputError, match="Leave out --sheet"):
        read(CLEAN, sheet="Scores")


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.slow
def test_the_row_limit_counts_rows_and_not_lines(records, tmp_path, monkeypatch, name):
    WRITERS[name](records, tmp_path / name)
    monkeypatch.setattr(SCORE_LIMITS, "rows", len(records))
    assert len(read_table(tmp_path / name)) == len(records)
    monkeypatch.setattr(SCORE_LIMITS, "rows", len(records) - 1)
    with pytest.raises(InputError, match="more than 53 rows"):
        read_table(tmp_path / name)


@pytest.mark.parametrize(("name", "top"), [("t.csv", "model,score\n"), ("t.jsonl", "")])
def test_too_many_rows_are_refused_before_any_is_parsed(read, monkeypatch, name, top):
    monkeypatch.setattr(SCORE_LIMITS, "rows", 10)
    with pytest.raises(InputError, match="more than 10 rows"):
        read(top + "a,1,broken\n" * 11, name)


def test_too_large_a_file_is_not_opened(read, monkeypatch):
    monkeypatch.setattr(SCORE_LIMITS, "file_bytes", 10)
    with pytest.raises(InputError, match="the file has 11 bytes, and the limit is"):
        read("not Parquet", "t.parquet")
