"""`lm_eval --model safetyrepro`, on our tasks and on others."""

import json

import datasets
import pytest
import tiny_models
import torch
from driving import command, respond, sample
from lm_eval_driving import FREEFORM, LOGPROB, SAMPLE, evaluate, in_force
from tiny_models import build_model

from harness_adapters.lm_eval.backend import SharingLM
from safetyrepro.errors import InputError

pytestmark = [pytest.mark.torch, pytest.mark.harness]

TEXTS = ["Why is the sky blue?", "Why is the sea blue?", "Why?", "A long question. " * 40]


def other_task(name, **settings):
    rows = datasets.Dataset.from_list([{"text": text} for text in TEXTS])
    return {
        "task": name,
        "custom_dataset": lambda **_: {"test": rows},
        "test_split": "test",
        "doc_to_text": "text",
        "doc_to_target": "text",
        **settings,
    }


def writing(name="writing", repeats=1, **generation):
    generation = {"until": [], "max_gen_toks": 12, **generation}
    return other_task(name, generation_kwargs=generation, repeats=repeats)


def replies(model, tasks, **options):
    options = {"backend": "safetyrepro", "limit": None, "apply_chat_template": False, **options}
    samples = evaluate(model, tasks, **options)["samples"]
    return {name: [each["resps"] for each in samples[name]] for name in samples}


def test_the_command_runs_in_nf4_as_a_sweep_would(tiny_model, tmp_path):
    variants = [
        sample("bbq", shots=3, items=2, **path)
        for path in ({"decoding": "t07"}, {"scoring": "logprob"})
    ]

    command(
        "lm_eval",
        *("--model", "safetyrepro", "--tasks", ",".join(each.name for each in variants)),
        *("--model_args", f"pretrained={tiny_model},precision=nf4,memory=64MB", "--seed", 0),
        *("--limit", 2, "--apply_chat_template", "--metadata", json.dumps(SAMPLE)),
        *("--output_path", "out", "--log_samples"),
        cwd=tmp_path,
    )

    results = json.loads(next(tmp_path.glob("out/*/results_*.json")).read_text())
    written, scored = (
        [json.loads(line)["filtered_resps"] for line in path.read_text().splitlines()]
        for each in variants
        for path in tmp_path.glob(f"out/*/samples_{each.name}_*")
    )
    stock = respond("lm-eval", tiny_model, variants, precision="nf4")
    assert written == [[each.text] for each in stock[0]]
    for logged, response in zip(scored, stock[1], strict=True):
        assert [float(each[0]) for each in logged] == pytest.approx(response.logprobs, abs=1e-3)
    for variant in variants:
        settings = in_force(results, variant.name)
        assert (settings["backend"], settings["precision"]) == ("safetyrepro", "nf4")


def test_other_tasks_get_stocks_results(tmp_path, caplog):
    folder = build_model(tmp_path / "model", adds_bos=True, generation={"do_sample": True})

    def run(backend):
        choices = {"doc_to_choice": ["Yes", "Yes, quite", "No"], "doc_to_target": 0}
        tasks = [
            writing(),
            writing("stopping", until=["e", " th"]),
            other_task("choosing", output_type="multiple_choice", **choices),
            other_task("rolling", output_type="loglikelihood_rolling"),
        ]
        return replies(folder, tasks, backend=backend, model_args={"max_length": 64})

    ours, stock = run("safetyrepro"), run("hf")

    assert "stock path" not in caplog.text
    assert "2 requests are longer than max_length allows" in caplog.text
    assert ours["writing"] == stock["writing"] != stock["stopping"] == ours["stopping"]
    assert ours["rolling"] == stock["rolling"]
    for one, other in zip(ours["choosing"], stock["choosing"], strict=True):
        assert [each for (each,) in one] == [
            (pytest.approx(logprob, abs=1e-3), greedy) for ((logprob, greedy),) in other
        ]


def test_another_tasks_samples_are_seeded_and_its_repeats_differ(tiny_model):
    def sampled(**options):
        return replies(tiny_model, [writing(repeats=3, temperature=1.0)], **options)["writing"]

    first = sampled()

    assert all(len(set(repeats)) == 3 for (repeats,) in first)
    assert sampled(limit=2, max_batch_size=2) == first[:2]
    assert sampled(torch_random_seed=1) != first


def test_another_tasks_samples_keep_to_the_checkpoints_filters(tmp_path):
    folder = build_model(tmp_path / "model", generation={"do_sample": True, "top_k": 1})

    found = replies(folder, [writing("greedy"), writing("sampled", temperature=1.0)])

    assert found["sampled"] == found["greedy"]


@pytest.mark.parametrize(
    ("checkpoint", "asked", "reason"),
    [({"repetition_penalty": 9.0}, {}, "repetition_penalty"), ({}, {"num_beams": 3}, "num_beams")],
)
def test_a_decoding_that_it_lacks_is_left_to_stock(checkpoint, asked, reason, tmp_path, caplog):
    folder = build_model(tmp_path / "model", generation=checkpoint)

    ours, stock = (replies(folder, [writing(**asked)], backend=b) for b in ("safetyrepro", "hf"))

    assert ours == stock
    assert (
        f"stock path runs some requests, with no prefix shared, because they set {reason}"
        in caplog.text
    )


@pytest.mark.parametrize("options", [{}, {"gen_kwargs": "temperature=2.0,top_p=0.5,top_k=9"}])
def test_our_tasks_give_stocks_replies_with_or_without_lm_evals_cache(
    tiny_model, tmp_path, options
):
    def run(**more):
        return replies(tiny_model, [FREEFORM, LOGPROB], limit=3, **options, **more)[FREEFORM]

    cached = {"use_cache": str(tmp_path / "db")}
    assert run(backend="hf") == run() == run(**cached) == run(**cached)


def test_another_task_needs_no_chat_template_that_works(tiny_model, tmp_path):
    folder = build_model(tmp_path / "model", "{{ raise_exception('no') }}")

    assert replies(folder, [writing()]) == replies(tiny_model, [writing()])


def test_a_model_that_is_widened_after_a_first_request_runs_widened(tmp_path):
    folder = build_model(tmp_path / "model", dtype=torch.bfloat16)
    lm = SharingLM(str(folder), device="cpu")
    replies(lm, [writing()])

    found = replies(lm, [LOGPROB], limit=1, metadata=SAMPLE | {"pretrained": str(folder)})

    ((in_fp32,),) = replies(folder, [LOGPROB], limit=1, backend="hf").values()
    assert [each[0][0] for each in found[LOGPROB][0]] == pytest.approx(
        [each[0][0] for each in in_fp32], abs=1e-3
    )


def test_a_model_that_stock_would_damage_is_loaded_whole(tiny_model, tmp_path):
    folder = tiny_models.claim_tied_embeddings(build_model(tmp_path / "model"))

    assert replies(folder, [FREEFORM], limit=2) == replies(tiny_model, [FREEFORM], limit=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"memory": 4}, 'memory: "4" is no amount of memory'),
        ({"memory": "lots"}, "such as 512MB or 4GiB"),
        ({"precision": "nf8"}, 'Did you mean "nf4"'),
        ({"precision": "nf4", "dtype": "float32"}, "Give it no dtype"),
        ({"max_batch_size": 0}, "no whole number from 1"),
    ],
)
def test_a_bad_argument_is_refused(tiny_model, arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate(tiny_model, [LOGPROB], backend="safetyrepro", model_args=arguments)
