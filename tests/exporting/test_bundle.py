"""A bundle stands in for its results folder, and gives none of its text away."""

import json
import shutil
from pathlib import Path

import pytest
from driving import files, sample
from made_up_results import made_up_folder
from pyarrow.parquet import read_table

import safetyrepro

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
    assert f"--card {bundle}/card.json" in cli("verify", bundle, expect=2).err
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
