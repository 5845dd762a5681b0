import openpyxl
import pytest

from safetyrepro.tables.score_file import read_table

THEIRS = ["'=1+1", "'quoted", "C:\\temp\\x41", "esc:a\\tb", "x'esc:\\r"]


def test_other_peoples_apostrophes_and_backslashes_stay(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("model,score\n" + "".join(f"{name},1\n" for name in [*THEIRS, "'esc:=a\\tb"]))
    assert read_table(path)["model"].tolist() == [*THEIRS, "=a\tb"]


@pytest.mark.parametrize("name", ["table.csv", "table.xlsx"])
def test_escapes_outlast_a_spreadsheet(tmp_path, name):
    rows = [["model", "shots", "score"], ["'esc:-a", "'esc:3", 1], ["b", 5, 0]]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "table.xlsx")
    (tmp_path / "table.csv").write_text("".join(";".join(map(str, row)) + "\r\n" for row in rows))
    assert read_table(tmp_path / name).to_numpy().tolist() == [["-a", "3", 1], ["b", 5, 0]]
