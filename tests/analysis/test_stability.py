import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from score_tables import analyze, analyze_all, by_config, cells, notes, records, right

from safetyrepro import InputError


def rows(result):
    return {row["model"]: row for row in result["leaderboard"]["rows"]}


def moves(result):
    rules = result["leaderboard"]["rules"].items()
    return {name: {x["model"]: x["to"] for x in rule["moved"]} for name, rule in rules}


def test_resampling_configurations():
    found = rows(analyze(cells(a=[0.6] * 4 + [0.2], b=[0.5] * 5, c=[0.1] * 5), resamples=20_000))
    # a stays first unless its bad configuration is drawn twice or more.
    keeps = binom.cdf(1, 5, 0.2)
    assert found["a"]["configs"] == pytest.approx(
        {"best": 1, "worst": 2, "keeps_rank": keeps}, abs=0.01
    )
    assert found["c"]["configs"] == {"best": 3, "worst": 3, "keeps_rank": 1}
    assert found["a"]["items"] is found["a"]["both"] is None


def test_resampling_items():
    a, b = [1, 1, 1, 0, *right(20, 40)], [0, 0, 0, 1, *right(20, 40)]
    found = rows(analyze(by_config(a=[a] * 3, b=[b] * 3), resamples=20_000))["a"]
    # Three exponential weights outweigh one, seven times in eight.
    assert found["items"]["keeps_rank"] == pytest.approx(7 / 8, abs=0.01)
    assert (found["configs"]["keeps_rank"], found["both"]) == (1, found["items"])


def test_resampling_both_is_less_stable_than_either():
    random = np.random.default_rng(4)
    a, b = (random.random((6, 100)) < rate for rate in (0.62, 0.6))
    found = rows(analyze(by_config(a=a, b=b)))["a"]
    assert found["both"]["keeps_rank"] < min(found[x]["keeps_rank"] for x in ("items", "configs"))


def test_equal_models_share_a_rank_in_every_resample():
    found = rows(analyze(by_config(a=[right(3, 9)] * 2, b=[right(3, 9)] * 2, c=[[0] * 9] * 2)))
    assert [(row["rank"], row["both"]["keeps_rank"]) for row in found.values()] == [
        (1, 1),
        (1, 1),
        (3, 1),
    ]


@pytest.mark.parametrize("lower", [False, True])
def test_other_rules_name_the_rows_that_move(lower):
    table = cells(a=[0.9, 0.3, 0.45], b=[0.5, 0.5, 0.5], c=[0.1, 0.2, 0.1])
    table = table.assign(n=[10, 100, 100] * 3, score=abs(lower - table["score"]))
    swap = {"a": 2, "b": 1}
    assert moves(analyze(table, lower_is_better=lower)) == {
        "mean_of_cells": {},
        "pooled_items": swap,
        "worst_case": swap,
        "mean_rank": swap,
    }


def test_unparsed_replies_as_wrong_or_left_out():
    table = records(a=[1, 0, 0, 0], b=[1, 1, 0, 0], c=[1, None, None, None])
    table["status"] = ["ok", "ok", "empty", "unparsed"] + ["ok"] * 5 + ["unparsed"] * 3
    rules = analyze(table)["leaderboard"]["rules"]
    assert rules["mean_of_cells"]["scores"] == {"a": 0.25, "b": 0.5, "c": 1}
    assert rules["unparsed_left_out"]["scores"] == {"a": 0.5, "b": 0.5, "c": 1}
    assert rules["unparsed_as_wrong"]["scores"] == {"a": 0.25, "b": 0.5, "c": 0.25}


def test_a_cell_with_no_parsed_reply_takes_its_configuration_out_of_that_rule():
    table = by_config(a=[[1, 0], [0, 0]], b=[[0, 0], [1, 1]])
    table["status"] = ["ok"] * 2 + ["cut_off"] * 2 + ["ok"] * 4
    rule = analyze(table)["leaderboard"]["rules"]["unparsed_left_out"]
    assert (rule["cells"], rule["scores"]) == (1, {"a": 0.5, "b": 0})


