"""A hub model that is in the cache runs with no network."""

import json
from pathlib import Path

import pytest
from driving import write_study
from scripted import checkpoint

import safetyrepro

COMMIT = "c" * 40


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """Caches a repository whose listing has some files that were never fetched."""
    from huggingface_hub import constants

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))

    def cache(name, unfetched, **files):
        home = tmp_path / "hub" / f"models--lab--{name}"
        snapshot = checkpoint(home / "snapshots" / COMMIT)
        for file, text in files.items():
            (snapshot / file).write_text(text)
        names = [*unfetched, *(path.name for path in snapshot.iterdir())]
        listing = {"format_version": 1, "files": {n: {"size": 1, "blob_id": "b"} for n in names}}
        for path, text in {
            "refs/main": COMMIT,
            f"trees/{COMMIT}.json": json.dumps(listing),
        }.items():
            (home / path).parent.mkdir()
            (home / path).write_text(text)
        return snapshot

    return cache


def run(cli, expect=0, **model):
    return cli("run", write_study(Path("s.yaml"), models=[model]), "--out", "out", expect=expect)


@pytest.mark.parametrize(
    "unfetched", ["trainer_state.json", "requirements.txt", "model.fp16.safetensors"]
)
def test_a_file_that_no_loader_reads_is_not_needed(cached, cli, scripted, unfetched):
    cached("base", [unfetched])

    run(cli, id="lab/base")

    assert list(safetyrepro.load("out")["model"]) == ["lab/base"] * 4


def test_nor_is_it_for_an_adapter(cached, cli, scripted):
    cached("base", [])
    files = {"adapter_config.json": '{"peft_type": "LORA"}', "adapter_model.safetensors": ""}
    cached("tuned", ["all_results.json"], **files)

    run(cli, id="lab/base", adapter="lab/tuned")

    assert list(safetyrepro.load("out")["model"]) == ["lab/base+lab/tuned"] * 4


@pytest.mark.parametrize("unfetched", ["chat_template.jinja", "generation_config.json"])
def test_a_file_that_would_change_the_replies_is_named(cached, cli, scripted, unfetched):
    cached("base", ["trainer_state.json", unfetched])

    assert f"its {unfetched} is not in the cache" in run(cli, 2, id="lab/base").err
    assert scripted.asked == []


def test_weights_that_were_never_fetched_are_missed(cached, cli, scripted):
    (cached("base", []) / "model.safetensors").unlink()

    assert "its weights are not in the cache" in run(cli, 2, id="lab/base").err
