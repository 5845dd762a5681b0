import shutil
from pathlib import Path

import pytest
from driving import command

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
