"""Which log lines reach the user."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

NOTICES = logging.getLogger("safetyrepro.notices")
"""The logger whose lines `safetyrepro run` shows. All else goes to the run's log file."""


@contextmanager
def silenced(logger: logging.Logger) -> Iterator[None]:
    """Keeps a library's lines from burying our one message about the same fault."""
    # A level, unlike `disabled`, also holds for the logger's children.
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
