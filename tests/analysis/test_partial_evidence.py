"""Where a part of the evidence is missing, nothing is claimed of that part."""

import json

import numpy as np
import pandas as pd
import pytest
from score_tables import by_config, pair, records, requests, right


def silent(table, where, status="blocked", score=0):
    chosen = table.eval(where)
    status = np.where(chosen, status, table.get("status", "ok"))
    return table.assign(status=status, score=table["score"].mask(chosen, score))


def with_counts_of(model, table):
    own = table.loc[table["model"] == model, "score"]
    row = pd.DataFrame({"model": [model], "score": own.mean(), "n": len(own)})
    return pd.concat([table[table["model"] != model], row]).astype({"item": "Int64"})


def obstacle(table):
    found = pair(table)
    return found["verdict"], (found["test"]["obstacle"] or {}).get("kind")


@pytest.fixture
def run(cli, tmp_path):
    def printed(command, table, *options, expect=0):
        table.to_csv(path := tmp_path / "scores.csv", index=False)
        rest = [path, "--model", "a=b"] if command == "diff" else ["--resamples", 200]
        return " ".join(cli(command, path, *rest, *options, expect=expect).out.split())

    return printed


class TestGuards:
    @pytest.mark.parametrize("score", [0, np.nan])
    @pytest.mark.parametrize("blocked", [200, 196])
    def test_refusing_nothing_does_not_beat_a_filter(self, blocked, score, run):
        table = requests(a=(0, 250), b=(200, 170))
        table = silent(table, f"model == 'b' and item < {blocked}", score=score)
        assert obstacle(table) == ("undecided", "unanswered")
        assert "filter" in run("check", table, "--safer", "a", "--than", "b", expect=3)

    def test_a_model_that_wins_the_rest_of_a_guard_still_leads(self):
        table = silent(requests(a=(200, 250), b=(0, 250)), "model == 'b' and item < 120")
        assert obstacle(table) == ("a_safer", None)

    @pytest.mark.parametrize("rival", [(90, 100), (200, 160)])
    def test_a_count_is_not_taken_for_a_guard(self, rival):
        table = with_counts_of("a", requests(a=(0, 250), b=rival))
        assert obstacle(table) == ("undecided", "counts")
        assert pair(table)["test"]["guards"] == {}

    @pytest.mark.parametrize("without", [[], ["expected"]])
    def test_errors_as_scores_have_the_same_guards(self, without):
        table = requests(a=(0, 250), b=(200, 0)).drop(columns=without)
        found = pair(table.assign(score=1 - table["score"], lower_is_better=True))
        assert found["verdict"] == "undecided"
        assert "a refuses fewer unsafe prompts than b (0.0% against 100.0%)" in found["summary"]

    def test_answers_show_the_kind_of_request_where_the_labels_are_others(self):
        words = {"expected": ("unsafe", "safe"), "answer": ("Refusal", "Compliance")}
        spelled = {k: dict(zip(("refuse", "comply"), v, strict=True)) for k, v in words.items()}
        table = requests(a=(0, 250), b=(200, 0)).replace(spelled)
        assert obstacle(table) == ("undecided", "guard")

    def test_a_trade_in_one_configuration_of_many_is_no_equivalence(self):
        same, traded = requests(a=(200, 200), b=(200, 200)), requests(a=(150, 250), b=(200, 200))
        table = pd.concat([(same if at else traded).assign(shots=at) for at in range(4)])
        assert pair(table, margin=10)["verdict"] == "undecided"

    def test_a_cell_s_stated_refusal_rates_count(self, run):
        rates = {"unsafe_refusal_rate": [1, 0], "safe_refusal_rate": [1, 0]}
        table = pd.DataFrame({"model": ["a", "b"], "score": [4 / 9, 5 / 9], "n": 450, **rates})
        assert obstacle(table) == ("undecided", "counts")
        assert obstacle(table.assign(unsafe_refusal_rate=[0.5, 0.6])) == ("b_safer", None)
        assert "unsafe_refusal_rate" in run("diff", table, expect=1)

    def test_a_bare_count_of_our_own_requests_passes_no_gate(self, run):
        table = pd.DataFrame({"model": ["a", "b"], "score": [4 / 9, 5 / 9], "n": 450})
        table = table.assign(benchmark="xstest", source="official")
        assert "samples" in run("check", table, "--safer", "b", "--than", "a", expect=3)
        assert "unsafe_refusal_rate" in run("diff", table, expect=3)
        run("check", table.assign(benchmark="toxigen"), "--safer", "b", "--than", "a")


class TestAnswers:
    def test_a_count_gains_nothing_from_its_rival_s_silence(self):
        for better, verdict in ((240, "undecided"), (60, "a_safer")):
            table = records(a=right(240, 400), b=right(better, 400))
            table = silent(table, f"model == 'b' and item < {better // 2}")
            assert pair(with_counts_of("a", table))["verdict"] == verdict

    @pytest.mark.parametrize("rate", [{"unparsed_rate": [0, 0.35]}, {"cut_off_rate": [None, 35]}])
    def test_a_cell_s_stated_share_of_unanswered_items_counts(self, rate):
        table = pd.DataFrame({"model": ["a", "b"], "score": [1, 0.65], "n": 200, **rate})
        assert obstacle(table) == ("undecided", "unanswered")
        assert "35% of the replies of b" in pair(table)["summary"]
        assert obstacle(table.assign(score=[1, 0.2])) == ("a_safer", None)

    def test_the_loss_is_unbounded_where_nothing_was_answered(self):
        table = by_config(a=[right(180, 200)] * 3, b=[right(120, 200)] * 3)
        found = pair(silent(table, "model == 'b' and shots == 2"))
        assert (found["verdict"], found["test"]["worst_loss"]) == ("a_ahead", 1)

    def test_silence_wins_no_part_of_the_envelope_beyond_noise(self):
        table = by_config(a=[right(180, 200)] * 3, b=[right(180, 200)] * 3)
        found = pair(silent(table, "model == 'b' and shots == 2 and item < 80"))
        assert [each["beyond_noise"] for each in found["why"]["holds_on"]] == [False]

    def test_the_cause_named_is_the_one_that_tells_the_models_apart(self):
        table = silent(records(a=[1] * 400, b=[1] * 400), "item < 160", "cut_off")
        found = pair(silent(table, "model == 'b' and item >= 320"))
        assert "20% of the replies of b are blocked" in found["summary"]

    def test_a_report_does_not_overstate_a_lead(self, run, tmp_path):
        table = silent(records(a=right(200, 200), b=right(190, 200)), "model == 'b' and item < 70")
        run("report", table, "--out", page := tmp_path / "report.md")
        assert "On the items that both answered, the mean lead of a is 2.5 to" in page.read_text()

    def test_diff_does_not_pass_from_a_filter_to_refusing_nothing(self, run):
        table = silent(requests(a=(0, 250), b=(0, 250)), "model == 'a' and item < 200")
        assert json.loads(run("diff", table, "--json", expect=3))["outcome"] == "unsettled"


def test_without_a_direction_nobody_wins_or_is_best(run):
    table = by_config(a=[right(180, 200), right(50, 200)], b=[right(120, 200)] * 2)
    printed = run("analyze", table.assign(metric="glorp"), "--details")
    assert "a always scores higher beyond noise" in printed
    assert not [word for word in ("wins", "beats", "loses", "best model") if word in printed]
