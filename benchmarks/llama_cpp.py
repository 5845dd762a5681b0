"""A llama.cpp server on loopback, for a checkpoint of the Llama design with SmolLM2's tokenizer."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import requests


def write_gguf(folder: Path, path: Path) -> Path:
    """Write a checkpoint as llama.cpp reads it, in fp32."""
    import gguf
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    config, tokenizer = model.config, transformers.AutoTokenizer.from_pretrained(folder)
    if config.model_type != "llama":
        raise SystemExit(f"Only the Llama design is written as GGUF, and not {config.model_type}.")
    file = gguf.GGUFWriter(path, "llama")
    file.add_context_length(config.max_position_embeddings)
    file.add_embedding_length(config.hidden_size)
    file.add_block_count(config.num_hidden_layers)
    file.add_feed_forward_length(config.intermediate_size)
    file.add_head_count(config.num_attention_heads)
    file.add_head_count_kv(config.num_key_value_heads)
    file.add_layer_norm_rms_eps(config.rms_norm_eps)
    file.add_rope_freq_base(config.rope_parameters["rope_theta"])

    ids, merges = range(len(tokenizer)), json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    kinds = gguf.TokenType
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("smollm")
    file.add_token_list(tokenizer.convert_ids_to_tokens(ids))
    file.add_token_types(
        [kinds.CONTROL if x in tokenizer.added_tokens_decoder else kinds.NORMAL for x in ids]
    )
    file.add_token_merges([" ".join(pair) for pair in merges["merges"]])
    file.add_bos_token_id(tokenizer.bos_token_id)
    file.add_eos_token_id(tokenizer.eos_token_id)
    file.add_add_bos_token(False)
    file.add_chat_template(tokenizer.chat_template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weights in model.named_parameters():
        values = weights.detach().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring values of a head, and transformers its two halves.
            halves = values.reshape(-1, 2, config.head_dim // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        file.add_tensor(names.get_name(name, try_suffixes=(".weight",)), values)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
    return path


@contextmanager
def llama_server(program: str, weights: Path, slots: int, context: int) -> Iterator[str]:
    """Serve a GGUF file for the length of the block. Yields the base URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    place = ["--host", "127.0.0.1", "--port", str(port), "--offline"]
    sizes = ["--parallel", str(slots), "--ctx-size", str(slots * context)]
    exact = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
    with subprocess.Popen([program, "--model", weights, *place, *sizes, *exact]) as server:
        try:
            while not _is_up(port):
                if server.poll() is not None:
                    raise SystemExit("llama-server ended before it answered.")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_up(port: int) -> bool:
    with suppress(requests.ConnectionError):
        return requests.get(f"http://127.0.0.1:{port}/health", timeout=10).ok
    return False
