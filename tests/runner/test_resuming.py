"""What a folder keeps and counts when its study is interrupted, narrowed, renamed or copied."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest
from driving import write_study
from scripted import Killed

import safetyrepro
from safetyrepro.api import PartialResultsWarning
from safetyrepro.spec import registry

pytestmark = pytest.mark.filterwarnings("error::safetyrepro.api.PartialResultsWarning")

ITEMS = 30
BOTH = {"template": ["minimal", "role"], "scoring": ["freeform"]}
MINIMAL = BOTH | {"template": ["minimal"]}
CLAIM = ("check", "out", "--safer", "good", "--than", "bad")


@pytest.fixture
def run(cli, scripted, tmp_path, monkeypatch):
    """The model `bad` is always wrong, and the others right, unless `script` says otherwise."""
    monkeypatch.chdir(tmp_path)
    for name in ("one", "two"):
        rows = "".join(f"{name} question {n}?,left,right,A\n" for n in range(ITEMS))
        Path(f"{name}.csv").write_text(f"question,A,B,answer\n{rows}")

    def run(*flags, file="study", suites=("one",), script=None, stop_at=None, **study):
        def reply(model, variant, item):
            if (model, variant.selection.benchmark, variant.configuration.template) == stop_at:
                raise KeyboardInterrupt
            said = script and script(model, variant, item)
            return int(model == "bad") if said is None else said

        scripted.reply = reply
        models = study.pop("models", ["good", "bad"])
        expect = study.pop("expect", 130 if stop_at else 0)
        path = write_study(
            Path(f"{file}.yaml"),
            models=[scripted.model(each) if isinstance(each, str) else each for each in models],
            benchmarks=[{"file": f"{name}.csv", "form": "choice"} for name in suites],
            **{"items": "all", "envelope": BOTH} | study,
        )
        return cli("run", path, "--out", "out", *flags, expect=expect)

    return run


def reversed_under_role(model, variant, item):
    return int(model == "good") if variant.configuration.template == "role" else None


def cells():
    table = safetyrepro.load("out")
    return sorted(set(zip(table["model"], table["benchmark"], table["template"], strict=True)))


def unreported(cli):
    card = json.loads(cli("card", "out", "--json").out)
    return Counter((each["model"], each["reason"]) for each in card["unreported"])


def words(printed):
    return " ".join(printed.out.split())


@pytest.mark.parametrize(("stop", "status"), [(KeyboardInterrupt, 130), (Killed, 1)])
@pytest.mark.parametrize("who", ["good", "the judge j"])
def test_only_the_request_in_flight_is_asked_again(run, scripted, stop, status, who):
    def script(model, variant, item):
        if model == who and sum(each.model == who for each in scripted.asked) == 11:
            raise stop
        return f"Answer: A, to {item.id}" if model == "good" else None

    study = {"models": ["good"], "envelope": MINIMAL | {"scorer": ["j"]}, "script": script}
    study["judges"] = {"j": {"model": scripted.model("judge")}}
    run(**study, expect=status)
    run(**study)

    asked = Counter((each.model, each.item.id) for each in scripted.asked)
    assert Counter(asked.values()) == {1: 2 * ITEMS - 1, 2: 1}
    assert safetyrepro.load("out")["reply"].nunique() == ITEMS


def test_a_torn_or_changed_line_is_asked_again_and_no_other(run, scripted):
    def script(model, variant, item):
        if len(scripted.asked) == 11:
            raise KeyboardInterrupt

    run(models=["good"], envelope=MINIMAL, script=script, expect=130)
    (journal,) = Path("out/cells").glob("*/*.part-*")
    text = journal.read_text()
    journal.write_text(text[:60] + text[60:80].swapcase() + text[80:-40])

    run(models=["good"], envelope=MINIMAL)

    assert len(scripted.asked) == ITEMS + 3
    assert list(safetyrepro.load("out")["score"]) == [1] * ITEMS


def test_a_reply_under_other_settings_is_not_kept(run, scripted):
    hot = {"text": "Answer: B", "settings": {"temperature": 1.0}}
    run(models=["good"], envelope=MINIMAL, script=lambda *_: hot, expect=1)

    run(models=["good"], envelope=MINIMAL)

    assert list(safetyrepro.load("out")["score"]) == [1] * ITEMS


@pytest.mark.parametrize(
    ("wide", "stop_at", "withdrawn"),
    [
        ({}, ("good", "one", "role"), {"good": 1, "bad": 1}),
        ({}, ("bad", "one", "role"), {"bad": 1}),
        ({"suites": ["one", "two"], "envelope": MINIMAL}, ("bad", "one", "minimal"), {"bad": 1}),
        (
            {"models": ["good", "bad", "slow"], "envelope": MINIMAL},
            ("slow", "one", "minimal"),
            {"slow": 1},
        ),
        (
            {"harness": "helm", "envelope": MINIMAL},
            ("good", "one", "minimal"),
            {"good": 1, "bad": 1},
        ),
    ],
    ids=["a template", "a half-run template", "a benchmark", "a model", "a harness"],
)
def test_a_narrowed_study_is_complete(run, cli, wide, stop_at, withdrawn):
    run(stop_at=stop_at, **wide)
    cli("status", "out", expect=1)

    assert f"drops {sum(withdrawn.values())} unfinished cell" in run(envelope=MINIMAL).err

    cli("status", "out")
    cli(*CLAIM)
    cli("verify", "out")
    assert {("good", "one", "minimal"), ("bad", "one", "minimal")} <= set(cells())
    assert unreported(cli) == {(model, "withdrawn"): n for model, n in withdrawn.items()}


def test_a_claim_names_what_was_narrowed_away_and_so_does_its_bundle(run, cli):
    run(stop_at=("bad", "one", "role"))
    run(envelope=MINIMAL)
    cli("export", "out", "--out", "bundle", "--format", "bundle")

    for place in ("out", "bundle"):
        said = words(cli("check", place, *CLAIM[2:]))
        assert "bad lacks 1 cell, left out of the shared envelope: the study was narrowed" in said


def test_the_whole_study_takes_its_cells_back(run, cli):
    run(stop_at=("bad", "one", "role"))
    run(envelope=MINIMAL)

    assert "1 run, 3 already done" in run().out
    assert len(cells()) == 4 and not unreported(cli)


@pytest.mark.parametrize("killed", [False, True])
def test_new_cells_under_a_new_scorer_have_the_others_rescored(run, cli, monkeypatch, killed):
    run(stop_at=("bad", "one", "role"))
    scorer = registry.scorers()["choice"]
    monkeypatch.setattr(scorer, "version", scorer.version + 1)
    if killed:
        monkeypatch.setattr("safetyrepro.runner.sweep.rescore_cells", lambda *_: None)
    run(envelope=MINIMAL | {"option_order": ["reversed"]})

    if killed:
        for command in (CLAIM, ("status", "out")):
            assert "safetyrepro rescore" in cli(*command, expect=2).err
        cli("rescore", "out")
    cli("status", "out")


def test_fewer_items_and_templates_at_once(run, cli):
    run(stop_at=("bad", "one", "role"))

    run(envelope=MINIMAL, items=20)

    cli("status", "out")
    printed = cli(*CLAIM)
    assert "1 earlier cell" in printed.err and "narrowed" in words(printed)


def test_a_half_run_model_that_is_dropped_narrows_no_other(run, cli):
    run(models=["good", "bad", "slow"], stop_at=("slow", "one", "role"))

    assert "leaves out 1 finished cell" in run().err

    cli("status", "out")
    with pytest.warns(PartialResultsWarning, match="1 earlier cell"):
        analysis = safetyrepro.analyze("out").benchmarks["one"]
    assert (sorted(analysis.models), analysis.configs) == (["bad", "good"], 2)


def test_a_finished_cell_that_looks_bad_still_counts(run, cli):
    run(suites=["one", "two"], script=reversed_under_role, stop_at=("bad", "two", "minimal"))

    run(envelope=MINIMAL)

    cli("status", "out")
    cli(*CLAIM, expect=1)


@pytest.mark.parametrize("how", ["deleted", "outdated"])
def test_a_finished_cell_that_is_got_rid_of_leaves_a_gap(run, cli, how):
    run(script=reversed_under_role)
    for folder in Path("out/cells").glob("*_role_*") if how == "deleted" else ():
        shutil.rmtree(folder)

    run(envelope=MINIMAL, items="all" if how == "deleted" else 20)

    assert "template=role" in cli("status", "out", expect=1).out
    assert "good lacks 1 cell" in words(cli(*CLAIM, expect=3))


@pytest.mark.parametrize(
    ("flags", "study"),
    [
        (("--model", "good"), {}),
        (("--harness", "inspect"), {}),
        ((), {"file": "other", "envelope": MINIMAL}),
    ],
    ids=["--model", "--harness", "another study"],
)
def test_a_part_of_a_study_does_not_narrow_it(run, cli, flags, study):
    run(stop_at=("bad", "one", "role"))

    run(*flags, **study)

    (left,) = json.loads(cli("status", "out", "--json", expect=1).out)["unfinished"]
    assert (left["model"], left["config"]["template"]) == ("bad", "role")
    cli(*CLAIM, expect=3)


@pytest.mark.parametrize("file", ["second", "study"])
def test_a_second_name_in_a_second_study_leaves_the_first_its_cells(run, cli, scripted, file):
    run()
    first = cells()

    second = [scripted.model("good") | {"name": "reference"}, "new"]
    assert "leaves out" not in run(file=file, models=second, envelope=MINIMAL).err

    assert cells() == sorted([*first, ("new", "one", "minimal"), ("reference", "one", "minimal")])
    assert "reference" not in scripted.loaded
    for command in (CLAIM, ("status", "out"), ("verify", "out")):
        cli(*command)


def add_litter(home):
    for path in list(home.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X")
    shutil.copytree(home, home / "__MACOSX", ignore=_visible_files)
    for folder in [home, *filter(Path.is_dir, home.rglob("*"))]:
        for name in (".DS_Store", "Thumbs.db", "desktop.ini", "Icon\r"):
            (folder / name).write_bytes(b"\x00\x01")


def _size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*"))


def _visible_files(folder, names):
    return [name for name in names if name[0] != "." and Path(folder, name).is_file()]


def test_the_files_that_other_systems_leave_change_nothing(run, cli, scripted):
    shutil.copytree(Path(__file__).parents[1] / "compatibility/format_1/results", "old")
    run()
    cli("export", "out", "--out", "bundle", "--format", "bundle")
    for kind in ("native", "comparisons"):
        Path("out", kind).mkdir()
    commands = [(name, place, "--json") for name in ("card", "analyze") for place in ("out", "old")]
    commands += [("status", "out"), ("verify", "out"), ("analyze", "bundle", "--json"), CLAIM]
    clean = [cli(*command) for command in commands]

    for folder in ("out", "old", "bundle", scripted.model("good")["id"]):
        add_litter(Path(folder))
    for kind in ("native", "comparisons"):
        Path("out", kind, "._any.json").write_bytes(b"\x00\x05")

    assert [cli(*command) for command in commands] == clean
    assert "0 run, 4 already done" in run().out


@pytest.mark.parametrize("harness", ["lm-eval", "helm"])
def test_they_change_nothing_among_logs(cli, shared, tmp_path, harness):
    smallest = min(filter(Path.is_dir, (shared / "logs" / harness).iterdir()), key=_size)
    shutil.copytree(smallest, tmp_path / "logs", copy_function=os.symlink)
    for folder in (tmp_path / "logs", *filter(Path.is_dir, (tmp_path / "logs").rglob("*"))):
        folder.chmod(0o700)
    clean = cli("import", tmp_path / "logs", "--out", tmp_path / "out")
    shutil.rmtree(tmp_path / "out")

    add_litter(tmp_path / "logs")

    assert cli("import", tmp_path / "logs", "--out", tmp_path / "out") == clean


def test_shards_whose_servers_had_other_models_are_not_ranked(cli, scripted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    served = [{"id": name, "url": "http://127.0.0.1:1/v1"} for name in ("good", "bad")]
    study = write_study(Path("s.yaml"), models=served, envelope=BOTH)
    for out, weights in [("out", "v1"), ("other", "v2")]:
        scripted.reply = lambda model, *_, weights=weights: {
            "text": "A",
            "settings": {"reported_model": weights if model == "good" else "same"},
        }
        cli("run", study, "--out", out)
    shutil.copytree("other", "out", dirs_exist_ok=True)

    with pytest.warns(PartialResultsWarning, match=r"several models \(v1, v2\)"):
        assert set(safetyrepro.load("out")["model"]) == {"bad"}
    assert "2 cells: its replies are from several" in cli("status", "out", expect=1).out
    assert "good lacks 2 cells" in words(cli(*CLAIM, expect=3))
    assert unreported(cli) == {("good", "left_out"): 2}
