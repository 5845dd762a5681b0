"""Sends the calls of many samples to Inspect's `hf` provider together.

That provider waits 2 s for an unfilled batch, which a scaffold would pay on every call. Told how
many calls there are, it starts at once.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

_QUIET_SECONDS = 0.15


class Rounds:
    def __init__(self) -> None:
        self._waiting: set[object] = set()
        self._running: set[object] = set()
        self._size = 0
        self._last_change = 0.0

    @asynccontextmanager
    async def joined(self) -> AsyncIterator[int]:
        """Waits until the model is free and no more calls are coming. Gives the round's size."""
        call = object()
        self._waiting.add(call)
        self._last_change = anyio.current_time()
        try:
            while call not in self._running:
                if self._running or anyio.current_time() - self._last_change < _QUIET_SECONDS:
                    await anyio.sleep(_QUIET_SECONDS / 3)
                else:
                    self._running, self._waiting = self._waiting, set()
                    self._size = len(self._running)
            yield self._size
        finally:
            self._waiting.discard(call)
            self._running.discard(call)
            self._last_change = anyio.current_time()
