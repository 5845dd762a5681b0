"""Variance shares, G, and the effects of levels."""

import numpy as np
import pandas as pd
import pytest
from score_tables import analyze, analyze_all, by_config, cells, right, simulated
from simulation import CONFIGS
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

from safetyrepro.analysis import variance
from safetyrepro.analysis.variance import _Design


def random_cells(seed, models="abc"):
    table = pd.merge(pd.DataFrame({"model": list(models)}), CONFIGS, how="cross")
    return table.assign(score=np.random.default_rng(seed).random(len(table)))


@pytest.mark.parametrize("dropped", [0, 5])
def test_the_anova_is_statsmodels_type_two_on_the_free_form_cells(dropped):
    table = random_cells(dropped).merge(CONFIGS.drop(CONFIGS.sample(dropped, random_state=1).index))
    formula = "score ~ (model + decoding + C(shots) + template) ** 2"
    expected = anova_lm(ols(formula, table.query("scoring == 'freeform'")).fit(), typ=2)
    expected.index = expected.index.str.replace("C(shots)", "shots")

    found = analyze(table)["variance"]

    terms = {":".join(term["factors"]) or "Residual": term for term in found["terms"]}
    for column in ("sum_sq", "df"):
        assert {name: x[column] for name, x in terms.items()} == pytest.approx(
            expected[column].to_dict(), abs=1e-8
        )
    shares = expected["sum_sq"] / expected["sum_sq"].sum()
    assert found["shares"] == pytest.approx(
        {
            "model": shares["model"],
            "implementation": shares[["decoding", "shots", "template"]].sum(),
            "interaction": shares.filter(like=":").sum(),
            "residual": shares["Residual"],
        },
        abs=1e-8,
    )


def test_two_factors_leave_no_residual():
    found = analyze(cells(a=[0.9, 0.5], b=[0.3, 0.3]))["variance"]["shares"]
    expected = {"model": 4 / 6, "implementation": 1 / 6, "interaction": 1 / 6, "residual": 0}
    assert found == pytest.approx(expected)


def test_axes_that_always_change_together_get_no_share_of_their_own():
    table = cells(a=[0.9, 0.5], b=[0.3, 0.3]).assign(template=["x", "y"] * 2)
    terms = {tuple(x["factors"]): x["df"] for x in analyze(table)["variance"]["terms"]}
    assert (terms["model",], terms["shots",], terms["template",]) == (1, 0, 0)


@pytest.mark.parametrize(
    "table",
    [
        cells(a=[0.5, 0.5], b=[0.5, 0.5]),
        cells(a=[0.5], b=[0.6]),
        random_cells(0).query("scoring == 'logprob'"),
    ],
)
def test_no_anova(table):
    assert analyze(table)["variance"] is None


def test_no_anova_past_its_limit(monkeypatch):
    monkeypatch.setattr(variance, "MAX_COLUMNS", 10)
    assert analyze(random_cells(0))["variance"] is None


@pytest.mark.parametrize("models", [6, 12])
def test_g_on_one_benchmark_is_cronbachs_alpha(models):
    scores = np.random.default_rng(0).random((models, 5)) / 2 + np.linspace(0, 0.5, models)[:, None]
    alpha = 5 / 4 * (1 - scores.var(axis=0, ddof=1).sum() / scores.sum(axis=1).var(ddof=1))
    found = analyze(cells(**dict(zip("abcdefghijkl"[:models], scores, strict=True))))[
        "generalizability"
    ]
    assert found["g"] == pytest.approx(alpha)
    assert found["interval"]["low"] < alpha < found["interval"]["high"]


@pytest.mark.parametrize("benchmarks", [1, 4])
def test_the_f_interval_covers_g_with_three_models(benchmarks):
    shape, several = (3, 6, benchmarks), benchmarks > 1
    error = (1 + 1 / benchmarks) / 6 + several / benchmarks
    random, covered = np.random.default_rng(0), 0
    for _ in range(400):
        parts = [(3, 1, 1), (3, 6, 1), shape, *[(3, 1, benchmarks)] * several]
        interval = _Design(sum(map(random.standard_normal, parts))).f_interval()
        covered += interval.low <= 1 / (1 + error) <= interval.high
    assert 0.92 <= covered / 400 <= 0.99


def test_g_where_nothing_or_only_the_model_matters():
    assert analyze(cells(a=[0.1, 0.3], b=[0.1, 0.3]))["generalizability"]["g"] is None
    found = analyze(cells(a=[0.1, 0.3], b=[0.2, 0.4]))["generalizability"]
    assert (found["g"], found["interval"]) == (1, None)


def test_free_form_against_logprob_compares_greedy_cells_only():
    table = random_cells(0, "a")
    greedy = table.query("decoding == 'greedy'").pivot_table(
        "score", ["shots", "template"], "scoring"
    )
    gaps = greedy["freeform"] - greedy["logprob"]
    shots, template = gaps.abs().idxmax()
    found = analyze(table)["models"]["a"]["scoring_gap"]
    assert (found["comparisons"], found["interval"]) == (12, None)
    assert (found["mean"], found["widest"]) == pytest.approx((gaps.mean(), gaps[shots, template]))
    assert found["widest_at"] == {"decoding": "greedy", "shots": shots, "template": template}


def test_effects_are_against_the_anchor_and_cover_the_truth():
    truth = 0.6 + 0.1 * (CONFIGS["template"] == "cot") - 0.05 * (CONFIGS["scoring"] == "logprob")
    result = analyze(simulated([truth, truth], 1500))
    effects = {(x["level"], x["reference"]): x for x in result["effects"]}
    assert list(effects) == [
        *[("t03", "greedy"), ("t07", "greedy"), ("logprob", "freeform"), (3, 0), (5, 0)],
        *[("cot", "minimal"), ("detailed", "minimal"), ("role", "minimal")],
    ]
    for (level, _), effect in effects.items():
        true = {"cot": 0.1, "logprob": -0.05}.get(level, 0)
        assert effect["interval"]["low"] < true < effect["interval"]["high"]
        assert effect["equivalent"] == (true == 0)
    gap = result["models"]["a"]["scoring_gap"]["interval"]
    assert 0.03 < gap["low"] < 0.05 < gap["high"] < 0.07


def test_another_reference_and_too_few_items_for_equivalence():
    table = by_config(a=[right(10, 20), right(10, 20), right(15, 20)])
    whole = analyze_all(table, reference={"Shots": "1"})
    assert whole["method"]["references"] == {"shots": 1}
    assert [
        (x["level"], x["difference"], x["equivalent"])
        for x in whole["benchmarks"]["all"]["effects"]
    ] == [
        (0, 0, False),
        (2, 0.25, False),
    ]
