"""A study on `transformers serve`, which is stopped midway."""

import json
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests
from driving import HARNESSES, REAL_MODEL, started, wait_until, write_study

import safetyrepro
from safetyrepro.runner.checkpoints import download, find_checkpoint

pytestmark = [pytest.mark.torch, pytest.mark.harness]

ITEMS = 6


@contextmanager
def serving(folder, log):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    place = ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    serve = [Path(sys.executable).with_name("transformers"), "serve", folder, *place]
    with log.open("w") as out, subprocess.Popen(serve, stdout=out, stderr=out) as process:
        try:
            wait_until(lambda: "Uvicorn running" in log.read_text() or process.poll(), 300)
            assert process.poll() is None, log.read_text()
            url = f"http://127.0.0.1:{port}/v1"
            model = {"name": "smol", "id": folder, "url": url, "concurrency": 1, "retries": 1}
            envelope = {"scoring": "freeform"}
            write_study(Path("s.yaml"), models=[model], items=ITEMS, envelope=envelope)
            yield process, url
        finally:
            process.kill()


def replies_in(log):
    return len(re.findall(r'POST /v1/chat/completions HTTP/1.1" 200', log.read_text()))


def test_a_study_resumes_after_its_server_was_stopped(cli, tmp_path, monkeypatch):
    download(checkpoint := find_checkpoint(REAL_MODEL, None))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    folder, log, run = str(checkpoint.folder), tmp_path / "log", ("run", "s.yaml", "--out", "out")
    with serving(folder, log) as (server, _), started(*run, cwd=tmp_path) as sweep:
        wait_until(lambda: replies_in(log) >= 2 or sweep.poll())
        server.kill()
        assert "refused or dropped" in sweep.communicate()[1] and sweep.returncode == 1
    (unfinished,) = json.loads(cli("status", "out", "--json", expect=1).out)["unfinished"]
    assert 0 < len(unfinished["errors"]) < ITEMS

    with serving(folder, log) as (_, url):
        for harness in HARNESSES:
            cli(*run, "--harness", harness)
        assert replies_in(log) == len(unfinished["errors"]) + 2 * ITEMS
        table = safetyrepro.load("out")
        used = sum(prompt_tokens(url, folder, each) for each in table.prompt_text.unique())

    assert len(table) == 3 * ITEMS and table.reply.str.strip().all()
    assert (table.groupby("item").reply.nunique() == 1).all()
    estimate = re.search(r"^smol +\d+ +(\d+)", cli("run", "s.yaml", "--dry-run").out, re.M)
    assert int(estimate[1]) == pytest.approx(used, rel=0.2)


def prompt_tokens(url, model, prompt):
    request = {"model": model, "messages": json.loads(prompt), "max_tokens": 1}
    answer = requests.post(f"{url}/chat/completions", json=request, timeout=120)
    return answer.json()["usage"]["prompt_tokens"]
