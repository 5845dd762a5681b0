"""The process that runs one model in one harness. It stores nothing.

It reads pickled orders from standard input, and writes pickled events to standard output. What the
harness prints goes to standard error, which the parent keeps as a log.
"""

import atexit
import gc
import logging
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import IO, Any

from safetyrepro.errors import InputError
from safetyrepro.logs import NOTICES
from safetyrepro.runner.checkpoints import refuse_missing_weights
from safetyrepro.runner.messages import (
    Answered,
    Ask,
    Event,
    Failed,
    Kept,
    Load,
    Loaded,
    Notice,
    Replied,
    Worked,
    prompts_digest,
    request_work,
)
from safetyrepro.runner.models import find_harness, origin_here
from safetyrepro.runner.stock_tasks import StockOrder, run_stock_task
from safetyrepro.runner.tasks import TaskOrder, read_task
from safetyrepro.runner.thinking import ThinkingSession
from safetyrepro.spec.response import Response

SendEvent = Callable[[Event], None]


def serve(load: Load, asks: Iterator[Ask], report: SendEvent) -> None:
    """Load a model through its backend, and answer each order."""
    model = load.model
    if model.backend.remote:  # No cycle can hold a tensor, so garbage may wait.
        gc.set_threshold(1_000_000)
    harness = find_harness(model.harness)
    session = model.backend.open(model.resolved, harness, load.logs)
    cannot_run = partial(model.backend.cannot_run, model.resolved, harness)
    thinking = ThinkingSession(session, cannot_run, remote=model.backend.remote)
    origin = origin_here(harness, model.resolved)
    same_code = harness.version == model.adapter_version and model.backend_fingerprint == tuple(
        model.backend.fingerprint(model.resolved)
    )

    def keep(job: int, item: str, response: Response) -> None:
        report(Replied(job, item, response, origin))

    report(Loaded())
    for ask in asks:
        if not same_code or prompts_digest(ask.jobs) != ask.prompts:
            raise InputError(
                "the worker has other templates or adapters than this command. Install the same "
                "SafetyRepro and plugins on every machine."
            )
        jobs = [replace(job, keep=partial(keep, number)) for number, job in enumerate(ask.jobs)]
        responses = thinking.run(jobs, lambda budget: report(Worked(request_work(budget))))
        report(Answered(responses, origin, getattr(session, "halt", None)))


class _Forward(logging.Handler):
    def __init__(self, report: SendEvent) -> None:
        super().__init__()
        self._report = report

    def emit(self, record: logging.LogRecord) -> None:
        self._report(Notice(record.getMessage()))


def _listen(channel: IO[bytes], orders: SimpleQueue[Any], kept: threading.Semaphore) -> None:
    """Pass on the orders. If the channel ends, the parent is dead, and nobody takes the results."""
    try:
        while True:
            if isinstance(order := pickle.load(channel), Kept):
                kept.release()
                continue
            orders.put(order)
            if order is None:
                return
    except EOFError:
        os._exit(1)
    except Exception:
        traceback.print_exc()
        os._exit(1)


def _take_over(stream: IO[Any], stand_in: int, mode: str) -> IO[bytes]:
    """A private copy of a standard stream, so that no library's prompt or print can disturb it."""
    channel = os.fdopen(os.dup(stream.fileno()), mode)
    os.dup2(stand_in, stream.fileno())
    return channel


def main() -> None:
    # A harness makes many objects that last, and at Python's default it would scan them often,
    # and again as it ends.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Ctrl-C reaches the whole process group. The parent decides what follows.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    incoming = _take_over(sys.stdin, os.open(os.devnull, os.O_RDONLY), "rb")
    outgoing, lock = _take_over(sys.stdout, sys.stderr.fileno(), "wb"), threading.Lock()
    orders: SimpleQueue[Any] = SimpleQueue()
    kept = threading.Semaphore(0)
    threading.Thread(target=_listen, args=(incoming, orders, kept), daemon=True).start()

    def report(event: object) -> None:
        with lock:
            outgoing.write(pickle.dumps(event))
            outgoing.flush()
            # A server's replies cost money, so the next is asked for only once this one is on disk.
            if isinstance(event, Replied) and first.model.backend.remote:
                kept.acquire()

    try:
        first = orders.get()
        NOTICES.addHandler(_Forward(report))
        if isinstance(first, TaskOrder):
            return report(read_task(first))
        if isinstance(first, StockOrder) or first.model.checkpoint:
            refuse_missing_weights()
        if isinstance(first, StockOrder):
            run_stock_task(first, report)
        else:
            serve(first, iter(orders.get, None), report)
    except Exception as error:
        with suppress(OSError):  # The log may be on a full disk.
            traceback.print_exc()
        bad_input = isinstance(error, InputError)
        message = str(error) if bad_input else f"{type(error).__name__}: {str(error).strip()}"
        report(Failed(message.partition("\n")[0], bad_input))


if __name__ == "__main__":
    main()
