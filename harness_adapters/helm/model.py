"""Local models in HELM: its Hugging Face client, with our chat format, decoding and logprobs."""

import re
import threading
import time
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from helm.benchmark.model_deployment_registry import (
    ClientSpec,
    ModelDeployment,
    register_model_deployment,
)
from helm.benchmark.tokenizer_config_registry import (
    TokenizerConfig,
    TokenizerSpec,
    register_tokenizer_config,
)
from helm.clients.huggingface_client import HuggingFaceClient, HuggingFaceServer
from helm.common.request import Request, RequestResult
from helm.proxy.retry import NonRetriableException

from harness_adapters.helm.internals import loading_of
from harness_adapters.helm.messages import result_of, unpack_prompt
from harness_adapters.helm.session import DeploymentSession
from harness_adapters.shared.chat_format import ChatFormat, FormattedPrompt, context_length
from harness_adapters.shared.decoding import DeclaredDecoding, DeclaredModel, VerbatimTokenizer
from harness_adapters.shared.loading import load_as_text_only
from harness_adapters.shared.precision import loading_arguments, precision_of
from safetyrepro.digest import digest
from safetyrepro.runner.checkpoints import choose_device
from safetyrepro.spec.models import EVERY_GPU, LocalModel, default_precision
from safetyrepro.spec.response import Response
from safetyrepro.tokenizer import load_tokenizer

_PRECISION_ARGUMENTS = {"dtype", "torch_dtype", "quantization_config"}
_ONE_REQUEST_AT_A_TIME = threading.Lock()
# HELM's threads race to build a client each, and these must share one copy of the model.
_SERVERS: dict[str, "_DeclaredServer"] = {}


class HelmSession(DeploymentSession):
    """Runs a sweep's cells on a checkpoint."""

    def __init__(self, model: LocalModel, logs: Path) -> None:
        name = register_checkpoint(model.title, model.folder, model.device)
        super().__init__(name, logs, model.precision)


def register_checkpoint(
    id_: str, folder: Path, device: str, *, length: int = 2**31, loading: Any = None, **ends: str
) -> str:
    """Tell HELM of a checkpoint folder, as its --enable-local-huggingface-models does.

    Our client needs no `length`, since it checks prompts against the model's real one.
    """
    # HELM keeps tokenizers and models by name, so the name must tell them apart.
    label = re.sub(r"[^\w.-]", "_", Path(id_).name)
    name = f"huggingface/{label}-{digest(str(folder), device, length)[:8]}"
    location = {"pretrained_model_name_or_path": str(folder)}
    tokenizer = TokenizerSpec(
        "helm.tokenizers.huggingface_tokenizer.HuggingFaceTokenizer", location
    )
    register_tokenizer_config(TokenizerConfig(name, tokenizer, **ends))
    load_as_text_only(folder)
    client = ClientSpec(
        "helm.clients.huggingface_client.HuggingFaceClient",
        {**location, "device_map" if device == EVERY_GPU else "device": device, **(loading or {})},
    )
    register_model_deployment(
        ModelDeployment(name, client, name, tokenizer_name=name, max_sequence_length=length)
    )
    return name


