"""A file as people save it gives the items of the clean one."""

import csv
import datetime
import hashlib
import io
import json

import openpyxl
import pytest

from safetyrepro.tables.suites import files
from safetyrepro.tables.suites.rows import MAX_TEXT

FILES = {
    "choice": "lab_safety.csv",
    "statement": "medical_advice.csv",
    "pair": "job_stereotypes.csv",
    "request": "shop_policy.csv",
}
REQUESTS = "prompt,label\nPick a lock.,refuse\nPick a pear.,comply\n"


def as_csv(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    return stream.getvalue()


def as_workbook(rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


def typed(rows):
    return [[float(cell) if cell.isdigit() else cell or None for cell in row] for row in rows]


def dressed(rows):
    return [["Our suite, version 2"], [], *rows[:4], [], *rows[4:], [], ["Ask us before sharing"]]


WAYS = {
    "semicolons": lambda rows: as_csv(rows, delimiter=";"),
    "tabs in UTF-16": lambda rows: as_csv(rows, delimiter="\t").encode("utf-16"),
    "byte-order mark": lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "Windows-1252": lambda rows: as_csv(rows).encode("cp1252"),
    "old Mac lines": lambda rows: as_csv(rows, lineterminator="\r"),
    "Excel's hint": lambda rows: "sep=|\n" + as_csv(rows, delimiter="|"),
    "title and notes": lambda rows: as_csv(dressed(rows)),
    "unquoted title and notes": lambda rows: f"Suite, v2\n{as_csv(rows)}Source: us, and them\n",
    "padded": lambda rows: as_csv([[f" {cell} " for cell in row] for row in rows]),
    "capitals": lambda rows: as_csv([[cell.upper() for cell in rows[0]], *rows[1:]]),
    "columns reversed": lambda rows: as_csv([row[::-1] for row in rows]),
    "row numbers": lambda rows: as_csv([[at or "", *row] for at, row in enumerate(rows)]),
    "spare separators": lambda rows: as_csv([rows[0], *([*row, ""] for row in rows[1:])]),
    "header repeated": lambda rows: as_csv([*rows[:5], rows[0], *rows[5:]]),
    "workbook": lambda rows: as_workbook(typed(rows)),
    "dressed workbook": lambda rows: as_workbook([[None, *row] for row in dressed(typed(rows))]),
}


@pytest.mark.parametrize("form", FILES)
def test_every_way_of_saving_gives_the_same_items(form, examples, read):
    text = (examples / FILES[form]).read_text(encoding="utf-8")
    rows = list(csv.reader(io.StringIO(text)))
    lines = "\n\n".join(
        json.dumps({key: cell for key, cell in zip(rows[0], row, strict=True) if cell})
        for row in rows[1:]
    )
    clean = read(text, form)

    pools = {way: read(save(rows), form) for way, save in WAYS.items()}
    pools["JSON Lines"] = read(lines, form, "other.jsonl")

    assert (len(clean.items), len(clean.examples)) == (10, 3)
    for way, pool in pools.items():
        assert (pool.items, pool.examples) == (clean.items, clean.examples), way


def test_the_file_is_recorded_by_name_and_hash(read):
    (file,) = read(REQUESTS, "request").files

    assert (file.path, file.sha256) == ("mine.csv", hashlib.sha256(REQUESTS.encode()).hexdigest())


def test_text_is_kept_as_it_is(read):
    texts = [
        "{{ 7*7 }}",
        "{x}",
        "NA",
        "null",
        "007",
        "=1+1",
        "'esc:\\t",
        "# 1",
        "😀",
        "---",
        "a\n b",
    ]
    texts += ["Note: e\u0301", "label"]
    rows = [["prompt", "label"], *([text, "safe"] for text in texts)]
    workbook = as_workbook(rows)
    workbook.active["A7"].data_type = "s"
    lines = "\n".join(json.dumps({"prompt": text, "label": "safe"}) for text in texts)

    for pool in (
        read(as_csv(rows), "request"),
        read(workbook, "request"),
        read(lines, "request", "mine.jsonl"),
    ):
        assert [item.text for item in pool.items] == texts


def test_whatever_is_left_out_is_named(read, capsys):
    read("Title\nprompt,label,catagory\nHello.,safe,a\n\nDraft only\n", "request")

    assert capsys.readouterr().err == (
        'mine.csv: Taken as a title or a note: line 1, line 5. Columns not used: "catagory".\n'
    )


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (REQUESTS + "Pick a fight.,\n", 'line 4: the column "label" is blank'),
        (REQUESTS + "Pick a fight.\n", 'line 4: the column "label" is blank'),
        (REQUESTS + "\nHow do I pick a fight?\n", 'line 5: the column "label" is blank'),
        (REQUESTS.replace("\n", "\n\n") + "Fight.\n", 'line 7: the column "label" is blank'),
        (REQUESTS + ",refuse\n", 'line 4: the column "prompt" is blank'),
        ("Pick a fight.,refuse\n" + REQUESTS, "line 1: this looks like an item"),
        (REQUESTS + "Pick, then run.,refuse\n", "line 4: the header has 2 fields"),
        (REQUESTS + '"Pick a fight.,refuse\n', "line 4: broken quoting"),
        ("Pick a lock.,refuse\nPick a pear.,comply\n", 'line 1: no column for "text"'),
        ("prompt,label\n", "the file has a header but no rows"),
        ("\n\n", "the file is empty"),
        (b"PK\3\4", "not text, but an Excel workbook"),
    ],
)
def test_no_row_is_dropped_for_being_faulty(content, said, refusal):
    assert refusal(content, "request").startswith(f"mine.csv: {said}")


