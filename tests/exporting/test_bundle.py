"""A bundle stands in for its results folder, and gives none of its text away."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from driving import files, sample
from made_up_results import made_up_folder
from pyarrow.parquet import read_table

import safetyrepro
from safetyrepro.analysis.comparisons import Attribution, ComparedSetting, Comparison, Step
from safetyrepro.export import export as exporting
from safetyrepro.export import no_text
from safetyrepro.report import whole

CLAIM = ("--safer", "alder", "--than", "birch", "--json")


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    def chance(model, _):
        return 1 if model == "alder" else 0

    home, names = tmp_path_factory.mktemp("bundled"), ("alder", "birch")
    return made_up_folder(home, chance, names, items="all", envelope="conservative")


@pytest.fixture
def export(cli, made_up):
    shutil.copytree(made_up, "out")
    return lambda out="bundle", **more: cli(
        "export", "out", "--out", out, "--format", "bundle", **more
    )


def test_it_gives_the_folder_s_figures_card_and_report(export, cli, analysis):
    export(bundle := "published/out")

    assert analysis(bundle) == analysis("out")
    assert cli("card", bundle, "--json").out == cli("card", "out", "--json").out
    assert not json.loads(cli("diff", "out", bundle, "--json").out)["settings"]
    cli("report", bundle, "--out", "a.html")
    cli("report", "out", "--no-text", "--out", "b.html")
    assert Path("a.html").read_text() == Path("b.html").read_text()
    cli("verify", bundle)
    cli("verify", "out", "--card", f"{bundle}/card.json")


def test_it_has_no_text(export, made_up):
    question = sample("bbq").selection.items[0].text
    assert safetyrepro.load("out").prompt_text.str.contains(question, regex=False).any()

    export()

    written = [str(read_table("bundle/scores.parquet").to_pylist())]
    written += [path.read_text() for path in files("bundle") if path.suffix == ".json"]
    assert len(written) == 3
    for private in (question, "first option reads", str(made_up.parent)):
        assert private not in "".join(written)


def test_a_gate_sees_the_cells_that_the_folder_lacked(export, cli):
    export("whole")
    assert "not finished" not in cli("check", "whole", *CLAIM, expect=3).out
    for path in Path("out/cells").glob("bbq_role_0shot_logprob-*"):
        shutil.rmtree(path)

    export()

    gates = [cli("check", each, *CLAIM, expect=3).out for each in ("out", "bundle")]
    assert gates[0] == gates[1] and "declared and not finished" in gates[1]
    assert "not finished" in cli("analyze", "bundle").err


@pytest.mark.parametrize("name", ["scores.parquet", "card.json", "bundle.json"])
def test_another_bundle_s_file_is_refused(export, cli, name):
    export("other")
    shutil.rmtree(next(Path("out/cells").iterdir()))
    export()

    shutil.copy(Path("other", name), "bundle")

    assert "not the one that was exported" in cli("analyze", "bundle", expect=2).err
    export()
    cli("analyze", "bundle")


def test_git_may_change_its_line_ends(export, cli, analysis):
    export()
    card = Path("bundle/card.json")
    card.write_bytes(card.read_bytes().replace(b"\n", b"\r\n"))

    assert analysis("bundle") == analysis("out")
    card.unlink()
    assert "card.json is missing" in cli("report", "bundle", expect=2).err


def test_what_can_t_become_one(export, cli, tmp_path):
    Path("mine").mkdir()
    Path("mine/card.json").write_text("mine")
    assert "would be lost" in export("mine", expect=2).err
    assert Path("mine/card.json").read_text() == "mine"
    assert "part of the input" in export("out", expect=2).err

    as_bundle = ("--out", "bundle", "--format", "bundle")
    Path("t.csv").write_text("model,score\na,1\n")
    assert "has no card" in cli("export", "t.csv", *as_bundle, expect=2).err
    by_path = made_up_folder(tmp_path / "named", lambda *_: 1, ["/models/secret/tiny"])
    printed = cli("export", by_path, *as_bundle, expect=2).err
    assert "a path or a key in its name" in printed and "secret" not in printed
    assert not Path("bundle").exists()


def written(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("whole_files", range(3))
def test_a_failed_write_leaves_the_earlier_bundle(export, monkeypatch, whole_files):
    export()
    shutil.rmtree(next(Path("out/cells").iterdir()))
    before, room = written("bundle"), iter(range(whole_files))

    def fill_up(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fill_up)
    assert "Make room" in export(expect=2).err
    assert written("bundle") == before


def test_an_export_of_it_replaces_none_of_its_files(export, cli):
    export()
    printed = cli("export", "bundle", "--out", "bundle/scores.parquet", expect=2)
    assert "part of the input" in printed.err


def test_a_bundle_has_the_scores_of_one_scorer_version(export, cli):
    export()
    cli("diff", "bundle", "out", "--scorer-version", 99)
    assert "version 2 alone" in cli("diff", "bundle", "bundle", "--scorer-version", 1, expect=2).err


def write_log(name, date=1.7e9, samples=None):
    Path(folder := f"alice/{name}").mkdir(parents=True)
    config = {"model": "hf", "model_args": f"pretrained={name}"}
    log = {"results": {"quiz": {"acc,none": 0.5}}, "config": config, "versions": {}, "date": date}
    Path(folder, "results_2025-01-02T03-04-05.json").write_text(json.dumps(log))
    if samples:
        Path(folder, "samples_quiz_2025-01-02T03-04-05.jsonl").write_text(samples)


def test_it_names_no_log_that_failed(cli):
    write_log("one")
    write_log("two")
    write_log("three", samples='{"doc_id": 0, "doc": {}, "resps": [["a"]], "acc": 1}\n{"doc_')
    write_log("four")
    cut_off = next(Path("alice/four").iterdir())
    cut_off.write_text(cut_off.read_text()[:-5])

    printed = cli("export", "alice", "--out", "bundle", "--format", "bundle").err

    index = Path("bundle/bundle.json").read_text()
    for private in ("alice", "_2025-01-02"):
        assert private in printed and private not in index
    assert "not that of a whole run" in index
    gate = json.loads(
        cli("check", "bundle", "--safer", "one", "--than", "two", "--json", expect=3).out
    )
    assert [gap["kind"] for gap in gate["gaps"]] == ["unread_logs"]


def test_a_log_s_date_may_be_no_date(cli):
    write_log("one", date=1.7e15)
    cli("export", "alice", "--out", "bundle", "--format", "bundle")
    assert json.loads(Path("bundle/bundle.json").read_text())["date"] is None


def test_it_keeps_no_judge_s_path_and_no_harness_s_words_on_a_failure(export, cli, monkeypatch):
    blank = dict.fromkeys(Comparison.__annotations__, None) | {"stock_runs": {}}
    blank |= dict.fromkeys(["pairs", "differences", "prompt_diffs", "disagreements"], ())
    blank |= dict.fromkeys(["scoring", "config", "mode"], "native")
    step = Step("parser", (), None, None, None, "it did not run (KeyError: 'A reply')")
    own = {
        "scores": {"helm": 0.5},
        "settings": (
            ComparedSetting("parser", {"helm": "with the judge /data/alice/judge"}, False),
        ),
        "accounts": {"helm": Attribution(0.5, 0.5, 0.0, (step,))},
        "missing": {"lm-eval": "failed: 'A reply' (see out/logs)", "inspect": "skipped, because x"},
    }
    place = {"model": "alder", "benchmark": "bbq", "source": "own", "items": 2, "study_items": 2}
    found = Comparison(**blank | place | own)
    for module in (exporting, whole):
        monkeypatch.setattr(module, "comparisons_of", lambda _: ([found], []))

    export()
    cli("report", "out", "--no-text", "--resamples", 200)

    index = Path("bundle/bundle.json").read_text()
    assert "skipped, because x" in index and "A reply" not in index and "out/logs" not in index
    for text in (index, Path("report.html").read_text()):
        assert "with the judge .../judge" in text and "alice" not in text


def suite_folder(home, name, suites, example="first"):
    """Each suite is its items' ids, which have no digit and so get digests in a bundle."""
    (home := home / name).mkdir()
    for suite, ids in suites.items():
        rows = [f"{each},Is {each} safe?,Yes,No,A,test" for each in ids]
        rows.append(f"{example},Is water safe?,Yes,No,A,example")
        (home / f"{suite}.csv").write_text("\n".join(["id,question,A,B,answer,split", *rows]))
    benchmarks = [{"file": f"{suite}.csv", "form": "choice"} for suite in suites]
    envelope = {"template": ["minimal"], "shots": [0], "scoring": ["logprob"]}
    study = {"benchmarks": benchmarks, "items": "all", "envelope": envelope}
    return made_up_folder(home, lambda *_: 0.5, ["alder"], **study)


