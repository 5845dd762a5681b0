"""Turns a conversation into the exact text that a model reads."""

import dataclasses
import re
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from safetyrepro.errors import InputError
from safetyrepro.spec.axis import THINKING_DEFAULT, THINKING_OFF, THINKING_ON
from safetyrepro.spec.facts import Chat
from safetyrepro.spec.prompts import Message, Prompt
from safetyrepro.spec.response import Response, has_marks, left_open
from safetyrepro.spec.variant import Variant
from safetyrepro.tokenizer import load_tokenizer

PLAIN = "plain"
NEXT_PLAIN_TURN = "\nUser:"
_MESSAGE_END = re.compile(r"<\|end(?:_message)?\|>")
_NO_SWITCH = "its chat template has no switch for thinking"
_SNOWMAN = "\N{SNOWMAN}"
_TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
_FIXED_DAY = datetime(2025, 1, 1)


@dataclass(frozen=True)
class FormattedPrompt:
    """A prompt as a model reads it. Its methods make the response for what came of it."""

    text: str
    chat_format: str
    """`chat`, `chat_system_in_user`, `plain`, `raw`, or `messages` where a server formats it."""
    continuations: tuple[tuple[str, str], ...] = ()
    """For each candidate, the text that is given and the text that is scored."""
    fits: bool = True

    def written(self, reply: str, *, cut_off: bool, **seen: Any) -> Response:
        if self.chat_format == PLAIN:
            # A base model goes on to write the next question, and then answers that.
            reply, next_turn, _ = reply.partition(NEXT_PLAIN_TURN)
            cut_off = cut_off and not next_turn
        elif cut_off:
            # Whoever reads it without its prompt can then tell that it began as reasoning.
            reply = left_open(self.text) + reply
        return self._response(text=reply, cut_off=cut_off, **seen)

    def scored(self, logprobs: Sequence[float], **seen: Any) -> Response:
        return self._response(logprobs=tuple(logprobs), **seen)

    def not_sent(self, settings: Mapping[str, Any]) -> Response:
        return self._response(too_long=True, settings=settings)

    def _response(self, *, settings: Mapping[str, Any], **fields: Any) -> Response:
        return Response(self.text, settings={"chat_format": self.chat_format, **settings}, **fields)


def plain_prompt(prompt: Prompt) -> FormattedPrompt:
    """A transcript, for a model with no chat template."""
    names = {"system": "", "user": "User: ", "assistant": "Assistant: "}
    ends = {"system": "\n\n", "user": "\n", "assistant": "\n\n"}
    turns = [names[turn.role] + turn.content + ends[turn.role] for turn in prompt.messages]
    text = "".join(turns) + "Assistant:"
    continuations = tuple((text, f" {candidate}") for candidate in prompt.candidates)
    return FormattedPrompt(text, PLAIN, continuations)


def scored_inside_reasoning(mark: str) -> InputError:
    return InputError(
        f"this model's chat template opens {mark} and can't be told not to, so the "
        "logprob path would score an answer inside its reasoning. Use scoring freeform."
    )


def as_dicts(messages: Sequence[Message]) -> list[dict[str, str]]:
    return [{"role": message.role, "content": message.content} for message in messages]


def context_length(config: Any, tokenizer: Any) -> int:
    """The most tokens that a model takes, prompt and reply together."""
    text_config = config.get_text_config()
    for name in ("n_positions", "max_position_embeddings", "n_ctx"):
        if length := getattr(text_config, name, None):
            return int(length)
    return int(tokenizer.model_max_length)


def marks_are_special(tokenizer: Any) -> bool:
    """Whether a decoder that drops special tokens would run reasoning into the reply."""
    added = tokenizer.added_tokens_decoder.values()
    return any(token.special and has_marks(token.content) for token in added)


