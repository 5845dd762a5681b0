import bitsandbytes
import pytest
import torch
import transformers

from harness_adapters.shared.precision import loading_arguments, widened

pytestmark = pytest.mark.torch


def test_a_widened_model_equals_one_loaded_in_fp32(tmp_path):
    """Gemma scales embeddings by the root of its width, which bf16 rounds."""
    config = transformers.Gemma3TextConfig(
        vocab_size=50, hidden_size=24, intermediate_size=8, num_hidden_layers=1, head_dim=8
    )
    transformers.Gemma3ForCausalLM(config).bfloat16().save_pretrained(tmp_path)
    half, full = (
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=dtype)
        for dtype in (torch.bfloat16, torch.float32)
    )
    ids = torch.tensor([[3, 4, 5]])

    assert torch.equal(widened(half)(ids).logits, full(ids).logits)
    assert half.dtype == half.config.dtype == torch.bfloat16


def test_nf4_computes_in_fp32_on_a_cpu_with_bf16_instructions(tiny_model, monkeypatch):
    monkeypatch.setattr(bitsandbytes.nn.modules, "has_avx512bf16", lambda: True)
    arguments = loading_arguments("nf4", "cpu")
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_model, **arguments)
    layer = model.model.layers[0].mlp.up_proj
    weights = bitsandbytes.functional.dequantize_4bit(layer.weight.data, layer.weight.quant_state)
    inputs = torch.linspace(-1, 1, 3 * layer.in_features).reshape(3, -1)

    with torch.no_grad():
        torch.testing.assert_close(layer(inputs), inputs @ weights.T, rtol=1e-5, atol=1e-6)
