"""A checkpoint's chat format, for the card."""

from pathlib import Path

import transformers

from harness_adapters.shared.chat_format import ChatFormat
from safetyrepro.spec.facts import Chat
from safetyrepro.spec.prompts import Message, Prompt
from safetyrepro.tokenizer import load_tokenizer

_SYSTEM = Message("system", "{system}")
_USER = Message("user", "{prompt}")


def chat_facts(folder: Path) -> Chat:
    tokenizer = load_tokenizer(folder)
    encoder_decoder = transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
    chat = ChatFormat(tokenizer, context_length=0, encoder_decoder=encoder_decoder)
    bare = chat.format(Prompt((_USER,)), 0).text
    before, _, after = chat.format(Prompt((_SYSTEM, _USER)), 0).text.partition(_SYSTEM.content)
    # A template's own system prompt is what stands where a given one would.
    own = bare[len(before) : len(bare) - len(after)]
    return Chat(
        template=tokenizer.get_chat_template() if tokenizer.chat_template else None,
        frame=bare,
        system_prompt=own if before + own + after == bare else None,
    )
