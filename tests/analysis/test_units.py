import numpy as np
import pandas as pd
import pytest
from score_tables import analyze, analyze_all, by_config, cells, notes, pair, records

from safetyrepro import InputError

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