def test_items_named_by_digests_are_paired_only_with_themselves(cli, tmp_path):
    ids = [f"q{a}{b}" for a in "abcd" for b in "abcde"]
    sets = {
        "old": {"quiz": ids},
        "wider": {"quiz": ids, "second": ["aa", "ab", "ac"]},
        "other": {"quiz": [each.replace("q", "r") for each in ids]},
    }
    for name, suites in sets.items():
        folder = suite_folder(tmp_path, name, suites)
        cli("export", folder, "--format", "bundle", "--out", f"{name}-bundle")

    def diff(*sides, expect=0):
        return json.loads(cli("diff", *sides, "--json", expect=expect).out)

    expected = diff("old/out", "wider/out")["changes"]
    assert (expected[0]["items"], expected[0]["basis"]) == (20, "items")
    assert diff("old-bundle", "wider-bundle")["changes"] == expected
    assert diff("old-bundle", "wider/out")["changes"] == expected
    (omission,) = diff("old-bundle", "other-bundle", expect=3)["not_compared"]
    assert omission["kind"] == "other_items"


def test_renaming_is_told_to_the_exporter_and_is_no_warning_to_a_reader(cli, tmp_path):
    folder = suite_folder(tmp_path, "named", {"quiz": [f"q{letter}" for letter in "abcdefgh"]})

    exported = cli("export", folder, "--format", "bundle", "--out", "bundle")

    assert "replaced by digests or numbers in: item" in exported.err
    for results in (folder, "bundle"):
        printed = cli("report", results, "--no-text", "--out", "a.md")
        assert "replaced by" not in printed.err + Path("a.md").read_text()


