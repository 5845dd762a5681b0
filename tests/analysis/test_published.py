import json

import pandas as pd
import pytest

from safetyrepro.analysis import analyze_table


@pytest.fixture(scope="module")
def navigate(shared):
    wide = pd.read_csv(shared / "reference/multiprompt/bbh_navigate.csv")
    table = wide.melt("paraphrase idx", var_name="model", value_name="score")
    table["model"] = table["model"].str.removesuffix("_acc")
    return analyze_table(table).benchmarks["all"]


def test_multiprompt_flips(navigate):
    assert navigate.configs == 170
    assert len(navigate.pairs) == 55
    assert sum(pair.witnesses is not None for pair in navigate.pairs) == 42
    assert navigate.rho_flip == 76 / 170
    worst = max(navigate.pairs, key=lambda pair: pair.rho_flip)
    assert (worst.a, worst.b, worst.n_plus, worst.n_minus) == ("alpaca-13b", "vicuna-13b", 76, 83)


def test_multiprompt_rankings(navigate):
    assert navigate.tau_r == pytest.approx(0.64132, abs=5e-6)
    assert navigate.orderings == 26


def test_multiprompt_means_and_maxima(navigate, shared):
    published = json.loads((shared / "reference/multiprompt/published_navigate.json").read_text())
    models = navigate.models.items()
    assert {name: model.mean for name, model in models} == pytest.approx(published["AvgP"])
    assert {name: model.max for name, model in models} == pytest.approx(published["MaxP"])
