import torch
import transformers

from harness_adapters.shared.precision import widened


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
