"""A cell whose file has changed in any way is never read, and is redone."""

import errno
import fcntl
import os
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from driving import assert_same_records, command, files

import safetyrepro
from safetyrepro.files import DamagedFile
from safetyrepro.results.cell_file import read_cell
from safetyrepro.results.folder import ResultsFolder

pytestmark = pytest.mark.xdist_group("sweep")


def a_cell(pattern="bbq_role_0shot_t07*"):
    return next(Path("out/cells").glob(f"{pattern}/*.parquet"))


@pytest.mark.slow
def test_a_change_to_any_one_byte_shows(swept):
    path = a_cell()
    whole = path.read_bytes()

    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(DamagedFile):
            read_cell(path, [])


def test_damaged_cells_are_named_and_redone(swept, cli):
    before = safetyrepro.load("out")
    cut, emptied, resaved, misplaced = (
        a_cell(f"bbq_role_0shot_{each}*") if each else a_cell("crows_pairs_role*")
        for each in ("t07", "greedy", "logprob", None)
    )
    cut.write_bytes(cut.read_bytes()[:-20])
    assert f"{cut} is damaged" in cli("analyze", "out", expect=2).err
    emptied.write_bytes(b"")
    pq.write_table(pq.read_table(resaved).slice(1), resaved)
    shutil.copy(a_cell("crows_pairs_minimal*"), misplaced)

    assert cli("status", "out", expect=1).out.count(".parquet is damaged") == 4
    assert "4 run, 12 already done" in cli("run", swept(), "--out", "out").out
    assert_same_records("out", before)


def test_a_changed_declaration_shows(swept, cli):
    (path,) = Path("out/runs").iterdir()
    path.write_text(path.read_text().replace("\n", "\r\n"))
    cli("scores", "out")

    path.write_text(path.read_text().replace('"shots": 0', '"shots": 3', 1))

    assert f"{path} is damaged" in cli("scores", "out", expect=2).err


def test_an_old_half_written_file_goes_and_a_fresh_one_stays(swept, cli):
    old, fresh = (a_cell().with_name(f".{name}.partial") for name in ("old", "fresh"))
    old.touch()
    fresh.touch()
    os.utime(old, (0, 0))

    cli("run", swept(items=1), "--out", "out")

    assert (old.exists(), fresh.exists()) == (False, True)


def test_a_claim_keeps_others_off_until_it_ends(tmp_path):
    folder = ResultsFolder(tmp_path)

    with folder.claim("group"):
        assert folder.claim("group") is None
        assert folder.claim("other") is not None
    assert folder.claim("group") is not None


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_with_no_locks_stops_no_run(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, "no locks")

    monkeypatch.setattr(fcntl, "flock", refuse)

    assert None not in [ResultsFolder(tmp_path).claim("group") for _ in "12"]


def test_a_run_with_nothing_to_do_is_light_and_still_reads_every_cell(swept, cli):
    run = ["run", str(swept()), "--out", "out", "--device", "cpu"]
    cli(*run)
    before = files()

    done = command("python", "-X", "importtime", "-m", "safetyrepro", *run, cwd=".")

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pyarrow" in imported
    assert not imported & {"scipy", "statsmodels", "matplotlib", "torch"}
    assert "0 run, 16 already done" in done.stdout and files() == before

    path = min(Path("out/cells").rglob("*.parquet"))
    content, times = bytearray(path.read_bytes()), (before[path], before[path])
    content[len(content) // 4] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=times)
    assert "1 run, 15 already done" in cli(*run).out
