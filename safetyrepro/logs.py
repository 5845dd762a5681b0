"""Keeps a library's log lines from burying our one message about the same fault."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def silenced(logger: logging.Logger) -> Iterator[None]:
    # A level, unlike `disabled`, also holds for the logger's children.
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
