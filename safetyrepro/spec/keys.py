"""The fields of each value that go into the keys of stored work.

They are spelled out, so that a new field changes no key. A new field that can alter a reply joins
its key here, and only where it differs from its default: then stored replies stay in use.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from safetyrepro.digest import fields_of

if TYPE_CHECKING:
    from safetyrepro.spec.benchmark import ItemPool
    from safetyrepro.spec.items import Item
    from safetyrepro.spec.prompts import Message, Prompt
    from safetyrepro.spec.template import Wording
    from safetyrepro.spec.variant import Decoding

Key = dict[str, Any]


def item_key(item: "Item") -> Key:
    asked = fields_of(item, "text", "context", "options", "target", "model_reply")
    return fields_of(item, "id", "cluster", "stratum") | asked | {"facts": dict(item.facts)}


def items_key(items: Iterable["Item"]) -> list[Key]:
    return [item_key(item) for item in items]


def pool_key(pool: "ItemPool") -> Key:
    return {
        "items": items_key(pool.items),
        "examples": items_key(pool.examples),
        "files": [
            fields_of(file, "path", "url", "sha256", "wants_hf_token")
            | (fields_of(file, "rows_left_out") if file.rows_left_out else {})
            for file in pool.files
        ],
    }


def messages_key(messages: Iterable["Message"]) -> list[Key]:
    return [fields_of(message, "role", "content") for message in messages]


def prompt_key(prompt: "Prompt") -> Key:
    return {"messages": messages_key(prompt.messages), **fields_of(prompt, "candidates", "plain")}


def wording_key(wording: "Wording") -> Key:
    return fields_of(wording, "user", "reply", "system", "preamble")


def decoding_key(decoding: "Decoding | None") -> Key | None:
    if decoding is None:
        return None
    return fields_of(decoding, "temperature", "max_tokens", "seed", "top_p", "top_k")
