"""Results go to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Mapping

from rich.console import Console

from safetyrepro.text import printable


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def notify(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def print_json(values: Mapping[str, object]) -> None:
    print(json.dumps(values, indent=2, allow_nan=False))
