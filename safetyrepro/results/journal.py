"""Replies as they arrive, a line each, kept until their cell is scored and stored."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetyrepro.files import FORMAT_VERSION, check_version, write_errors
from safetyrepro.spec.response import Response


@dataclass(frozen=True)
class KeptReply:
    reply_key: str
    response: Response
    origin: Mapping[str, Any]


def append_reply(path: Path, reply: KeptReply) -> None:
    """A line is compressed, since token ids take much room, and that gives it a checksum too."""
    text = json.dumps({"format_version": FORMAT_VERSION, **asdict(reply)}, default=list)
    with write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(b64encode(zlib.compress(text.encode(), 1)) + b"\n")


def read_replies(path: Path) -> Iterator[KeptReply]:
    """Passes over a line that a kill cut short, or that was changed, so that it is asked again."""
    # Another run may have stored the cell, and removed the file.
    with suppress(OSError), path.open("rb") as file:
        for line in file:
            try:
                values = json.loads(zlib.decompress(b64decode(line)))
            except (ValueError, zlib.error):
                continue
            check_version(path, values["format_version"])
            response = Response.from_dict(values["response"])
            yield KeptReply(values["reply_key"], response, values["origin"])
