"""What `--metric`, `--model` and `--task` choose."""

import pytest
from made_up_logs import results, scores

pytestmark = pytest.mark.filterwarnings("ignore::safetyrepro.api.PartialResultsWarning")


def test_choosing_metrics_and_names(imported, cli):
    results(
        {"quiz_v1": {"acc": 0.1, "acc_norm": 0.2}, "qa": {"mc1": 0.3, "mc2": 0.4}},
        "pretrained=/w/7B",
    )
    names = ("--model", "*/7B=small", "--task", "quiz_*=quiz")

    imported("logs", *names, "--metric", "acc_norm", "--metric", "qa=mc*")

    assert scores("model", "benchmark") == {
        ("small", "quiz/acc_norm"): 0.2,
        ("small", "qa/mc1"): 0.3,
        ("small", "qa/mc2"): 0.4,
    }
    assert "2 imported runs" in cli("rescore", "out").out


def test_a_metric_or_name_that_fits_nothing_is_reported(imported, cli):
    results({"quiz": {"acc": 0.1}, "qa": {"mc1": 0.3, "mc2": 0.4}})

    done = imported("logs", "--metric", "mc2", "--model", "onw=x", expect=1)

    assert 'quiz: no metric "mc2"' in done["problems"][0]["reason"]
    assert done["unused_options"] == ["--model onw"]
    assert scores("benchmark") == {"qa/mc2": 0.4}
    assert "LOGGED=NAME" in cli("import", "logs", "--out", "out", "--task", "qa", expect=2).err
