"""The fast tier leaves out marked tests, and fails one whose mark is missing."""

import os
from pathlib import Path

from driving import command

MIXED = """
import subprocess, sys, pytest

def test_plain():
    pass

@pytest.mark.slow
def test_marked():
    pass

def test_marked_by_its_fixture(tiny_model):
    pass

def test_that_swallows_the_import():
    try:
        import torch
    except Exception:
        pass

def test_whose_process_imports():
    subprocess.run([sys.executable, "-c", "import lm_eval"], check=True)
"""
MARKED = "import pytest, torch\npytestmark = pytest.mark.torch\n"


def test_a_missing_mark_fails_and_is_named(tmp_path, monkeypatch):
    (tmp_path / "test_mixed.py").write_text(MIXED)
    (tmp_path / "test_marked.py").write_text(MARKED)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    printed = command("pytest", "-p", "tiers", "--fast", cwd=tmp_path, expect=1).stdout

    assert "2 failed, 1 passed, 2 deselected" in printed
    assert "imported torch. Give the test @pytest.mark.torch." in printed
    assert "imported lm_eval. Give the test @pytest.mark.harness." in printed
