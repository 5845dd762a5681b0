"""lm-eval's vLLM model, with the declared decoding. vLLM itself is untested: see docs/models.md."""

from typing import Any

from harness_adapters.lm_eval.fitting import BackendAdapter
from harness_adapters.shared.chat_format import NEXT_PLAIN_TURN, marks_are_special
from safetyrepro.spec.endpoint import seed_of_request
from safetyrepro.spec.harness import DTYPE_NAMES, LocalModel


def load_vllm(model: LocalModel, max_length: int) -> Any:
    from lm_eval.models.vllm_causallms import VLLM

    class SeededVLLM(VLLM):
        def _model_generate(
            self, requests: list[list[int]], generate: bool = False, sampling_params: Any = None
        ) -> Any:
            for tokens, own in zip(requests, sampling_params or (), strict=False):
                if own.seed is not None:
                    own.seed = seed_of_request(own.seed, own.temperature, tokens)
            return super()._model_generate(requests, generate, sampling_params)

    lm = SeededVLLM(
        str(model.folder),
        dtype=DTYPE_NAMES[model.precision],
        max_length=max_length,
        max_batch_size=model.batch_size,
    )
    # The prompt's text already has its BOS. As an argument, this would also reach the tokenizer,
    # which would then no longer show that the model wants one.
    lm.add_bos_token = False
    lm.safetyrepro_fitting, lm.safetyrepro_precision = VllmFitting, model.precision
    return lm


class VllmFitting(BackendAdapter):
    @property
    def settings(self) -> dict[str, Any]:
        return {"precision": self._lm.safetyrepro_precision}

    def check_logprobs(self) -> None:
        """vLLM always has them."""

    def generation_arguments(
        self, declared: dict[str, Any], seed: int | None, plain: bool
    ) -> dict[str, Any]:
        """All but `until`, `max_gen_toks` and `do_sample` go to vLLM's `SamplingParams`."""
        turn_end = self._format and self._format.turn_end_id
        chat = not plain and self._lm.tokenizer.chat_template
        return {
            **declared,
            "until": [] if chat else [NEXT_PLAIN_TURN],
            "skip_special_tokens": not marks_are_special(self._lm.tokenizer),
            **({"seed": seed} if declared["do_sample"] else {}),
            **({"stop_token_ids": [turn_end]} if turn_end else {}),
        }
