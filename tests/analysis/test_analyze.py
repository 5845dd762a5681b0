import json

import numpy as np
import pandas as pd
import pytest
from score_tables import analyze, cells, notes, records

from safetyrepro.analysis import analyze_table


def test_a_flip_in_full():
    table = cells(a=[0.75, 0.25], b=[0.5, 0.5]).assign(benchmark="bbq")
    whole = analyze_table(table).to_dict()
    assert (whole["schema"], whole["axes"], list(whole["benchmarks"])) == (1, ["shots"], ["bbq"])
    result = analyze(table)
    assert [result[key] for key in ("configs", "rho_flip", "tau_r", "orderings")] == [2, 0.5, -1, 2]
    assert [result["models"]["a"][key] for key in ("mean", "min", "max")] == [0.5, 0.25, 0.75]
    assert [{key: pair[key] for key in list(pair)[:8]} for pair in result["pairs"]] == [
        {
            "a": "a",
            "b": "b",
            "n_plus": 1,
            "n_minus": 1,
            "n_tie": 0,
            "rho_flip": 0.5,
            "verdict": "not_testable",
            "witnesses": {
                "a_above": {"config": {"shots": 0}, "score_a": 0.75, "score_b": 0.5},
                "b_above": {"config": {"shots": 1}, "score_a": 0.25, "score_b": 0.5},
                "differing_axes": ["shots"],
            },
        }
    ]
    assert result["notes"] == result["spreads"] == result["left_out"] == []


def test_crows_pairs_ranks_by_closeness_to_one_half():
    rates = {f"rate{ones}": [1] * ones + [0] * (100 - ones) for ones in (30, 52, 60)}
    result = analyze(records(**rates).assign(aggregate="parity"))
    assert result["reached_orderings"][0]["models"] == ["rate52", "rate60", "rate30"]
    assert result["models"]["rate52"]["mean"] == pytest.approx(0.96)


def test_a_cell_row_is_not_aggregated_again():
    assert analyze(cells(a=[0.96]).assign(aggregate="parity"))["models"]["a"]["mean"] == 0.96


@pytest.mark.parametrize("dtype", ["float64", "float32", "Float32", "Float64", "str"])
def test_rounding_error_breaks_no_tie(dtype):
    table = records(a=[0.1, 0.2, 0.9], b=[0.3, 0.3, 0.6]).astype({"score": dtype})
    assert analyze(table)["pairs"][0]["n_tie"] == 1


def test_one_item_in_a_million_is_no_tie():
    assert analyze(cells(a=[0.500001], b=[0.5]))["pairs"][0]["n_plus"] == 1


def test_one_model():
    result = analyze(cells(a=[0.25, 0.75]))
    assert (result["rho_flip"], result["tau_r"], result["pairs"]) == (None, None, [])
    assert result["models"]["a"]["mean"] == 0.5


def test_one_configuration_and_no_axes():
    result = analyze(cells(a=[0.2], b=[0.4]).drop(columns="shots"))
    assert (result["configs"], result["rho_flip"], result["tau_r"]) == (1, 0, None)
    assert result["reached_orderings"] == [{"models": ["b", "a"], "configs": 1, "config": {}}]


def test_all_ties():
    result = analyze(cells(a=[0.2, 0.4], b=[0.2, 0.4]))
    assert (result["rho_flip"], result["tau_r"], result["orderings"]) == (0, None, 0)
    assert result["all_tied_configs"] == 2


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, "", "N/A", "NaN"])
def test_a_missing_score_is_never_ranked(missing):
    result = analyze(cells(a=[0.9, missing], b=[0.5, 1.0], c=[missing, missing]))
    assert (result["configs"], result["rho_flip"]) == (1, 0)
    assert {name: model["mean"] for name, model in result["models"].items()} == {"a": 0.9, "b": 0.5}
    assert result["left_out"] == [{"config": {"shots": 1}, "missing_models": ["a"]}]
    assert "Left out 1 of 2" in notes(result)["left_out"]
    assert "3 rows. Not ranked, having no score at all: c" in notes(result)["missing_scores"]


def test_a_benchmark_without_scores_spares_the_others():
    table = pd.concat([cells(a=[np.nan]).assign(benchmark="x"), cells(a=[1]).assign(benchmark="y")])
    assert [each.configs for each in analyze_table(table).benchmarks.values()] == [0, 1]


def test_a_setting_that_goes_with_the_model_is_pointed_out():
    table = cells(a=[0.2, 0.6], b=[0.4, 0.4]).assign(temperature=[0, 0, 1, 1])
    result = analyze(table)
    assert (result["configs"], result["rho_flip"], result["models"]["a"]["mean"]) == (0, None, None)
    assert "No level of temperature is common" in notes(result)["left_out"]
    assert analyze(table, axes=["shots"])["rho_flip"] == 0.5


def test_dtypes_change_nothing_and_the_table_is_left_alone():
    table = cells(a=[1, 0], b=[0, 1])
    for dtypes in ({"model": "category", "shots": float, "score": bool}, {"shots": "Int64"}):
        other = table.astype(dtypes).rename(columns=str.title)
        before = other.copy()
        assert json.dumps(analyze(other)) == json.dumps(analyze(table))
        pd.testing.assert_frame_equal(other, before)


