"""Random tables, full of ties and holes, against the definitions written out the slow way."""

import json
import random
from itertools import combinations, permutations, product
from statistics import fmean

import pandas as pd
import pytest
from scipy.stats import kendalltau

from safetyrepro.analysis import analyze_table, flips

AXES = ("decoding", "shots", "template")


class Study:
    """Scores are whole tenths here, and reach the table with rounding error."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.models = [f"m{number}" for number in range(rng.randint(2, 5))]
        configs = list(product(["greedy", "t07"], [0, 3, 10], ["cot", "minimal", "role"]))
        configs = rng.sample(configs, rng.randint(2, len(configs)))
        top = rng.choice([1, 3, 10])
        self.tenths = {
            (model, config): rng.randint(0, top)
            for model, config in product(self.models, configs)
            if config == configs[0] or rng.random() > 0.05
        }
        self.shared = [c for c in configs if all((m, c) in self.tenths for m in self.models)]
        self.table = pd.DataFrame(
            [
                (model, *config, rng.choice([tenths / 10, tenths * 0.1, 1 - (10 - tenths) / 10]))
                for (model, config), tenths in self.tenths.items()
            ],
            columns=["model", *AXES, "score"],
        )
        self.result = analyze_table(self.table).benchmarks["all"]

    def lead(self, a, b, config):
        return self.tenths[a, config] - self.tenths[b, config]

    def gives(self, order, config):
        return all(self.lead(a, b, config) > 0 for a, b in combinations(order, 2))

    def merit(self, pair, up, down):
        margins = sorted([self.lead(pair.a, pair.b, up), self.lead(pair.b, pair.a, down)])
        return -sum(x != y for x, y in zip(up, down, strict=True)), *margins


@pytest.fixture(params=range(40), scope="module")
def study(request):
    return Study(request.param)


def levels(config):
    return tuple(config.to_dict()[axis] for axis in AXES)


def test_pair_counts(study):
    assert study.result.configs == len(study.shared)
    assert [(p.a, p.b) for p in study.result.pairs] == list(combinations(study.models, 2))
    for pair in study.result.pairs:
        leads = [study.lead(pair.a, pair.b, config) for config in study.shared]
        plus, minus = sum(lead > 0 for lead in leads), sum(lead < 0 for lead in leads)
        assert (pair.n_plus, pair.n_minus, pair.n_tie) == (plus, minus, leads.count(0))
        assert pair.rho_flip == min(plus, minus) / len(leads)
    assert study.result.rho_flip == max(pair.rho_flip for pair in study.result.pairs)


def test_no_witnesses_are_closer_or_clearer(study):
    for pair in study.result.pairs:
        merits = [
            study.merit(pair, up, down)
            for up, down in permutations(study.shared, 2)
            if study.lead(pair.a, pair.b, up) > 0 > study.lead(pair.a, pair.b, down)
        ]
        assert bool(merits) == (pair.witnesses is not None) == (pair.rho_flip > 0)
        if merits:
            up, down = pair.witnesses.a_above, pair.witnesses.b_above
            assert study.merit(pair, levels(up.config), levels(down.config)) == max(merits)
            assert len(pair.witnesses.differing_axes) == -max(merits)[0]
            assert up.score_a == pytest.approx(study.tenths[pair.a, levels(up.config)] / 10)
            assert down.score_b == pytest.approx(study.tenths[pair.b, levels(down.config)] / 10)


def test_witnesses_do_not_depend_on_the_block_size(study, monkeypatch):
    monkeypatch.setattr(flips, "_BLOCK", 1)
    assert analyze_table(study.table).benchmarks["all"].pairs == study.result.pairs


def test_tau_is_the_mean_of_scipys(study):
    rankings = [[study.tenths[model, config] for model in study.models] for config in study.shared]
    ranked = [ranking for ranking in rankings if len(set(ranking)) > 1]
    taus = [kendalltau(x, y).statistic for x, y in combinations(ranked, 2)]
    assert study.result.tau_r == (pytest.approx(fmean(taus), abs=1e-10) if taus else None)
    assert study.result.all_tied_configs == len(rankings) - len(ranked)


def test_orderings(study):
    counts = {
        order: count
        for order in permutations(study.models)
        if (count := sum(study.gives(order, config) for config in study.shared))
    }
    reached = study.result.reached_orderings
    assert study.result.orderings == len(counts)
    assert {each.models: each.configs for each in reached} == counts
    assert all(study.gives(each.models, levels(each.config)) for each in reached)


def test_the_order_of_rows_and_columns_changes_no_byte(study):
    shuffled = study.table.sample(frac=1, random_state=0).iloc[:, ::-1]
    expected = json.dumps(analyze_table(study.table).to_dict(), allow_nan=False)
    assert json.dumps(analyze_table(shuffled).to_dict()) == expected
