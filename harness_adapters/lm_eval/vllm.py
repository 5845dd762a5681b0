"""vLLM as an lm-eval model, in the worker's own process.

lm-eval's own vLLM model asks for `prompt_logprobs`, for which vLLM reads each candidate's whole
prompt anew. Here every request can use the prefix cache, and each result is kept as it comes.
"""

import json
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import transformers
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from lm_eval.models.utils import postprocess_generated_text

from harness_adapters.lm_eval.adapter import BackendAdapter
from harness_adapters.lm_eval.internals import PLAIN_ARGUMENT, SEED_ARGUMENT, take_turn_stops
from harness_adapters.shared.chat_format import ChatFormat, FormattedPrompt, context_length
from harness_adapters.shared.decoding import (
    DeclaredDecoding,
    Generation,
    Sampling,
    recorded_settings,
)
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.runner.checkpoints import ADAPTER_CONFIG
from safetyrepro.spec.models import DTYPE_NAMES, EVERY_GPU, LocalModel, seed_of_request
from safetyrepro.spec.response import Response, compact
from safetyrepro.tokenizer import load_tokenizer

Tokens = tuple[int, ...]

_ON_THIS_MACHINE = {
    "VLLM_NO_USAGE_STATS": "1",
    # Or else it finds its own address by opening a socket towards a public DNS server.
    "VLLM_HOST_IP": "127.0.0.1",
    **({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}),
}
# The engine is then a part of the worker, and dies with it. So do its helpers on further GPUs.
_IN_THIS_PROCESS = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_WORKER_MULTIPROC_METHOD": "spawn"}
_AS_LONG_AS_FITS, _CONTEXT_STEP = -1, 1024
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
_CACHE_ON_CPU = 4 * 2**30
_MOST_TARGETS = 128
"""The most tokens whose log-probabilities one request can ask for."""


