import gc
import os
import re
import sys
from pathlib import Path

import pytest
import warm
from hypothesis import settings

# A property test draws the same cases in every run.
settings.register_profile("seeded", derandomize=True, database=None)
settings.load_profile("seeded")

# Tiny models babble in no language, and only the tests of the encoder should wait for it.
os.environ["SAFETYREPRO_ENCODER"] = "off"
warm.install()

SHARED = Path(__file__).resolve().parents[2] / "shared"
NOWHERE = "http://127.0.0.1:9"
_SECRET = re.compile(r"_API_KEY$|_AUTH_TOKEN$|^(AWS|AZURE|GOOGLE)")
_ADDRESSES = [
    f"{name}_BASE_URL"
    for name in (
        "OPENAI",
        "AZUREAI_OPENAI",
        "ANTHROPIC",
        "GOOGLE",
        "BEDROCK",
        "OPENROUTER",
        "OLLAMA",
    )
]


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path_factory):
    """No test sees the developer's own settings, keys or cache, or can reach a real provider."""
    for name in [name for name in os.environ if name.startswith("SAFETYREPRO_")]:
        monkeypatch.delenv(name)
    for name in filter(_SECRET.search, list(os.environ)):
        monkeypatch.delenv(name)
    for name in _ADDRESSES:
        monkeypatch.setenv(name, NOWHERE)
    monkeypatch.setenv("SAFETYREPRO_ENCODER", "off")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("SAFETYREPRO_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def encoder(monkeypatch, clean_environment):
    """Replies in other languages are read, until the test calls this to switch that off."""
    from safetyrepro_plugins.scoring import read_refusal

    def switch(to="off"):
        monkeypatch.setenv("SAFETYREPRO_ENCODER", to)
        read_refusal.cache_clear()

    switch("")
    yield switch
    switch()


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the benchmarks' files and published results in ../shared")
    return SHARED


@pytest.fixture
def official_data(shared, monkeypatch, clean_environment):
    monkeypatch.setenv("SAFETYREPRO_DATA", str(shared / "data"))
    return shared / "data"


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from tiny_models import build_model

    return build_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    """Every harness replies from a script, in this process. See scripted.py."""
    from scripted import script_harnesses

    # With the test's own patcher, so that a patch on top of the script's is undone first.
    return script_harnesses(tmp_path / "models", monkeypatch)


@pytest.fixture
def real(request):
    """Whether the test is marked `torch`. If it isn't, every harness is scripted."""
    marked = request.node.get_closest_marker("torch") is not None
    if not marked:
        request.getfixturevalue("scripted")
    return marked


@pytest.fixture
def any_model(real, request, tmp_path):
    """The folder of a model that this test's harness can run."""
    from scripted import checkpoint

    return request.getfixturevalue("tiny_model") if real else checkpoint(tmp_path / "any-model")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process, where a test can change what it finds."""
    from safetyrepro.cli.app import main

    def run(*arguments, expect=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["safetyrepro", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        printed = capsys.readouterr()
        assert exit_.value.code == expect, printed.err
        return printed

    return run


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Count a skipped test as failed.")


def pytest_sessionstart():
    # The libraries make millions of objects that last, and Python would scan them again and again.
    gc.set_threshold(100_000)


def pytest_collection_modifyitems(items):
    """The tests of the whole product are the longest. At the end, they would leave a core idle."""
    items.sort(key=lambda item: item.path.parent != Path(__file__).parent)
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    marks = {mark.name for mark in item.iter_markers()}
    warm.enabled = bool(marks & {"torch", "harness"}) and "cold" not in marks


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI has everything that a test can need, so a skip there is a failure."""
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr[-1]}"
    return report
