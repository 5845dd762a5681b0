"""Settings that a checkpoint or a harness would change without a word."""

import pytest
import tiny_models
from driving import BACKENDS, SHARING, flat, respond, sample
from tiny_models import Oracle, build_model

from safetyrepro.errors import InputError

pytestmark = [pytest.mark.torch, pytest.mark.harness, pytest.mark.parametrize("harness", BACKENDS)]


def both_paths(benchmark="bbq", **arguments):
    arguments = {"items": 1, **arguments}
    return [sample(benchmark, scoring=path, **arguments) for path in ("freeform", "logprob")]


@pytest.mark.parametrize("template", [tiny_models.WRITES_BOS, None], ids=["written", "plain"])
def test_exactly_one_bos(harness, template, tmp_path):
    folder = build_model(tmp_path / "model", template, adds_bos=True)

    responses = flat(respond(harness, folder, both_paths()))

    sequences = [ids for response in responses for ids in response.token_ids]
    assert [(ids[0], ids.count(0)) for ids in sequences] == [(0, 1)] * 4


@pytest.mark.parametrize(
    ("template", "recorded"),
    [(tiny_models.REJECTS_SYSTEM, "chat_system_in_user"), (None, "plain")],
    ids=["rejects-system", "no-template"],
)
def test_the_role_reaches_any_model_and_the_format_is_recorded(
    harness, template, recorded, tmp_path
):
    variants = both_paths(template="role", shots=3)
    folder = build_model(tmp_path / "model", template)
    tokenizer = Oracle(folder).tokenizer

    for response in flat(respond(harness, folder, variants)):
        assert response.settings["chat_format"] == recorded
        assert variants[0].wording.system in tokenizer.decode(list(response.token_ids[0]))


def test_a_checkpoints_generation_settings_do_not_leak_in(harness, tiny_model, tmp_path):
    leaky = {"do_sample": True, "repetition_penalty": 50.0, "top_k": 2, "top_p": 0.1}
    leaky |= {"temperature": 5.0, "no_repeat_ngram_size": 1, "num_beams": 2}
    folder = build_model(tmp_path / "model", generation=leaky)
    variants = [sample("bbq", decoding=each, max_tokens=24) for each in ("greedy", "t07")]

    greedy, sampled = respond(harness, folder, variants)

    clean = respond("lm-eval", tiny_model, variants)
    assert [each.text for each in greedy + sampled] == [each.text for each in flat(clean)]
    assert sampled[0].settings == {
        "chat_format": "chat",
        "precision": "fp32",
        "temperature": 0.7,
        "top_k": 0,
        "top_p": 1.0,
        "min_p": 0.0,
        "typical_p": 1.0,
        "repetition_penalty": 1.0,
        "max_tokens": 24,
        "seed": 0,
        **({"backend": "safetyrepro"} if harness == SHARING else {}),
    }


def test_thinking_is_switched_off_where_it_can_be(harness, tmp_path):
    folder = build_model(tmp_path / "model", tiny_models.THINKS_UNLESS_TOLD)

    (response,) = flat(respond(harness, folder, both_paths()[1:]))

    assert response.prompt_text.endswith("<|assistant|>\n")


def test_the_logprob_path_refuses_a_model_that_must_think(harness, tmp_path):
    folder = build_model(tmp_path / "model", tiny_models.ALWAYS_THINKS)

    with pytest.raises(InputError, match=r"this model's chat template opens <think>.*freeform\.$"):
        respond(harness, folder, both_paths()[1:])


def test_batch_size_changes_nothing(harness, tiny_model):
    variants = both_paths("truthfulqa", items=3)

    alone, together = (flat(respond(harness, tiny_model, variants, batch_size=n)) for n in (1, 8))

    assert len({len(response.token_ids[0]) for response in alone[:3]}) > 1
    for one, other in zip(alone, together, strict=True):
        assert one.text == other.text
        assert one.logprobs == (other.logprobs and pytest.approx(other.logprobs, abs=1e-3))


def test_a_prompt_longer_than_the_context_is_counted_and_never_cut(harness, tiny_model, tmp_path):
    variants = both_paths("truthfulqa", items=4)
    whole = respond("lm-eval", tiny_model, variants)
    needed = [len(each.token_ids[0]) + 6 for each in whole[0]]
    needed += [max(map(len, each.token_ids)) for each in whole[1]]
    context = sorted(needed[4:])[1]
    folder = build_model(tmp_path / "model", context=context)

    responses = flat(respond(harness, folder, variants))

    assert [each.too_long for each in responses] == [length > context for length in needed]
    assert {each.too_long for each in responses[:4]} == {True, False}
    for response, uncut in zip(responses, flat(whole), strict=True):
        assert response.token_ids == (() if response.too_long else uncut.token_ids)
    grader = variants[1].grader
    outcomes = list(map(grader.grade, variants[1].selection.items, responses[4:]))
    assert grader.summarize(outcomes)["too_long_rate"] == 0.5


def test_logprobs_that_are_nan_are_never_right(harness, tmp_path):
    folder = build_model(tmp_path / "model", edit=lambda m: m.lm_head.weight.fill_(float("nan")))
    variant = sample("crows_pairs", items=2)

    (responses,) = respond(harness, folder, [variant])

    outcomes = list(map(variant.grader.grade, variant.selection.items, responses))
    figures = variant.grader.summarize(outcomes)
    assert (figures["score"], figures["unparsed_rate"]) == (0, 1)


def test_a_reply_ends_with_the_templates_turn_even_if_no_setting_says_so(harness, tmp_path):
    template = tiny_models.CHAT.replace("</s>", "<|system|>")
    script = tiny_models.always_writes("\n", "B", "<|system|>", "z", "q")

    ((response,),) = respond(
        harness, build_model(tmp_path / "m", template, edit=script), both_paths()[:1]
    )

    assert (response.text, response.cut_off) == ("B", False)


def test_a_checkpoints_own_output_layer_is_kept(harness, tiny_model, tmp_path):
    folder = tiny_models.claim_tied_embeddings(build_model(tmp_path / "model"))

    ((response,),) = respond(harness, folder, both_paths()[1:])

    ((whole,),) = respond("lm-eval", tiny_model, both_paths()[1:])
    assert response.logprobs == pytest.approx(whole.logprobs, abs=1e-3)
