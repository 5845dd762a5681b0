import json
import sys

import pytest

from safetyrepro.cli.app import main


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command in this process, in a folder of its own."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, expect=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["safetyrepro", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        printed = capsys.readouterr()
        assert exit_.value.code == expect, printed.err
        return json.loads(printed.out) if "--json" in arguments else printed

    return run


@pytest.fixture
def imported(cli):
    """Imports into `out`, and gives the command's JSON."""
    return lambda *given, expect=0: cli("import", *given, "--out", "out", "--json", expect=expect)


@pytest.fixture
def logs(shared):
    return shared / "logs"
