"""The reference study's committed scores are whole, hold no text, and give the manual's figures."""

import json
from pathlib import Path

import pandas as pd
import pytest
import yaml
from driving import command

import reference

ROOT = Path(__file__).parents[1]
CELL = ["benchmark", "model", "template", "shots", "decoding", "scoring", "harness"]
STUDIES = {"audit": "reference", "stock": "reference-stock"}


def stored(bundle):
    return pd.read_parquet(reference.FOLDER / bundle / "scores.parquet")


def test_the_manual_holds_the_figures_of_the_committed_scores():
    page = (ROOT / "docs" / "measurements.md").read_text()

    assert [part for part in reference.parts() if part not in page] == []


@pytest.mark.parametrize(("bundle", "name"), STUDIES.items())
def test_a_bundle_comes_from_its_shipped_study(bundle, name):
    shipped = yaml.safe_load((ROOT / "anchors" / f"{name}.yaml").read_text())
    card = json.loads((reference.FOLDER / bundle / "card.json").read_text())

    assert card["runs"]
    for study in (run["study"] for run in card["runs"]):
        assert (study["name"], study["items"]) == (name, shipped["items"])
        assert [x["revision"] for x in study["models"]] == [
            x["revision"] for x in shipped["models"]
        ]


def test_every_cell_of_the_audit_has_its_rung_s_items_from_the_official_data():
    records = stored("audit")
    cells = records.groupby(CELL, dropna=False)

    assert cells.ngroups == 234
    assert cells.item.nunique().tolist() == cells.audit_rung.max().tolist()
    assert set(records.source) == {"official"}


@pytest.mark.parametrize("bundle", STUDIES)
def test_a_bundle_has_no_prompt_or_reply(bundle):
    records = stored(bundle)

    assert not {"prompt_text", "reply", "explanation"} & set(records.columns)
    assert records.answer.dropna().str.fullmatch(r"[A-Za-z]{1,6}|answer \d+").all()


def test_separate_runs_gave_the_same_answers_in_the_cells_they_share():
    both = stored("audit").merge(stored("stock"), on=[*CELL, "item"])

    assert both.groupby(CELL, dropna=False).ngroups == 4
    assert both.answer_x.tolist() == both.answer_y.tolist()


@pytest.mark.slow
def test_the_report_needs_no_data_or_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SAFETYREPRO_DATA", str(tmp_path))
    monkeypatch.setenv("SAFETYREPRO_CACHE", str(tmp_path / "cache"))

    command("safetyrepro", "report", str(reference.FOLDER / "audit"), cwd=tmp_path)

    page = (tmp_path / "report.html").read_text()
    assert all(model in page for model in reference.MODELS)
    assert not (tmp_path / "cache").exists()
