"""The marks of superseded cells: who writes them, and a folder that has none that fit."""

import os
import shutil
from pathlib import Path

import pytest

from safetyrepro.importing.opening import open_results
from safetyrepro.results import standing
from safetyrepro.results.checksums import read_checked_json, write_checked_json
from safetyrepro.results.folder import ResultsFolder

FORMAT_1 = Path(__file__).parents[1] / "compatibility" / "format_1"
STORED = ["results", "served", "stock"]


def as_first_release(folder):
    """Leaves only the files that the first release wrote."""
    Path(folder, "standing.json").unlink()
    shutil.rmtree(Path(folder, "summaries"))
    shutil.rmtree(Path(folder, "locks"))


def seen(folder):
    results = open_results(Path(folder))
    cells = [(c.model, c.configuration, c.status, c.reason, c.gap, c.score) for c in results.cells]
    return cells, results.records.to_csv(), results.card.to_json(), results.notes


def ranked(folder):
    cells = open_results(Path(folder)).ranked
    return sorted((cell.model, cell.configuration["template"], cell.n) for cell in cells)


def files(folder):
    paths = [Path(folder), *Path(folder).rglob("*")]
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


def read_without_history(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(standing, "read_manifest", None)
        return seen(folder)


def test_the_run_that_supersedes_a_cell_marks_it(run):
    run(items=4)
    run(stop_at=("bad", "role"))
    run(templates=["minimal"])

    marked = read_without_history("out")

    assert sorted(status for _, _, status, *_ in marked[0]) == ["done"] * 3 + ["superseded"] * 5
    as_first_release("out")
    assert seen("out") == marked


@pytest.mark.parametrize("name", STORED)
def test_reading_a_folder_of_format_1_writes_nothing(name, tmp_path, cli):
    folder = shutil.copytree(FORMAT_1 / name, tmp_path / name)
    for path in files(folder):
        path.chmod(0o555)
    before = files(folder)

    assert seen(folder) == seen(FORMAT_1 / name)
    for command in ("card", "scores"):
        cli(command, folder)

    assert files(folder) == before
    for path in before:
        path.chmod(0o755)


@pytest.mark.parametrize("name", STORED)
def test_a_migration_that_is_killed_loses_nothing(name, tmp_path, monkeypatch):
    folder = shutil.copytree(FORMAT_1 / name, tmp_path / name)
    expected, before = seen(folder), files(folder)

    def migrate():
        results = open_results(folder)
        assert results.card
        ResultsFolder(folder).migrate()
        results.keep_summaries()

    def killed(partial, target):
        # As a power cut may leave it: under its name, and half written.
        Path(target).write_bytes(partial.read_bytes()[:40])
        raise KeyboardInterrupt

    for writes in range(2):
        left = iter([os.replace] * writes)
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", lambda *paths: next(left, killed)(*paths))  # noqa: B023
            with pytest.raises(KeyboardInterrupt):
                migrate()
        assert seen(folder) == expected
    migrate()

    assert read_without_history(folder) == expected
    after = files(folder)
    assert all(after[path] == file for path, file in before.items() if path.is_file())


@pytest.mark.parametrize("old", [(), ("one",), ("two",)])
def test_shards_merge_by_copying_whichever_release_wrote_them(old, run, scripted, cli):
    run("--shard", "1/2", out="one")
    run("--shard", "2/2", out="two")
    for folder in old:
        as_first_release(folder)
    assert len(ranked("one")) == 2

    shutil.copytree("two", "one", dirs_exist_ok=True)

    assert ranked("one") == [(m, t, 6) for m in ("bad", "good") for t in ("minimal", "role")]
    cli("verify", "one")
    asked = len(scripted.asked)
    run(out="one")
    assert len(scripted.asked) == asked
    assert read_without_history("one")[2] == Path("one/card.json").read_text()


@pytest.mark.parametrize(("source", "target"), [("early", "late"), ("late", "early")])
def test_folders_of_other_items_are_not_mixed_by_a_copy(source, target, run):
    run(out="early", items=4)
    run(out="late", templates=["minimal"])

    shutil.copytree(source, target, dirs_exist_ok=True)

    assert ranked(target) == [("bad", "minimal", 6), ("good", "minimal", 6)]


def test_a_withdrawn_cell_counts_once_a_shard_has_finished_it(run):
    run(stop_at=("bad", "role"))
    shutil.copytree("out", "elsewhere")
    run(templates=["minimal"])
    assert ("bad", "role", 6) not in ranked("out")
    run(out="elsewhere")

    shutil.copytree("elsewhere/cells", "out/cells", dirs_exist_ok=True)

    assert ("bad", "role", 6) in ranked("out")


def test_verify_shows_marks_that_were_edited(run, cli):
    run()
    path = Path("out/standing.json")
    marks = read_checked_json(path, dict, "")
    marks["earlier"].append(marks["cells"].pop())
    write_checked_json(path, marks)
    Path("out/card.json").write_text(open_results(Path("out")).card.to_json())

    assert "standing.json" in cli("verify", "out", expect=1).out


def test_a_card_is_made_again_only_when_something_has_changed(run, monkeypatch):
    run()
    folder, card = ResultsFolder(Path("out")), Path("out/card.json")
    text = card.read_text()
    assert folder.card_is_current()

    card.write_text("edited")
    assert not folder.card_is_current()
    run()
    assert folder.card_is_current() and card.read_text() == text

    min(Path("out/cells").glob("*/*.parquet")).unlink()
    assert not folder.card_is_current()