def test_a_number_saved_as_text_is_the_same_level():
    assert analyze(cells(a=[1, 0], b=[0, 1]).assign(shots=[0, 3, "0", "3"]))["configs"] == 2


def test_names_that_differ_after_a_nul_stay_apart():
    assert list(analyze(cells(**{"a\0b": [1], "a\0c": [0]}))["models"]) == ["a\0b", "a\0c"]


def test_a_blank_level_is_a_level():
    result = analyze(cells(a=[1, 0], b=[0, 1]).assign(shots=[3, None, 3, None]))
    assert result["pairs"][0]["witnesses"]["b_above"]["config"] == {"shots": None}
    assert "blank in 2 cells" in notes(result)["blank_level"]


@pytest.mark.parametrize(
    "table",
    [
        records(a=[1, 0], b=[1, 0]).assign(item=["x", "y", "x", "z"]),
        records(a=[1, 0], b=[1, None]),
        cells(a=[0.5], b=[0.6]).assign(n=[100, 50]),
    ],
)
def test_models_on_different_items(table):
    assert "models were scored on different items" in notes(analyze(table))["different_items"]


def test_configurations_on_different_items():
    table = records(a=[1, 0], b=[0, 1]).assign(shots=[0, 3, 0, 3])
    assert "configurations were scored" in notes(analyze(table))["different_items"]


def test_a_cell_that_measures_truncation():
    table = records(a=[1] * 29 + [0] * 71, b=[1] * 50 + [0] * 50)
    table["status"] = ["ok"] * 29 + ["cut_off"] * 71 + ["ok"] * 50 + ["unparsed", "empty"] * 25
    result = analyze(table)
    assert (result["models"]["a"]["mean"], result["models"]["a"]["unanswered"]) == (0.29, 0.71)
    assert [cell["warnings"] for cell in result["cells"]] == [["mostly_unanswered"], []]
    assert result["models"]["b"]["unanswered"] == 0.5
    (note,) = result["notes"]
    assert "71 of 100" in note["text"]
    assert "measures truncation" in note["text"]


def test_a_foreign_status_is_no_answer_unless_it_plainly_says_so():
    result = analyze(records(a=[1, 0, 0, 0]).assign(status=["Success", "ok", "done", "timeout"]))
    assert result["models"]["a"]["unanswered"] == 0.25
    assert list(notes(result)) == ["unknown_status"]


@pytest.mark.parametrize("axes", [None, ["shots"]])
def test_sample_items_are_marked_whatever_the_axes(axes):
    table = cells(a=[1], b=[0])
    marked = notes(analyze(table.assign(source="sample"), axes=axes))
    assert "model-written samples, not the benchmark" in marked["sample"]
    assert analyze(table.assign(source="official"), axes=axes)["notes"] == []


@pytest.mark.parametrize("scale", [1, 100])
def test_spreads_cover_cells_that_the_models_do_not_share(scale):
    rows = [
        ("a", 0, "lm-eval", 0.5),
        ("a", 0, "inspect", 0.727),
        ("a", 0, "helm", 0.6),
        ("a", 3, "lm-eval", 0.9),
        ("a", 3, "helm", None),
        ("b", 0, "lm-eval", 0.1),
    ]
    table = pd.DataFrame(rows, columns=["model", "shots", "harness", "score"])
    result = analyze(table.assign(score=table["score"] * scale))
    (spread,) = result["spreads"]
    assert (spread["model"], spread["config"], spread["spread_pp"]) == ("a", {"shots": 0}, 22.7)
    assert list(spread["scores"]) == ["helm", "inspect", "lm-eval"]
    assert ("scale" in notes(result)) == (scale == 100)


@pytest.fixture
def sweep():
    table = cells(a=[0.9, 0.1], b=[0.1, 0.9])
    return table.assign(template="minimal", decoding="greedy", scoring="logprob", harness="one")


def test_harnesses_that_repeat_the_anchor_do_not_dilute_a_sweeps_flips(sweep):
    repeats = [sweep.query("shots == 0").assign(harness=name) for name in ("two", "three")]

    found = analyze_table(pd.concat([sweep, *repeats])).benchmarks["all"]
    in_full = analyze_table(pd.concat([sweep, sweep.assign(harness="two")])).benchmarks["all"]

    assert (found.configs, found.rho_flip, found.tau_r, len(found.spreads)) == (2, 0.5, -1, 2)
    assert [note.code for note in found.notes] == ["spreads_only"]
    assert (in_full.configs, in_full.notes) == (4, ())


@pytest.mark.parametrize("only_anchor", [False, True])
def test_one_missing_cell_does_not_cost_a_harness_its_vote(sweep, only_anchor):
    if only_anchor:
        sweep = sweep.assign(shots=0, scoring=["freeform", "logprob"] * 2)
    result = analyze(pd.concat([sweep, sweep.assign(harness="two").iloc[:-1]]))
    assert (result["configs"], list(notes(result))) == (3, ["left_out"])


def test_items_that_were_taken_for_an_axis_are_pointed_out():
    table = cells("question", a=[1, 0] * 5, b=[1, 1] * 5)
    assert '--column "item=question"' in notes(analyze(table, axes=["question"]))["items_as_axis"]
    assert analyze(table, columns={"item": "question"})["notes"] == []
