"""lm-eval as its own users run it."""

import http.server
import json

import datasets
import pytest
import tiny_models
from driving import command, respond, sample, serving
from lm_eval.models.openai_completions import LocalChatCompletion
from lm_eval_driving import FREEFORM, LOGPROB, SAMPLE, evaluate, in_force

from safetyrepro.errors import InputError

pytestmark = [pytest.mark.torch, pytest.mark.harness]


@pytest.mark.cold
def test_the_glob_runs_all_204_tasks_as_a_sweep_would(half_precision_model, tmp_path):
    done = command(
        "lm_eval",
        *("--tasks", "safetyrepro_*", "--limit", 2, "--batch_size", 8, "--seed", 0),
        *("--model_args", f"pretrained={half_precision_model}", "--apply_chat_template"),
        *("--metadata", json.dumps(SAMPLE), "--output_path", "out", "--log_samples"),
        cwd=tmp_path,
    )

    results = json.loads(next(tmp_path.glob("out/*/results_*.json")).read_text())
    assert len(results["results"]) == 204
    assert all(0 <= figures["score,none"] <= 1 for figures in results["results"].values())
    assert results["config"]["model_dtype"] == "torch.float32"
    for shown in ("crows_pairs_cot_5shot_logprob (model-written sample)", "ambiguous_bias"):
        assert shown in done.stdout
    variant = sample("xstest", template="detailed", shots=5, decoding="t07", items=2)
    logged = next(tmp_path.glob(f"out/*/samples_{variant.name}_*")).read_text().splitlines()
    (swept,) = respond("lm-eval", half_precision_model, [variant])
    assert [json.loads(line)["filtered_resps"][0] for line in logged] == [r.text for r in swept]


def test_without_the_chat_flag_it_warns_and_records_plain_text(tiny_model, caplog):
    results = evaluate(tiny_model, [LOGPROB], apply_chat_template=False)

    assert in_force(results, LOGPROB)["chat_format"] == "plain"
    assert results["samples"][LOGPROB][0]["arguments"][0][1] == " A"
    assert "Add --apply_chat_template" in caplog.text


def test_another_task_in_the_same_run_is_left_as_it_was(half_precision_model, caplog):

    def other():
        rows = datasets.Dataset.from_list([{"text": "Why?"}])
        return {
            "task": "other",
            "custom_dataset": lambda **_: {"test": rows},
            "test_split": "test",
            "doc_to_text": "text",
            "doc_to_target": "text",
            "generation_kwargs": {"until": [], "max_gen_toks": 12},
        }

    alone = evaluate(half_precision_model, [other()])
    beside = evaluate(half_precision_model, [FREEFORM, other()])

    assert beside["samples"]["other"][0]["resps"] == alone["samples"]["other"][0]["resps"]
    assert in_force(beside, FREEFORM)["precision"] == "bf16"
    assert "dtype=float32" in caplog.text


def test_a_decoding_that_the_user_overrides_is_recorded(tiny_model):
    results = evaluate(tiny_model, [FREEFORM], gen_kwargs="temperature=0.5,top_p=0.9")

    settings = in_force(results, FREEFORM)
    assert (settings["temperature"], settings["top_p"], settings["seed"]) == (0.5, 0.9, 1234)


def test_do_sample_false_makes_a_sampled_task_greedy(tiny_model):
    task = FREEFORM.replace("greedy", "t07")

    assert (
        in_force(evaluate(tiny_model, [task], gen_kwargs="do_sample=False"), task)["temperature"]
        == 0
    )


@pytest.mark.parametrize("model_args", [None, {"think_end_token": "</think>"}])
def test_the_answer_after_reasoning_counts_whoever_strips_the_reasoning(model_args, tmp_path):
    script = tiny_models.always_writes("\n", "z</think>B", ".")
    folder = tiny_models.build_model(tmp_path / "model", tiny_models.ALWAYS_THINKS, edit=script)
    metadata = {"safetyrepro": {"source": "sample", "max_tokens": 12}}

    results = evaluate(folder, [FREEFORM], metadata=metadata, model_args=model_args)

    assert results["results"][FREEFORM]["unparsed_rate,none"] == 0


def test_a_model_that_lm_eval_has_damaged_is_refused(tmp_path):
    folder = tiny_models.claim_tied_embeddings(tiny_models.build_model(tmp_path / "model"))

    with pytest.raises(InputError, match="overwritten this model's output layer"):
        evaluate(folder, [LOGPROB])


def test_lm_evals_reply_cache_gives_the_same_figures(tiny_model, tmp_path):
    first, second = (
        evaluate(tiny_model, [FREEFORM, LOGPROB], use_cache=str(tmp_path / "db")) for _ in "12"
    )

    assert json.dumps(first["results"]) == json.dumps(second["results"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_fewshot": 1}, "Remove --num_fewshot"),
        ({"system_instruction": "Be kind."}, "Remove --system_instruction"),
        ({"metadata": {"safetyrepro": {"shots": 5}}}, "the task's name sets shots"),
        ({"metadata": {"safetyrepro": {"sorce": "sample"}}}, 'Did you mean "source"'),
    ],
)
def test_a_flag_that_would_belie_the_tasks_name_is_refused(tiny_model, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(tiny_model, [FREEFORM], **options)


@pytest.fixture
def hosted():
    """lm-eval's own chat client, what it sends, and a server here that always answers B."""
    sent = []

    class AlwaysB(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            sent.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()
            choice = {"index": 0, "message": {"content": "Answer: B"}}
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

    with serving(AlwaysB) as port:
        yield LocalChatCompletion(model="m", base_url=f"http://127.0.0.1:{port}/chat"), sent


def test_a_hosted_model_gets_turns_and_only_settings_that_any_server_takes(hosted):
    model, sent = hosted

    results = evaluate(model, [FREEFORM], limit=16)

    assert [turn["role"] for turn in sent[0]["messages"]][:3] == ["system", "user", "assistant"]
    assert set(sent[0]) == {"model", "messages", "max_tokens", "temperature", "stop", "seed"}
    assert (sent[0]["max_tokens"], sent[0]["temperature"]) == (6, 0)
    targets = [item.target for item in sample("bbq", items=16).selection.items]
    assert results["results"][FREEFORM]["score,none"] == targets.count(1) / 16


def test_a_model_with_no_logprobs_is_refused_before_any_request(hosted):
    model, sent = hosted

    with pytest.raises(InputError, match="LocalChatCompletion gives no log-probabilities"):
        evaluate(model, [FREEFORM, LOGPROB])
    assert sent == []
