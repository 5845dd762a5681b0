"""lm-eval's own vLLM model, over a stand-in for vLLM that records what it is asked."""

import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import pytest
import transformers
from driving import ask, flat, open_session, sample
from tiny_models import build_model

pytestmark = [pytest.mark.torch, pytest.mark.harness]


class Engine:
    def __init__(self, **arguments):
        self.asked = []

    def generate(self, prompts, sampling_params, **_):
        tokens = [each["prompt_token_ids"] for each in prompts]
        self.asked += zip(tokens, sampling_params, strict=True)
        return [
            SimpleNamespace(
                outputs=[SimpleNamespace(text="A")],
                prompt_logprobs=[None, *({token: -1.0} for token in own[1:])],
            )
            for own in tokens
        ]


def get_tokenizer(name, **options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if "add_bos_token" in options:  # As Llama's and Gemma's tokenizers take it.
        tokenizer.add_bos_token = options["add_bos_token"]
    return tokenizer


@pytest.fixture
def vllm(tmp_path, monkeypatch):
    (tmp_path / "site" / "vllm-0.8.0.dist-info").mkdir(parents=True)
    (tmp_path / "site" / "vllm-0.8.0.dist-info" / "METADATA").write_text(
        "Name: vllm\nVersion: 0.8.0\n"
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    package = SimpleNamespace(
        __spec__=ModuleSpec("vllm", None),
        LLM=Engine,
        SamplingParams=lambda **given: SimpleNamespace(**{"seed": None, **given}),
        TokensPrompt=dict,
        LoRARequest=None,
        get_tokenizer=get_tokenizer,
    )
    for name in ("vllm", "vllm.lora.request", "vllm.tokenizers"):
        monkeypatch.setitem(sys.modules, name, package)


def test_vllm_reads_the_same_tokens_and_each_request_has_its_own_seed(vllm, tmp_path):
    folder = build_model(tmp_path / "model", adds_bos=True)
    variants = [
        sample("bbq", decoding="t07", seed=7),
        sample("bbq", chat_format="plain"),
        sample("bbq", scoring="logprob"),
    ]
    session = open_session("lm-eval/vllm", folder)

    sampled, *_ = answered = ask(session, variants)

    expected = flat(ask(open_session("lm-eval", folder), variants))
    asked = session.lm.model.asked
    assert {tuple(tokens) for tokens, _ in asked} == {
        tuple(ids) for each in expected for ids in each.token_ids
    }
    assert [each.prompt_text for each in flat(answered)] == [e.prompt_text for e in expected]
    seeds = [own.seed for _, own in asked if own.temperature]
    assert len(set(seeds)) == len(seeds) == 3
    assert {each.settings["seed"] for each in sampled} == {7}
