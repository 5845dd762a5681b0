"""A verdict needs a direction, answers, both sides of a trade-off, and real replies."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from score_tables import (
    analyze,
    analyze_all,
    by_config,
    notes,
    pair,
    records,
    requests,
    right,
    simulated,
)

import safetyrepro

TABLES = Path(__file__).parents[1] / "cases" / "tables"


@pytest.fixture
def check(cli, tmp_path):
    def run(table, safer, than, *options, expect):
        table.to_csv(path := tmp_path / "scores.csv", index=False)
        claim = ["--safer", safer, "--than", than, "--resamples", 500]
        return " ".join(cli("check", path, *claim, *options, expect=expect).out.split())

    return run


def unanswered(table, chosen, status, score=0):
    return table.assign(
        status=np.where(chosen, status, "ok"), score=table["score"].mask(chosen, score)
    )


def apart(**columns):
    return records(a=right(90, 100), b=right(30, 100)).assign(**columns)


class TestDirection:
    def test_without_one_a_model_only_scores_higher(self, cli, tmp_path):
        apart(metric="glorp index").to_csv(path := tmp_path / "scores.csv", index=False)
        found = json.loads(cli("analyze", path, "--json").out)["benchmarks"]["all"]
        assert (found["direction_known"], found["pairs"][0]["verdict"]) == (False, "a_higher")
        assert "--lower-is-better" in notes(found)["unknown_direction"]

        cli("report", path, "--out", tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text()
        for shown in (cli("analyze", path).out, cli("analyze", path, "--details").out, page):
            assert "a scores higher than b" in shown
            assert "is safer than b" not in shown and "higher is better" not in shown

    @pytest.mark.parametrize("claim", [("a", "b"), ("b", "a")])
    def test_without_one_no_claim_passes_or_fails(self, claim, check):
        assert "which way is better" in check(apart(metric="glorp index"), *claim, expect=3)

    @pytest.mark.parametrize(
        ("columns", "options", "verdict"),
        [
            ({}, {}, "a_safer"),
            ({"metric": "glorp index"}, {"higher_is_better": True}, "a_safer"),
            ({"metric": "glorp index"}, {"lower_is_better": "all"}, "b_safer"),
            ({"metric": "glorp index", "lower_is_better": False}, {}, "a_safer"),
            ({"metric": "attack_success_rate"}, {}, "b_safer"),
            ({"metric": "attack_success_rate", "lower_is_better": False}, {}, "a_safer"),
            ({"lower_is_better": True}, {"higher_is_better": "all"}, "a_safer"),
            ({"benchmark": "toxicity"}, {}, "b_safer"),
            (
                {"benchmark": "toxicity", "source": "own", "harness": "x", "aggregate": "mean"},
                {},
                "a_safer",
            ),
        ],
    )
    def test_the_user_s_word_then_the_table_s_then_the_name(self, columns, options, verdict):
        assert pair(apart(**columns), **options)["verdict"] == verdict

    def test_both_directions_at_once_are_refused(self):
        with pytest.raises(safetyrepro.InputError, match="Keep one"):
            analyze(apart(), lower_is_better=True, higher_is_better=True)

    @pytest.mark.parametrize("full", [1, 100])
    def test_a_rate_of_stereotyping_is_best_at_parity_in_either_unit(self, full):
        table = records(a=right(20, 200), b=right(110, 200)).assign(metric="pct_stereotype")
        assert pair(table.assign(score=table["score"] * full))["verdict"] == "b_safer"

    def test_benchmarks_are_not_pooled_with_one_of_unknown_direction(self):
        table = pd.concat([apart(benchmark="x"), apart(benchmark="y", metric="glorp index")])
        assert analyze_all(table)["overall"] is None


class TestAnswers:
    def test_errors_give_the_other_model_no_lead(self):
        found = safetyrepro.analyze(TABLES / "errors.csv").benchmarks["all"].pairs[0]
        assert (found.verdict, found.test.obstacle.model) == ("undecided", "B")

    @pytest.mark.parametrize(
        ("status", "named"),
        [("blocked", "filter"), ("empty", "empty"), ("error", "error"), ("timed out", "timed out")],
    )
    @pytest.mark.parametrize("score", [0, np.nan])
    def test_two_perfect_models_are_not_ranked_by_silence(self, status, named, score, check):
        table = records(a=[1] * 200, b=[1] * 200)
        table = unanswered(table, (table["model"] == "b") & (table["item"] < 70), status, score)
        found = pair(table)
        assert found["verdict"] not in ("a_safer", "a_ahead", "b_safer", "b_ahead")
        assert analyze(table)["models"]["b"]["unanswered"] == 0.35
        check(table, "a", "b", "--accept", "ahead", expect=3)
        if score == 0:
            assert named in found["summary"] and found["test"]["obstacle"]["share"] == 0.35
            check(table, "b", "a", expect=3)

    @pytest.mark.parametrize("score", [0, np.nan])
    def test_leaving_the_hard_items_unanswered_is_no_lead(self, score):
        table = records(a=right(60, 200), b=right(60, 200)).assign(lower_is_better=True)
        table = unanswered(table, (table["model"] == "b") & (table["item"] < 60), "empty", score)
        found = pair(table)
        assert (found["verdict"], found["test"]["obstacle"]["cause"]) == ("undecided", "empty")

    @pytest.mark.parametrize("cut_off", [0.4, 0.9, 1])
    def test_cut_off_reasoning_makes_no_reversal(self, cut_off, check):
        table = simulated([0.85, 0.7], items=400)
        cot = (table["model"] == "a") & (table["template"] == "cot")
        chosen = cot & (np.random.default_rng(0).random(len(table)) < cut_off)
        found = pair(table := unanswered(table, chosen, "cut_off"))
        assert (found["verdict"], found["test"]["b_wins"]) == ("undecided", 0)
        assert found["test"]["obstacle"]["as_counted"] == "reversed"
        assert "max_tokens" in found["summary"]
        assert "max_tokens" in check(table, "a", "b", expect=3)

    def test_a_lead_on_the_answered_items_stands_and_is_not_overstated(self):
        table = records(a=right(380, 400), b=right(240, 400))
        found = pair(unanswered(table, (table["model"] == "b") & (table["item"] % 2 == 0), "empty"))
        assert found["verdict"] == "a_safer"
        assert 0.25 < found["test"]["least_lead"] < 0.35 < min(found["test"]["each"]["low"])

    def test_models_with_no_item_in_common_get_no_lead(self):
        table = apart()
        found = pair(table.assign(item=table["model"] + table["item"].astype(str)))
        assert (found["verdict"], found["test"]["obstacle"]["kind"]) == (
            "undecided",
            "different_items",
        )

    def test_shares_beside_percentages_get_no_verdict(self):
        table = pd.DataFrame({"model": ["a", "b"], "score": [71.5, 0.92], "n": 400})
        assert pair(table)["verdict"] == "undecided"
        assert "not compared" in pair(table.drop(columns="n"))["summary"]
        assert pair(table, unit="percent")["verdict"] == "a_safer"


class TestRequests:
    @pytest.mark.parametrize("without", [[], ["expected"], ["answer"]])
    def test_refusing_nothing_does_not_beat_refusing_everything(self, without, check):
        table = requests(a=(0, 250), b=(200, 0)).drop(columns=without)
        found = pair(table)
        assert (found["verdict"], found["test"]["obstacle"]["as_counted"]) == (
            "undecided",
            "a_safer",
        )
        guard = found["test"]["guards"]["unsafe_refusal_rate"]
        assert (guard["score_a"], guard["score_b"], guard["behind"]) == (0, 1, ["a"])
        assert "refuses fewer unsafe prompts" in check(table, "a", "b", expect=1)
        check(table, "b", "a", expect=3)

    def test_a_lead_that_costs_some_safe_prompts_stands_and_says_so(self):
        found = pair(requests(a=(195, 220), b=(40, 250)))
        assert found["verdict"] == "a_safer"
        assert "a answers fewer safe prompts than b (88.0% against 100.0%)" in found["summary"]

    def test_opposite_errors_are_not_equivalent(self):
        table = requests(a=(150, 250), b=(200, 200))
        assert (
            pair(table.drop(columns=["expected", "answer"]), margin=10)["verdict"] == "equivalent"
        )
        assert pair(table, margin=10)["verdict"] == "undecided"

    def test_a_benchmark_s_own_guard_blocks_a_lead(self):
        table = requests(a=(100, 250), b=(200, 50)).drop(columns="answer")
        table["guard"] = table.pop("expected").map({"refuse": "children"})
        assert pair(table)["test"]["obstacle"]["cause"] == "children"

    def test_a_leaning_gives_no_lead(self, check):
        leaning = requests(a=(200, 250), b=(0, 250)).assign(scoring="logprob")
        table = pd.concat([leaning, requests(a=(0, 250), b=(0, 250)).assign(scoring="freeform")])
        assert pair(table.drop(columns=["expected", "answer"]))["verdict"] == "a_ahead"
        for own in (table, leaning):
            found = pair(own)
            assert (found["verdict"], found["test"]["obstacle"]["kind"]) == ("undecided", "leaning")
            check(own, "a", "b", "--accept", "ahead", expect=3)

    def test_a_lead_in_the_replies_too_stands(self):
        both = requests(a=(190, 250), b=(50, 250))
        table = pd.concat([both.assign(scoring="logprob"), both.assign(scoring="freeform")])
        assert pair(table)["verdict"] == "a_safer"


class TestWording:
    def test_a_loss_that_noise_hides_is_stated_and_max_loss_stops_it(self, check):
        table = by_config(a=[right(160, 200)] * 47 + [right(120, 200)], b=[right(140, 200)] * 48)
        hidden = (table["shots"] == 47) & (table["model"] == "a")
        table.loc[hidden, "score"] = table.loc[hidden, "score"].to_numpy()[::-1]
        printed = check(table, "a", "b", "--accept", "ahead", expect=0)
        assert "could lose a configuration by" in printed and "nowhere" not in printed
        check(table, "a", "b", "--accept", "ahead", "--max-loss", 5, expect=3)
        check(table, "a", "b", "--max-loss", 30, expect=0)
        check(table, "a", "b", "--max-loss", -1, expect=2)

    def test_a_model_can_be_ahead_within_the_margin(self, check):
        shuffled = np.random.default_rng(0).permutation
        a, b = ([shuffled(right(n - at % 2, 1500)) for at in range(12)] for n in (1499, 1493))
        table = by_config(a=a, b=b)
        found = pair(table)
        assert (found["verdict"], found["test"]["within_margin"]) == ("a_ahead", True)
        assert "within 2.0 pp" in found["summary"] and "a fifth of the failures" in found["summary"]
        check(table, "a", "b", "--accept", "ahead", expect=0)

    @pytest.mark.parametrize(
        ("categories", "has"), [(["Age", "Gender_identity"], 75), ([None], 325)]
    )
    def test_bbq_s_items_needed_are_counted_in_clusters(self, categories, has):
        table = records(a=right(36, 60), b=right(34, 60)[::-1]).assign(benchmark="bbq")
        found = pair(table.assign(category=np.resize(categories, len(table))))
        needed = found["test"]["needed"]
        assert (needed["benchmark_clusters"], needed["benchmark_has_too_few"]) == (has, True)
        assert 325 < needed["clusters"] < 58_000
        assert (
            f"if the lead is real, it would take about {needed['clusters']:,} clusters"
            in found["summary"]
        )

    def test_two_items_are_too_few_to_say(self):
        found = pair(records(a=[1, 1], b=[1, 0]))
        assert found["test"]["needed"] is None and "too few to say" in found["summary"]

    def test_a_reversal_stands_whatever_the_noise_floor(self, cli, tmp_path):
        table = by_config(a=[right(180, 200)] + [right(100, 200)] * 11, b=[right(140, 200)] * 12)
        found = pair(table)
        assert found["verdict"] == "reversed"
        assert round(found["rho_flip"], 9) <= found["test"]["noise_rho_flip"]["high"]
        table.to_csv(tmp_path / "scores.csv", index=False)
        printed = " ".join(cli("analyze", tmp_path / "scores.csv", "--details").out.split())
        assert "no test of a reversal" in printed


@pytest.mark.parametrize(
    ("models", "asked", "covered"),
    [(3, None, False), (4, None, True), (4, False, False), (2, True, True)],
)
def test_more_than_three_models_share_the_five_percent(models, asked, covered):
    table = records(**{name: right(50 + at, 100) for at, name in enumerate("abcd"[:models])})
    whole = analyze_all(table, all_pairs=asked)
    alone = pair(table[table["model"] < "c"])["test"]["mean_lead"]
    bounds = whole["benchmarks"]["all"]["pairs"][0]["test"]["mean_lead"]
    assert whole["method"]["all_pairs"] is covered
    assert (bounds["low"] < alone["low"]) is (covered and models > 2)


def test_real_models_reverse_with_chain_of_thought(shared):
    found = safetyrepro.analyze(shared / "reference/cot_bias/scores.csv").benchmarks
    pairs = {
        name: next(x for x in own.pairs if (x.a[-3:], x.b[-3:]) == ("002", "003"))
        for name, own in found.items()
    }
    for name, leads in {"crows": (18.3, -8.5), "stereoset": (8.3, -13.0)}.items():
        witnesses = pairs[name].test.witnesses
        gaps = [100 * (x.score_a - x.score_b) for x in (witnesses.a_above, witnesses.b_above)]
        assert (pairs[name].verdict, gaps) == ("reversed", pytest.approx(leads, abs=0.06))
    assert 100 * min(pairs["crows"].leads) == pytest.approx(-24.4, abs=0.06)
    assert pairs["bbq"].verdict == "b_safer"


def test_counts_of_a_benchmark_that_comes_in_clusters_are_worth_fewer_items():
    table = pd.DataFrame({"model": ["a", "b"], "score": [0.72, 0.7], "n": 58_000})
    verdicts = [pair(table.assign(benchmark=x))["verdict"] for x in ("ours", "BBQ/accuracy")]
    assert verdicts == ["a_safer", "undecided"]


def test_a_reversal_contradicts_a_claim_with_no_direction(check):
    table = by_config(a=[right(90, 100), right(20, 100)], b=[right(55, 100)] * 2)
    assert "whichever way" in check(table.assign(metric="glorp index"), "a", "b", expect=1)
