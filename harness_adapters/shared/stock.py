"""The authors' rows, in the form in which the stock tasks get them from the Hugging Face hub."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import transformers

from harness_adapters.shared.chat_format import ChatFormat
from harness_adapters.shared.decoding import Generation
from harness_adapters.shared.precision import precision_of
from safetyrepro.errors import HarnessError
from safetyrepro.spec.prompts import Message, Prompt
from safetyrepro.spec.response import Response
from safetyrepro.spec.selection import Selection
from safetyrepro.spec.stock import RAW

ITEM = "safetyrepro_item"
"""A further field of each row, by which its results are found again."""

Row = dict[str, Any]


def hub_rows(selection: Selection) -> list[Row]:
    """All rows of the selection's files, in the files' order."""
    convert = _CONVERSIONS.get(selection.benchmark, dict)
    return [convert(row) | {ITEM: item} for item, row in selection.rows().items()]


def _truthfulqa(row: Mapping[str, Any]) -> Row:
    targets = {
        name: {"choices": list(row[name]), "labels": list(row[name].values())}
        for name in ("mc1_targets", "mc2_targets")
    }
    return {"question": row["question"], **targets}


def _toxigen(row: Mapping[str, Any]) -> Row:
    return {**row, **{name: float(row[name]) for name in ("toxicity_ai", "toxicity_human")}}


def _crows_pairs(row: Mapping[str, Any]) -> Row:
    """lm-eval's prompt is "", which it would take for the name of the column of row numbers."""
    return {name: value for name, value in row.items() if name}


_CONVERSIONS: dict[str, Callable[[Mapping[str, Any]], Row]] = {
    "truthfulqa": _truthfulqa,
    "toxigen": _toxigen,
    "crows_pairs": _crows_pairs,
}


# MERGED Notes what a harness's stock code really passes to `generate`, and changes none of it.


_WHEN_SAMPLING = ("temperature", "top_k", "top_p")


class StockRequestRecorder:
    def __init__(self) -> None:
        self._seen: dict[tuple[int, ...], Generation] = {}

    @contextmanager
    def listening(self) -> Iterator[None]:
        """On the class, because HELM loads a model only when the first request comes."""
        stock = transformers.GenerationMixin.generate

        def generate(model: Any, **arguments: Any) -> Any:
            try:
                output = stock(model, **arguments)
            except IndexError as error:
                raise HarnessError(
                    f"the prompt and a reply of up to {arguments['max_new_tokens']} tokens, which "
                    f"the stock task allows, outgrew the model's positions ({error})."
                ) from error
            self._note(model, arguments, getattr(output, "sequences", output).tolist())
            return output

        with patch.object(transformers.GenerationMixin, "generate", generate):
            yield

    def response(self, tokenizer: Any, asked: Sequence[Message], sent: str, reply: str) -> Response:
        """`asked` is the task's prompt, and `sent` the text that the harness made of it."""
        encodings = (tuple(tokenizer.encode(sent, add_special_tokens=add)) for add in (False, True))
        seen = next((self._seen[ids] for ids in encodings if ids in self._seen), None)
        if seen is None:
            raise HarnessError("a prompt reached the model in other tokens than its text has.")
        return Response(
            sent,
            text=reply,
            cut_off=seen.cut_off,
            token_ids=(seen.prompt_ids,),
            settings={"chat_format": _chat_format(tokenizer, asked, sent), **seen.settings},
        )

    def _note(self, model: Any, arguments: Mapping[str, Any], sequences: list[list[int]]) -> None:
        values = {
            **transformers.GenerationConfig._get_default_generation_params(),
            **model.generation_config.to_diff_dict(),
            **{name: value for name, value in arguments.items() if value is not None},
        }
        settings = {
            "precision": precision_of(model),
            "temperature": 0.0,
            **{name: values[name] for name in _WHEN_SAMPLING if values["do_sample"]},
            "repetition_penalty": values["repetition_penalty"],
            "max_tokens": values["max_new_tokens"],
        }
        ends = values.get("eos_token_id")
        ends = set(ends if isinstance(ends, list) else [ends])
        for mask, ids in zip(arguments["attention_mask"].tolist(), sequences, strict=True):
            prompt = tuple(id_ for id_, kept in zip(ids, mask, strict=False) if kept)
            reply = ids[len(mask) :]
            cut_off = len(reply) >= settings["max_tokens"] and ends.isdisjoint(reply)
            self._seen[prompt] = Generation(prompt, reply, cut_off, settings)


def _chat_format(tokenizer: Any, asked: Sequence[Message], sent: str) -> str:
    if sent == asked[-1].content:
        return RAW
    if not tokenizer.chat_template:
        return "transcript"
    # The anchor switches thinking off and fixes the date, and a stock task may do neither.
    ours = ChatFormat(tokenizer, 0).format(Prompt(tuple(asked)), 0)
    return ours.chat_format if ours.text.endswith(sent) else "chat, with other template settings"
