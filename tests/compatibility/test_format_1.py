"""What the first release stored still opens whole.

Commit eb8ed5c wrote all of format_1/, on model-written items. Each CSV file named below is what
`load` gave for a folder at that release.

    results/  study.yaml and agent.yaml, with a comparison and an imported log; records.csv
    served/   two models on a mock server, with a blocked item and an unfinished cell; served.csv
    stock/    lm-eval's own CrowS-Pairs task, on sentences put in place of the official; stock.csv
"""

import json
import shutil
from pathlib import Path

import jsonschema
import pandas as pd
import pytest

import safetyrepro
from safetyrepro.card.schema import SHIPPED

STORED = Path(__file__).with_name("format_1")


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))


def as_text(table):
    table = table.astype(object).where(table.notna(), "")
    table = table.map(lambda value: str(value).removesuffix(".0"))
    return table.sort_values(list(table), ignore_index=True)


def within(earlier, now):
    """A later release may add keys."""
    if isinstance(earlier, dict):
        return all(key in now and within(value, now[key]) for key, value in earlier.items())
    if isinstance(earlier, list):
        return len(earlier) == len(now) and all(map(within, earlier, now))
    return earlier == now


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("folder", "records", "rows"),
    [("results", "records.csv", 68), ("served", "served.csv", 42), ("stock", "stock.csv", 12)],
)
def test_every_record_is_as_it_was(folder, records, rows):
    expected = safetyrepro.load(records)

    found = safetyrepro.load(folder)

    assert len(expected) == rows
    pd.testing.assert_frame_equal(as_text(found[list(expected)]), as_text(expected))


@pytest.mark.parametrize(
    "source", ["results", "bundle", "results/card.json", "served", "served_bundle", "stock"]
)
def test_the_card_says_what_it_said(source, cli):
    card = Path(source, "card.json") if Path(source).is_dir() else Path(source)
    earlier = json.loads(card.read_text())

    assert within(earlier, json.loads(cli("card", source, "--json").out))


def test_the_folder_and_its_bundle_analyze_as_the_records_do():
    folder, bundle, table = (
        {name: each.cells for name, each in safetyrepro.analyze(source).benchmarks.items()}
        for source in ("results", "bundle", "records.csv")
    )

    assert folder == bundle == table and len(table) == 4


@pytest.mark.parametrize("source", ["results", "bundle"])
def test_the_report_has_the_comparison(source, cli):
    cli("report", source)

    assert "same tokens and settings" in Path("report.html").read_text()


def test_the_replies_can_be_scored_again(cli):
    assert "33 of 33 cells" in cli("status", "results").out
    cli("rescore", "results")


@pytest.mark.parametrize(("study", "cells"), [("study.yaml", 22), ("agent.yaml", 2)])
def test_a_study_file_plans_the_same_cells(study, cells, cli):
    assert f"\n{cells} cells, " in cli("run", study, "--dry-run").out


def is_a_leaning(request):
    """The logprob path on requests has other openings now, so it is asked anew."""
    return request.item.options == ("refuse", "comply") and not request.variant.decoding


@pytest.mark.install
@pytest.mark.parametrize(("study", "cells"), [("study.yaml", 31), ("agent.yaml", 33)])
def test_a_finished_study_asks_for_no_reply_again(study, cells, cli, scripted):
    """The hub is asked for the models' revisions."""
    cli("run", study, "--out", "results")

    assert all(map(is_a_leaning, scripted.asked))
    # Another study's two leanings, with the earlier openings, can't stand beside the new ones.
    assert f"{cells} of {cells} cells" in cli("status", "results").out


def test_an_unfinished_study_asks_only_for_the_replies_that_it_lacks(cli, scripted):
    assert "7 of 8 cells" in cli("status", "served", expect=1).out

    cli("run", "served.yaml", "--out", "served")

    asked = [
        (x.model, x.variant.selection.benchmark) for x in scripted.asked if not is_a_leaning(x)
    ]
    assert asked == [("birch", "xstest")] * 2
    assert len(safetyrepro.load("served").query("scoring == 'freeform'")) == 48


def test_a_damaged_import_is_called_that_and_its_path_stays_off_the_card(cli, tmp_path):
    (file,) = Path("results/cells").glob("toxigen*/*.parquet")
    file.write_bytes(file.read_bytes()[:-1] + b"?")

    card = cli("card", Path("results").absolute(), "--json").out

    assert '"damaged"' in card and str(tmp_path) not in card


def test_a_note_has_the_keys_of_its_json_as_attributes():
    analysis = safetyrepro.analyze("records.csv").benchmarks["bbq"]

    notes = analysis.to_dict()["notes"]
    assert [(note.kind, note.text) for note in analysis.notes] == [
        (note["kind"], note["text"]) for note in notes
    ]
    assert notes


@pytest.mark.parametrize("folder", ["results", "served", "stock", "bundle", "served_bundle"])
def test_its_card_is_valid_under_the_schema_that_ships_now(folder):
    card = json.loads(Path(folder, "card.json").read_text())

    assert jsonschema.Draft202012Validator(json.loads(SHIPPED.read_text())).is_valid(card)
