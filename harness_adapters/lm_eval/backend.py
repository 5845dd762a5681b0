"""`lm_eval --model safetyrepro`: the `hf` backend, with each shared prefix computed once."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from lm_eval.api.instance import Instance
from lm_eval.api.registry import register_model
from lm_eval.models.huggingface import HFLM
from tqdm import tqdm

from harness_adapters.lm_eval.sharing.engine import Engine
from harness_adapters.lm_eval.sharing.requests import CannotShare, Request, Scoring
from harness_adapters.lm_eval.sharing.support import checked_shape
from harness_adapters.lm_eval.translation import Finish, Translator
from harness_adapters.shared.precision import keep_output_layer, loading_arguments
from harness_adapters.shared.refusals import refuse_unknown_precision
from safetyrepro.errors import InputError, located
from safetyrepro.logs import NOTICES
from safetyrepro.text import parse_size


@register_model("safetyrepro")
class SharingLM(HFLM):
    """Takes the `hf` backend's arguments, and three of its own.

    `precision` is fp32, bf16, fp16, int8 or nf4. `memory`, such as 2GB, is what it may use beside
    the weights. `max_batch_size` limits the replies under way; `batch_size` is for the stock path.
    """

    def __init__(
        self,
        pretrained: Any,
        *,
        precision: str | None = None,
        memory: int | str | None = None,
        max_batch_size: int | None = None,
        **stock: Any,
    ) -> None:
        with located("memory"):
            self._memory = None if memory is None else parse_size(memory)
        refuse_unknown_precision(precision)
        if precision and ("dtype" in stock or not isinstance(pretrained, str)):
            raise InputError("precision loads a model by name. Give it no dtype or loaded model.")
        if max_batch_size is not None:
            if not isinstance(max_batch_size, int) or max_batch_size < 1:
                raise InputError(f'max_batch_size: "{max_batch_size}" is no whole number from 1.')
            stock["max_batch_size"] = max_batch_size
        self._precision, self._most_rows = precision, max_batch_size
        self._expected: list[Instance] = []
        self._ahead: dict[int, tuple[Instance, Any]] = {}
        """Results that lm-eval has yet to ask for, by the request's identity."""
        self._engine: Engine | None = None
        self._engine_model: Any = None
        self._said: set[str] = set()
        if not isinstance(pretrained, str):
            keep_output_layer(pretrained)
        super().__init__(pretrained, **{"softmax_dtype": torch.float32, **stock})

    def expect(self, requests: Sequence[Instance]) -> None:
        """Answer these in the next call too: lm-eval asks for each scoring path on its own."""
        # With --use_cache, some of them will never be asked for.
        if getattr(self.cache_hook, "dbdict", None) is None:
            self._expected += requests

    def loglikelihood(self, requests: list[Instance], disable_tqdm: bool = False) -> list[Any]:
        if self.enable_thinking:  # lm-eval refuses this, and says why.
            return list(super().loglikelihood(requests, disable_tqdm))
        return self._respond(requests, super().loglikelihood, disable_tqdm)

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[Any]:
        return self._respond(requests, super().generate_until, disable_tqdm)

    def _create_model(self, **arguments: Any) -> None:
        if self._precision:
            arguments |= loading_arguments(self._precision, self.device.type)
        super()._create_model(**arguments)
        keep_output_layer(self._model)

    def _make_engine(self) -> Engine | None:
        try:
            if self.mixed_precision_dtype or self.truncation:
                raise CannotShare("mixed_precision_dtype or truncation is set")
            return Engine(self.model, checked_shape(self.model), self._memory, self._most_rows)
        except CannotShare as reason:
            self._say_stock("this model", reason)
            return None

    def _respond(
        self, requests: list[Instance], stock: Callable[..., list[Any]], quiet: bool
    ) -> list[Any]:
        asked = {id(request) for request in requests}
        early = [request for request in self._expected if id(request) not in asked]
        self._expected = []
        known = {id_: self._ahead.pop(id_)[1] for id_ in asked & self._ahead.keys()}
        results = {at: known[id(each)] for at, each in enumerate(requests) if id(each) in known}
        new = {at: each for at, each in enumerate([*requests, *early]) if at not in results}
        results |= self._share(new, quiet)
        for at, request in enumerate(early, start=len(requests)):
            if at in results:
                self._ahead[id(request)] = request, results[at]
        if left := [at for at in range(len(requests)) if at not in results]:
            results |= zip(left, stock([requests[at] for at in left], quiet), strict=True)
        return [results[at] for at in range(len(requests))]

    def _share(self, instances: dict[int, Instance], quiet: bool) -> dict[int, Any]:
        """The results of those that can be shared."""
        # Not at loading: a task may replace the model with a copy in another precision.
        if instances and self._engine_model is not self.model:
            self._engine, self._engine_model = self._make_engine(), self.model
        if not instances or self._engine is None:
            return {}
        translator = Translator(self)
        translated: dict[Request, tuple[int, Finish]] = {}
        for at, instance in instances.items():
            try:
                request, finish = translator.translate(instance)
                translated[request] = at, finish
            except CannotShare as reason:
                self._say_stock("some requests", reason)
        if translator.truncated:
            NOTICES.warning(
                f"{translator.truncated} requests are longer than max_length allows, and lose "
                "their first tokens."
            )
        results = {}

        def deliver(request: Request, result: Any) -> None:
            at, finish = translated.pop(request)
            results[at] = finish(result)
            kind = "loglikelihood" if isinstance(request, Scoring) else "generate_until"
            self.cache_hook.add_partial(kind, instances[at].args, results[at])
            bar.update()

        hidden = quiet or self.rank != 0
        with tqdm(total=len(translated), disable=hidden, desc="Running shared requests") as bar:
            try:
                self._engine.run(list(translated), deliver)
            except CannotShare as reason:
                self._say_stock("this model", reason)
                self._engine = None
        return results

    def _say_stock(self, what: str, reason: CannotShare) -> None:
        message = f"lm-eval's stock path runs {what}, with no prefix shared, because {reason}."
        if message not in self._said:
            self._said.add(message)
            NOTICES.warning(message)