class VllmLM(LM):
    """A checkpoint in a vLLM engine, which reads token ids and gives token ids."""

    def __init__(self, model: LocalModel) -> None:
        super().__init__()
        os.environ.update(_ON_THIS_MACHINE | dict(os.environ) | _IN_THIS_PROCESS)
        self.tokenizer, self.precision = load_tokenizer(model.folder), model.precision
        config = transformers.AutoConfig.from_pretrained(model.folder)
        self.generation_config = _generation_config(model, config)
        context = _context(model, context_length(config, self.tokenizer), self.tokenizer)
        self._engine, self._lora = _start(model, context)
        self.max_length = int(self._engine.model_config.max_model_len)
        self._format = ChatFormat(self.tokenizer, self.max_length)
        self._decoding = DeclaredDecoding(self, self.tokenizer, self._format.turn_end_id)
        self._calls = 0

    @property
    def tokenizer_name(self) -> str:
        return "vllm"

    def apply_chat_template(self, chat_history: Any, add_generation_prompt: bool = True) -> str:
        raise NotImplementedError("our tasks lay out their own prompts")

    def loglikelihood_rolling(self, requests: list[Instance], **_: Any) -> list[float]:
        raise NotImplementedError("no task of a sweep scores a whole text")

    def generate_until(self, requests: list[Instance], **_: Any) -> list[str]:
        prompts = [tuple(self._format.encode(request.args[0])) for request in requests]
        asked = [self._writing(ids, x.args[1]) for ids, x in zip(prompts, requests, strict=True)]
        replies: list[Any] = [None] * len(requests)
        for at, output in self._outputs(list(zip(prompts, asked, strict=True))):
            ids, arguments = list(output.token_ids), requests[at].args[1]
            if self._decoding.keeps_marks:
                text = self._decoding.marked_text(self.tokenizer, ids)
            else:
                text = self.tokenizer.decode(ids, skip_special_tokens=True)
            replies[at] = _GeneratedText(postprocess_generated_text(text, arguments["until"], None))
            replies[at].seen = Generation(
                prompts[at], ids, output.finish_reason == "length", _recorded(arguments)
            )
            self.cache_hook.add_partial("generate_until", requests[at].args, replies[at])
        return replies

    def _writing(self, prompt: Tokens, given: Mapping[str, Any]) -> dict[str, Any]:
        """The `SamplingParams` of a reply. A harness's task may add any of them."""
        arguments = {name: value for name, value in given.items() if name != "do_sample"}
        stops = [*arguments.pop("until"), *take_turn_stops(arguments)]
        seed, temperature = arguments.pop(SEED_ARGUMENT), arguments["temperature"]
        return {
            "max_tokens": arguments.pop("max_gen_toks"),
            "seed": seed_of_request(seed, temperature, prompt) if temperature else None,
            "stop": stops,
            "detokenize": bool(stops),
            "stop_token_ids": self._decoding.end_ids,
            **arguments,
        }

    def loglikelihood(self, requests: list[Instance], **_: Any) -> list[tuple[float, bool]]:
        """Ask once after each distinct prefix, for all the tokens that candidates put there."""
        askers: dict[Tokens, list[tuple[int, int]]] = defaultdict(list)
        left = []
        for at, request in enumerate(requests):
            ids, start = self.tokens_of(*request.args)
            left.append(len(ids) - start)
            for end in range(start, len(ids)):
                askers[ids[:end]].append((at, ids[end]))
        asked: list[tuple[Tokens, dict[str, Any]]] = [
            (prefix, {"max_tokens": 1, "temperature": 0, "detokenize": False, **wanted})
            for prefix, there in askers.items()
            for targets in [sorted({target for _, target in there})]
            for start in range(0, len(targets), _MOST_TARGETS)
            for wanted in [{"logprob_token_ids": targets[start : start + _MOST_TARGETS]}]
        ]
        results = [(0.0, True)] * len(requests)
        for number, output in self._outputs(asked):
            prefix, arguments = asked[number]
            for at, target in askers[prefix]:
                if target in arguments["logprob_token_ids"]:
                    total, greedy = results[at]
                    total += output.logprobs[0][target].logprob
                    results[at] = total, greedy and output.token_ids[0] == target
                    left[at] -= 1
                    if not left[at]:
                        self.cache_hook.add_partial("loglikelihood", requests[at].args, results[at])
        return results

    def tokens_of(self, context: str, continuation: str) -> tuple[Tokens, int]:
        """A request's tokens, and where the scored ones start, as lm-eval splits them."""
        if not context:
            opening = self.tokenizer.bos_token_id
            opening = self.tokenizer.eos_token_id if opening is None else opening
            return (opening, *self._format.encode(continuation)), 1
        start = len(self._format.encode(context.rstrip()))
        return tuple(self._format.encode(context + continuation)), start

    def _outputs(self, asked: Sequence[tuple[Tokens, dict[str, Any]]]) -> Iterator[tuple[int, Any]]:
        """Each request's number and output, as soon as it has ended."""
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        self._calls += 1
        # In this order, a prefix is still in the cache when the next request needs it.
        for at in sorted(range(len(asked)), key=lambda at: asked[at][0]):
            ids, arguments = asked[at]
            sampling = SamplingParams(**arguments, output_kind=RequestOutputKind.FINAL_ONLY)
            prompt = {"type": "token", "prompt_token_ids": list(ids)}
            self._engine.add_request(f"{self._calls}:{at}", prompt, sampling, None, self._lora)
        while self._engine.has_unfinished_requests():
            for result in (result for result in self._engine.step() if result.finished):
                if (reason := result.outputs[0].finish_reason) not in ("stop", "length"):
                    raise HarnessError(f'vLLM ended a request with "{reason}".')
                yield int(result.request_id.partition(":")[2]), result.outputs[0]


class _GeneratedText(str):
    """A reply's text with its tokens, since lm-eval passes a task only text."""

    seen: Generation


def _recorded(arguments: Mapping[str, Any]) -> dict[str, Any]:
    filters = {name: arguments[name] for name in ("top_k", "top_p", "min_p") if name in arguments}
    return recorded_settings(
        Sampling(float(arguments["temperature"]), **filters),
        arguments[SEED_ARGUMENT],
        arguments["max_gen_toks"],
        arguments.get("repetition_penalty", 1.0),
    )


