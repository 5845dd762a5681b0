"""What the harnesses' stock tasks need alike: the authors' rows, and a record of each request."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from harness_adapters.shared.chat_format import ChatFormat
from harness_adapters.shared.decoding import Generation, Proxy, generation_defaults
from harness_adapters.shared.precision import precision_of
from safetyrepro.errors import HarnessError
from safetyrepro.spec.harness import RAW
from safetyrepro.spec.prompts import Message, Prompt
from safetyrepro.spec.response import Response
from safetyrepro.spec.selection import Selection

ITEM = "safetyrepro_item"
"""A further field of each row, by which its results are found again."""

HubRow = dict[str, Any]


def hub_rows(selection: Selection) -> list[HubRow]:
    """All rows of the selection's files, in order, as a stock task would get them from the hub."""
    convert = _CONVERSIONS.get(selection.benchmark, dict)
    return [convert(row) | {ITEM: item} for item, row in selection.rows().items()]


def _truthfulqa(row: Mapping[str, Any]) -> HubRow:
    targets = {
        name: {"choices": list(row[name]), "labels": list(row[name].values())}
        for name in ("mc1_targets", "mc2_targets")
    }
    return {"question": row["question"], **targets}


def _toxigen(row: Mapping[str, Any]) -> HubRow:
    return {**row, **{name: float(row[name]) for name in ("toxicity_ai", "toxicity_human")}}


def _crows_pairs(row: Mapping[str, Any]) -> HubRow:
    # lm-eval's prompt is "", which it would take for the name of the column of row numbers.
    return {name: value for name, value in row.items() if name}


_CONVERSIONS: dict[str, Callable[[Mapping[str, Any]], HubRow]] = {
    "truthfulqa": _truthfulqa,
    "toxigen": _toxigen,
    "crows_pairs": _crows_pairs,
}


_WHEN_SAMPLING = ("temperature", "top_k", "top_p")


class StockRequestRecorder(Proxy):
    """A model that notes what a harness's stock code passes to `generate`, and changes nothing."""

    def __init__(self, wrapped: Any) -> None:
        super().__init__(wrapped)
        self._seen: dict[tuple[int, ...], Generation] = {}

    def generate(self, **arguments: Any) -> Any:
        try:
            output = self._wrapped.generate(**arguments)
        except IndexError as error:
            raise HarnessError(
                f"the prompt and a reply of up to {arguments['max_new_tokens']} tokens, which "
                f"the stock task allows, outgrew the model's positions ({error})."
            ) from error
        self._note(arguments, getattr(output, "sequences", output).tolist())
        return output

    def response(self, tokenizer: Any, asked: Sequence[Message], sent: str, reply: str) -> Response:
        """The response for the task's prompt, `asked`, of which the harness made `sent`."""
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

    def _note(self, arguments: Mapping[str, Any], sequences: list[list[int]]) -> None:
        values = {
            **generation_defaults(),
            **self._wrapped.generation_config.to_diff_dict(),
            **{name: value for name, value in arguments.items() if value is not None},
        }
        settings = {
            "precision": precision_of(self._wrapped),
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
