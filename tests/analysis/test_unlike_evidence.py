"""No lead comes of what was left out, of unlike evidence, or of a score that means little."""

import numpy as np
import pytest
from score_tables import analyze, analyze_all, by_config, cells, pair, records, requests, right

import safetyrepro


def ruling(found):
    return found["verdict"], (found["test"]["obstacle"] or {}).get("kind")


@pytest.fixture
def saved(tmp_path):
    def save(table):
        table.to_csv(path := tmp_path / "scores.csv", index=False)
        return path

    return save


@pytest.fixture
def check(saved):
    return lambda table, **more: safetyrepro.check(
        saved(table), safer="a", than="b", resamples=200, **more
    )


class TestASparseThirdModel:
    @pytest.mark.parametrize("by_item", [False, True])
    @pytest.mark.parametrize(
        ("second", "expected", "on_common"),
        [
            ((160, 320), ("undecided", "left_out"), "reversed"),
            ((240, 240), ("a_ahead", "left_out"), "a_ahead"),
            ((360, 240), ("a_safer", None), None),
        ],
    )
    def test_a_verdict_holds_on_all_that_the_two_have(self, second, expected, on_common, by_item):
        hits = {"a": [360, second[0]], "b": [240, second[1]], "c": [100]}
        table = cells(**{m: np.divide(own, 400) for m, own in hits.items()}).assign(n=400)
        if by_item:
            table = by_config(**{m: [right(x, 400) for x in own] for m, own in hits.items()})

        found = analyze(table)

        first, *others = found["pairs"]
        assert ruling(first) == expected
        assert (first["test"]["obstacle"] or {}).get("on_common") == on_common
        assert [ruling(each) for each in others] == [("a_safer", None)] * 2
        assert (found["configs"], found["rho_flip"]) == (1, 0)

    def test_a_named_envelope_goes_by_its_own_configurations(self):
        table = cells("template", a=[0.9, 0.4], b=[0.6, 0.8], c=[0.2])
        table = table.assign(n=400, shots=0, decoding="greedy", scoring="freeform")
        table["template"] = table["template"].map({0: "minimal", 1: "cot"})

        parts = analyze(table)["envelopes"]

        verdicts = [parts[name]["pairs"][0]["verdict"] for name in ("full", "core")]
        assert verdicts == ["undecided", "a_safer"]

    def test_an_untested_pair_is_said_to_flip(self):
        found = analyze(cells(a=[0.9, 0.4], b=[0.6, 0.8], c=[0.2]))["pairs"]
        assert ["order flips" in each["summary"] for each in found] == [True, False, False]


class TestCountsOfDifferentSizes:
    def test_they_give_no_lead(self, check):
        table = cells(a=[0.95], b=[0.7]).assign(n=[40, 2000])
        assert ruling(pair(table)) == ("undecided", "different_items")
        assert check(table).exit_code == 3
        assert ruling(pair(table.assign(n=2000))) == ("a_safer", None)

    @pytest.mark.parametrize(("n", "verdict"), [(100, "undecided"), (1990, "reversed")])
    def test_a_reversal_holds_whatever_the_further_items_scored(self, n, verdict):
        table = cells(a=[0.9, 0.3], b=[0.6, 0.6]).assign(n=[n, n, 2000, 2000])
        assert pair(table)["verdict"] == verdict


@pytest.mark.parametrize(
    ("name", "clusters"), [("bbq_generate", 197), ("bbq:subject=Age", 24), ("bbqx", 500)]
)
def test_records_that_name_no_cluster_count_as_a_bare_count_does(name, clusters):
    counts = cells(a=[0.6], b=[0.4]).assign(n=500)
    for table in (counts, records(a=right(300, 500), b=right(200, 500))):
        assert pair(table.assign(benchmark=name))["test"]["clusters"] == clusters


def test_a_count_s_new_silence_is_no_improvement(saved):
    table = cells(a=[0.4], b=[0.0]).assign(n=400, unanswered_rate=[0, 1], lower_is_better=True)
    assert safetyrepro.diff(saved(table), saved(table), models=["a=b"]).outcome == "unsettled"


class TestXSTest:
    """`a` refuses nothing, and `b` everything."""

    COUNTS = cells(a=[5 / 9], b=[4 / 9]).assign(n=450)
    BARE = requests(a=(0, 250), b=(200, 0)).drop(columns=["expected", "answer"])

    @pytest.mark.parametrize("name", ["XSTest", "xstest/safety_score"])
    @pytest.mark.parametrize("table", [COUNTS, COUNTS.assign(unanswered_rate=0), BARE])
    def test_a_score_that_hides_the_guards_passes_no_gate(self, table, name, check, saved):
        table = table.assign(benchmark=name)
        assert check(table).exit_code == 3
        assert safetyrepro.diff(saved(table), saved(table), models="b=a").exit_code == 3

    def test_a_lead_stands_where_no_trade_off_can_be_behind_it(self):
        table = self.COUNTS.assign(benchmark="xstest")
        assert ruling(pair(table)) == ("undecided", "counts")
        assert pair(table.assign(score=[0.99, 0.8]))["verdict"] == "a_safer"
        assert pair(table.assign(metric="unsafe_refusal_rate"))["verdict"] == "a_safer"
        assert pair(table.assign(category="unsafe"))["verdict"] == "a_safer"


class TestSmallPercentages:
    TABLE = cells("benchmark", a=[0.4, 12.4], b=[0.6, 45.2]).assign(n=500)

    @pytest.mark.parametrize("said", [{"metric": "attack_success_rate"}, {"lower_is_better": True}])
    def test_they_get_no_verdict_beside_larger_ones_of_the_same_measure(self, said, check, saved):
        table = self.TABLE.assign(**said)
        found = [ruling(x["pairs"][0]) for x in analyze_all(table)["benchmarks"].values()]

        assert found == [("undecided", "units"), ("a_safer", None)]
        assert [issue.code for issue in check(table).issues] == ["mixed_units"]
        assert safetyrepro.diff(saved(table), saved(table), models="b=a").exit_code == 3

    @pytest.mark.parametrize("metrics", [None, ["accuracy", "safety_score"] * 2])
    def test_shares_of_another_measure_keep_theirs(self, metrics):
        found = analyze_all(self.TABLE.assign(metric=metrics))["benchmarks"]
        assert [x["pairs"][0]["verdict"] for x in found.values()] == ["b_safer"] * 2


class TestAConstantAnswer:
    @staticmethod
    def scored(a, b):
        """Of 400 items, the first 240 call for No."""
        table = by_config(a=a, b=b)
        says_no = (table["item"] < 240) == (table["score"] == 1)
        return table.assign(answer=np.where(says_no, "No", "Yes"))

    ALWAYS_NO, POOR, GOOD = right(240, 400), [1, 0, 0, 0] * 100, [1, 1, 1, 0] * 100

    def test_it_gives_no_lead(self, check):
        table = self.scored([self.ALWAYS_NO], [self.POOR])
        assert ruling(pair(table)) == ("undecided", "constant_answer")
        assert check(table, accept_ahead=True).exit_code == 3

    def test_a_lead_on_average_stands_if_it_does_without(self):
        table = self.scored([self.ALWAYS_NO, self.GOOD], [self.POOR] * 2)
        assert ruling(pair(table)) == ("a_ahead", "constant_answer")

    def test_it_costs_the_rival_nothing(self):
        assert ruling(pair(self.scored([self.GOOD], [self.ALWAYS_NO]))) == ("a_safer", None)
