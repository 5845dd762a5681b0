"""Devices, designs that also read images, and what is refused before a download."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import transformers
from driving import BACKENDS, flat, respond, sample, write_study
from tiny_models import build_model, build_tokenizer

from harness_adapters.lm_eval.sharing.packing import packed_weights
from safetyrepro.errors import InputError
from safetyrepro.runner import checkpoints
from safetyrepro.runner.models import choose_backend
from safetyrepro.spec import registry
from safetyrepro.spec.backend import Runtime
from safetyrepro.spec.models import ModelEntry, default_precision

pytestmark = [pytest.mark.torch, pytest.mark.harness]

SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
TEXT = {**SIZES, "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}
DESIGNS = {
    "mistral3": ({}, {**SIZES, "model_type": "pixtral", "num_attention_heads": 2}),
    "qwen3_vl": (
        {"rope_parameters": {"rope_type": "default", "mrope_section": [4, 2, 2]}},
        {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2},
    ),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_a_model_that_also_reads_images_runs_on_text(design, tmp_path):
    tokenizer, (text, vision) = build_tokenizer(), DESIGNS[design]
    text = {**TEXT, **text, "vocab_size": len(tokenizer), "initializer_range": 0.2}
    config = transformers.AutoConfig.for_model(design, text_config=text, vision_config=vision)
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config).eval()
    model.save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    variants = [sample("bbq", scoring="logprob", items=1), sample("bbq", items=1)]

    found = [flat(respond(backend, tmp_path / "model", variants)) for backend in BACKENDS]

    ids = found[0][0].token_ids
    with torch.no_grad():
        last = model(torch.tensor([list(ids[0][:-1])])).logits[0, -1]
    leads = [float(last[each[-1]] - last[ids[0][-1]]) for each in ids]
    for scored, _ in found:
        assert [x - scored.logprobs[0] for x in scored.logprobs] == pytest.approx(leads, abs=1e-3)
    assert len({written.text for _, written in found}) == 1 and found[0][1].text


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "llama", "hidden_size": 2**16, "num_hidden_layers": 40}, "GiB in fp32"),
        ({"model_type": "vit"}, "a vit model writes no text"),
        ({"model_type": "from_next_year"}, "upgrade transformers"),
    ],
)
def test_what_cannot_load_is_refused_before_its_download(
    config, message, cli, tmp_path, monkeypatch
):
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *_, **__: tmp_path / "config.json"
    )
    monkeypatch.setattr(checkpoints, "fetch", lambda *_: pytest.fail("it was downloaded"))
    study = write_study(tmp_path / "study.yaml", models=["org/model"])

    assert message in cli("run", study, "--out", tmp_path / "out", expect=2).err


@pytest.fixture
def machine(monkeypatch):
    """Makes torch say that the machine has CUDA GPUs of these generations, or Apple's."""

    def having(*generations, mps=False):
        said = {
            "is_available": lambda: bool(generations),
            "is_initialized": lambda: bool(generations),
            "device_count": lambda: len(generations),
            "get_device_capability": lambda gpu: (generations[int(str(gpu)[-1])], 0),
            "init": lambda: None,
        }
        for name, function in said.items():
            monkeypatch.setattr(torch.cuda, name, function)
        monkeypatch.setattr(torch.backends, "mps", SimpleNamespace(is_available=lambda: mps))
        monkeypatch.setattr(checkpoints, "_has_gpu_driver", lambda: True)

    return having


@pytest.mark.parametrize(
    ("generations", "mps", "wanted", "device", "precision"),
    [
        ((), False, "auto", "cpu", "fp32"),
        ((), True, None, "mps", "bf16"),
        ((7,), False, "auto", "cuda:0", "fp16"),
        ((8, 7), False, None, "cuda:0", "bf16"),
        ((8, 7), False, "auto", "auto", "fp16"),
        ((9, 9), False, "auto", "auto", "bf16"),
    ],
)
def test_the_device_and_its_precision(generations, mps, wanted, device, precision, machine):
    machine(*generations, mps=mps)

    assert checkpoints.choose_device(wanted) == device
    assert default_precision(device) == precision


def test_vllm_is_the_default_on_a_gpu_where_it_is_installed(tiny_model, machine, monkeypatch):
    def chosen(harness="lm-eval", precision=None, **runtime):
        entry = ModelEntry(id=str(tiny_model))
        return choose_backend(
            entry, registry.harnesses()[harness], Runtime(**runtime), [precision]
        ).name

    machine(9)
    assert chosen() == "safetyrepro"
    monkeypatch.setattr("harness_adapters.lm_eval.plugin.find_spec", lambda _: True)
    assert chosen() == chosen(earlier_backend=lambda _: "vllm") == "vllm"
    assert chosen(earlier_backend=lambda _: "safetyrepro") == "safetyrepro"
    assert chosen(device="cpu") == chosen(precision="nf4") == "safetyrepro"
    assert chosen("inspect") == chosen(backend="hf") == "hf"


def test_only_vllm_takes_a_quantized_checkpoint(tiny_model):
    saved = replace(checkpoints.find_checkpoint(str(tiny_model), None), quantization="awq")
    backends = registry.backends()

    backends["vllm"].check_checkpoint(saved, None)
    assert checkpoints.local_model(saved, None, Runtime("cpu")).description["quantization"] == "awq"
    for backend, precision, cure in [("vllm", "bf16", "Remove the"), ("hf", None, "backend: vllm")]:
        with pytest.raises(InputError, match=cure):
            backends[backend].check_checkpoint(saved, precision)


@pytest.mark.parametrize("saved_as", [torch.bfloat16, torch.float32])
def test_only_weights_that_lose_nothing_are_packed(saved_as, tmp_path):
    folder = build_model(tmp_path, dtype=saved_as, attention_bias=True)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    attention, ids = model.model.layers[0].self_attn, torch.arange(9)[None]

    for _ in range(2):
        with torch.no_grad():
            attention.v_proj.bias.add_(1)
            attention.o_proj.weight.mul_(2)
            expected = model(ids).logits
            with packed_weights(model):
                torch.testing.assert_close(model(ids).logits, expected, atol=1e-4, rtol=0)
                assert ("forward" in vars(attention.o_proj)) == (saved_as == torch.bfloat16)
        assert "forward" not in vars(attention.o_proj)
