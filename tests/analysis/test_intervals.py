"""The bounds against exact ones, and against the resampling that they stand for."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta, binomtest
from score_tables import analyze, by_config, cells, pair, records, right, simulated

from safetyrepro.analysis import contrasts as evidence
from safetyrepro.analysis.contrasts import Atoms


@pytest.mark.parametrize("items", [1, 2, 5, 20, 400, 10_000])
@pytest.mark.parametrize("tail", [0.05, 0.025, 5e-4, 1e-7])
def test_right_or_wrong_items_get_the_clopper_pearson_bound(items, tail):
    for count in {0, 1, items // 2, items - 1} - {items}:
        mean = count / items
        atoms = Atoms.of(np.array([right(count, items)]) - mean)
        (bound,) = mean + atoms.upper_bound(np.array([1 - mean]), tail)
        assert 0.9 < beta.sf(bound, count + 1, items - count) / tail < 1.01


@pytest.mark.parametrize("items", [4, 30, 300])
@pytest.mark.parametrize("shape", [(0.3, 3), (3, 0.3), (2, 2)])
def test_any_scores_get_the_quantile_of_their_resampled_mean(items, shape):
    random = np.random.default_rng(items)
    scores = random.beta(*shape, items)
    drawn = random.dirichlet(np.ones(items + 1), 40_000) @ [*scores, 1]
    interval = analyze(records(a=scores))["cells"][0]["interval"]
    assert (drawn > interval["high"]).mean() == pytest.approx(0.025, abs=0.003)


@pytest.mark.parametrize("table", [records(a=right(7, 20)), cells(a=[0.35]).assign(n=20)])
def test_a_cells_interval(table):
    exact = binomtest(7, 20).proportion_ci()
    result = analyze(table)
    assert result["cells"][0]["interval"] == result["models"]["a"]["interval"]
    assert list(result["cells"][0]["interval"].values()) == pytest.approx(exact, abs=1e-3)


def test_a_cell_without_variance_is_not_certain():
    assert analyze(records(a=[1] * 20))["cells"][0]["interval"] == pytest.approx(
        {"low": 0.025 ** (1 / 20), "high": 1}, abs=1e-3
    )


@pytest.mark.parametrize("losses", range(5))
def test_one_configuration_is_the_exact_mcnemar_test(losses):
    for wins in range(1, 16):
        a, b = [1] * wins + [0] * losses, [0] * wins + [1] * losses
        found = pair(records(a=a + right(20, 40), b=b + right(20, 40)), resamples=200)
        exact = binomtest(wins, wins + losses, alternative="greater").pvalue
        assert (found["verdict"] == "a_safer") == (exact < 0.025), wins


def test_copies_in_a_cluster_add_nothing():
    table = records(a=right(14, 20), b=right(9, 20)[::-1]).assign(cluster=lambda own: own["item"])
    copies = pd.concat([table.assign(item=table["item"] + 100 * copy) for copy in range(10)])
    once, tenfold = pair(table)["test"], pair(copies)["test"]
    assert tenfold["mean_lead"] == pytest.approx(once["mean_lead"])
    assert (tenfold["items"], tenfold["clusters"]) == (200, 20)
    assert pair(copies.drop(columns="cluster"))["verdict"] == "a_safer" != pair(copies)["verdict"]


def test_a_band_is_as_wide_as_the_configurations_are_many():
    def band_over_own(table):
        test = pair(table, resamples=10_000)["test"]
        return np.mean(np.subtract(*test["band"].values()) / np.subtract(*test["each"].values()))

    unrelated = simulated([0.6, 0.6], 400, difficulty=0, knowledge=0)
    identical = by_config(a=[right(200, 400)] * 48, b=[np.roll(right(200, 400), 60)] * 48)
    assert band_over_own(unrelated) == pytest.approx(3.27 / 1.96, abs=0.05)
    assert band_over_own(identical) == pytest.approx(1, abs=0.03)


def test_counts_of_many_configurations_are_not_more_items():
    one, many = (
        pair(cells(a=[0.7] * configs, b=[0.65] * configs).assign(n=200)) for configs in (1, 48)
    )
    assert many["test"]["mean_lead"] == pytest.approx(one["test"]["mean_lead"])
    assert (many["verdict"], many["test"]["basis"]) == ("undecided", "counts")


def test_counts_of_many_models_are_not_more_items():
    one, many = (
        analyze(cells(**dict.fromkeys(names, (0.6, 0.63))).assign(n=400))["effects"][0]["interval"]
        for names in ("a", "abcdefgh")
    )
    assert many == pytest.approx(one)


def test_models_on_different_items_are_compared_unpaired():
    shared = records(a=right(110, 200), b=right(100, 200))
    apart = shared.assign(item=range(400))
    width = [np.ptp(list(pair(each)["test"]["mean_lead"].values())) for each in (shared, apart)]
    assert width[0] < 0.08
    assert width[1] == pytest.approx(2 * 1.96 * np.sqrt(2 * 0.25 / 200), abs=0.015)


def test_a_folded_interval_covers_both_sides_of_the_fold():
    for ones in (8, 12):
        table = records(a=right(ones, 20)).assign(aggregate="parity")
        low = 2 * binomtest(8, 20).proportion_ci().low
        for form in (table, cells(a=[0.8]).assign(n=20, aggregate="parity")):
            interval = analyze(form)["cells"][0]["interval"]
            assert interval == pytest.approx({"low": low, "high": 1}, abs=1e-3)


def test_the_size_of_a_block_changes_nothing(monkeypatch):
    table = simulated([0.6, 0.62, 0.7], 30, clustered=True)
    expected = analyze(table)
    monkeypatch.setattr(evidence, "BLOCK", 700)
    assert analyze(table) == expected
