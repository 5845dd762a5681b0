from pathlib import Path

import pytest
from driving import write_study


@pytest.fixture
def run(cli, scripted, tmp_path, monkeypatch):
    """Runs a study of a suite on the model `good`, which is right, and `bad`, which is wrong."""
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"question {n}?,left,right,A\n" for n in range(12))
    Path("suite.csv").write_text(f"question,A,B,answer\n{rows}")

    def run(*flags, out="out", templates=("minimal", "role"), items=6, stop_at=None):
        def reply(model, variant, item):
            if (model, variant.configuration.template) == stop_at:
                raise KeyboardInterrupt
            return int(model == "bad")

        scripted.reply = reply
        study = write_study(
            Path("study.yaml"),
            models=[scripted.model("good"), scripted.model("bad")],
            benchmarks=[{"file": "suite.csv", "form": "choice"}],
            items=items,
            envelope={"template": list(templates), "scoring": ["freeform"]},
        )
        return cli("run", study, "--out", out, *flags, expect=130 if stop_at else 0)

    return run
