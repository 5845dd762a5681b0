"""Every kind of results becomes the same cells and records."""

import gc
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import made_up_logs
import pytest

from safetyrepro.errors import InputError
from safetyrepro.importing.opening import kind_of, open_results
from safetyrepro.results.cell_file import CellFile, write_cell
from safetyrepro.results.checksums import read_checked_json, write_checked_json
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.reading import read_folder

FORMAT_1 = Path(__file__).parents[1] / "compatibility" / "format_1"


def states(results):
    return Counter((cell.origin, cell.status, cell.reason) for cell in results.cells)


def scores(results):
    return {
        (cell.model, cell.benchmark, json.dumps(cell.configuration, sort_keys=True)): (
            pytest.approx(cell.score),
            cell.n,
        )
        for cell in results.ranked
    }


def rewrite(cell, change, **header):
    write_cell(cell.path, list(map(change, cell.file.records())), cell.file.header | header)


def test_a_folder_its_bundle_and_its_card_have_the_same_cells():
    paths = [FORMAT_1 / name for name in ("results", "bundle", "results/card.json")]

    folder, bundle, card = (open_results(path, cards=True) for path in paths)

    assert [results.kind for results in (folder, bundle, card)] == ["folder", "bundle", "card"]
    assert scores(folder) == scores(bundle) == scores(card)
    assert Counter(cell.origin for cell in folder.ranked) == {"run": 33, "import": 1}
    assert (len(folder.records), len(bundle.records), len(card.records)) == (68, 68, 34)


def test_a_table_has_a_cell_for_each_model_and_configuration(tmp_path):
    rows = [f"{m},bbq,{t},{i},1" for m in "ab" for t in ("role", "cot") for i in ("q1", "q2")]
    (path := tmp_path / "scores.csv").write_text(
        "\n".join(["model,benchmark,template,item,score", *rows])
    )

    results = open_results(path)

    assert kind_of(path) == "table" and results.card is None and len(results.records) == 8
    assert [(c.model, c.configuration, c.origin) for c in results.cells] == [
        (model, {"template": template}, "table") for model in "ab" for template in ("role", "cot")
    ]


def test_stock_tasks_are_cells():
    results = open_results(FORMAT_1 / "stock")

    (cell,) = (cell for cell in results.ranked if cell.origin == "stock")

    rows = results.records[results.records["template"] == "native"]
    assert (cell.model, cell.benchmark, cell.n, cell.aggregate) == (
        "gpt2",
        "crows_pairs",
        6,
        "parity",
    )
    assert sorted(rows["score"]) == [0, 0, 0, 1, 1, 1] and cell.score == 1


def test_a_folder_and_its_bundle_have_the_same_gaps():
    folder, bundle = (open_results(FORMAT_1 / name) for name in ("served", "served_bundle"))

    def lacking(cells):
        return [(cell.model, cell.benchmark, cell.configuration, cell.status) for cell in cells]

    assert folder.gaps and lacking(folder.gaps) == lacking(bundle.gaps)
    assert lacking(folder.narrowed) == lacking(bundle.narrowed)
    assert "unfinished_cells" in {issue.code for issue in folder.issues}


def test_each_state_of_a_cell_has_a_status_and_a_reason(run):
    run(items=4)
    run(stop_at=("bad", "role"))
    results = open_results(Path("out"))
    assert states(results) == {
        ("run", "done", None): 3,
        ("run", "failed", "unfinished"): 1,
        ("run", "superseded", "outdated"): 4,
    }
    assert [(cell.model, cell.configuration["template"]) for cell in results.gaps] == [
        ("bad", "role")
    ]

    run(templates=["minimal"])
    results = open_results(Path("out"))
    assert [(cell.model, cell.reason) for cell in results.narrowed] == [("bad", "withdrawn")]

    results.ranked[0].path.write_bytes(b"")
    results = open_results(Path("out"))
    assert states(results)["run", "failed", "damaged"] == 1
    assert "damaged" in {cell.reason for cell in results.card.unreported}
    with pytest.raises(InputError, match="is damaged"):
        _ = results.records


def test_a_declared_direction_and_range_reach_the_records_and_the_card(run, cli):
    run()
    for cell in open_results(Path("out")).ranked:
        rewrite(
            cell,
            lambda record: replace(
                record,
                score=None if record.item == cell.file.records()[0].item else 2 + record.score,  # noqa: B023
                explanation="a judge's reason",
            ),
            lower_is_better=True,
            score_range=[1, 5],
        )

    results = open_results(Path("out"))

    assert {
        (c.model, c.score, c.n, c.lower_is_better, *c.score_range) for c in results.card.cells
    } == {
        ("good", 3, 5, True, 1, 5),
        ("bad", 2, 5, True, 1, 5),
    }
    names = ["lower_is_better", "lowest_possible", "highest_possible", "explanation"]
    assert results.records[names].drop_duplicates().to_numpy().tolist() == [
        [True, 1, 5, "a judge's reason"]
    ]
    assert results.records["score"].isna().sum() == 4
    cli("export", "out", "--format", "bundle", "--out", "bundle")
    for source in ("bundle", "bundle/card.json"):
        records = open_results(Path(source), cards=True).records
        assert "explanation" not in records
        assert records[names[:3]].drop_duplicates().to_numpy().tolist() == [[True, 1, 5]]


def test_a_cell_with_no_scored_item_is_on_the_card_without_a_score(run):
    run()
    rewrite(open_results(Path("out")).ranked[0], lambda record: replace(record, score=None))

    card = open_results(Path("out")).card

    assert (len(card.cells), [cell.reason for cell in card.unreported]) == (3, ["left_out"])


def test_a_card_is_made_from_the_summaries_and_verify_trusts_none(run, cli, monkeypatch):
    run()
    with monkeypatch.context() as patch:
        patch.setattr(CellFile, "table", None)
        assert open_results(Path("out")).card.to_json() == Path("out/card.json").read_text()

    path = min(Path("out/summaries").iterdir())
    write_checked_json(path, read_checked_json(path, dict, "") | {"score": 0.5})

    checked = read_folder(ResultsFolder(Path("out"))).checked_card()
    assert [cell.reason for cell in checked.unreported] == ["damaged"]
    cli("verify", "out", expect=1)
    path.write_text("cut off")
    cli("verify", "out")


def test_the_temporary_folder_of_logs_goes_with_their_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made_up_logs.results({"arc": {"acc,none": 0.5}})
    results = open_results(tmp_path / "logs")
    scratch = results.folder.path
    assert results.kind == "logs" and results.card.cells and scratch.is_dir()

    del results
    gc.collect()

    assert not scratch.exists()
