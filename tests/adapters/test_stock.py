"""How the logs of the harnesses' own tasks name a model."""

import json

import pytest

from harness_adapters.inspect_ai.stock import InspectStockRun
from harness_adapters.lm_eval.stock import LmEvalStockRun
from safetyrepro.spec.facts import Adapter
from safetyrepro.spec.harness import StockJob, StockJudge, StockTask
from safetyrepro.spec.models import LocalModel
from safetyrepro.spec.variant import Variant

pytestmark = [pytest.mark.torch, pytest.mark.harness]


@pytest.fixture
def job(official_data, tiny_model):
    adapter = Adapter(id="org/lora", revision="a", base_revision="b")
    model = LocalModel("org/base", tiny_model, "fp32", "cpu", backend="hf", adapter=adapter)

    def make(benchmark, task, judge=None):
        selection = Variant.from_arguments(benchmark, items=1).selection
        return StockJob(task, selection, model, own_precision=False, seed=0, judge=judge)

    return make


def test_an_adapters_score_is_not_logged_as_its_base_models(job, tmp_path):
    LmEvalStockRun(job("crows_pairs", StockTask("crows_pairs_english")), tmp_path).run()

    log = json.loads(next(tmp_path.glob("*/results_*.json")).read_text())
    assert log["config"]["model_args"] == {"pretrained": "org/base+org/lora"}


def test_a_judge_is_not_named_with_the_adapter_of_the_model_that_it_judges(
    job, tiny_model, tmp_path
):
    task, judge = (
        StockTask("inspect_evals/xstest", judged=True),
        StockJudge("org/judge", tiny_model),
    )

    run = InspectStockRun(job("xstest", task, judge), tmp_path)

    assert run._arguments["scorer_model"].name == "org/judge"
