import sys

import pytest
from tiny_models import build_model


@pytest.fixture(scope="session")
def half_precision_model(tmp_path_factory):
    """Saved in bf16, like most chat models, so that each harness would load it in bf16."""
    import torch

    return build_model(tmp_path_factory.mktemp("models") / "half", dtype=torch.bfloat16)


@pytest.fixture(autouse=True)
def nothing_warned_yet():
    """A warning is given once in a process, and an earlier test may have had it."""
    if adapter := sys.modules.get("harness_adapters.lm_eval.adapter"):
        adapter.warn_once.cache_clear()
