"""`safetyrepro rescore`."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from driving import command, files

import safetyrepro
from safetyrepro.errors import InputError
from safetyrepro.spec import registry

pytestmark = pytest.mark.xdist_group("sweep")


@pytest.fixture
def scorer(swept, monkeypatch):
    """The choice scorer, with a parser that now reads every reply as right."""
    changed = registry.scorers()["choice"]
    monkeypatch.setattr(changed, "read_reply", lambda item, reply, **_: item.target)
    monkeypatch.setattr(changed, "version", 3)
    return changed


def test_a_new_parser_adds_scores_and_keeps_the_earlier_ones(scorer, cli):
    stored, before = files("out/cells"), safetyrepro.load("out")
    analysis = cli("analyze", "out", "--json").out
    read = (before["benchmark"] == "bbq") & (before["scoring"] == "freeform")
    wrong = int((before["score"][read] == 0).sum())

    done = cli("rescore", "out")

    assert wrong > 0
    assert done.out == f"12 cells rescored ({wrong} of 24 records changed), 4 up to date.\n"
    after = safetyrepro.load("out")
    assert (after["score"][read] == 1).all() and after["reply"].equals(before["reply"])
    pd.testing.assert_frame_equal(after[~read], before[~read])
    figures = json.loads(cli("scores", "out", "--json").out)["cells"]
    assert {c["metrics"]["score"] for c in figures if c["config"]["scoring"] == "freeform"} == {1}
    assert files("out/cells").items() > stored.items()
    pd.testing.assert_frame_equal(safetyrepro.load("out", scorer_version=2), before)
    assert cli("analyze", "out", "--json", "--scorer-version", 2).out == analysis
    assert cli("rescore", "out").out == "0 cells rescored, 16 up to date.\n"


def test_it_needs_no_model_and_no_harness(swept, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")

    done = command("safetyrepro", "rescore", "out", cwd=tmp_path)

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pyarrow" in imported and not imported & {"torch", "transformers", "lm_eval"}
    assert "16 up to date" in done.stdout


def test_a_changed_parser_with_the_old_version_is_refused(scorer, cli):
    scorer.version, stored = 2, files("out")

    assert "has changed, but is still version 2" in cli("rescore", "out", expect=2).err
    assert files("out") == stored


def test_an_older_scorer_is_refused(scorer, cli):
    cli("rescore", "out")
    scorer.version = 2

    assert "scored by version 3 of its scorer, and version 2" in cli("rescore", "out", expect=2).err


def test_logprobs_of_other_candidates_are_not_rescored(scorer, cli, monkeypatch):
    monkeypatch.setattr(scorer, "candidates", lambda item: item.options)

    assert "4 cells not rescored: bbq's logprob candidates" in cli("rescore", "out", expect=2).err
    assert safetyrepro.load("out").equals(safetyrepro.load("out", scorer_version=2))


def test_a_damaged_or_missing_cell_does_not_stop_the_others(scorer, cli):
    damaged, missing = Path("out/cells").glob("bbq_role_0shot_t07*/*.parquet")
    damaged.write_bytes(b"PAR1")
    shutil.rmtree(missing.parent)

    done = cli("rescore", "out", expect=2)

    assert done.out.startswith("10 cells rescored") and f"{damaged} is damaged" in done.err


def test_a_version_that_is_not_there(scorer, cli):
    cli("rescore", "out")
    next(Path("out/cells").glob("bbq*/*.v2.parquet")).unlink()

    with pytest.raises(InputError, match="no scores of version 2 or earlier"):
        safetyrepro.load("out", scorer_version=2)
    with pytest.raises(InputError, match="a table has one set of scores"):
        safetyrepro.analyze(safetyrepro.load("out"), scorer_version=2)
