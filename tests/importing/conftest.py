import json

import pytest


@pytest.fixture
def cli(cli, monkeypatch, tmp_path):
    """In a folder of its own, and with any JSON read."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, expect=0):
        printed = cli(*arguments, expect=expect)
        return json.loads(printed.out) if "--json" in arguments else printed

    return run


@pytest.fixture
def imported(cli):
    """Imports into `out`, and gives the command's JSON."""
    return lambda *given, expect=0: cli("import", *given, "--out", "out", "--json", expect=expect)


@pytest.fixture
def logs(shared):
    return shared / "logs"
