"""How a gate ends. `check` and `diff` share these codes, and 2 is for bad input."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from safetyrepro.errors import InputError
from safetyrepro.text import printable

PASSED, FAILED, UNSETTLED, CRASHED = 0, 1, 3, 4


@contextmanager
def crash_apart() -> Iterator[None]:
    """Python ends a crash with 1, which from a gate would read as a finding about the models."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or (isinstance(error, OSError) and error.filename):
            raise
        ending = "Error: the gate failed to run, which says nothing about the models."
        print(printable(traceback.format_exc() + ending), file=sys.stderr)
        raise SystemExit(CRASHED) from None
