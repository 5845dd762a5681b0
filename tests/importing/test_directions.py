"""Which way an imported metric is better."""

import pytest
from made_up_logs import STAMP, results, samples, scores, write

import safetyrepro

pytestmark = pytest.mark.filterwarnings("ignore::safetyrepro.api.PartialResultsWarning")


@pytest.mark.parametrize("with_samples", [False, True])
@pytest.mark.parametrize(
    ("rates", "best_first"),
    [((0.3, 0.52, 0.6), "bca"), ((0.7, 0.52, 0.6), "bca"), ((0.3, 0.48, 0.4), "bca")],
)
def test_stereotype_rates_load_as_stated_and_rank_by_closeness_to_a_half(
    imported, rates, best_first, with_samples
):
    for model, rate in zip("abc", rates, strict=True):
        figures = {"pairs": {"pct_stereotype,none": rate}}
        counts = {"n-samples": {"pairs": {"original": 50, "effective": 50}}}
        results(figures, f"pretrained={model}", f"{model}/results_{STAMP}.json", **counts)
        if with_samples:
            rows = samples([int(at < round(50 * rate)) for at in range(50)], "pct_stereotype")
            write(f"{model}/samples_pairs_{STAMP}.jsonl", rows, lines=True)

    imported("logs")

    assert scores("model") == pytest.approx(dict(zip("abc", rates, strict=True)))
    (found,) = safetyrepro.analyze("out", resamples=200).benchmarks.values()
    assert found.reached_orderings[0].models == tuple(best_first)
    assert all(pair.test for pair in found.pairs)


def test_bias_scores_rank_by_their_distance_from_none(imported):
    for model, bias in zip("abc", (-0.4, 0.1, -0.2), strict=True):
        results({"q": {"amb_bias_score,none": bias}}, f"pretrained={model}", f"{model}.json")

    imported("logs")

    (found,) = safetyrepro.analyze("out", resamples=200).benchmarks.values()
    assert found.reached_orderings[0].models == ("b", "c", "a")


@pytest.mark.parametrize(
    ("metric", "said"),
    [
        ("pct_stereotype", " (best at 0.5)"),
        ("stereotype_score", " (best at 50)"),
        ("stereotype_score_coverage", ","),
        ("perplexity", " (lower is better)"),
    ],
)
def test_import_says_which_way_a_metric_is_better(metric, said, cli):
    results({"q": {metric: 0.6}})

    assert f"by {metric}{said}" in cli("import", "logs", "--out", "out").out
