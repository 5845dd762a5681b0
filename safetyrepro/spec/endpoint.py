"""A model behind an OpenAI-compatible server: what it can be asked, and what tells it apart."""

import os
import re
from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import urlsplit

from safetyrepro.digest import digest
from safetyrepro.errors import InputError

SERVER_BACKEND = "server"
REPORTED, REPLIED, BLOCKED = "reported_model", "replied", "blocked"
"""Keys in a reply's settings: the server's name for its model, when, and if its filter acted."""
DECLINED = "declined"
"""A key in a reply's settings: the server itself marked the reply as a refusal."""
LEFT_TO_SERVER = "left_to_server"
"""A key in a reply's settings: those that were not sent, and that a server may have set itself."""
SERVER_SAID = " The server said: "
"""In an error, what follows is the server's own text, which may name hosts and files."""
NO_ADDRESS = "http://your-server.invalid/v1"
"""What a results folder has in place of a URL."""

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class ServedModel:
    """It holds the name of a key's variable, and never the key."""

    id: str
    url: str
    key_env: str | None = None
    label: str | None = None
    """The study's `revision`: the user's word for which weights the server has."""
    concurrency: int = 4
    timeout: float = 120
    retries: int = 6
    filter_message: str | None = None

    backend: ClassVar[str] = SERVER_BACKEND
    precision: ClassVar[None] = None

    def identity(self, name: str) -> str:
        """A restart may change the port, so the study's `name` tells one host's servers apart."""
        parts = urlsplit(self.url)
        host = _LOOPBACK[0] if parts.hostname in _LOOPBACK else parts.hostname
        return f"served-{digest(name, self.id, self.label, host, parts.path)}"

    def key(self) -> str | None:
        if self.key_env is None:
            return None
        if not (key := os.environ.get(self.key_env, "").strip()):
            raise InputError(f"the variable {self.key_env} is not set. Put the server's key in it.")
        # An HTTP library would refuse it too, in a message that quotes it.
        if not re.fullmatch(r"[!-~]+", key):
            raise InputError(
                f"the variable {self.key_env} holds a space or a character that no key has. "
                "Put only the key in it."
            )
        return key


def seed_of_request(seed: int, temperature: float, prompt: object) -> int:
    """Under one seed, every item would get the same random numbers, and so be no draw of its own.

    It has 31 bits, which every server's integers can hold.
    """
    return int(digest(seed, float(temperature), prompt), 16) % 2**31


def checked_url(url: object) -> str:
    """No message quotes it, since it may hold a secret."""
    form = "Give the server's base URL, such as http://127.0.0.1:8080/v1."
    try:
        parts = urlsplit(url.strip() if isinstance(url, str) else "")
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        whole = False
    if not whole or re.search(r"[^!-~]", str(url).strip()):
        raise InputError(f"this is no http or https address. {form}")
    if "@" in str(url) or parts.query or parts.fragment or looks_like_key(parts.path):
        raise InputError(
            "it has a login, a key or a query, and none may be stored. Remove it, put the key in "
            "an environment variable, and name that with key_env."
        )
    return parts.geturl().rstrip("/").removesuffix("/chat/completions")


def looks_like_key(text: str) -> bool:
    from safetyrepro.redaction import without_keys

    return without_keys(text) != text
