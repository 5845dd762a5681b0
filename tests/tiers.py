"""The fast tier: the tests that need no torch, harness, browser or install, and aren't slow.

With `--fast`, marked tests are left out, and importing what a mark stands for fails, in pytest's
process and in any that it starts.
"""

import os
import re
import tempfile
from pathlib import Path

import pytest

PACKAGES = {
    "torch": ["torch", "transformers"],
    "harness": ["lm_eval", "inspect_ai", "inspect_evals", "helm", "ray"],
    "browser": ["playwright"],
    "install": ["pip", "venv"],
    "slow": [],
}
"""Each mark, and the packages that only a test with a mark may import."""
FIXTURES = {
    "tiny_model": ["torch"],
    "built_plugin": ["install"],
    "eee_schemas": ["install"],
    "first_comparison": ["torch", "harness"],
    "undisturbed": ["torch", "harness"],
}
"""The marks that a test gets by using a fixture."""

_MARKED_MODULE = re.compile(
    rf"^pytestmark = (\[[^]]*)?pytest\.mark\.({'|'.join(PACKAGES)})\b", re.M
)


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="Run only the unmarked tests.")


def pytest_configure(config):
    if not config.getoption("--fast"):
        return
    folder = tempfile.TemporaryDirectory(prefix="fast-tier-")
    for mark, names in PACKAGES.items():
        for name in names:
            # pytest's failure is no Exception, so no handler in the product can swallow it.
            message = f"The fast tier imported {name}. Give the test @pytest.mark.{mark}."
            Path(folder.name, f"{name}.py").write_text(f"import pytest\npytest.fail({message!r})\n")
    patch = pytest.MonkeyPatch()
    patch.syspath_prepend(folder.name)
    patch.setenv("PYTHONPATH", folder.name, prepend=os.pathsep)
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(patch.undo)


def pytest_ignore_collect(collection_path, config):
    """A module that is marked as a whole is not even imported, so it may import anything."""
    if config.getoption("--fast") and collection_path.match("test_*.py"):
        return bool(_MARKED_MODULE.search(collection_path.read_text("utf-8"))) or None
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        for name in item.fixturenames:
            for mark in FIXTURES.get(name, ()):
                item.add_marker(mark)
    if config.getoption("--fast"):
        slow = {item for item in items if any(map(item.get_closest_marker, PACKAGES))}
        config.hook.pytest_deselected(items=list(slow))
        items[:] = [item for item in items if item not in slow]
