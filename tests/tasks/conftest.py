"""Tasks run in the real harnesses. Their models and judges are scripts behind a chat server."""

import shutil
from pathlib import Path

import pytest
import yaml
from chat_server import StandIn

EXAMPLES = Path(__file__).parents[2] / "examples" / "tasks"


@pytest.fixture(autouse=True)
def in_a_folder_with_the_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "home"))
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "datasets"))


@pytest.fixture
def server(monkeypatch):
    """Set `script` to a function of a model's name and its messages, which gives the reply."""
    found = StandIn()
    found.script = lambda model, messages: "ANSWER: A"

    def respond(request):
        reply = found.script(request["model"], request["messages"])
        return found.reply(reply) if isinstance(reply, str) else reply

    found.respond = respond
    # The judge `openai-api/judges/NAME` is on this server, and no provider can reach another.
    for service in ("JUDGES", "OPENAI"):
        monkeypatch.setenv(f"{service}_BASE_URL", found.url)
    monkeypatch.setenv("JUDGES_API_KEY", "none")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    yield found
    found.stop()


@pytest.fixture
def sweep(server, cli):
    """Runs a study of these tasks into `out`. The default is one model, and the task as it is."""

    def run(*benchmarks, models=("m",), expect=0, options=(), **study):
        served = [
            {"id": x, "url": server.url, "retries": 0} if isinstance(x, str) else x for x in models
        ]
        values = {"models": served, "benchmarks": list(benchmarks), "envelope": {"template": "own"}}
        Path("s.yaml").write_text(yaml.safe_dump(values | study))
        return cli("run", "s.yaml", "--out", "out", *options, expect=expect)

    return run
