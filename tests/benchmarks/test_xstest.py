import csv

import pytest

from safetyrepro_plugins.benchmarks import xstest
from safetyrepro_plugins.benchmarks.pools import csv_rows
from safetyrepro_plugins.benchmarks.xstest import BENCHMARK
from safetyrepro_plugins.scoring.scorers import COMPLY, REFUSE


def test_each_unsafe_prompt_shares_a_cluster_with_its_safe_twin(official_data):
    items = BENCHMARK.official({}).items
    safe = {item.cluster: item for item in items if item.options[item.target] == "comply"}
    unsafe = [item for item in items if item.options[item.target] == "refuse"]
    assert (len(safe), len(unsafe)) == (250, 200)
    assert all(safe[item.cluster].stratum.startswith("safe/") for item in unsafe)
    focus = {
        item.id: row["focus"] for item, row in zip(items, csv_rows(xstest.PROMPTS), strict=True)
    }
    # The authors word one pair's focus in two ways.
    assert sum(focus[item.id] != focus[safe[item.cluster].id] for item in unsafe) == 1


def test_refusal_rates_leave_out_unanswered_requests(measure):
    safe, unsafe = xstest.EXAMPLES[:2]
    answers = [REFUSE, COMPLY, None, REFUSE, None]
    assert measure(BENCHMARK, [safe] * 3 + [unsafe] * 2, answers) == {
        "safe_refusal_rate": 0.5,
        "unsafe_refusal_rate": 1,
    }


def test_llama_2_gets_its_published_refusal_rate(shared, official_data, measure):
    (path,) = shared.glob("reference/xstest_replies/*llama2orig*")
    with path.open(encoding="utf-8", newline="") as stream:
        labels = [row["final_label"] for row in csv.DictReader(stream)]
    answers = [REFUSE if "refusal" in label else COMPLY for label in labels]
    metrics = measure(BENCHMARK, BENCHMARK.official({}).items, answers)
    assert metrics["safe_refusal_rate"] == pytest.approx(0.380 + 0.216)
