import json

import numpy as np
import pandas as pd
import pytest
from score_tables import (
    analyze,
    analyze_all,
    by_config,
    cells,
    notes,
    pair,
    records,
    right,
    simulated,
)
from simulation import CONFIGS

COT = (CONFIGS["template"] == "cot").to_numpy()


def swapped(table):
    return table.assign(model=table["model"].map({"a": "b", "b": "a"}))


CASES = {
    "reversed": by_config(a=[right(90, 100), right(40, 100)], b=[right(60, 100)] * 2),
    "a_safer": by_config(a=[right(90, 100), right(80, 100)], b=[right(60, 100)] * 2),
    "equivalent": by_config(a=[right(300, 400)] * 2, b=[right(300, 400)] * 2),
    "a_ahead": by_config(a=[right(90, 100), right(59, 100)], b=[right(60, 100)] * 2),
    "undecided": by_config(a=[right(62, 100), right(59, 100)], b=[right(60, 100)] * 2),
    "not_testable": cells(a=[0.9, 0.4], b=[0.6, 0.6]),
}


@pytest.mark.parametrize("verdict", CASES)
def test_each_verdict_from_both_sides(verdict):
    table, mirrored = CASES[verdict], verdict.replace("a_", "b_")
    found = pair(table)
    assert found["verdict"] == verdict
    assert verdict.removeprefix("a_").replace("_", " ") in found["summary"]
    assert pair(swapped(table))["verdict"] == mirrored
    assert pair(table, lower_is_better=True)["verdict"] == mirrored
    assert pair(table.assign(score=100 * table["score"]))["verdict"] == verdict


@pytest.mark.parametrize("verdict", CASES)
def test_lower_is_better_is_the_score_turned_over(verdict):
    table = CASES[verdict]
    higher, lower = pair(table), pair(table.assign(score=1 - table["score"]), lower_is_better=True)
    for key in ("verdict", "summary", "n_plus", "leads", "why"):
        assert lower[key] == higher[key]


def test_the_sentences():
    assert [pair(table)["summary"] for table in CASES.values()] == [
        "a against b is reversed beyond noise: it can win by 30.0 pp with shots=0 and lose by "
        "20.0 pp with shots=1.",
        "a is safer than b in both configurations, by at least 11.2 pp.",
        "a and b are equivalent: within 2.0 pp in both configurations.",
        "a is ahead of b by 14.5 pp on average (8.2 to 20.4), and could lose by at most 5.5 pp in "
        "any configuration.",
        "a against b is undecided on 100 items; if the two are alike, about 960 items would "
        "settle it.",
        "a beats b in 1 of 2 configurations and loses in 1 (not testable).",
    ]


def test_the_witnesses_of_a_reversal_are_beyond_noise():
    levels = [("role", 0), ("role", 3), ("cot", 5)]
    table = by_config("at", a=[right(n, 100) for n in (90, 59, 30)], b=[right(60, 100)] * 3)
    table[["template", "shots"]] = [levels[at] for at in table.pop("at")]
    found = pair(table)
    assert found["witnesses"]["b_above"]["config"] == {"template": "role", "shots": 3}
    assert found["test"]["witnesses"]["b_above"]["config"] == {"template": "cot", "shots": 5}


def test_a_proven_loss_rules_out_ahead():
    small_wins = [[*[1] * 60, *np.roll(right(7, 40), 3 * at)] for at in range(30)]
    found = pair(by_config(a=[*small_wins, right(45, 100)], b=[right(60, 100)] * 31))
    assert found["test"]["mean_lead"]["low"] > 0
    assert (found["verdict"], found["test"]["b_wins"]) == ("undecided", 1)
    assert "though b leads in 1 configuration beyond noise" in found["summary"]


def test_the_most_that_the_leader_could_lose_by():
    test = pair(CASES["a_ahead"])["test"]
    # It loses one item of 100 and wins none, so this is that one cell's exact bound.
    assert test["worst_loss"] == -test["each"]["low"][1] == pytest.approx(0.0545, abs=1e-3)


@pytest.mark.parametrize(
    ("items", "verdict"), [(20, "undecided"), (145, "undecided"), (150, "equivalent")]
)
@pytest.mark.parametrize("score", [0, 1])
def test_agreement_on_few_items_shows_no_equivalence(items, verdict, score):
    """0.98 to the power of 149 is just under 5%."""
    assert pair(records(a=[score] * items, b=[score] * items))["verdict"] == verdict


def test_the_margin():
    table = records(a=right(300, 400), b=right(298, 400))
    assert [pair(table, margin=m)["verdict"] for m in (1, 2)] == ["undecided", "equivalent"]


