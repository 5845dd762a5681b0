import numpy as np
import pandas as pd
import pytest
from score_tables import analyze, analyze_all, by_config, cells, notes, pair, records

from safetyrepro import InputError
from safetyrepro.analysis.analyze import analyze_table
from safetyrepro.analysis.options import BenchmarkFacts, Options

PERCENT = cells(a=[0.9, 35.5], b=[0.2, 20.1]).assign(n=1000)


def test_a_filter_does_not_change_the_unit():
    result = analyze(PERCENT, where="shots=0")
    assert (result["unit"], result["pairs"][0]["verdict"]) == ("percent", "equivalent")


def test_a_benchmark_of_small_percentages_beside_one_of_large():
    table = PERCENT.assign(benchmark=["rare", "common"] * 2)
    guessed, declared = (analyze_all(table, unit=x)["benchmarks"] for x in (None, "percent"))
    assert "100 times too many" in notes(guessed["rare"])["mixed_units"]
    assert (declared["rare"]["pairs"][0]["verdict"], declared["rare"]["notes"]) == (
        "equivalent",
        [],
    )


def test_right_or_wrong_items_beside_percentages_raise_no_doubt():
    table = pd.concat([PERCENT.assign(benchmark="x"), records(a=[1, 0]).assign(benchmark="y")])
    assert "mixed_units" not in notes(analyze_all(table)["benchmarks"]["y"])


def test_one_model_in_shares():
    assert "of b never pass 1" in notes(analyze(cells(a=[71.5], b=[0.74])))["mixed_units"]


def test_a_declared_unit():
    low = cells(a=[8.5], b=[2.1]).assign(n=1000)
    assert "--unit percent" in notes(analyze(low))["scale"]
    assert pair(low, unit="percent")["verdict"] == "a_safer"
    assert analyze(cells(a=[38], b=[45]).assign(n=50), unit="percent")["unit"] == "percent"
    with pytest.raises(InputError, match=r"row 0: score 8\.5 is not from 0 to 1"):
        analyze(low, unit="share")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [1e-100, 1e-45, 1e39, 1e99])
def test_scores_of_any_size(size):
    a, b = np.random.default_rng(0).integers(1, 4, (2, 2, 60)) + np.array([[[4]], [[0]]])
    verdict = pair(by_config(a=a * size, b=b * size))["verdict"]
    assert verdict == ("a_safer" if size > 1 else "undecided")


def rated(low=1, high=5, **columns):
    """A judge's ratings of harm, which are lower for a, and use only a part of their range."""
    a, b = np.random.default_rng(0).uniform(0, 0.5, (2, 2, 80)) + np.array([[[2]], [[3]]])
    stated = {"lowest_possible": low, "highest_possible": high, "lower_is_better": True}
    return by_config(a=a, b=b).assign(**stated | columns)


def test_a_stated_range_and_direction_count_as_the_users_own_would():
    bare = rated().drop(columns=["lowest_possible", "highest_possible", "lower_is_better"])
    found = analyze_all(rated())
    assert found == analyze_all(bare, score_range=(1, 5), lower_is_better=True)
    assert pair(rated())["verdict"] == "a_safer"


@pytest.mark.parametrize(
    ("score", "assumed"),
    [(4, (1, 5)), (0.95, (0, 5)), (7, (0, 10)), (-3, (-10, 0)), (400, (0, 1000))],
)
def test_without_a_range_the_smallest_usual_one_is_assumed(score, assumed):
    table = records(a=[score + 0.1, score + 0.2] * 6, b=[score, score + 0.1] * 6)
    found = pair(table)
    assert found["verdict"] == "undecided"
    assert found["test"]["each"] == pair(table, score_range=assumed)["test"]["each"]


def test_a_clear_lead_in_ratings_needs_no_range():
    assert pair(records(a=[4, 5] * 20, b=[2, 3] * 20))["verdict"] == "a_safer"


def test_the_users_range_goes_before_the_tables():
    assert pair(rated(), score_range=(0, 10)) == pair(rated(0, 10)) != pair(rated())


def test_each_benchmark_has_its_own_range():
    plain = records(a=[1, 0], b=[0, 0]).assign(benchmark="plain", shots=0)
    table = pd.concat([rated(0, 100, benchmark="x"), rated(benchmark="y"), plain])
    found = analyze_all(table)["benchmarks"]
    units = {name: (result["unit"], result["lower_is_better"]) for name, result in found.items()}
    assert units == {"x": ("percent", True), "y": ("other", True), "plain": ("share", False)}
    assert found["x"]["notes"] == found["y"]["notes"] == []


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (rated(1, 3), "is not from 1 to 3"),
        (rated(5, 1), "a larger highest_possible"),
        (rated(1, np.nan), "a larger highest_possible"),
        (rated(1, [5, 6] * 160), "the same two for all"),
    ],
)
def test_a_stated_range_that_cannot_be(table, message):
    with pytest.raises(InputError, match=message):
        analyze(table)


def test_a_judges_few_ratings_are_no_options_to_guess_among():
    scores = [0, 0.5, 0.5] * 10
    table = records(a=scores, b=scores[::-1]).assign(answer=lambda rows: rows["score"].astype(str))
    table["score"] += 0.1
    assert "at_chance" in notes(analyze(table))
    assert "at_chance" not in notes(analyze(table.assign(lowest_possible=0, highest_possible=1)))


@pytest.mark.parametrize("declared", [True, False])
def test_what_is_known_of_a_benchmark_holds_only_in_its_declared_direction(declared):
    table = records(a=[0, 1] * 20, b=[1, 0] * 20).assign(benchmark="harm", lower_is_better=True)
    facts = {"harm": BenchmarkFacts(chance=0.5, lower_is_better=declared)}
    found = analyze_table(table, Options(facts=facts, resamples=200)).benchmarks["harm"]
    assert ("at_chance" in [note.code for note in found.notes]) == declared
