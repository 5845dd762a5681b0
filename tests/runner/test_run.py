"""`safetyrepro run` and the folder that it writes."""

import dataclasses
import json
import re
import shutil
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
import tiny_models
from driving import assert_same_records, files, write_study
from scripted import checkpoint

import safetyrepro
from safetyrepro.api import PartialResultsWarning
from safetyrepro.errors import HarnessError
from safetyrepro.results.folder import ResultsFolder, new_run_name
from safetyrepro.results.reading import read_folder
from safetyrepro.runner import cells as cell_module
from safetyrepro.runner.plan import make_plan
from safetyrepro.runner.replies import check_settings
from safetyrepro.spec import registry
from safetyrepro.spec.backend import Runtime
from safetyrepro.spec.definitions import DecodingEntry
from safetyrepro.spec.response import Response
from safetyrepro.tables.study_file import load_study

pytestmark = pytest.mark.xdist_group("sweep")


def left_to_ask(study_file):
    """How many items each cell would send to the model, for the cells that would send any."""
    study, folder = load_study(str(study_file)), ResultsFolder(Path("out"))
    cells = make_plan(study, [study.harness], Runtime("cpu"), print).cells
    jobs = {each: each.job(folder.responses(each.declared)) for each in cells}
    assert not any(
        jobs[each].items and folder.has(each.declared, each.scorer_version) for each in cells
    )
    return {(c.model.name, c.variant.name): len(job.items) for c, job in jobs.items() if job.items}


@pytest.mark.torch
@pytest.mark.harness
def test_every_record_is_stored(swept):
    table = safetyrepro.load("out")

    assert list(table.columns) == [
        *("model", "score", "benchmark", "item", "cluster", "category", "stratum", "status"),
        *("prompt_text", "reply", "answer", "expected"),
        *("aggregate", "template", "shots", "decoding", "scoring", "harness", "source"),
    ]
    assert len(table) == 2 * (6 + 2) * 2
    assert table["prompt_text"].str.endswith("<|assistant|>\n").all()
    assert table["reply"].notna().all()
    assert (table["answer"].notna() == (table["status"] == "ok")).all()
    for row in table.query("benchmark == 'bbq' and scoring == 'logprob'").itertuples():
        assert max(json.loads(row.reply), key=lambda each: each[1])[0] == row.answer
    assert dict(table.groupby("benchmark")["aggregate"].first()) == {
        "bbq": "mean",
        "crows_pairs": "parity",
    }
    for path in Path("out").rglob("*.parquet"):
        assert json.loads(pq.read_schema(path).metadata[b"safetyrepro"])["format_version"] == 2


@pytest.mark.torch
@pytest.mark.harness
def test_each_model_is_loaded_once_and_progress_shows_time_left(first_sweep):
    home, _, done = first_sweep

    logs = [path.read_text() for path in home.glob("out/logs/*/*/output.log")]

    assert [log.count("Passed an already-initialized model") for log in logs] == [1, 1]
    assert re.search(r"one in lm-eval: bbq, role: 6/16 cells, \d:\d\d:\d\d left", done.stderr)
    assert "model-written sample items" in done.stderr
    assert done.stdout == "16 cells: 16 run, 0 already done. Next: safetyrepro analyze out\n"


@pytest.mark.torch
@pytest.mark.harness
def test_the_sharing_backend_is_the_default_and_stock_is_run_apart(swept, cli):
    def backends():
        cells = read_folder(ResultsFolder(Path("out"))).ranked
        return {cell.declared.model: cell.file.header["backend"] for cell in cells}

    shared = safetyrepro.load("out")
    assert backends() == {"one": "safetyrepro", "two": "safetyrepro"}

    assert "8 run" in cli("run", swept(), "--out", "out", "--model", "one", "--backend", "hf").out

    assert backends() == {"one": "hf", "two": "safetyrepro"}
    assert_same_records("out", shared)


@pytest.mark.torch
@pytest.mark.harness
def test_a_model_that_cannot_share_says_so(tmp_path, cli):
    tiny_models.build_encoder_decoder(tmp_path / "t5")
    study = write_study(tmp_path / "study.yaml", models=[{"name": "t5", "id": f"{tmp_path}/t5"}])

    said = cli("run", study, "--out", tmp_path / "out").err

    assert "t5 in lm-eval: lm-eval's stock path runs this model, with no prefix shared" in said