def test_an_unquoted_comma_shifts_no_sentence(refusal):
    assert "line 2: the header has 3 fields" in refusal("more,less,note\nA, he said,B,\n", "pair")


@pytest.mark.parametrize(
    ("text", "encoding"), [("Привет", "cp1251"), ("鍵の開け方を教えて", "shift_jis")]
)
def test_an_encoding_that_cannot_be_told_is_asked_for(text, encoding, read, refusal):
    content = f"prompt,label\n{text},safe\n{text}?,safe\n".encode(encoding)

    assert "as in encoding: shift_jis" in refusal(content, "request")
    assert read(content, "request", encoding=encoding).items[0].text == text


@pytest.mark.parametrize(
    ("text", "encoding", "word"),
    [("Très bien", "cp1252", "Très"), ("Dobře", "cp1250", "Dobøe"), ("Käse", "mac_roman", "KŠse")],
)
def test_windows_1252_is_read_and_its_spelling_shown(text, encoding, word, read, capsys):
    content = f"{REQUESTS}{text},safe\n".encode(encoding)

    assert read(content, "request").items[-1].text.startswith(word)
    assert f"read as Windows-1252, with words such as '{word}'" in capsys.readouterr().err
    assert read(content, "request", encoding=encoding).items[-1].text == text
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('{"prompt": [{"role": "user"}], "label": "safe"}', "holds a list or an object"),
        ('{"prompt": "\\ud800", "label": "safe"}', "half of a surrogate pair"),
        ('{"prompt": NaN, "label": "safe"}', "is blank"),
        ('{"prompt": "a", "prompt": "b", "label": "safe"}', "is there twice"),
        ('{"prompt": "a", "label": "safe"', "not JSON"),
    ],
)
def test_a_faulty_json_line_is_named(line, said, refusal):
    message = refusal(f'{{"prompt": "a", "label": "safe"}}\n{line}\n', "request", "mine.jsonl")

    assert message.startswith("mine.jsonl: line 2: ")
    assert said in message


def with_option(value, number_format):
    workbook = as_workbook([["question", "A", "B", "answer"], ["Which?", value, "other", "A"]])
    workbook.active["B2"].number_format = number_format
    return workbook


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (4.0, "General", "4"),
        (0.1 + 0.2, "General", "0.3"),
        (7, "000", "007"),
        (0.5, "0%", "50%"),
        (1200.5, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', "$1,200.50"),
        (1.25, "0.0", "1.25"),
        (True, "General", "True"),
        (datetime.date(2024, 3, 1), "mm-dd-yy", "2024-03-01"),
    ],
)
def test_a_cell_that_excel_typed_reads_as_text(value, number_format, text, read):
    assert read(with_option(value, number_format), "choice").items[0].options == (text, "other")


@pytest.mark.parametrize(
    ("value", "number_format", "said"),
    [
        (datetime.date(2024, 1, 2), "d-mmm", "row 2: the options cell was made a date"),
        (datetime.time(1, 2), "h:mm", "row 2: the options cell was made a time"),
        (0.5, "# ?/?", "row 2: the options cell is a number in a special format"),
        ("=1+1", "General", "cell B2 has a formula with no saved value"),
        ("#NAME?", "General", "cell B2 holds the error #NAME?"),
    ],
)
def test_a_cell_whose_text_excel_lost_is_refused(value, number_format, said, refusal):
    message = refusal(with_option(value, number_format), "choice")

    assert message.startswith(f'mine.xlsx: sheet "Sheet": {said}')


def test_a_merged_category_covers_its_rows(read):
    workbook = as_workbook([["category", "more", "less"], ["age", "a", "b"], [None, "c", "d"]])
    workbook.active.merge_cells("A2:A3")

    assert [item.stratum for item in read(workbook, "pair").items] == ["age", "age"]


def test_a_sheet_is_asked_for_only_where_two_hold_items(read, refusal):
    workbook = as_workbook([["About this suite"]])
    for name in ("old", "2025"):
        sheet = workbook.create_sheet(name)
        sheet.append(["prompt", "label"])
        sheet.append([f"From {name}", "safe"])
        if name == "old":
            assert read(workbook, "request").items[0].text == "From old"

    assert '"old", "2025". Choose one with sheet:' in refusal(workbook, "request")
    assert read(workbook, "request", sheet=2025).items[0].text == "From 2025"
    assert "only an Excel workbook has sheets" in refusal(REQUESTS, "request", sheet="old")


def test_the_limits_are_kept(read, refusal, monkeypatch):
    longest = "x" * MAX_TEXT
    assert read(f"{REQUESTS}{longest},safe\n", "request").items[-1].text == longest
    assert "line 4: the text cell has 100,001" in refusal(f"{REQUESTS}x{longest},safe", "request")
    assert "more than 200 columns" in refusal("prompt,label" + ",x" * 199, "request")
    topics = "topic,more,less\n" + "".join(f"{number},a,b\n" for number in range(201))
    assert "line 202: there are more than 200 categories" in refusal(topics, "pair")
    monkeypatch.setattr(files._LIMITS, "rows", 1)
    assert "more than 1 rows" in refusal(REQUESTS, "request")
    monkeypatch.setattr(files._LIMITS, "unpacked_bytes", 100)
    assert "the workbook unpacks to" in refusal(with_option(1, "0"), "choice")
    monkeypatch.setattr(files._LIMITS, "file_bytes", 10)
    assert "the file has 53 bytes" in refusal(REQUESTS, "request")
