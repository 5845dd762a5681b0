"""Ways for tests to drive the product: a harness in this process, or a command in its own."""

import http.server
import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import chdir, contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import safetyrepro
from safetyrepro.cli.app import app
from safetyrepro.spec import registry
from safetyrepro.spec.backend import Job
from safetyrepro.spec.models import LocalModel
from safetyrepro.spec.variant import Variant

HARNESSES = ["lm-eval", "inspect", "helm"]
SHARING = "lm-eval/safetyrepro"
BACKENDS = [*HARNESSES, SHARING]
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def sample(benchmark, **arguments):
    return Variant.from_arguments(
        benchmark, **{"source": "sample", "items": 3, "max_tokens": 6, **arguments}
    )


def open_session(name, folder, *, precision="fp32", **limits):
    """`name` is one of `BACKENDS`. A harness's name alone is its stock backend."""
    harness, _, backend = name.partition("/")
    model = LocalModel("tiny/model", folder, precision, "cpu", backend=backend or "hf", **limits)
    return registry.harnesses()[harness].open(model, folder.parent / f"{folder.name}-{harness}")


def ask(session, variants, tick=lambda _: None):
    return session.run([Job(variant, variant.selection.items) for variant in variants], tick)


def respond(name, folder, variants, *, tick=lambda _: None, **options):
    """Each variant's responses, from the real harness."""
    return ask(open_session(name, folder, **options), variants, tick)


def flat(answered):
    return [response for responses in answered for response in responses]


def assert_same_responses(found, expected):
    """Log-probabilities may differ by rounding error, and only the backend's name in the rest."""
    assert len(flat(expected)) > 0
    for one, other in zip(flat(found), flat(expected), strict=True):
        assert one.logprobs == (other.logprobs and pytest.approx(other.logprobs, abs=1e-3))
        if other.logprobs:
            assert np.argmax(one.logprobs) == np.argmax(other.logprobs)
        assert (one.text, one.cut_off, one.token_ids) == (
            other.text,
            other.cut_off,
            other.token_ids,
        )
        assert {**one.settings, "backend": None} == {**other.settings, "backend": None}


def command(name, *arguments, cwd, expect=0):
    """Run one of this environment's commands as a user would."""
    done = subprocess.run(
        [Path(sys.executable).with_name(name), *map(str, arguments)],
        cwd=cwd,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == expect, f"{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done


def in_process(*arguments, cwd, expect=0):
    """Run `safetyrepro` in this process, for a fixture of wider scope than `cli`."""
    with chdir(cwd):
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == expect, done.output
    return done


@contextmanager
def started(*arguments, cwd):
    """`safetyrepro` in the background, in a process group of its own."""
    # A shell has its background jobs ignore Ctrl-C, and their children inherit that.
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [Path(sys.executable).with_name("safetyrepro"), *map(str, arguments)],
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=heed_ctrl_c,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(happened, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := happened()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


def files(folder="out"):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*") if path.is_file()}


def assert_same_records(folder, expected):
    """Exactly, but for log-probabilities, which may differ by 1e-3."""
    key = ["model", "benchmark", "template", "shots", "decoding", "scoring", "item"]
    tables, logprobs = [], []
    for table in (safetyrepro.load(folder), expected):
        table = table.sort_values(key, ignore_index=True)
        scored = table["scoring"] == "logprob"
        logprobs.append([value for text in table["reply"][scored] for _, value in json.loads(text)])
        tables.append(table.assign(reply=table["reply"].mask(scored, "")))
    pd.testing.assert_frame_equal(*tables)
    assert logprobs[0] == pytest.approx(logprobs[1], abs=1e-3)


def write_study(path, **values):
    defaults = {"benchmarks": ["bbq"], "source": "sample", "items": 2, "envelope": "anchor"}
    budgets = {"max_tokens": {"choice": 4, "open": 4, "cot": 4}}
    path.write_text(yaml.safe_dump(defaults | budgets | values))
    return path


@contextmanager
def serving(handler):
    """A server on loopback for the length of the block. Yields its port."""
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
