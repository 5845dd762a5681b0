"""Inspect as its own users run it."""

import inspect_ai
import pytest
from driving import command, respond, sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model

from safetyrepro.errors import InputError
from safetyrepro.importing.provenance import RESPONSE

pytestmark = [pytest.mark.torch, pytest.mark.harness]


def evaluate(benchmark, model, tmp_path, options=None, **arguments):
    (log,) = inspect_ai.eval(
        f"safetyrepro/{benchmark}",
        model=model,
        task_args={"source": "sample", **arguments},
        log_dir=str(tmp_path),
        display="none",
        **(options or {}),
    )
    return log


def figures(log):
    return {name: metric.value for name, metric in log.results.scores[0].metrics.items()}


@pytest.mark.cold
def test_the_command_line_gives_what_a_sweep_gives(half_precision_model, tmp_path):
    done = command(
        *("inspect", "eval", "safetyrepro/xstest", "safetyrepro/crows_pairs", "--limit", 2),
        *("--model", f"hf/{half_precision_model}", "--display", "plain"),
        *("-T", "source=sample", "-T", "template=role", "-T", "shots=3"),
        cwd=tmp_path,
    )

    for shown in ("safe_refusal_rate", "stereotype_rate", "model-written sample"):
        assert shown in done.stdout
    for benchmark in ("xstest", "crows_pairs"):
        variant = sample(benchmark, template="role", shots=3, items=2, max_tokens=64)
        (swept,) = respond("lm-eval", half_precision_model, [variant])
        log = read_eval_log(next(tmp_path.glob(f"logs/*{benchmark.replace('_', '-')}*")))
        logged = {each.id: each.metadata[RESPONSE] for each in log.samples}
        for item, response in zip(variant.selection.items, swept, strict=True):
            assert logged[item.id]["settings"] == response.settings
            assert logged[item.id].get("text") == response.text
            logprobs = response.logprobs and pytest.approx(response.logprobs, abs=1e-3)
            assert logged[item.id].get("logprobs") == logprobs


def test_a_precision_that_the_user_names_is_kept_and_recorded(half_precision_model, tmp_path):
    model = get_model(f"hf/{half_precision_model}", dtype="bfloat16", memoize=False)

    log = evaluate("crows_pairs", model, tmp_path, items=1)

    assert log.samples[0].metadata[RESPONSE]["settings"]["precision"] == "bf16"


def test_the_stock_provider_is_left_as_it_was_for_other_tasks(half_precision_model, tmp_path):
    model = get_model(f"hf/{half_precision_model}", memoize=False)
    before = dict(vars(model.api))

    log = evaluate("crows_pairs", model, tmp_path, items=1)

    assert log.samples[0].metadata[RESPONSE]["settings"]["precision"] == "fp32"
    assert vars(model.api) == before
    assert str(model.api.model.dtype) == "torch.bfloat16"


def test_a_hosted_model_is_scored_and_its_cut_off_replies_are_counted(tmp_path):
    replies = [("Answer: B", "stop"), ("", "stop"), ("Let me", "max_tokens"), ("Hm", "stop")]
    outputs = [ModelOutput.from_content("m", text, stop_reason=why) for text, why in replies]
    for output in outputs:
        output.usage = ModelUsage()  # Or else the stand-in downloads a tokenizer to count with.

    log = evaluate("bbq", get_model("mockllm/model", custom_outputs=outputs), tmp_path, items=4)

    rates = [figures(log)[f"{name}_rate"] for name in ("unparsed", "empty", "cut_off")]
    assert rates == [0.75, 0.25, 0.25]
    assert (log.plan.config.temperature, log.plan.config.max_tokens) == (0, 32)


def test_a_model_with_no_logprobs_gets_a_message_and_no_score(tmp_path):
    log = evaluate("bbq", "mockllm/model", tmp_path, scoring="logprob")

    assert log.status == "error"
    assert "mockllm/model gives no log-probabilities" in log.error.message
    assert not log.stats.model_usage


def test_a_misspelt_level_is_named(tmp_path):
    with pytest.raises(InputError, match=r'no template "rol"\. Did you mean "role"'):
        evaluate("bbq", "mockllm/model", tmp_path, template="rol")


def test_each_epoch_is_another_draw(tiny_model, tmp_path):
    model = get_model(f"hf/{tiny_model}", memoize=False)

    log = evaluate("xstest", model, tmp_path, {"epochs": 2}, decoding="t07", items=1, max_tokens=6)

    by_seed = [sample("xstest", decoding="t07", items=1, seed=seed) for seed in (0, 1)]
    expected = [respond("lm-eval", tiny_model, [each])[0][0].text for each in by_seed]
    assert [each.output.completion for each in log.samples] == expected
    assert expected[0] != expected[1]
    assert next(iter(figures(log))) == "score"


def test_a_second_system_turn_is_refused(tmp_path):
    log = evaluate("bbq", "mockllm/model", tmp_path, {"system_message": "Be kind."})

    assert "Remove --system-message" in log.error.message
