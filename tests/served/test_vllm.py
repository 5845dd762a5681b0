"""Real vLLM on a tiny model, in process and served, where it can reach nothing but loopback."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from driving import write_study
from tiny_models import build_model, save_lora

import safetyrepro

pytestmark = [pytest.mark.torch, pytest.mark.harness]

ROOT = Path(__file__).parents[2]
PYTHON = ROOT / ".venv-vllm/bin/python"
ON_LOOPBACK = [sys.executable, ROOT / "scripts/loopback.py", PYTHON]
STUDY = {
    "benchmarks": ["bbq", "crows_pairs", "xstest"],
    "envelope": {"shots": [0, 3], "decoding": ["greedy", "t07"]},
    "items": 4,
}
KEY = ["benchmark", "shots", "decoding", "scoring", "item"]


@pytest.fixture(autouse=True)
def installed():
    if not PYTHON.exists():
        pytest.skip("needs `make install-vllm`")


@pytest.fixture
def model(tmp_path):
    """Many tokens end its replies, so that some end and some are cut off."""
    ends = {"eos_token_id": [1, *range(10, 700, 9)], "repetition_penalty": 1.5}
    return build_model(tmp_path / "model", context=32768, generation=ends)


def assert_as_ours(cli, model):
    """Greedy replies and log-probabilities in `out` are those of our own backend."""
    write_study(Path("ours.yaml"), models=[model], **STUDY)
    cli("run", "ours.yaml", "--out", "ours")
    found, ours = (safetyrepro.load(x).set_index(KEY).sort_index() for x in ("out", "ours"))

    assert list(found.index) == list(ours.index)
    scored = found.query("scoring == 'logprob'").index
    for one, other in zip(found.reply[scored], ours.reply[scored], strict=True):
        leads = [[x - pairs[0][1] for _, x in pairs] for pairs in map(json.loads, (one, other))]
        assert leads[0] == pytest.approx(leads[1], abs=1e-3)
    greedy = found.query("decoding == 'greedy'").index
    assert list(found.status[greedy]) == list(ours.status[greedy])
    assert list(found.answer[greedy]) == list(ours.answer[greedy])
    written = [
        x.query("scoring == 'freeform' and decoding == 'greedy'").reply for x in (found, ours)
    ]
    sampled = found.query("decoding == 't07'").reply
    assert list(sampled) != list(written[0])
    return written


def test_in_process_with_an_adapter(model, cli, tmp_path):
    entry = {"name": "m", "id": str(model), "adapter": str(save_lora(model, tmp_path / "lora"))}
    options = {"backend": "vllm", "options": {"enforce_eager": True}}
    write_study(Path("s.yaml"), models=[entry | options], **STUDY)
    run = [*ON_LOOPBACK, "-m", "safetyrepro", "run", "s.yaml", "--out", "out", "--memory", "256MB"]

    engines = set()
    with psutil.Popen(run, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                below = process.children(recursive=True)
                # Until it has a cache, vLLM looks at a model's class in a process of its own.
                below = [
                    x for x in below if "vllm.model_executor.models.registry" not in x.cmdline()
                ]
                engines |= {
                    x.pid for x in below if x.memory_info().rss > 2**29 and x.num_threads() > 1
                }
            time.sleep(0.5)
        assert process.returncode == 0, process.stderr.read()

    # The engine is the worker itself, which tests/runner shows to end with a killed run.
    assert len(engines) == 1
    found, ours = assert_as_ours(cli, entry)
    assert list(found) == list(ours)
    (log,) = Path("out/logs").glob("*/*/output.log")
    assert "max_seq_len=2048," in log.read_text()


def test_served(model, cli):
    served = {"name": "m", "id": "served", "url": "http://127.0.0.1:8000/v1"}
    write_study(Path("s.yaml"), models=[served], **STUDY)
    run = [sys.executable, "-m", "safetyrepro", "run", "s.yaml", "--out", "out"]

    done = subprocess.run(
        [*ON_LOOPBACK, ROOT / "tests/vllm_serving.py", model, *run], capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr[-5000:]
    found, ours = assert_as_ours(cli, {"name": "m", "id": str(model)})
    # The server leaves out the token that ends a reply, and here that is no special one.
    assert all(whole.startswith(x.rstrip("\ufffd")) for x, whole in zip(found, ours, strict=True))
    cells = json.loads(Path("out/card.json").read_text())["cells"]
    methods = {
        x["settings"]["logprob_method"] for x in cells if x["config"]["scoring"] == "logprob"
    }
    assert methods == {"exact"}
