import errno
import json
import os
import shutil
from pathlib import Path

import pytest

from safetyrepro_plugins.every_eval_ever.export import LISTING

TABLE = "model,item,score\no/a,1,1\no/a,2,0\no/b,1,0\no/b,2,0\n"
EEE = ("--out", "out", "--format", "eee")


@pytest.fixture(autouse=True)
def source(cli):
    Path("in.csv").write_text(TABLE)


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--out", "in.csv"], "is also the input"),
        (["--out", "in.csv", "--format", "eee"], "It writes a folder"),
        (["--out", "out.json", "--format", "eee"], "It writes a folder"),
        (["--out", "out.csv", "--format", "parquet"], "End it in .parquet"),
        (["--out", "out.xlsx"], "names no format"),
        (["--out", ".", "--format", "csv"], "is a folder"),
        (["--out", "in.csv/out.csv"], "can't write"),
        (["--out", "out.csv", "--organization", "Us"], "are for --format eee"),
        (["--out", "out.csv", "--lower-is-better"], "holds the rows as they are"),
        ([*EEE, "--model-id", "o/c=x/y"], 'no model "o/c"'),
        ([*EEE, "--model-id", "o/a=../y"], "DEVELOPER/MODEL"),
        ([*EEE, "--model-id", "x/y"], "like qwen=Qwen"),
        ([*EEE, "--lower-is-better-on", "bbq"], 'no benchmark "bbq"'),
    ],
)
def test_bad_input_changes_nothing(cli, flags, message):
    before = everything()
    assert message in cli("export", "in.csv", *flags, expect=2).err
    assert everything() == before


def test_a_results_folders_own_files_are_not_overwritten(cli, small_sweep):
    shutil.copytree(small_sweep, "results")
    before = everything()
    cell = next(Path("results/cells").rglob("*.parquet"))
    for flags in [(cell,), ("results", "--format", "eee"), ("results/runs", "--format", "eee")]:
        assert "part of the input" in cli("export", "results", "--out", *flags, expect=2).err
    assert everything() == before
    cli("export", "results", "--out", "results/records.csv")
    assert Path("results/records.csv").exists()


@pytest.mark.parametrize(
    ("flags", "whole_files"),
    [(("--out", "out.csv"), 0), (("--out", "out.parquet"), 0), (EEE, 0), (EEE, 3), (EEE, 4)],
)
def test_a_failed_write_leaves_the_earlier_export(cli, monkeypatch, flags, whole_files):
    cli("export", "in.csv", *flags)
    Path("in.csv").write_text(TABLE.replace("o/b", "p/c"))
    before, room = everything(), iter(range(whole_files))

    def fill_up(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fill_up)
    assert "Make room" in cli("export", "in.csv", *flags, expect=2).err
    assert everything() == before


def test_a_second_export_replaces_the_first_and_nothing_else(cli):
    cli("export", "in.csv", *EEE)
    theirs = Path("out/data/all/o/a/0b7e3c1a-1111-4222-8333-444455556666.json")
    theirs.write_text("{}")
    Path("in.csv").write_text("model,score\np/c,0.5\n")
    cli("export", "in.csv", *EEE)
    (ours,) = set(Path("out").rglob("*.json*")) - {theirs}
    assert ours.parent == Path("out/data/all/p/c")
    assert theirs.read_text() == "{}"
    assert not Path("out/data/all/o/b").exists()


def test_an_edited_file_is_not_lost(cli):
    cli("export", "in.csv", *EEE)
    next(Path("out").rglob("*.json")).write_text("edited")
    before = everything()
    assert "was changed after it was exported" in cli("export", "in.csv", *EEE, expect=2).err
    assert everything() == before


@pytest.mark.parametrize("listing", ["{", "[]", json.dumps({"../in.csv": "0"})])
def test_a_damaged_listing_deletes_nothing(cli, listing):
    cli("export", "in.csv", *EEE)
    Path("out", LISTING).write_text(listing)
    before = everything()
    assert "is damaged" in cli("export", "in.csv", *EEE, expect=2).err
    assert everything() == before
