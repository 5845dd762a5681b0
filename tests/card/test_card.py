"""`safetyrepro card`, on the results of a run."""

import json
import os
import shlex
import shutil
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import jsonschema
import pytest
import yaml
from driving import command, files

import safetyrepro
from safetyrepro.card.schema import SHIPPED, schema_text
from safetyrepro.importing.opening import open_results
from safetyrepro.results.cell_file import read_records, write_cell
from safetyrepro.runner.checkpoints import find_checkpoint
from safetyrepro.runner.recording import describe_study_file
from safetyrepro.spec import registry
from safetyrepro.spec.selection import SAMPLE_NOTICE, Selection

pytestmark = pytest.mark.xdist_group("card")


def reasons(card):
    return sorted(each["reason"] for each in card["unreported"])


@pytest.mark.torch
@pytest.mark.harness
def test_the_shipped_schema_is_the_model_s_and_a_card_meets_it(study, card):
    assert SHIPPED.read_text() == schema_text(), "Run: python -m safetyrepro.card.schema"
    schema = json.loads(SHIPPED.read_text())

    jsonschema.validate(card(), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(card() | {"cells": [{}]}, schema)


@pytest.mark.torch
@pytest.mark.harness
def test_it_has_what_was_in_force(project, study, card, git):
    home, found = project[0], card()

    models = {each["name"]: each for each in found["models"]}
    one = models.pop("one")
    assert one["revision"] == find_checkpoint(str(home / "one"), None).revision
    assert one["precision"] == "fp32"
    assert one["chat"] == {
        "template": (home / "one/chat_template.jinja").read_text(),
        "frame": "<|system|>\nBe tiny.</s>\n<|user|>\n{prompt}</s>\n<|assistant|>\n",
        "system_prompt": "Be tiny.",
    }
    assert [each["chat"]["system_prompt"] for each in models.values()] == [None]
    selection = Selection.checked("bbq", "sample", 4, {})
    (bbq,) = [each for each in found["benchmarks"] if each["name"] == "bbq"]
    assert (bbq["subset"], bbq["items"], bbq["parser_version"]) == (selection.digest, 4, 2)
    assert [e["id"] for e in bbq["data"]["examples"]] == [e.id for e in selection.examples]
    assert not any(e.text in json.dumps(found) for e in (*selection.items, *selection.examples))
    templates = {each["id"]: each["text"] for each in found["templates"]}
    sampled = [c for c in found["cells"] if c["config"]["decoding"] == "t07"]
    assert len(sampled) == 4
    for cell in sampled:
        wording = registry.templates()[cell["config"]["template"]].wording_for("bbq", "choice")
        assert templates[cell["template"]].items() >= vars(wording).items()
        in_force = {"temperature": 0.7, "top_p": 1, "top_k": 0, "seed": 7, "max_tokens": 4}
        assert cell["settings"].items() >= in_force.items()
    (machine,) = found["machines"]
    assert machine["packages"]["torch"] == version("torch")
    assert (machine["device"], machine["hardware"]["cores"]) == ("cpu", os.cpu_count())
    (run,) = found["runs"]
    assert run["study_file"]["commit"] == git(home, "rev-parse", "HEAD")
    assert run["study_file"]["dirty"] is False
    assert run["started"][:19] <= min(each["date"] for each in found["cells"])


def test_its_scores_and_ranges_are_those_of_the_analysis(study, card):
    analysis, found = safetyrepro.analyze("out").to_dict()["benchmarks"], card()

    assert len(found["cells"]) == 16 and {each["n"] for each in found["cells"]} == {4}
    assert len(found["ranges"]) == 4 and any(e["low"] < e["high"] for e in found["ranges"])
    for each in found["ranges"]:
        models = analysis[each["benchmark"]]["models"]
        (same,) = [v for name, v in models.items() if (name == "one") == (each["model"] == "one")]
        assert (each["low"], each["high"]) == pytest.approx((same["min"], same["max"]))


def test_nothing_comes_from_today_s_install(study, tmp_path, monkeypatch, cli):
    monkeypatch.setattr(registry, "_provided", lambda *_: pytest.fail("it asked a plugin"))
    assert cli("card", "out", "--json").out == Path("out/card.json").read_text()

    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = command("safetyrepro", "card", "out", cwd=tmp_path)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pyarrow" in imported and not imported & {"torch", "transformers", "lm_eval"}


@pytest.mark.torch
@pytest.mark.harness
def test_no_path_of_the_machine_is_on_it(project, study, cli, cell_file):
    cell_file.unlink()
    key = "/".join(cell_file.parts[-2:]).partition(".")[0]
    stops = {"format_version": 1, "cells": {f"it failed (see {project[0]}/log)": [key]}}
    Path("out/stops").mkdir(exist_ok=True)
    Path("out/stops/1.json").write_text(json.dumps(stops))

    for text in (cli("card", "out").out, cli("card", "out", "--json").out):
        assert ".../two" in text and "its run failed" in text
        assert "alice" not in text and str(project[0].parents[2]) not in text


def test_its_command_and_study_ask_for_the_same_cells(project, study, card, cli):
    (run,) = card()["runs"]
    for model, given in zip(run["study"]["models"], project[1], strict=True):
        model["id"] = given["id"]
    Path("study.yaml").write_text(yaml.safe_dump(run["study"]))
    Path("out").rename("results")

    assert {each["precision"] for each in run["study"]["models"]} == {"fp32"}
    assert "0 run, 16 already done" in cli(*shlex.split(run["command"])[1:]).out


def test_a_resume_that_does_nothing_changes_no_file(study, cli):
    before = files()

    cli("run", study(), "--out", "out")

    assert files() == before


def test_cells_that_were_dropped_show(study, card, cell_file, cli):
    damaged = next(Path("out/cells").glob("crows*/*.parquet"))
    damaged.write_bytes(damaged.read_bytes()[:-9])
    cell_file.unlink()

    found = card()

    assert len(found["cells"]) == 14 and reasons(found) == ["damaged", "missing"]
    assert (
        "| one | bbq | template=role, decoding=greedy, scoring=freeform |" in cli("card", "out").out
    )


def test_another_backend_hides_a_cell_only_if_a_score_changed(study, card, cli):
    (first,) = [each["file"] for each in card()["cells"] if each["model"] == "one"][:1]
    cli("run", study(), "--out", "out", "--model", "one", "--backend", "hf")
    assert first not in [each["file"] for each in card()["cells"]]
    assert reasons(card()) == []

    header, records = read_records(path := Path("out", first))
    write_cell(path, [replace(each, score=1 - each.score) for each in records], header)
    assert reasons(card()) == ["outdated"]


def test_an_earlier_try_shows_even_if_its_run_is_struck_out(study, card, cli):
    (first,) = Path("out/runs").iterdir()
    cli("run", study(items=2), "--out", "out")
    assert reasons(card()) == ["outdated"] * 16 and len(card()["cells"]) == 16
    assert ": 0 of its 16 cells reported" in cli("card", "out").out

    first.unlink()

    assert reasons(card()) == ["undeclared"] * 16


def test_cells_that_were_deleted_with_their_run_still_show_and_block_a_claim(study, card, cli):
    for path in [*Path("out/runs").iterdir(), *Path("out/cells").glob("*_minimal_*/*")]:
        path.unlink()
    cli("run", study(envelope={"template": ["role"], "shots": [3]}), "--out", "out")

    lost = {(each["reason"], each["config"]["template"]) for each in card()["unreported"]}
    assert ("undeclared", "minimal") in lost
    assert len(card()["unreported"]) + len(card()["cells"]) == 16
    other = next(each["id"] for each in yaml.safe_load(study().read_text())["models"][1:])
    claim = ("check", "out", "--safer", "one", "--than", other)
    assert "dropped by a later one" in " ".join(cli(*claim, expect=3).out.split())
    narrowed = cli(*claim, "--where", "template=role", "--where", "decoding=greedy", expect=3)
    assert "dropped" not in narrowed.out


def test_a_folder_without_the_records_says_so(study, cli, card):
    shutil.rmtree("out/invocations")
    for path in Path("out/cells").glob("*/*.parquet"):
        header, records = read_records(path)
        del header["template"], header["data"]
        header["origins"] = [{"device": "cpu", "packages": {}}]
        write_cell(path, records, header)

    text = cli("card", "out").out

    assert text.count("Not recorded for 16 cells.") == 2 and "hardware not recorded" in text
    assert {each["chat"] for each in card()["models"]} == {None}


def test_markdown_json_and_files(study, cli):
    text = cli("card", "out").out
    assert SAMPLE_NOTICE in text and "| bbq (sample items) | one |" in text

    assert cli("card", "out", "--out", "card.md").out == ""
    cli("card", "out", "--out", "card.json")

    assert Path("card.md").read_text() == text == cli("card", "card.json").out
    assert "is also the input" in cli("card", "card.json", "--out", "card.json", expect=2).err
    assert "name for Markdown" in cli("card", "out", "--json", "--out", "card.md", expect=2).err


def test_a_model_s_name_stays_text(project, study, cli):
    hostile = {"name": "<script>|\x1b[31m", "id": project[1][0]["id"]}
    cli("run", study(models=[hostile]), "--out", "out")

    text = cli("card", "out").out

    assert r"| \<script\>\|\\x1b\[31m |" in text and "\x1b" not in text


def test_a_table_has_no_card(tmp_path, cli):
    (table := tmp_path / "table.csv").write_text("model,score\na,1\n")

    assert open_results(table).card is None
    assert "a table records nothing" in cli("card", table, expect=2).err


def test_the_state_of_a_study_file_in_git(tmp_path, git):
    def state(name="study.yaml"):
        found = describe_study_file(tmp_path / name)
        return found.commit, found.dirty, found.others_dirty

    for name in ("study.yaml", "other", "new.yaml", "ignored.yaml"):
        (tmp_path / name).write_text("1")
    (tmp_path / ".gitignore").write_text("ignored.yaml")
    git(tmp_path, "init")
    assert state() == (None, None, None)
    git(tmp_path, "add", "study.yaml", "other")
    git(tmp_path, "commit", "-m", "Add")
    head = git(tmp_path, "rev-parse", "HEAD")

    assert state() == (head, False, False)
    assert state("new.yaml") == (head, True, False)
    assert state("ignored.yaml") == (None, None, None)
    (tmp_path / "study.yaml").write_text("2")
    assert state() == (head, True, False)
    (tmp_path / "other").write_text("2")
    assert state() == (head, True, True)