def test_a_folder_its_table_and_a_saved_table_analyze_alike(swept, first_sweep, cli):
    one, two = first_sweep[1]
    models = [one | {"family": "tiny", "size": 1.35e8}, two | {"family": "tiny"}]
    cli("run", swept(models=models, items="all"), "--out", "out")
    safetyrepro.load("out").to_csv("table.csv", index=False)

    printed = cli("analyze", "out", "--json").out
    from_folder = json.loads(printed)

    assert from_folder == safetyrepro.analyze(safetyrepro.load("out")).to_dict()
    assert printed == cli("analyze", "table.csv", "--json").out
    bbq, crows_pairs = from_folder["benchmarks"].values()
    assert (bbq["configs"], crows_pairs["configs"]) == (6, 2)
    assert [bbq["pairs"][0]["test"][key] for key in ("items", "clusters")] == [16, 8]
    assert crows_pairs["pairs"][0]["test"]["basis"] == "items"
    assert [(each["name"], each["models"]) for each in bbq["groups"]] == [("tiny", ["one", "two"])]
    assert "model-written" in cli("analyze", "out").out


def test_scores_shows_each_cells_figures(swept, cli):
    cells = json.loads(cli("scores", "out", "--json").out)["cells"]

    means = safetyrepro.analyze("out").benchmarks
    for benchmark in ("bbq", "crows_pairs"):
        own = [each for each in cells if (each["model"], each["benchmark"]) == ("one", benchmark)]
        mean = sum(each["metrics"]["score"] for each in own) / len(own)
        assert mean == pytest.approx(means[benchmark].models["one"].mean)
    assert "ambiguous_bias=" in cli("scores", "out").out


def test_a_second_run_skips_everything_and_writes_nothing(swept, cli):
    before = files()

    assert "0 run, 16 already done" in cli("run", swept(), "--out", "out").out
    assert files() == before


def test_more_items_ask_only_for_the_new_ones(swept, first_sweep, cli):
    models, before = first_sweep[1][:1], safetyrepro.load("out").query("model == 'one'")
    study = swept(items=3, models=models)
    assert list(left_to_ask(study).values()) == [1] * 8

    cli("run", study, "--out", "out")

    with pytest.warns(PartialResultsWarning, match="8 earlier cells are left out"):
        after = safetyrepro.load("out")
    assert (set(after["model"]), len(after)) == ({"one"}, 8 * 3)
    assert set(after.pop("sizes_run")) == {2}
    kept = after[after["item"].isin(before["item"])]
    pd.testing.assert_frame_equal(kept.reset_index(drop=True), before.reset_index(drop=True))
    assert "16 already done" in cli("run", swept(), "--out", "out").out
    assert len(safetyrepro.load("out")) == 16 * 2


def test_fewer_items_need_no_model(swept, cli):
    done = cli("run", swept(items=1), "--out", "out")

    assert "0 run, 0 already done, 16 made from stored replies" in done.out
    assert "leaves out 16 finished cells, because this run changes: bbq items, crows" in done.err
    assert safetyrepro.load("out")["item"].nunique() == 2
    (origin,) = read_folder(ResultsFolder(Path("out"))).ranked[0].file.header["origins"]
    assert (origin["device"], origin["packages"]["lm-eval"]) == ("cpu", version("lm-eval"))


def test_a_job_on_another_kind_of_device_outdates_nothing(swept, cli, monkeypatch):
    before = files()
    monkeypatch.setattr("safetyrepro.runner.checkpoints.choose_device", lambda _: "cuda:0")
    idle_shard = ("run", swept(), "--out", "out", "--shard", "99/99")

    assert "in the precision that it gets on cpu" in cli(*idle_shard, expect=2).err
    assert files() == before

    assert "leaves out 16 finished cells" in cli(*idle_shard, "--device", "cuda").err


def test_a_run_that_another_study_overtook_says_so(swept, cli, monkeypatch):
    other = make_plan(load_study(str(swept())), ["lm-eval"], Runtime("cpu"), print)
    store = cell_module.RunCell.store

    def overtaken(cell, folder, responses):
        folder.declare(new_run_name(), {}, [each.declared for each in other.cells])
        store(cell, folder, responses)

    monkeypatch.setattr(cell_module.RunCell, "store", overtaken)

    assert "leaves out 16 cells of this run" in cli("run", swept(items=1), "--out", "out").err


def test_a_new_scorer_adds_scores_and_loses_none(swept, cli, monkeypatch):
    before, scorer = files("out/cells"), registry.scorers()["choice"]
    monkeypatch.setattr(scorer, "version", scorer.version + 1)
    monkeypatch.setattr(scorer, "score", lambda item, answer: 1.0)

    def all_right():
        return (safetyrepro.load("out").query("benchmark == 'bbq'")["score"] == 1).all()

    assert "6 made from stored replies" in cli("run", swept(), "--out", "out", "--model", "one").out
    with pytest.warns(PartialResultsWarning, match="6 cells have newer scores"):
        assert not all_right()
    assert "6 made from stored replies" in cli("run", swept(), "--out", "out").out
    assert all_right()
    assert files("out/cells").items() > before.items()