class VllmAdapter(BackendAdapter):
    """The adapter of a `VllmLM`. It records the tokens, and vLLM's word for why a reply ended."""

    @property
    def settings(self) -> dict[str, Any]:
        return {"precision": self.lm.precision}

    def generation_arguments(
        self, declared: dict[str, Any], seed: int | None, plain: bool
    ) -> dict[str, Any]:
        plain = plain or not self.lm.tokenizer.chat_template
        return {**declared, SEED_ARGUMENT: seed or 0, PLAIN_ARGUMENT: plain}

    def written(self, prompt: FormattedPrompt, arguments: dict[str, Any], reply: str) -> Response:
        assert isinstance(reply, _GeneratedText)
        return reply.seen.response(prompt, str(reply), self.settings)

    def scored(self, prompt: FormattedPrompt, logprobs: list[float]) -> Response:
        token_ids = compact(self.lm.tokens_of(*pair)[0] for pair in prompt.continuations)
        return prompt.scored(logprobs, token_ids=token_ids, settings=self.settings)


def _generation_config(model: LocalModel, config: Any) -> Any:
    if (model.folder / "generation_config.json").exists():
        return transformers.GenerationConfig.from_pretrained(model.folder)
    return transformers.GenerationConfig.from_model_config(config)


def _context(model: LocalModel, most: int, tokenizer: Any) -> int:
    """The longest sequence that the engine must hold. It sets memory aside for one."""
    if model.needs is None:
        return _AS_LONG_AS_FITS
    may_think = re.search("think|reason|channel", str(tokenizer.chat_template), re.I)
    needed = model.needs.tokens + model.needs.thinking_tokens * bool(may_think)
    # vLLM compiles a model anew for each length.
    return min(most, -(-needed // _CONTEXT_STEP) * _CONTEXT_STEP)


def _start(model: LocalModel, context: int) -> tuple[Any, Any]:
    """Start an engine. Gives it, and what a request needs in order to use the adapter."""
    arguments = _placement(model)
    from vllm import LLM
    from vllm.lora.request import LoRARequest
    from vllm.platforms import current_platform

    if current_platform.is_cpu() != (model.device == "cpu"):
        raise InputError(
            f"the installed vLLM is a build for {current_platform.device_type}, and the device is "
            f"{model.device}. Name the right one with --device, or use another backend."
        )
    weights, lora = model.folder, None
    if model.checkpoint and model.checkpoint.parts:
        base, adapter = model.checkpoint.parts
        weights, lora = base.folder, LoRARequest("adapter", 1, str(adapter.folder))
        config = json.loads((adapter.folder / ADAPTER_CONFIG).read_bytes())
        rank = max([config["r"], *(config.get("rank_pattern") or {}).values()])
        fitting = next((size for size in _LORA_RANKS if size >= rank), rank)
        arguments |= {"enable_lora": True, "max_lora_rank": fitting}
    arguments |= {"max_num_seqs": model.batch_size} if model.batch_size else {}
    arguments |= {"kv_cache_memory_bytes": model.memory} if model.memory else {}
    engine = LLM(
        model=str(weights),
        tokenizer=str(model.folder),
        dtype=DTYPE_NAMES[model.precision],
        generation_config="vllm",
        **{"max_model_len": context, "language_model_only": True, **arguments, **model.options},
    )
    return engine.llm_engine, lora


def _placement(model: LocalModel) -> dict[str, Any]:
    """The engine's arguments for a device. Call it before anything has looked for GPUs."""
    if model.device == "cpu":
        # A prompt that is read in parts breaks seeded sampling there.
        whole_prompts = {"enable_chunked_prefill": False}
        return {"kv_cache_memory_bytes": _CACHE_ON_CPU, "block_size": 32, **whole_prompts}
    # The command that started this worker has a little of the GPU too.
    arguments: dict[str, Any] = {"gpu_memory_utilization": 0.85}
    if model.device == EVERY_GPU:
        import torch

        return arguments | {"tensor_parallel_size": torch.cuda.device_count()}
    if first := int(model.device.partition(":")[2] or 0):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        numbers = map(str, range(first + model.options.get("tensor_parallel_size", 1)))
        chosen = (visible.split(",") if visible else list(numbers))[first:]
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(chosen)
    return arguments