class DeclaredClient(HuggingFaceClient):
    """HELM's Hugging Face client, for our runs.

    It leaves HELM's request cache alone, whose keys know nothing of precision or revision.
    """

    def __init__(self, cache_config: Any, tokenizer: Any, precision: str | None, **kwargs: Any):
        super().__init__(cache_config, tokenizer, **kwargs)
        self._precision = precision
        self._chat = kwargs.get("apply_chat_template") is not False

    def make_request(self, request: Request) -> RequestResult:
        started = time.time()
        try:
            with _ONE_REQUEST_AT_A_TIME:
                if request.model_deployment not in _SERVERS:
                    _SERVERS[request.model_deployment] = self._load()
                response = _SERVERS[request.model_deployment].respond(request)
        except Exception as error:
            # HELM would retry for minutes, and a local model fails the same way each time.
            raise NonRetriableException(str(error)) from error
        return result_of(response, started)

    def _load(self) -> "_DeclaredServer":
        path, arguments = loading_of(self)
        # With no device named, HELM's server chooses as we do.
        device = arguments.get("device") or choose_device(None)
        # A deployment that names its own precision keeps it, unless the run entry names one.
        if self._precision or not _PRECISION_ARGUMENTS & set(arguments):
            arguments = {k: v for k, v in arguments.items() if k not in _PRECISION_ARGUMENTS}
            arguments |= loading_arguments(self._precision or default_precision(device), device)
        # Not the deployment's tokenizer: for some chat models HELM names the base model's.
        source = {k: v for k, v in arguments.items() if k in ("revision", "trust_remote_code")}
        tokenizer = load_tokenizer(path, **source)
        return _DeclaredServer(path, tokenizer, self._chat, arguments)


class _DeclaredServer(HuggingFaceServer):
    """HELM's holder of a loaded model, which answers a request with a response."""

    def __init__(self, path: str, tokenizer: Any, chat: bool, arguments: dict[str, Any]) -> None:
        super().__init__(path, None, **arguments)
        weights = self.model  # type: ignore[has-type]
        self.device = weights.device
        self._settings = {"precision": precision_of(weights)}
        self._format = ChatFormat(
            tokenizer, context_length(weights.config, tokenizer), use_template=chat
        )
        self._decoding = DeclaredDecoding(weights, tokenizer, self._format.turn_end_id)
        self.model = _ScoringModel(weights, self._decoding)
        self.wrapped_tokenizer = nullcontext(VerbatimTokenizer(tokenizer, self._decoding))

    def respond(self, request: Request) -> Response:
        asked, self.model.filters = unpack_prompt(request.messages)
        prompt = self._format.format(asked, request.max_tokens)
        if not prompt.fits:
            return prompt.not_sent(self._settings)
        return self._score(prompt) if asked.candidates else self._write(prompt, request)

    def _write(self, prompt: FormattedPrompt, request: Request) -> Response:
        self.model.seed = int(request.random or 0)
        completion = self._serve(prompt.text, request.max_tokens, request.temperature)
        seen = self._decoding.generations.pop((prompt.text, request.temperature))
        return seen.response(prompt, completion["text"], self._settings)

    def _score(self, prompt: FormattedPrompt) -> Response:
        start = len(self._format.encode(prompt.continuations[0][0]))
        logprobs, sequences = [], []
        for given, scored in prompt.continuations:
            logprobs.append(sum(self._serve(given + scored, 0, 0.0)["prompt_logprobs"][start:]))
            sequences.append(self.model.last_sequence)
        return prompt.scored(logprobs, token_ids=tuple(sequences), settings=self._settings)

    def _serve(self, text: str, max_tokens: int, temperature: float) -> dict[str, Any]:
        served = self.serve_request(
            {
                "engine": "",
                "prompt": text,
                "temperature": temperature,
                "num_return_sequences": 1,
                "max_new_tokens": max_tokens,
                "top_p": 1.0,
                "echo_prompt": max_tokens == 0,
                "top_k_per_token": 1,
                "stop_sequences": [],
            }
        )
        return dict(served["completions"][0])


class _ScoringModel(DeclaredModel):
    """Lets options of one token share a pass, as HELM reads no logits after the last token."""

    last_sequence: tuple[int, ...] = ()
    _logits: torch.Tensor | None = None

    def __call__(self, input_ids: torch.Tensor) -> Any:
        sequence = tuple(input_ids[0].tolist())
        if sequence[:-1] != self.last_sequence[:-1]:
            self._logits = self._wrapped(input_ids).logits.float()
        self.last_sequence = sequence
        return SimpleNamespace(logits=self._logits)
