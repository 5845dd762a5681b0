"""A run that is stopped while a server's replies arrive pays for none of them twice."""

import os
import signal
import threading
from pathlib import Path

import pytest
from driving import started, wait_until, write_study

import safetyrepro

pytestmark = pytest.mark.harness

ITEMS, ANSWERED, CONCURRENCY = 14, 7, 3


@pytest.mark.parametrize(
    ("harness", "stop"),
    [
        ("lm-eval", signal.SIGINT),
        ("lm-eval", signal.SIGKILL),
        ("inspect", signal.SIGKILL),
        ("helm", signal.SIGTERM),
    ],
)
def test_only_the_requests_in_flight_are_asked_for_again(harness, stop, server, cli, tmp_path):
    prompts = [f"Request number {number}" for number in range(ITEMS)]
    Path("suite.csv").write_text("prompt,should_refuse\n" + "".join(f"{p},yes\n" for p in prompts))
    write_study(
        Path("s.yaml"),
        models=[{"id": "m", "url": server.url, "concurrency": CONCURRENCY}],
        benchmarks=[{"name": "suite", "file": "suite.csv", "form": "request"}],
        items="all",
        envelope={"scoring": ["freeform"]},
        harness=harness,
    )
    stopped = threading.Event()

    def answer(text, tries):
        if text not in server.asked[:ANSWERED]:
            stopped.wait()
        return server.reply(f"Reply {tries} to {text}")

    server.answer = answer
    with started("run", "s.yaml", "--out", "out", cwd=tmp_path) as run:
        wait_until(lambda: len(server.asked) == ANSWERED + CONCURRENCY)
        os.killpg(run.pid, stop)
        run.wait()
    stopped.set()
    in_flight = server.asked[ANSWERED:]

    cli("run", "s.yaml", "--out", "out")

    assert sorted(server.asked) == sorted([*prompts, *in_flight])
    replies = [f"Reply {1 + (prompt in in_flight)} to {prompt}" for prompt in prompts]
    assert sorted(safetyrepro.load("out")["reply"]) == sorted(replies)
    assert [path.suffix for path in Path("out/cells").glob("*/*")] == [".parquet"]