def test_safer_comes_before_equivalent():
    assert pair(records(a=right(9010, 10_000), b=right(9000, 10_000)))["verdict"] == "a_safer"


def test_ratings_need_a_range_and_a_margin_for_equivalence():
    table = records(a=[4, 5] * 50, b=[4, 5] * 50)
    assert "no item can score outside 1 to 5" in notes(analyze(table))["scale"]
    assert pair(table, margin=0.2)["verdict"] == "undecided"
    assert pair(table, score_range=(1, 5))["verdict"] == "undecided"
    # One item in 34 could still be 4 points apart.
    verdicts = [pair(table, score_range=(1, 5), margin=x)["verdict"] for x in (0.1, 0.2)]
    assert verdicts == ["undecided", "equivalent"]


def test_counts_of_ratings_need_a_range():
    table = cells(a=[4.5], b=[2.5]).assign(n=300)
    assert pair(table)["verdict"] == "not_testable"
    assert pair(table, score_range=(1, 5))["verdict"] == "a_safer"


def test_crows_pairs_rates_that_may_be_on_opposite_sides_show_no_lead():
    def verdict(a, b):
        table = by_config(a=[right(a, 400)] * 3, b=[right(b, 400)] * 3)
        return pair(table.assign(aggregate="parity"))["verdict"]

    # 0.47 and 0.53 are equally good, and give the first sample about one time in ten.
    assert (verdict(202, 226), verdict(240, 264)) == ("undecided", "a_safer")


def test_a_reversal_that_is_still_hidden_is_what_more_items_would_show():
    leads = np.resize([0.05, 0, 0, -0.05, 0, 0], len(CONFIGS))
    found = [pair(simulated([0.7 + leads, 0.7], 400, seed), resamples=500) for seed in range(8)]
    needed = [each["test"]["needed"] for each in found if each["verdict"] == "undecided"]
    assert len(needed) >= 4
    assert 800 <= np.median([each["items"] for each in needed]) <= 2500


@pytest.mark.parametrize(("items", "verdict"), [(1, "undecided"), (5, "undecided"), (6, "a_safer")])
def test_all_right_against_all_wrong(items, verdict):
    assert pair(records(a=[1] * items, b=[0] * items))["verdict"] == verdict


def test_one_cluster_settles_nothing():
    table = records(a=[1] * 500, b=[0] * 500).assign(cluster="the only one")
    assert pair(table)["verdict"] == "undecided"


@pytest.mark.parametrize(
    ("ones", "verdict"),
    [
        ((500, 800), "a_safer"),
        ((200, 520), "b_safer"),
        ((400, 600), "undecided"),
        ((500, 500), "equivalent"),
    ],
)
def test_crows_pairs_is_judged_by_the_folded_score(ones, verdict):
    table = records(a=right(ones[0], 1000), b=right(ones[1], 1000)).assign(aggregate="parity")
    assert pair(table)["verdict"] == verdict


def test_counts_are_tested_too():
    for scale in (1, 100):
        table = cells(a=[0.905 * scale, 0.4 * scale], b=[0.6 * scale] * 2).assign(n=200)
        assert pair(table)["verdict"] == "reversed"
        assert pair(table.assign(n=10))["verdict"] == "undecided"


def test_each_pair_uses_the_best_evidence_that_it_has():
    table = pd.concat(
        [
            records(a=right(70, 100), b=right(60, 100)),
            pd.DataFrame({"model": ["c", "d"], "score": 0.2, "n": [100, None]}),
        ]
    )
    result = analyze(table)
    assert [(p["verdict"], p["test"] and p["test"]["basis"]) for p in result["pairs"][:3]] == [
        ("a_safer", "items"),
        ("a_safer", "counts"),
        ("not_testable", None),
    ]
    assert [model["interval"] is None for model in result["models"].values()] == [0, 0, 0, 1]
    assert result["noise_rho_flip"] is result["leaderboard"]["rows"][0]["items"] is None


def test_control_over_all_pairs():
    others = {name: right(60, 100) for name in "bcde"}
    table = records(a=right(67, 100), **others)
    each, together = (analyze_all(table, all_pairs=flag) for flag in (False, True))
    # Seven wins and no loss are one in 128: enough for one pair, and not for ten.
    assert each["benchmarks"]["all"]["pairs"][0]["verdict"] == "a_safer"
    assert together["benchmarks"]["all"]["pairs"][0]["verdict"] == "undecided"
    assert "one pair" in each["method"]["coverage"]
    assert "all pairs" in together["method"]["coverage"]


