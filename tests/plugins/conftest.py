import shutil
import sys
import tomllib
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

import pytest
from driving import command

from safetyrepro.spec import registry

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "plugin"


@pytest.fixture(scope="session")
def built_plugin(tmp_path_factory):
    """The example, built into a wheel and installed by pip outside this environment."""
    home = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(EXAMPLE, home / "source")
    command(
        *("python", "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation"),
        *("--target", home / "site", source),
        cwd=home,
    )
    return home / "site"


@pytest.fixture
def plugin(built_plugin, tmp_path, monkeypatch):
    """A copy that commands find, and that a test may spoil."""
    site = shutil.copytree(built_plugin, tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(site))
    return site / "safetyrepro_phishing"


@pytest.fixture
def flattery(monkeypatch):
    """The module of examples/judged, loaded anew as a plugin of this process."""
    home = EXAMPLE.with_name("judged")
    declared = tomllib.loads((home / "pyproject.toml").read_text())["project"]["entry-points"]
    ((name, module),) = declared["safetyrepro"].items()
    entry = EntryPoint(name, module, "safetyrepro")
    monkeypatch.syspath_prepend(home)
    monkeypatch.setattr(registry, "entry_points", lambda group: [*entry_points(group=group), entry])
    for function in ("_plugin_manager", "_provided"):
        monkeypatch.setattr(registry, function, cache(getattr(registry, function).__wrapped__))
    yield entry.load()
    del sys.modules[module]
