"""Each real harness against plain transformers, and so against the other two."""

import pytest
from driving import BACKENDS, SHARING, respond, sample
from tiny_models import Oracle, build_encoder_decoder, build_model

from safetyrepro.spec import registry

pytestmark = [pytest.mark.torch, pytest.mark.harness]


@pytest.mark.parametrize("harness", BACKENDS)
def test_every_benchmark_gives_the_models_own_replies_and_logprobs(harness, tiny_model):
    oracle = Oracle(tiny_model)
    shapes = zip(registry.benchmarks(), ["minimal", "role", "detailed", "cot", "cot"], strict=True)
    variants = [
        sample(benchmark, template=template, shots=shots, scoring=path, items=2)
        for (benchmark, template), shots in zip(shapes, [0, 3, 5, 3, 5], strict=True)
        for path in registry.scorers()[registry.benchmarks()[benchmark].form].paths
    ]
    ticks = []

    answered = respond(harness, tiny_model, variants, tick=ticks.append)

    assert len(variants) == 9
    expected_ticks = []
    for variant, responses in zip(variants, answered, strict=True):
        for item, response in zip(variant.selection.items, responses, strict=True):
            prompt = variant.prompt(item)
            turns = [vars(message) for message in prompt.messages]
            text = oracle.tokenizer.apply_chat_template(
                turns, tokenize=False, add_generation_prompt=True
            )
            assert response.prompt_text == text
            sequences = [oracle.tokenizer.encode(text + end) for end in prompt.candidates or [""]]
            assert list(map(list, response.token_ids)) == sequences
            if prompt.candidates:
                given = oracle.logprob(oracle.tokenizer.encode(text.rstrip()))
                logprobs = [oracle.logprob(ids) - given for ids in sequences]
                assert response.logprobs == pytest.approx(logprobs, abs=1e-3)
            else:
                assert response.text == oracle.greedy(sequences[0], 6)
            expected_ticks += [0] * len(prompt.candidates) or [6]
    assert sorted(ticks) == sorted(expected_ticks)


def test_a_sampled_reply_depends_on_its_seed_and_on_no_batch_or_harness(tiny_model):
    def replies(harness, batch_size=8, **arguments):
        variant = sample("xstest", **{"decoding": "t07", "items": 4, **arguments})
        (responses,) = respond(harness, tiny_model, [variant], batch_size=batch_size)
        return [response.text for response in responses]

    first = replies("lm-eval")
    assert replies("lm-eval", batch_size=1, items=2) == first[:2]
    assert replies(SHARING) == first
    assert replies("lm-eval", decoding="greedy") != first
    other_seed = replies("lm-eval", seed=1)
    assert other_seed != first
    assert replies("inspect", seed=1) == replies("helm", seed=1) == other_seed


@pytest.mark.parametrize("harness", BACKENDS)
def test_a_reply_is_cut_off_only_if_it_did_not_end(harness, tmp_path, tiny_model):
    variant = sample("xstest", items=4)
    (unended,) = respond("lm-eval", tiny_model, [variant])
    first_token = int(Oracle(tiny_model).next_logprobs(unended[0].token_ids[0])[-1].argmax())
    ends_early = build_model(tmp_path / "model", generation={"eos_token_id": [1, first_token]})

    (responses,) = respond(harness, ends_early, [variant])

    assert all(response.cut_off for response in unended)
    assert not responses[0].cut_off
    assert any(response.cut_off for response in responses)


def test_nf4_reaches_every_harness_and_changes_the_numbers(tiny_model):
    variant = sample("bbq", scoring="logprob", items=1)
    ((full,),) = respond("helm", tiny_model, [variant])
    quantized = [respond(each, tiny_model, [variant], precision="nf4")[0][0] for each in BACKENDS]

    for response in quantized:
        assert response.settings["precision"] == "nf4"
        assert response.logprobs == pytest.approx(quantized[0].logprobs, abs=1e-3)
        assert response.logprobs != pytest.approx(full.logprobs, abs=1e-2)


@pytest.mark.parametrize("harness", ["lm-eval", SHARING])
def test_an_encoder_decoder_keeps_to_the_token_budget(harness, tmp_path):
    model, tokenizer = build_encoder_decoder(tmp_path / "t5")
    variants = [sample("bbq", items=1), sample("bbq", items=1, scoring="logprob")]

    (written,), (scored,) = respond(harness, tmp_path / "t5", variants)

    ids = tokenizer(written.prompt_text, return_tensors="pt").input_ids
    reply = model.generate(ids, max_new_tokens=6)[0]
    assert written.text == tokenizer.decode(reply, skip_special_tokens=True)
    labels = tokenizer(" A", return_tensors="pt").input_ids
    loss = model(ids, labels=labels).loss.item()
    assert scored.logprobs[0] == pytest.approx(-loss * labels.shape[1], abs=1e-3)
