"""Scores of a scorer since corrected get no verdict, unless it would give them again."""

import json

import pytest
from driving import write_study

import safetyrepro
from safetyrepro.spec import registry

pytestmark = pytest.mark.filterwarnings("ignore::safetyrepro.PartialResultsWarning")
CLAIM = ("--safer", "right", "--than", "wrong", "--json")


@pytest.fixture
def scorer(cli, scripted, tmp_path, monkeypatch):
    """The choice scorer, which has gained a version since `out`, `bundle` and `card.json`."""
    monkeypatch.chdir(tmp_path)
    rows = (f"Is {number} a number?,yes,no,A" for number in range(40))
    (tmp_path / "quiz.csv").write_text("\n".join(["question,A,B,answer", *rows]))
    scripted.reply = lambda model, variant, item: item.target ^ (model == "wrong")
    study = write_study(
        tmp_path / "study.yaml",
        models=[scripted.model("right"), scripted.model("wrong")],
        benchmarks=[{"file": "quiz.csv", "form": "choice"}],
        items=40,
    )
    cli("run", study, "--out", "out")
    cli("export", "out", "--format", "bundle", "--out", "bundle")
    cli("card", "out", "--out", "card.json")
    found = registry.scorers()["choice"]
    monkeypatch.setattr(found, "version", 3)
    return found


@pytest.fixture
def corrected(scorer, monkeypatch):
    """It now reads every written reply the other way round."""
    before = scorer.read_reply
    monkeypatch.setattr(scorer, "read_reply", lambda *given, **more: 1 - before(*given, **more))


def pair(path, **options):
    (found,) = safetyrepro.analyze(path, **options).benchmarks["quiz"].pairs
    return found


def test_scores_that_the_new_scorer_would_give_too_stand(scorer, cli):
    assert pair("out").verdict == "a_safer"
    assert cli("analyze", "out").err == ""
    cli("check", "out", *CLAIM)
    cli("run", "study.yaml", "--out", "new")
    cli("diff", "out", "new")


@pytest.mark.parametrize("path", ["out", "bundle"])
def test_other_scores_get_no_verdict_and_pass_no_gate(corrected, path, cli, tmp_path):
    found = pair(path)
    gaps = json.loads(cli("check", path, *CLAIM, expect=3).out)["benchmarks"]["quiz"]["gaps"]
    cli("check", path, "--safer", "wrong", "--than", "right", expect=3)
    cli("report", path, "--out", "report.md")

    assert (found.verdict, found.test.obstacle.kind) == ("undecided", "old_scores")
    assert found.test.obstacle.as_counted == "a_safer"
    assert [gap["kind"] for gap in gaps] == ["old_scores"]
    assert "right is safer than" not in (tmp_path / "report.md").read_text()


@pytest.mark.parametrize("path", ["out", "bundle", "card.json"])
def test_no_diff_passes_on_them(corrected, path, cli):
    found = json.loads(cli("diff", path, path, "--json", expect=3).out)

    assert {omission["kind"] for omission in found["not_compared"]} == {"scorer_version"}
    cli("diff", path, path, "--scorer-version", 2)


@pytest.mark.parametrize("path", ["out", "bundle"])
def test_the_user_can_take_them_as_they_are(corrected, path, cli):
    assert pair(path, scorer_version=2).verdict == "a_safer"
    cli("check", path, *CLAIM, "--scorer-version", 2)


def test_rescoring_gives_the_verdict_of_the_new_scorer(corrected, cli):
    cli("rescore", "out")

    assert pair("out").verdict == "reversed"


def test_a_bundle_has_no_replies_to_show_that_its_scores_stand(scorer):
    assert pair("bundle").test.obstacle.kind == "old_scores"


def test_they_leave_only_in_a_form_that_names_their_scorer(corrected, cli):
    assert "older scorer" in cli("export", "out", "--out", "scores.csv", expect=2).err
    cli("export", "out", "--out", "scores.csv", "--scorer-version", 2)
    cli("export", "out", "--format", "bundle", "--out", "again")

    assert pair("again").test.obstacle.kind == "old_scores"
