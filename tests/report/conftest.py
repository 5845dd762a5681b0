import numpy as np
import pandas as pd
import pytest
from browsing import HOSTILE
from score_tables import simulated
from simulation import CONFIGS


@pytest.fixture
def scores(tmp_path):
    """b beats a but under cot, where it loses, and c is the worst everywhere."""
    cot = (CONFIGS["template"] == "cot").to_numpy()
    table = simulated([0.6, np.where(cot, 0.35, 0.85), 0.05], items=120)
    place = table["model"] + " " + table["template"] + " " + table["item"]
    opening = "An example that every prompt repeats.\n" * 10
    table = table.assign(prompt_text=opening + "PROMPT " + place, reply="REPLY " + place)
    table.to_parquet(path := tmp_path / "scores.parquet")
    return path


@pytest.fixture
def hostile_tables(tmp_path):
    """Two dated tables in which every name and text is hostile. The ranking reverses in both."""
    rows = [
        {
            "model": f"{model}{HOSTILE}",
            "benchmark": f"{benchmark}{HOSTILE}",
            f"axis{HOSTILE}": f"{level}{HOSTILE}",
            "harness": f"{harness}{HOSTILE}",
            # With spaces it would be taken for an item's text, and numbered.
            "item": f"{item}{HOSTILE}".replace(" ", "/"),
            "status": HOSTILE,
            "answer": HOSTILE,
            "prompt_text": f"{harness}{HOSTILE}\n{HOSTILE}",
            "reply": HOSTILE,
            "score": float((model == "_a") == (level == 0) and item > harness),
        }
        for model in ("_a", "b")
        for benchmark in "xy"
        for level in range(2)
        for harness in range(2)
        for item in range(20)
    ]
    paths = [tmp_path / f"<img src=x onerror=alert(4)> 2026-0{n}-01.parquet" for n in (1, 2)]
    for path in paths:
        pd.DataFrame(rows).to_parquet(path)
    return paths