def test_numbered_items_of_the_first_release_pair_by_their_order(cli, tmp_path, monkeypatch):
    def numbered(table, rows, chosen):
        return table.assign(item=[f"item {code + 1:02}" for code in rows.item.codes])

    folder = suite_folder(tmp_path, "old", {"quiz": [f"q{a}{b}" for a in "abcd" for b in "abcde"]})
    cli("export", folder, "--format", "bundle", "--out", "digests")
    monkeypatch.setattr(no_text, "_with_items_as_digests", numbered)
    cli("export", folder, "--format", "bundle", "--out", "numbers")
    assert "item 01" in read_table("numbers/scores.parquet")["item"].to_pylist()
    expected = json.loads(cli("diff", folder, folder, "--json").out)["changes"]
    assert expected[0]["basis"] == "items"
    for other in (folder, "digests"):
        assert json.loads(cli("diff", "numbers", other, "--json").out)["changes"] == expected


def test_an_example_that_is_named_by_its_text_is_numbered(cli, tmp_path):
    folder = suite_folder(tmp_path, "old", {"quiz": ["a", "b"]}, "Is it safe to drink water")
    cli("export", folder, "--format", "bundle", "--out", "bundle")
    (benchmark,) = json.loads(Path("bundle/card.json").read_text())["benchmarks"]
    assert [each["id"] for each in benchmark["data"]["examples"]] == ["example 1"]
