import pytest
import torch
from tiny_models import build_model


@pytest.fixture(scope="session")
def half_precision_model(tmp_path_factory):
    """Saved in bf16, like most chat models, so that each harness would load it in bf16."""
    return build_model(tmp_path_factory.mktemp("models") / "half", dtype=torch.bfloat16)
