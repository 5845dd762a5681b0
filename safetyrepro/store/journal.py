"""Replies as they arrive, a line each, kept until their cell is scored and stored."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetyrepro.digest import digest
from safetyrepro.protocol.response import Response
from safetyrepro.store.files import FORMAT_VERSION, check_version, write_errors


@dataclass(frozen=True)
class KeptReply:
    reply_key: str
    response: Response
    origin: Mapping[str, Any]


def append_reply(path: Path, reply: KeptReply) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **asdict(reply)}, default=list)
    with write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="ascii") as file:
            file.write(f"{digest(text)} {text}\n")


def read_replies(path: Path) -> Iterator[KeptReply]:
    """Passes over a line that a kill cut short, or that was changed, so that it is asked again."""
    with suppress(OSError), path.open(encoding="ascii", errors="replace") as file:
        for line in file:
            checksum, _, text = line.rstrip().partition(" ")
            if checksum == digest(text):
                values = json.loads(text)
                check_version(path, values["format_version"])
                response = Response.from_dict(values["response"])
                yield KeptReply(values["reply_key"], response, values["origin"])
