"""Ways for tests to drive the product: a harness in this process, or a command in its own."""

import http.server
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import yaml

from safetyrepro import registry
from safetyrepro.harness import Job, LocalModel
from safetyrepro.variant import Variant

HARNESSES = ["lm-eval", "inspect", "helm"]
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def sample(benchmark, **arguments):
    return Variant.from_arguments(
        benchmark, **{"source": "sample", "items": 3, "max_tokens": 6, **arguments}
    )


def respond(harness, folder, variants, *, precision="fp32", batch_size=8, tick=lambda _: None):
    """Each variant's responses, from the real harness."""
    model = LocalModel("tiny/model", folder, precision, "cpu", batch_size)
    session = registry.harnesses()[harness].open(model, folder.parent / f"{folder.name}-{harness}")
    return session.run([Job(variant, variant.selection.items) for variant in variants], tick)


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
