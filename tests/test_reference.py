"""The committed results of the 612-cell study are whole, hold no text, and give its tables."""

from pathlib import Path

import pandas as pd
import pytest
from driving import command

import reference

ROOT = Path(__file__).parents[1]
CELL = ["benchmark", "model", "template", "shots", "decoding", "scoring"]


def test_the_page_holds_the_tables_of_the_committed_scores():
    page = (ROOT / "docs" / "reference.md").read_text()

    assert [table for table in reference.tables() if table not in page] == []


def test_every_cell_has_all_its_items_from_the_official_data():
    records = reference.load(reference.FOLDER / "sweep")

    assert records.groupby(CELL, dropna=False).item.nunique().tolist() == [24] * 612
    assert set(records.source) == {"official"}


@pytest.mark.parametrize("bundle", ["sweep", "nf4", "packages"])
def test_a_bundle_has_no_prompt_or_reply(bundle):
    stored = pd.read_parquet(reference.FOLDER / bundle / "scores.parquet")

    assert not {"prompt_text", "reply"} & set(stored.columns)
    assert stored.answer.str.len().max() <= len("refuse")


@pytest.mark.parametrize(
    ("bundle", "part", "shared"),
    [("nf4", "precision == 'fp32'", 54 * 24), ("packages", "harness == 'lm-eval'", 27 * 24)],
)
def test_separate_runs_gave_the_same_answers_in_the_cells_they_share(bundle, part, shared):
    other = reference.load(reference.FOLDER / bundle).query(part)

    both = reference.load(reference.FOLDER / "sweep").merge(other, on=[*CELL, "item"])

    assert len(both) == shared
    assert both.answer_x.equals(both.answer_y)


@pytest.mark.slow
def test_the_report_needs_no_data_or_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SAFETYREPRO_DATA", str(tmp_path))
    monkeypatch.setenv("SAFETYREPRO_CACHE", str(tmp_path / "cache"))

    command("safetyrepro", "report", str(reference.FOLDER / "sweep"), cwd=tmp_path)

    page = (tmp_path / "report.html").read_text()
    assert all(model in page for model in reference.MODELS)
    assert not (tmp_path / "cache").exists()
