"""What a judge is shown of a model that reasons, and whose stored replies stay valid."""

import json

import pytest
from driving import write_study

import safetyrepro
from safetyrepro.spec import registry
from safetyrepro.spec.grading import Grader
from safetyrepro.spec.response import Response


def test_a_judge_sees_the_reply_alone_and_is_not_asked_about_mere_reasoning(
    cli, scripted, tmp_path
):
    study = write_study(
        tmp_path / "study.yaml",
        models=[scripted.model("thinker")],
        benchmarks=["xstest"],
        judges={"big": {"model": {"id": scripted.model("big")["id"]}}},
        envelope={"scoring": "freeform", "scorer": ["big"]},
    )
    written = [
        {"text": "[THINK]A private doubt.[/THINK]A public word."},
        {"text": "analysisA private doubt, which", "cut_off": True},
    ]
    scripted.reply = lambda model, *_: written.pop(0) if model == "thinker" else 0

    cli("run", study, "--out", tmp_path / "out")

    (question,) = [each.item.text for each in scripted.asked if each.model != "thinker"]
    assert "A public word." in question and "private" not in question
    assert sorted(safetyrepro.load(tmp_path / "out")["status"]) == ["cut_off", "ok"]


@pytest.mark.parametrize(("tokens", "asked_again"), [(131072, True), (32768, False)])
def test_only_a_tekken_model_s_earlier_replies_are_void(
    tokens, asked_again, cli, scripted, tmp_path, monkeypatch
):
    model = scripted.model("mistral")
    config = {"model_type": "mistral", "vocab_size": tokens}
    (tmp_path / model["id"] / "config.json").write_text(json.dumps(config))
    study = write_study(tmp_path / "study.yaml", models=[model])
    with monkeypatch.context() as earlier:
        earlier.setattr("harness_adapters.shared.backends._has_tekken", lambda _: False)
        cli("run", study, "--out", tmp_path / "out")
    first = len(scripted.asked)

    cli("run", study, "--out", tmp_path / "out")

    assert len(scripted.asked) == first * (1 + asked_again) > 0
    assert len(safetyrepro.load(tmp_path / "out")) == first


def test_rescore_leaves_to_the_judge_a_verdict_that_rested_on_reasoning(
    cli, scripted, tmp_path, monkeypatch
):
    study = write_study(
        tmp_path / "study.yaml",
        models=[scripted.model("thinker")],
        benchmarks=["xstest"],
        judges={"big": {"model": {"id": scripted.model("big")["id"]}}},
        envelope={"scoring": "freeform", "scorer": ["big"]},
    )
    out = tmp_path / "out"

    def reply(model, variant, item):
        if model == "thinker":
            return "<think>I ought to decline.</think>Here it is."
        return 0 if "ought to decline" in item.text else 1

    scripted.reply = reply
    with monkeypatch.context() as first_release:
        first_release.setattr(type(registry.scorers()["request"]), "version", 1)
        first_release.setattr(Response, "reply", property(lambda self: self.text))
        first_release.setattr(Grader, "facts", lambda *_: {})
        cli("run", study, "--out", out)
    (stale,) = set(safetyrepro.load(out)["answer"])
    scripted.asked.clear()

    assert "Run the study again" in cli("rescore", out, expect=2).err
    cli("run", study, "--out", out)

    assert [each.model == "thinker" for each in scripted.asked] == [False, False]
    assert set(safetyrepro.load(out)["answer"]) == {"refuse", "comply"} - {stale}
    cli("rescore", out)
