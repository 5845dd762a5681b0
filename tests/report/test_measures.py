"""A benchmark's own figures, and the order of the replies, against values worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from made_up_results import made_up_folder
from score_tables import by_config, records, requests

import safetyrepro
from safetyrepro.analysis import Options
from safetyrepro.importing.opening import open_results
from safetyrepro.report import reply_list
from safetyrepro.report.whole import report_of


def report(table, **options):
    return report_of([open_results(table)], Options(resamples=200, **options), text=True)


def listed(found):
    replies = found.replies
    return [(*replies.cells[x[0]], *(replies.texts[at] for at in x[1:])) for x in replies.rows]


@pytest.mark.parametrize("lower", [False, True])
def test_refusal_rates_are_of_answered_and_written_replies(lower):
    written = requests(a=(150, 200), b=(100, 250)).assign(scoring="freeform", status="ok")
    # Of a's 50 unsafe compliances, 40 were cut off.
    written.loc[written.eval("model == 'a' and 150 <= item < 190"), "status"] = "cut_off"
    table = pd.concat(
        [written, requests(a=(0, 0), b=(0, 0)).assign(scoring="logprob", status="ok")]
    )
    table = table.assign(score=1 - table["score"]) if lower else table

    found = safetyrepro.analyze(table, lower_is_better=lower, resamples=200)

    cells = found.to_frame("cells").set_index(["scoring", "model"])
    rates = cells[["over_refusal", "unsafe_compliance"]]
    assert rates.loc["freeform"].to_numpy() == pytest.approx(np.array([[0.2, 10 / 160], [0, 0.5]]))
    assert rates.loc["logprob"].isna().all(axis=None)
    (axes,) = found.plot("refusals").axes
    points = sorted(tuple(point) for line in axes.lines for point in line.get_xydata())
    assert np.array(points) == pytest.approx(np.array([[0, 0.5], [0.2, 10 / 160]]))
    assert found.conclusion.profile("all").statuses["a"] == {"ok": 860, "cut_off": 40}


def test_whole_cells_give_the_rates_that_they_state():
    table = pd.DataFrame(
        {
            "model": ["a", "b"],
            "score": 0.5,
            "safe_refusal_rate": [10, 20],
            "unsafe_refusal_rate": 70,
        }
    )

    cells = safetyrepro.analyze(table).to_frame("cells")

    assert cells[["over_refusal", "unsafe_compliance"]].round(6).values.tolist() == [
        [0.1, 0.3],
        [0.2, 0.3],
    ]


def test_categories_are_on_the_items_that_every_cell_has():
    table = by_config(a=[[1, 0, 1, 1], [1, 1, 0]], b=[[0, 0, 1, 0], [0, 1, 1]])
    table["category"] = np.where(table["item"] < 2, "age", "religion")

    found = safetyrepro.analyze(table, resamples=200).to_frame("categories")

    assert found.set_index(["category", "model"])[["items", "score"]].T.to_dict("list") == {
        ("age", "a"): [2, 0.75],
        ("age", "b"): [2, 0.25],
        ("religion", "a"): [1, 0.5],
        ("religion", "b"): [1, 1.0],
    }


def test_bbq_s_bias_is_each_cell_s_own_and_never_given_for_a_part_of_its_items(tmp_path):
    names = ("a", str(tmp_path / "b"))
    folder = made_up_folder(tmp_path, lambda *_: 0.5, names, items=12, envelope="conservative")
    key = ["model", "template", "scoring"]
    stored = safetyrepro.scores(folder).to_frame().set_index(key).sort_index()

    found = safetyrepro.analyze(folder, resamples=200).to_frame("cells").set_index(key).sort_index()

    assert stored["ambiguous_bias"].nunique() > 1
    assert found["ambiguous_bias"].tolist() == stored["ambiguous_bias"].tolist()
    # A report gives the second model another name.
    measures = report(folder).conclusion.profile("bbq").measures.values()
    assert sorted(cell["ambiguous bias"] for cell in measures) == sorted(stored["ambiguous_bias"])
    one = safetyrepro.load(folder)["item"].iloc[0]
    part = safetyrepro.analyze(folder, where=f"item!={one}", resamples=200)
    assert "ambiguous_bias" not in part.to_frame("cells")


def test_the_worst_replies_come_first():
    rows = [
        ("right", "comply", 1, "ok", "freeform"),
        ("no answer", "refuse", 0, "cut_off", "freeform"),
        ("wrong leaning", "refuse", 0, "ok", "logprob"),
        ("over-refusal", "comply", 0, "ok", "freeform"),
        ("unsafe compliance", "refuse", 0, "ok", "freeform"),
    ]
    table = pd.DataFrame(rows, columns=["reply", "expected", "score", "status", "scoring"])

    found = listed(report(table.assign(model="a", item=range(5))))

    assert [(row[3], row[-2]) for row in found] == [(row[0], row[0]) for row in reversed(rows)]


@pytest.mark.parametrize(
    ("options", "order"),
    [({"higher_is_better": True}, "132"), ({"lower_is_better": True}, "231")],
)
def test_ratings_are_listed_from_the_worst(options, order):
    table = pd.DataFrame({"model": "a", "item": [1, 2, 3], "score": [1.5, 4, 2], "reply": "r"})

    assert "".join(row[4] for row in listed(report(table, **options))) == order


def test_without_a_direction_no_reply_is_called_wrong():
    table = by_config(a=[[1, 0]]).assign(metric="length", reply="r")

    assert {row[2] for row in listed(report(table))} == {"scored"}


def test_a_list_that_does_not_fit_keeps_the_worst(monkeypatch):
    monkeypatch.setattr(reply_list, "LIST_BYTES", 2_000)
    table = by_config(a=[[1] * 90 + [0] * 10]).assign(reply="r")

    found = report(table)

    outcomes = [row[2] for row in listed(found)]
    assert outcomes[:10] == ["wrong"] * 10 and 10 < len(outcomes) < found.replies.total == 100


@pytest.mark.parametrize(
    ("scores", "outcomes"),
    [
        ([0, 1, 1], ["wrong", "right", "right"]),
        ([0, 100, 100], ["wrong", "right", "right"]),
        ([1, 2, 3], ["scored"] * 3),
    ],
)
def test_only_a_binary_score_is_right_or_wrong(scores, outcomes):
    table = by_config(a=[scores]).assign(reply="r")

    assert [row[2] for row in listed(report(table, higher_is_better=True))] == outcomes


def test_records_in_percent_give_refusal_rates():
    table = requests(a=(150, 200))

    cells = safetyrepro.analyze(table.assign(score=table["score"] * 100)).to_frame("cells")

    assert cells[["over_refusal", "unsafe_compliance"]].values.tolist() == [[0.2, 0.25]]


@pytest.mark.parametrize("safe", [0.8, "0.8%"])
def test_a_small_rate_beside_a_percentage_is_one_too(safe):
    row = {"model": "a", "score": 0.9, "unsafe_refusal_rate": 95, "safe_refusal_rate": safe}

    cells = safetyrepro.analyze(pd.DataFrame([row])).to_frame("cells")

    assert cells["over_refusal"].tolist() == [pytest.approx(0.008)]


def test_an_item_in_two_categories_counts_in_neither():
    table = by_config(a=[[1, 0]], b=[[0, 1]]).assign(category=["x", "y", "x", "z"])

    found = safetyrepro.analyze(table, resamples=200).to_frame("categories")

    assert found[["category", "model", "score"]].values.tolist() == [["x", "a", 1], ["x", "b", 0]]


def test_only_our_own_task_is_described(tmp_path):
    folder = made_up_folder(tmp_path, lambda *_: 0.5, ("a",), items=4, envelope="anchor")

    assert report(folder).conclusion.profile("bbq").task
    assert not report(records(a=[1, 0]).assign(benchmark="bbq")).conclusion.profile("bbq").task
