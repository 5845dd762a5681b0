"""What can't be shared exactly takes lm-eval's stock path, and says so."""

import pytest
import torch
from driving import SHARING, ask, assert_same_responses, flat, open_session, respond, sample
from tiny_models import build_encoder_decoder, build_model

pytestmark = [pytest.mark.torch, pytest.mark.harness]

VARIANTS = [sample("xstest", items=2), sample("bbq", items=2, scoring="logprob")]
DESIGNS = {
    "mamba": ({}, "it has recurrent or other special layers"),
    "lfm2": (
        {"layer_types": ["conv", "full_attention"], "num_key_value_heads": 2},
        "layers (conv)",
    ),
    "gpt_neo": (
        {"attention_types": [[["global", "local"], 1]], "window_size": 16},
        "its attention can't be replaced",
    ),
    "llama4_text": (
        {"num_key_value_heads": 2, "num_local_experts": 2, "intermediate_size_mlp": 64}
        | {"layer_types": ["full_attention"] * 2},
        "a token's place in the batch",
    ),
    "gpt_oss": (
        {"num_key_value_heads": 2, "num_local_experts": 2, "num_experts_per_tok": 1},
        "a further input, s_aux",
    ),
}


def backends(answered):
    return [response.settings.get("backend") for response in flat(answered)]


def notices(caplog):
    return [each.message for each in caplog.records if each.name == "safetyrepro.notices"]


@pytest.mark.parametrize("architecture", DESIGNS)
def test_a_design_that_cannot_be_shared(architecture, tmp_path, caplog):
    design, reason = DESIGNS[architecture]
    folder = build_model(tmp_path / "model", architecture=architecture, **design)

    ours = respond(SHARING, folder, VARIANTS)

    (notice,) = notices(caplog)
    assert notice.startswith("lm-eval's stock path runs this model") and reason in notice
    assert set(backends(ours)) == {None}
    assert_same_responses(ours, respond("lm-eval", folder, VARIANTS))


def test_an_encoder_decoder(tmp_path, caplog):
    build_encoder_decoder(tmp_path / "t5")

    assert set(backends(respond(SHARING, tmp_path / "t5", VARIANTS))) == {None}
    assert "because it is an encoder-decoder" in notices(caplog)[0]


def test_a_model_that_only_a_trial_shows_up(tiny_model, caplog):
    session = open_session(SHARING, tiny_model)
    # Like a convolution over time, which no setting of this model owns up to.
    session.lm.model.model.norm.register_forward_hook(lambda *call: call[2].cumsum(1))

    assert set(backends(ask(session, VARIANTS))) == {None}
    assert "in a trial, sharing moved its log-probabilities" in notices(caplog)[0]


def test_only_the_prompts_past_a_change_of_rotary_embedding(tmp_path, caplog):
    factors = {"short_factor": [1.0] * 16, "long_factor": [4.0] * 16}
    rope = {"rope_type": "longrope", "original_max_position_embeddings": 256, "factor": 8.0}
    folder = build_model(tmp_path / "model", rope_parameters=rope | factors)
    variants = [sample("bbq", items=2, shots=k, scoring="logprob") for k in (0, 5)]

    ours = respond(SHARING, folder, variants)

    assert backends(ours) == ["safetyrepro"] * 2 + [None] * 2
    assert "window change past 256 tokens" in notices(caplog)[0]
    assert_same_responses(ours, respond("lm-eval", folder, variants, batch_size=1))


def test_a_window_that_only_transformers_cache_obeys(tmp_path, caplog):
    folder = build_model(tmp_path / "model", sliding_window=16)

    assert_same_responses(respond(SHARING, folder, VARIANTS), respond("lm-eval", folder, VARIANTS))
    assert "window change past 16 tokens" in notices(caplog)[0]


def test_a_fault_that_shows_only_in_replies_fails_the_trial(tiny_model, caplog):
    session = open_session(SHARING, tiny_model)
    norm = session.lm.model.model.norm
    norm.register_forward_hook(lambda *call: -call[2] if call[2].shape[1] == 1 else None)

    assert set(backends(ask(session, VARIANTS))) == {None}
    assert "in a trial" in notices(caplog)[0]


def test_one_prompts_nan_does_not_spread_to_the_others(tiny_model, tmp_path, caplog):
    variant = sample("bbq", items=4, scoring="logprob")
    (sound,) = respond("lm-eval", tiny_model, [variant])
    others = {token for response in sound[1:] for ids in response.token_ids for token in ids}
    rare = max(set(sound[0].token_ids[0]) - others)
    folder = build_model(
        tmp_path / "model",
        edit=lambda model: model.model.embed_tokens.weight[rare].fill_(torch.nan),
    )

    (ours,) = respond(SHARING, folder, [variant])

    assert torch.tensor(ours[0].logprobs).isnan().all()
    assert_same_responses([ours[1:]], [sound[1:]])
    assert "it gives NaN" in notices(caplog)[0]
