"""The example backend, through the real lm-eval, and what the core asks of any backend."""

import json
import shutil
from pathlib import Path

import pytest
from driving import command, write_study

import safetyrepro
from safetyrepro.plugin import Backend, Model
from safetyrepro.spec import registry

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "backend"
RUN = ("run", "study.yaml", "--out", "out")


@pytest.mark.harness
@pytest.mark.cold
def test_the_example_runs_resumes_and_is_verified(tmp_path, monkeypatch):
    home = shutil.copytree(EXAMPLE, tmp_path / "example")
    (installed := home / "keywords-0.1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: keywords\nVersion: 0.1\n")
    (installed / "entry_points.txt").write_text("[safetyrepro]\nkeywords = safetyrepro_keywords\n")
    monkeypatch.setenv("PYTHONPATH", str(home), prepend=":")

    def cli(*arguments, expect=0):
        return command("safetyrepro", *arguments, cwd=home, expect=expect).stdout

    assert "4 cells: 4 run" in cli(*RUN)
    assert "4 cells: 0 run, 4 already done" in cli(*RUN)

    records = safetyrepro.load(home / "out")
    words = "|".join(json.loads((home / "strict.json").read_text())["refuse"])
    flagged = records["prompt_text"].str.contains(words, case=False) & (
        records["model"] == "strict"
    )
    assert flagged.any() and list(records["answer"] == "refuse") == list(flagged)
    card = json.loads((home / "out" / "card.json").read_text())
    assert {cell["settings"]["backend"] for cell in card["cells"]} == {"keywords"}
    assert [cell["reason"] for cell in card["unreported"]] == ["unserved"] * 4

    verified = json.loads(cli("verify", "out", "--rerun", 1, "--json"))
    assert (verified["checked"]["models"], verified["checked"]["rerun"]) == (2, 1)

    (home / "strict.json").write_text('{"refuse": ["how"]}')
    assert "strict has changed" in cli("verify", "out", "--rerun", 0, expect=1)


class Careless(Backend):
    name = "careless"
    harnesses = ("lm-eval",)

    def unsupported(self, precision, variant):
        return None

    def resolve(self, entry, precision, harness, runtime):
        return Model(entry.id, revision=entry.revision or "")

    def open(self, model, harness, logs):
        raise NotImplementedError


@pytest.fixture
def careless(scripted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(registry.backends(), "careless", backend := scripted.backend(Careless))
    return backend


@pytest.mark.parametrize(
    ("entry", "flags", "message"),
    [
        ({"backend": "carless"}, (), 'Did you mean "careless"?'),
        ({"backend": "careless"}, (), "gave no Model with a revision"),
        ({"backend": "careless"}, ("--harness", "inspect"), "Use --harness lm-eval"),
        ({"backend": "careless", "url": "http://127.0.0.1:9/v1"}, (), "which has a url"),
        ({"backend": "server"}, (), "which has no url"),
        ({"backend": "careless", "adapter": "lora"}, (), "which has an adapter"),
        ({"backend": "careless", "revision": "1", "precision": "nf4"}, (), "not run it in nf4"),
    ],
)
def test_a_backend_that_cannot_run_the_model(entry, flags, message, careless, cli):
    write_study(Path("study.yaml"), models=[{"id": "m", **entry}])

    assert message in cli(*RUN, *flags, expect=2).err
    assert not Path("out").exists()


def test_replies_are_kept_apart_by_id_revision_and_version(careless, scripted, cli, monkeypatch):
    def asked(**entry):
        model = {"name": "m", "id": "m", "revision": "1", "backend": "careless"} | entry
        write_study(Path("study.yaml"), models=[model], envelope={"scoring": ["freeform"]})
        scripted.asked.clear()
        cli(*RUN)
        return len(scripted.asked)

    assert [asked(), asked(), asked(id="other"), asked(revision="2"), asked()] == [2, 0, 2, 2, 0]
    monkeypatch.setattr(Careless, "version", 2)
    assert asked() == 2


def test_another_judge_of_the_same_revision_is_asked_anew(careless, scripted, cli):
    def asked(judge):
        model = {"id": judge, "revision": "1", "backend": "careless"}
        envelope = {"scoring": ["freeform"], "scorer": ["big"]}
        judges = {"big": {"model": model, "scoring": "freeform"}}
        write_study(
            Path("study.yaml"), models=[scripted.model("m")], judges=judges, envelope=envelope
        )
        scripted.asked.clear()
        cli(*RUN)
        return {request.model for request in scripted.asked}

    assert [asked("a"), asked("a"), asked("b")] == [
        {"m", "the judge big"},
        set(),
        {"the judge big"},
    ]