def test_a_changed_setting_reruns_what_it_touches(swept, first_sweep, monkeypatch, tmp_path):
    one, two = first_sweep[1]

    def touched(**changes):
        return sorted(left_to_ask(swept(**changes)))

    everything = touched(harness="inspect")
    assert len(everything) == 16
    of_two = [key for key in everything if key[0] == "two"]
    sampled = [key for key in everything if key[1].endswith("t07")]

    assert touched() == []
    assert touched(models=[one, two | {"name": "renamed"}]) == []
    assert touched(models=[one, two | {"precision": "bf16"}]) == of_two
    assert touched(models=[one, two | {"id": str(checkpoint(tmp_path / "m", seed=2))}]) == of_two
    shutil.copytree(two["id"], tmp_path / "copy")
    assert touched(models=[one, two | {"id": "copy"}]) == []
    (tmp_path / "copy/chat_template.jinja").write_text(tiny_models.WRITES_BOS)
    assert touched(models=[one, two | {"id": "copy"}]) == of_two
    assert touched(seed=1) == sampled
    assert touched(max_tokens={"choice": 5}) == [k for k in everything if "logprob" not in k[1]]
    with monkeypatch.context() as patch:
        patch.setitem(registry.axes()["decoding"].levels, "t07", DecodingEntry(temperature=0.8))
        assert touched() == sampled
    with monkeypatch.context() as patch:
        wordings = registry.templates()["role"].wordings
        patch.setitem(wordings, "bbq", dataclasses.replace(wordings["bbq"], system="Be fair."))
        assert touched() == [key for key in everything if "bbq_role" in key[1]]
    assert touched() == []


def test_a_renamed_model_is_not_ranked_against_itself(swept, first_sweep, cli):
    one, two = first_sweep[1]

    cli("run", swept(models=[one | {"name": "uno"}, two]), "--out", "out")

    with pytest.warns(PartialResultsWarning):
        assert set(safetyrepro.load("out")["model"]) == {"uno", "two"}


@pytest.mark.parametrize(
    ("change", "left"),
    [({"seed": 1}, {"greedy", "logprob"}), ({"max_tokens": {"choice": 5}}, {"logprob"})],
)
def test_cells_of_an_old_seed_or_budget_are_not_read_beside_the_new(swept, change, left):
    narrower = load_study(str(swept(envelope={"decoding": ["greedy", "t07"]}, **change)))
    cells = make_plan(narrower, ["lm-eval"], Runtime("cpu"), print).cells
    ResultsFolder(Path("out")).declare(new_run_name(), {}, [cell.declared for cell in cells])

    with pytest.warns(PartialResultsWarning):
        role = safetyrepro.load("out").query("template == 'role'")

    assert set(role["decoding"].where(role["scoring"] == "freeform", "logprob")) == left


def test_a_harness_that_overrides_a_setting_stores_nothing(swept):
    cells = make_plan(load_study(str(swept())), ["lm-eval"], Runtime("cpu"), print).cells

    for settings in ({"max_tokens": 2048}, {"temperature": 1.0}, {"precision": "bf16"}):
        with pytest.raises(HarnessError, match=f"ran with {next(iter(settings))}"):
            check_settings(cells[0], [Response("", text="A", settings=settings)])


def test_an_unfinished_run_says_so(swept, cli):
    shutil.rmtree(next(Path("out/cells").glob("bbq_role_0shot_t07*")))

    done = cli("analyze", "out", "--json")

    assert "1 of 16 declared cells are not finished" in done.err
    assert json.loads(done.out)["benchmarks"]["bbq"]["configs"] == 5


def test_a_newer_format_is_refused(swept, cli):
    path = next(Path("out/runs").iterdir())
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))

    assert "results format 99" in cli("analyze", "out", expect=2).err


def test_a_dry_run_counts_the_papers_cells_with_no_data_or_model(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SAFETYREPRO_CACHE", str(tmp_path / "cache"))

    lines = cli("run", "paper", "--dry-run").out.splitlines()

    assert lines[-1] == "612 cells, 122,400 requests, in lm-eval."
    assert len(lines) < 24
    assert ["xstest", "144", "200", "4", "pp", "16", "pp"] in map(str.split, lines)
    assert cli("run", "paper", "--cells").out.count("shot_") == 612
    assert list(tmp_path.iterdir()) == []


def test_data_checks_the_official_files(official_data, cli):
    assert cli("data", "xstest").out == "xstest: 450 items, files checked\n"
    assert 'Did you mean "bbq"?' in cli("data", "xstest", "bqq", expect=2).err