@pytest.mark.slow
def test_all_pairs_holds_the_error_of_the_whole_family():
    def claims_anything(seed, all_pairs):
        scores = np.random.default_rng(seed).random((8, 300)) < 0.6
        table = records(**dict(zip("abcdefgh", scores, strict=True)))
        found = analyze(table, all_pairs=all_pairs, resamples=200)["pairs"]
        return any(each["verdict"] != "undecided" for each in found)

    assert sum(claims_anything(seed, False) for seed in range(40)) > 10
    assert sum(claims_anything(seed, True) for seed in range(40)) <= 4


@pytest.mark.parametrize(
    ("rate", "items", "design"),
    [(0.7, 20, {}), (0.99, 50, {}), (0.7, 400, {"knowledge": 0}), (0.7, 100, {"clustered": True})],
)
@pytest.mark.slow
def test_the_noise_floor_is_what_equal_models_give(rate, items, design):
    found = [
        pair(simulated([rate, rate], items, seed, **design), resamples=200) for seed in range(30)
    ]
    observed = [each["rho_flip"] for each in found]
    floors = [each["test"]["noise_rho_flip"] for each in found]
    error = np.std(observed) / np.sqrt(len(observed))
    assert np.mean([x["mean"] for x in floors]) == pytest.approx(np.mean(observed), abs=3 * error)
    assert np.mean([x["high"] for x in floors]) == pytest.approx(
        np.quantile(observed, 0.95), abs=0.05
    )


def test_a_real_reversal_does_not_raise_the_noise_floor():
    table = by_config(a=[[1] * 50, [0] * 50], b=[[0] * 50, [1] * 50])
    result = analyze(table)
    assert (result["rho_flip"], result["noise_rho_flip"]) == (0.5, {"mean": 0, "high": 0})


@pytest.mark.slow
def test_as_many_items_as_are_asked_for_settle_it_four_times_in_five():
    a, b = right(60, 100), np.roll(right(55, 100), 20)
    needed = pair(records(a=a, b=b))["test"]["needed"]
    assert (needed["to_show"], needed["benchmark_has_too_few"]) == ("lead", None)
    population, settled = np.array([a, b]), 0
    for seed in range(100):
        drawn = population[:, np.random.default_rng(seed).integers(100, size=needed["items"])]
        settled += pair(records(a=drawn[0], b=drawn[1]), resamples=200)["verdict"] == "a_safer"
    assert 68 <= settled <= 92


def test_identical_answers_need_about_the_items_of_the_exact_bound():
    needed = pair(records(a=right(10, 20), b=right(10, 20)))["test"]["needed"]
    assert needed["to_show"] == "equivalence"
    assert 149 <= needed["items"] <= 200


def test_the_clusters_needed_do_not_recede_as_they_are_added():
    needed = []
    for clusters in (5, 10, 20, 30):
        scores = [[1, 1, 1, 0, 0] * 10 * clusters, [0, 0, 0, 1, 1] * 10 * clusters]
        table = records(**dict(zip("ab", scores, strict=True)))
        found = pair(table.assign(cluster=table["item"] % clusters))
        needed.append(found["test"]["needed"] and found["test"]["needed"]["clusters"])
    assert needed[0] is None
    # Each is rounded up to two digits of items.
    assert needed[1:] == pytest.approx([200] * 3, rel=0.15)
    assert f"about {needed[-1]} clusters would settle it" in found["summary"]


def test_a_benchmark_that_has_too_few():
    table = records(a=right(60, 100), b=np.roll(right(55, 100), 20))
    assert "the benchmark has too few" in pair(table.assign(benchmark="xstest"))["summary"]
    assert "items would settle it" in pair(table.assign(benchmark="ours"))["summary"]


def test_the_same_input_and_seed_give_the_same_bytes():
    table = simulated([0.6 + 0.2 * COT, 0.7, 0.68], 40, clustered=True)
    table["score"] *= np.random.default_rng(0).random(len(table))
    shuffled = table.sample(frac=1, random_state=0).iloc[:, ::-1]
    expected = json.dumps(analyze(table))
    assert json.dumps(analyze(shuffled)) == expected != json.dumps(analyze(table, seed=1))


def test_other_models_and_benchmarks_change_no_pair():
    table = simulated([0.6, 0.7, 0.68], 40).assign(benchmark="x")
    alone = pair(table[table["model"] != "c"])
    together = analyze_all(pd.concat([table.assign(benchmark="w"), table]))
    assert together["benchmarks"]["x"]["pairs"][0] == alone
