from datetime import datetime
from zipfile import ZipFile

import pandas as pd
import pytest
from openpyxl import Workbook

from safetyrepro.errors import InputError
from safetyrepro.tables.grid import SCORE_LIMITS
from safetyrepro.tables.layout import Layout
from safetyrepro.tables.score_file import read_table

ROWS = [["model", "shots", "score"], ["a", 0, 0.715], ["a", 3, 0.07], ["b", 0, 1]]
EXPECTED = {"model": ["a", "a", "b"], "shots": [0, 3, 0], "score": [0.715, 0.07, 1]}


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


@pytest.fixture
def read(tmp_path):
    def read(book, edits=(), **layout):
        """`edits` change the XML, to give what only other programs write."""
        book.save(tmp_path / "saved.xlsx")
        with ZipFile(tmp_path / "saved.xlsx") as saved, ZipFile(tmp_path / "t.xlsx", "w") as edited:
            members = {name: saved.read(name).decode() for name in saved.namelist()}
            for old, new in edits:
                assert any(old in text for text in members.values())
                members = {name: text.replace(old, new) for name, text in members.items()}
            for name, text in members.items():
                edited.writestr(name, text)
        return read_table(tmp_path / "t.xlsx", Layout(**layout))

    return read


def test_titles_blank_rows_and_notes(read):
    rows = [["Results"], ["#REF!"], [], *ROWS[:2], [], *ROWS[2:], [], ["Preliminary"]]
    book = workbook(Scores=[[None, *row] for row in rows])
    book["Scores"].merge_cells("B1:D1")
    book["Scores"].merge_cells("B10:D10")
    table = read(book)
    assert table.to_dict("list") == EXPECTED
    assert list(table.index) == [5, 7, 8]


def test_cells_read_like_the_same_csv(read, tmp_path):
    header = ["model", "item", "day", "chat", "temperature", "score"]
    rows = [[7, 1.0, datetime(2025, 3, 1), True, 0.3, False], ["007", "1", None, False, "1", "0,5"]]
    (tmp_path / "t.csv").write_text(
        ",".join(header) + "\n7,1,2025-03-01,TRUE,0.3,0\n007,1,,FALSE,1,0.5\n"
    )
    from_csv = read_table(tmp_path / "t.csv")
    pd.testing.assert_frame_equal(read(workbook(S=[header, *rows])), from_csv, check_names=False)


def test_a_cell_shown_as_a_percentage_holds_a_fraction(read):
    book = workbook(S=ROWS)
    book["S"]["C2"].number_format = book["S"]["C3"].number_format = "0%"
    assert read(book).to_dict("list") == EXPECTED
    book["S"]["C4"] = 65
    with pytest.raises(InputError, match='row 4: score "65" has no percent sign'):
        read(book)


def test_a_percent_sign_that_a_format_only_appends(read):
    book = workbook(S=[ROWS[0], ["a", 0, 71.5]])
    book["S"]["C2"].number_format = '0.0"%"'
    assert list(read(book)["score"]) == [0.715]


def test_a_merged_label_covers_its_rows(read):
    book = workbook(S=ROWS)
    book["S"].merge_cells("A2:A3")
    assert read(book).to_dict("list") == EXPECTED


@pytest.mark.parametrize("cells", ["C2:C3", "B3:C3"])
def test_other_merged_cells_are_refused(read, cells):
    book = workbook(S=ROWS)
    book["S"].merge_cells(cells)
    with pytest.raises(InputError, match=f"cells {cells} are merged"):
        read(book)


def test_a_wide_sheet_as_pandas_saves_it(tmp_path):
    index = pd.MultiIndex.from_product([[0, 3], ["x", "y"]], names=["shots", "template"])
    wide = pd.DataFrame({"Qwen": [0.1, 0.2, 0.3, 0.4], "yi": [0.5, 0.6, None, 0.8]}, index)
    wide.to_excel(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", Layout(wide=True))
    back = table.pivot(index=["shots", "template"], columns="model", values="score")
    pd.testing.assert_frame_equal(
        back, wide, check_names=False, check_index_type=False, check_column_type=False
    )


def test_formulas_count_by_their_saved_values(read):
    book = workbook(S=[*ROWS, ["b", 3, "=1-1"]])
    with pytest.raises(InputError, match='sheet "S": cell C5 has a formula with no saved value'):
        read(book)
    zero = ("<f>1-1</f>", "<f>1-1</f><v>0</v>")
    with pytest.raises(InputError, match="cell C5 has a formula with no saved value"):
        read(book, [zero])
    assert list(read(book, [zero, ('fullCalcOnLoad="1"', "")])["score"]) == [0.715, 0.07, 1, 0]
    assert read(book, [('<c r="C5">', '<c r="C5" t="str">')])["score"].isna().sum() == 1


def test_an_error_cell_is_named(read):
    with pytest.raises(InputError, match="cell B5 holds the error #DIV/0!"):
        read(workbook(S=[*ROWS, ["b", "#DIV/0!", 1]]))


def test_rows_beyond_the_declared_range_are_read(read):
    assert read(workbook(S=ROWS), [('ref="A1:C4"', 'ref="A1:C2"')]).to_dict("list") == EXPECTED


def test_the_only_sheet_with_a_table_is_used(read):
    book = workbook(About=[["Author", "Version"], ["Zoë", 2]], Empty=[], Old=ROWS[:2], New=ROWS)
    with pytest.raises(InputError, match=r'several sheets hold a table: "Old", "New".*--sheet'):
        read(book)
    assert len(read(book, sheet="old")) == 1
    with pytest.raises(InputError, match='no sheet "Nwe"'):
        read(book, sheet="Nwe")
    book["Old"].sheet_state = "hidden"
    assert read(book).to_dict("list") == EXPECTED


def test_a_damaged_sheet(read):
    with pytest.raises(InputError, match="not a readable Excel workbook"):
        read(workbook(S=ROWS), [("</sheetData>", "")])


def test_the_limit_is_on_the_unpacked_size(tmp_path, monkeypatch):
    workbook(S=ROWS).save(tmp_path / "t.xlsx")
    monkeypatch.setattr(SCORE_LIMITS, "unpacked_bytes", (tmp_path / "t.xlsx").stat().st_size)
    with pytest.raises(InputError, match="the workbook unpacks to"):
        read_table(tmp_path / "t.xlsx")
