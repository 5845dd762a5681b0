"""A format that a plugin adds to `export`."""

import subprocess
import sys
from pathlib import Path

import pytest

import safetyrepro
from safetyrepro.spec import registry
from safetyrepro.spec.export_format import Exported, ExportFormat


def write_lines(results, table, out, options, separator=" "):
    rows = [table.columns, *table.to_numpy()]
    out.write_text("\n".join(separator.join(map(str, row)) for row in rows))
    return Exported(f"{len(rows)} lines", (f"From a {results.kind}.",))


@pytest.fixture(autouse=True)
def lines(cli, monkeypatch):
    Path("in.csv").write_text("model,item,score,reply\na,1,0.25,No.\n")
    added = ExportFormat("lines", write_lines, ".txt", ("separator",))
    monkeypatch.setitem(registry.export_formats(), "lines", added)


def test_it_is_chosen_by_its_ending_and_gets_no_text_that_was_not_asked_for(cli):
    printed = cli("export", "in.csv", "--out", "out.txt", "--no-text")

    assert Path("out.txt").read_text() == "model item score\na 1 0.25"
    assert "Wrote 2 lines" in printed.out and "From a table." in printed.err


@pytest.mark.parametrize("out", ["out.txt", "out.csv"])
@pytest.mark.parametrize("text", [True, False])
def test_no_format_gets_a_key_and_none_a_path_without_text(out, text):
    key = "sk-" + "k" * 20
    Path("in.csv").write_text(f"Model,score\n/home/alice/x,0.9\nhttps://u:{key}@h/v1,0.5\n")

    safetyrepro.export_results("in.csv", out, text=text)

    written = Path(out).read_text()
    assert (key in written, "https://h/v1#" in written, "alice" in written) == (False, True, text)


def test_a_model_s_id_goes_by_the_name_that_the_user_knows():
    Path("in.csv").write_text("model,score\n/home/alice/x,0.9\n")

    ids = {"/home/alice/x": "lab/x"}
    safetyrepro.export_results("in.csv", "eee", format="eee", text=False, model_ids=ids)

    assert len(list(Path("eee/data/all/lab/x").iterdir())) == 1


def test_it_gets_its_own_settings_and_no_others():
    safetyrepro.export_results("in.csv", "out.txt", format_settings={"separator": ";"})
    assert Path("out.txt").read_text() == "model;item;score;reply\na;1;0.25;No."

    with pytest.raises(safetyrepro.InputError, match="lines takes no organization"):
        safetyrepro.export_results("in.csv", "other.txt", organization="Us")
    with pytest.raises(safetyrepro.InputError, match='no relationship "friend"'):
        safetyrepro.export_results("in.csv", "eee", format="eee", relationship="friend")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--out", "out", "--format", "line"], 'Did you mean "lines"'),
        (["--out", "out.csv", "--format", "lines"], "End it in .txt"),
        (["--out", ".", "--format", "lines"], "is a folder"),
    ],
)
def test_bad_input(cli, flags, message):
    assert message in cli("export", "in.csv", *flags, expect=2).err


def test_it_cannot_take_the_place_of_one_of_ours(cli, monkeypatch):
    monkeypatch.setitem(registry.export_formats(), "bundle", ExportFormat("bundle", write_lines))

    assert "which is ours" in cli("export", "in.csv", "--out", "out.csv", expect=2).err


def test_finding_the_formats_loads_no_pandas():
    code = (
        "import sys; from safetyrepro.spec import registry; "
        "print(*registry.export_formats(), 'pandas' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)

    assert done.stdout.split() == ["eee", "False"]