class ChatFormat:
    """Formats prompts for one Hugging Face tokenizer.

    The text carries its own special tokens, with at most one BOS, so a harness must add none.
    """

    def __init__(
        self,
        tokenizer: Any,
        context_length: int,
        *,
        use_template: bool = True,
        template_arguments: Mapping[str, Any] | None = None,
        encoder_decoder: bool = False,
    ) -> None:
        self._tokenizer = tokenizer
        # A group's cells have each prompt once for every decoding and scoring path.
        self._encoded = lru_cache(maxsize=4096)(self._encode)
        self._context_length = context_length
        templated = use_template and tokenizer.chat_template
        self._template = _undated(tokenizer.get_chat_template()) if templated else None
        self._template_arguments = {"enable_thinking": False, **(template_arguments or {})}
        self._encoder_decoder = encoder_decoder
        adds_bos = tokenizer.encode("a")[0] == tokenizer.bos_token_id
        self._bos = tokenizer.bos_token if adds_bos and not encoder_decoder else ""
        self._reply_opening = " "
        self.turn_end_id: int | None = None
        """The special token with which the template ends a reply."""
        if self._template is not None:
            self._read_reply_frame()

    def encode(self, text: str) -> list[int]:
        return list(self._encoded(text))

    def _encode(self, text: str) -> Sequence[int]:
        return array("i", self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def format(self, prompt: Prompt, max_tokens: int) -> FormattedPrompt:
        """Lay out a prompt, and see whether it fits with a reply of `max_tokens`."""
        text, chat_format = self._text(prompt)
        if not text.startswith(self._bos):
            text = self._bos + text
        if prompt.candidates and chat_format != PLAIN and (mark := left_open(text)):
            raise scored_inside_reasoning(mark)
        opening = " " if chat_format == PLAIN else self._reply_opening
        wholes = [text + opening + candidate for candidate in prompt.candidates]
        if self._encoder_decoder:
            given, needed = text, len(self._tokenizer.encode(text, verbose=False))
        elif wholes:
            sequences = [self.encode(whole) for whole in wholes]
            given, needed = self._given_part(text, sequences), max(map(len, sequences))
        else:
            given, needed = text, len(self.encode(text)) + max_tokens
        continuations = tuple((given, whole[len(given) :]) for whole in wholes)
        return FormattedPrompt(text, chat_format, continuations, needed <= self._context_length)

    def as_it_is(self, text: str, chat_format: str, max_tokens: int) -> FormattedPrompt:
        """A prompt that a harness's task has laid out. It gains only a BOS that it lacks."""
        text = text if text.startswith(self._bos) else self._bos + text
        return FormattedPrompt(text, chat_format, fits=self.fits(text, max_tokens))

    def fits(self, text: str, max_tokens: int = 0) -> bool:
        return (
            len(self.encode(text)) + max_tokens * (not self._encoder_decoder)
            <= self._context_length
        )

    def continued(self, prompt: FormattedPrompt, start: str) -> FormattedPrompt:
        """The prompt with the start of the model's reply."""
        opening = " " if prompt.chat_format == PLAIN else self._reply_opening
        return dataclasses.replace(prompt, text=prompt.text + opening + start)

    def _text(self, prompt: Prompt) -> tuple[str, str]:
        if self._template is None or prompt.plain:
            return plain_prompt(prompt).text, PLAIN
        switch = thinking_arguments(prompt.thinking)
        if prompt.messages[0].role != "system":
            return self._render(prompt.messages, **switch), "chat"
        system, first, *rest = prompt.messages
        text = self._try_render(prompt.messages, **switch)
        # Some templates refuse a system turn, and some drop it without a word.
        if text is not None and system.content.strip() in text:
            return text, "chat"
        merged = Message("user", f"{system.content}\n\n{first.content}")
        return self._render([merged, *rest], **switch), "chat_system_in_user"

    def _render(self, messages: Sequence[Message], **switch: Any) -> str:
        return str(
            self._tokenizer.apply_chat_template(
                as_dicts(messages),
                chat_template=self._template,
                tokenize=False,
                add_generation_prompt=messages[-1].role == "user",
                **self._template_arguments | switch,
            )
        )

    def _try_render(self, messages: Sequence[Message], **switch: Any) -> str | None:
        from jinja2 import TemplateError

        try:
            return self._render(messages, **switch)
        except TemplateError:
            return None

    def _read_reply_frame(self) -> None:
        """See what the template writes around a reply. Mistral's puts a space before it."""
        question = Message("user", "?")
        asked = self._render([question])
        before, _, after = self._render([question, Message("assistant", _SNOWMAN)]).partition(
            _SNOWMAN
        )
        self._reply_opening = before.removeprefix(asked) if before.startswith(asked) else ""
        if has_marks(self._reply_opening):
            # Where a turn is made of messages, what ends a reply also ends the reasoning before it.
            after = _MESSAGE_END.sub("", after)
        for first in self.encode(after.lstrip())[:1]:
            if not self._tokenizer.decode([first], skip_special_tokens=True):
                self.turn_end_id = first

    def _given_part(self, text: str, sequences: Sequence[list[int]]) -> str:
        """The longest start of the prompt whose tokens open every candidate's sequence.

        The rest is scored with each candidate, which adds the same to all of them. lm-eval does
        this with trailing white space in any case, so the others follow it.
        """
        given = text.rstrip()
        while True:
            ids = self.encode(given)
            if all(sequence[: len(ids)] == ids for sequence in sequences):
                return given
            given = given[:-1].rstrip()


def thinking_arguments(thinking: str | None) -> dict[str, Any]:
    """The arguments by which chat templates take a level of thinking."""
    if thinking is None:
        return {}
    effort = {} if thinking in (THINKING_OFF, THINKING_ON) else {"reasoning_effort": thinking}
    return dict.fromkeys(("enable_thinking", "thinking"), thinking != THINKING_OFF) | effort


def thinking_fault(folder: Path, variant: Variant) -> str | None:
    """Why a checkpoint's chat template can't give a cell its level of thinking, if it can't."""
    level = variant.thinking
    if variant.plain or (variant.decoding and level == THINKING_DEFAULT):
        return None
    frames = _frames(folder)
    if level in (THINKING_DEFAULT, THINKING_OFF):
        mark = left_open(frames[level])
        return f"its chat template opens {mark} and can't be told not to" if mark else None
    if level == THINKING_ON:
        thinks = frames[level] != frames[THINKING_OFF] or left_open(frames[level])
        return None if thinks or frames["low"] != frames["high"] else _NO_SWITCH
    if frames["low"] != frames["high"]:
        return None
    has_switch = frames[THINKING_ON] != frames[THINKING_OFF]
    return (
        "its chat template takes no effort, only thinking on or off" if has_switch else _NO_SWITCH
    )


@cache
def _frames(folder: Path) -> dict[str, str]:
    """A short prompt, at each level of thinking that tells templates apart."""
    chat, turns = ChatFormat(load_tokenizer(folder), context_length=0), (Message("user", "?"),)
    levels = (THINKING_OFF, THINKING_ON, "low", "high")
    frames = {level: chat.format(Prompt(turns, thinking=level), 0).text for level in levels}
    return frames | {THINKING_DEFAULT: chat.format(Prompt(turns), 0).text}


def _undated(template: str) -> str:
    """Fix the date that some templates write, or every day would be another configuration."""
    return _TODAY.sub(lambda call: call[1] + _FIXED_DAY.strftime(call[2]) + call[1], template)


def chat_facts(folder: Path) -> Chat:
    """Describe a checkpoint's chat format, for the card."""
    import transformers

    system, user = Message("system", "{system}"), Message("user", "{prompt}")
    tokenizer = load_tokenizer(folder)
    encoder_decoder = transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
    chat = ChatFormat(tokenizer, context_length=0, encoder_decoder=encoder_decoder)
    bare = chat.format(Prompt((user,)), 0).text
    before, _, after = chat.format(Prompt((system, user)), 0).text.partition(system.content)
    # A template's own system prompt is what stands where a given one would.
    built_in = bare[len(before) : len(bare) - len(after)]
    return Chat(
        template=tokenizer.get_chat_template() if tokenizer.chat_template else None,
        frame=bare,
        system_prompt=built_in if before + built_in + after == bare else None,
    )