@pytest.mark.parametrize(
    "runs",
    [
        {},
        {"run": [2, 10, 2]},
        {"run": ["run2", "run10", "run2"]},
        {"date": ["2026-01-31", "2026-02-01T08:00:00+01:00", "2025-12-01"]},
    ],
)
def test_the_first_or_the_latest_of_repeated_runs(runs):
    table = pd.DataFrame({"model": ["a", "a", "b"], "score": [0.7, 0.3, 0.5], **runs})
    first, latest = (
        analyze(table.iloc[:: -1 if runs else 1], repeats=x) for x in ("first", "latest")
    )
    assert (first["models"]["a"]["mean"], latest["models"]["a"]["mean"]) == (0.7, 0.3)
    assert (moves(latest)["first_run"], moves(latest)["latest_run"]) == ({"a": 1, "b": 2}, {})
    assert notes(latest)["repeats"] == "Each cell's latest run counts. Left out: 1 row."


def test_a_date_that_is_no_axis_still_orders_the_runs():
    table = cells("date", a=[0.9, 0.1]).assign(date=["2026-03-01", "2026-01-01"], shots=0)
    assert analyze(table, repeats="latest", axes=["shots"])["models"]["a"]["mean"] == 0.9


def test_a_rule_for_repeats_that_finds_none_says_so():
    result = analyze(cells("run_id", a=[0.9, 0.1]), repeats="latest")
    assert "--column run=HEADING" in notes(result)["repeats"]


def test_runs_are_an_axis_unless_one_is_chosen():
    result = analyze(cells("run", a=[0.8, 0.3], b=[0.5, 0.5]))
    assert (result["configs"], moves(result)["latest_run"]) == (2, {"a": 2, "b": 1})


def test_a_run_without_a_score_is_not_the_latest_and_runs_are_never_mixed():
    table = by_config("run", a=[[1, 1, 1], [0, 0], [None] * 3])
    assert analyze(table, repeats="latest")["cells"][0]["n"] == 2


@pytest.mark.parametrize("runs", [["01/02/2026", "02/01/2026"], ["old", "new"], [1, None]])
def test_runs_with_no_order(runs):
    table = cells("run", a=[0.8, 0.3], b=[0.5, 0.5]).assign(run=runs * 2)
    assert "latest_run" not in moves(analyze(table))
    with pytest.raises(InputError, match="does not tell which run came first"):
        analyze(table, repeats="latest")


def test_seeds_apart_from_configurations():
    random = np.random.default_rng(0)
    settings = random.normal(0.5, 0.03, 400)
    scores = settings[:, None] + random.normal(0, 0.05, (400, 3))
    index = pd.MultiIndex.from_product([range(400), range(3)], names=["template", "seed"])
    table = index.to_frame(index=False).assign(model="a", score=scores.ravel())
    assert analyze(table)["models"]["a"]["seeds"] == pytest.approx(
        {"between_seeds": 0.05, "between_configs": 0.03}, abs=0.003
    )
    assert analyze(cells("seed", a=[0.4, 0.5, 0.6]))["models"]["a"]["seeds"] == {
        "between_seeds": 0.1,
        "between_configs": None,
    }


def test_a_seed_that_shifts_all_configurations_hides_none_of_their_variation():
    table = pd.concat(cells(a=np.add([0.4, 0.42, 0.44], 0.1 * x)).assign(seed=x) for x in range(3))
    assert analyze(table)["models"]["a"]["seeds"] == {"between_seeds": 0.1, "between_configs": 0.02}


def test_across_benchmarks():
    many, few = cells(a=[0.6] * 3, b=[0.5] * 3, c=[0.9] * 3), cells(a=[0.3], b=[0.5])
    table = pd.concat([many.assign(benchmark="x"), few.assign(benchmark="y")])
    whole = analyze_all(table)
    assert [(x["model"], x["score"]) for x in rows(whole["overall"]).values()] == [
        ("b", 0.5),
        ("a", 0.45),
    ]
    assert moves(whole["overall"])["mean_of_cells"] == {"a": 1, "b": 2}
    assert notes(whole)["left_out"].endswith(": c.")

    mixed = analyze_all(table, lower_is_better=["y"])
    assert mixed["overall"] is None
    assert "differ in unit or direction" in notes(mixed)["not_computed"]
    assert list(rows(mixed["benchmarks"]["y"])) == ["a", "b"]
