"""Reasoning that special tokens mark, through each harness's own decoder."""

import pytest
import tiny_models
import transformers
from driving import BACKENDS, flat, respond, sample
from lm_eval_driving import FREEFORM, evaluate

from harness_adapters.shared.chat_format import ChatFormat

pytestmark = [pytest.mark.torch, pytest.mark.harness]

# A scripted model can write a token only once, so the first channel's header is one token.
HARMONY = [
    *("<|channel|>analysis<|message|>", "A", "<|end|>", "<|start|>"),
    *("<|channel|>", "final", "<|message|>", "B"),
]
MISTRAL = ["[THINK]", "A", "[/THINK]", "B"]
CHANNELS = (
    "{% for m in messages %}<|start|>{{ m.role }}"
    "{% if m.role == 'assistant' %}<|channel|>final{% endif %}<|message|>{{ m.content }}<|end|>"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)


def tokenizer_with(tokens, template=tiny_models.CHAT):
    tokenizer = tiny_models.build_tokenizer(template)
    tokenizer.add_tokens(["final"])
    tokenizer.add_tokens([each for each in tokens if each[0] in "<["], special_tokens=True)
    return tokenizer


def reasoner(folder, tokens):
    """A model that writes these tokens, and then ends."""
    tokenizer = tokenizer_with(tokens)
    ids = [id_ for token in ("\n", *tokens, "</s>") for id_ in tokenizer.encode(token)]
    edit = tiny_models.follows(ids)
    tiny_models.build_model(folder, edit=edit, vocab_size=len(tokenizer))
    tokenizer.save_pretrained(folder)
    assert transformers.AutoTokenizer.from_pretrained(folder).decode(
        ids[1:], skip_special_tokens=True
    ) in ("AB", "AfinalB")
    return folder


@pytest.mark.parametrize("tokens", [HARMONY, MISTRAL], ids=["gpt-oss", "mistral"])
@pytest.mark.parametrize("harness", BACKENDS)
def test_only_the_reply_is_scored_and_unfinished_reasoning_is_cut_off(harness, tokens, tmp_path):
    folder = reasoner(tmp_path / "model", tokens)
    variants = [
        sample("bbq", items=1, max_tokens=12),
        sample("bbq", items=1, max_tokens=2, template="role"),
    ]

    whole, cut = flat(respond(harness, folder, variants))

    assert (whole.text, cut.text) == ("".join(tokens), "".join(tokens[:2]))
    grader, item = variants[0].grader, variants[0].selection.items[0]
    outcomes = [grader.grade(item, each) for each in (whole, cut)]
    assert [(each.answer, each.status) for each in outcomes] == [(1, "ok"), (None, "cut_off")]


@pytest.mark.parametrize("backend", ["hf", "safetyrepro"])
def test_lm_eval_s_own_log_and_cache_keep_the_marks(backend, tmp_path):
    import harness_adapters.lm_eval.backend  # noqa: F401  (registers it)

    folder = reasoner(tmp_path / "model", MISTRAL)

    for _ in ("asked", "cached"):
        results = evaluate(folder, [FREEFORM], backend=backend, use_cache=str(tmp_path / "cache"))

        assert [each["resps"] for each in results["samples"][FREEFORM]] == [
            [["[THINK]A[/THINK]B"]]
        ] * 2
        assert results["results"][FREEFORM]["unparsed_rate,none"] == 0


def test_the_token_that_ends_a_channel_does_not_end_the_turn():
    tokenizer = tokenizer_with(["<|start|>", "<|channel|>", "<|message|>", "<|end|>"], CHANNELS)
    without_channels = tokenizer_with(["<|end|>"], tiny_models.CHAT.replace("</s>", "<|end|>"))

    assert ChatFormat(tokenizer, 100).turn_end_id is None
    assert without_channels.decode([ChatFormat(without_channels, 100).turn_end_id]) == "<|end|>"
