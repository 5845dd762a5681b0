import hashlib
import json
import subprocess
import sys
import zipfile

import pytest
from driving import in_process, write_study
from jsonschema import Draft7Validator
from scripted import checkpoint, scripting

EEE_RELEASE = "every-eval-ever==0.3.0"
EEE_SHA256 = "564b8bc624c1f822f749a769dc69dc058a736e83d920cbeb147c3a30d3152317"


@pytest.fixture
def cli(cli, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return cli


@pytest.fixture
def analysis(cli):
    return lambda *given: json.loads(cli("analyze", *given, "--json", "--resamples", 200).out)


@pytest.fixture
def records_file(tmp_path):
    """JSON Lines can hold any value, a lone surrogate included."""

    def write(rows):
        path = tmp_path / "records.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write


@pytest.fixture(scope="session")
def small_sweep(tmp_path_factory):
    """One model's folder looks like a hub's id, and the other's is a whole path."""
    home = tmp_path_factory.mktemp("exported")
    checkpoint(home / "models" / "one", seed=0)
    two = checkpoint(home / "two", seed=1)
    write_study(
        home / "study.yaml",
        models=[{"name": "=one", "id": "models/one"}, {"name": "007", "id": str(two)}],
        benchmarks=["bbq", "crows_pairs"],
        envelope={"template": ["minimal", "role"], "shots": [0], "decoding": ["greedy", "t07"]},
    )
    with scripting(home):
        in_process("run", "study.yaml", "--out", "out", cwd=home)
    return home / "out"


@pytest.fixture(scope="session")
def eee_schemas(tmp_path_factory):
    """The project's own, for aggregates and for instances. Its package needs Python 3.12."""
    folder = tmp_path_factory.mktemp("eee")
    flags = ["--quiet", "--no-deps", "--python-version", "3.12", "--only-binary", ":all:"]
    pip = [sys.executable, "-m", "pip", "download", *flags, "--dest", folder, EEE_RELEASE]
    subprocess.run(pip, check=True)
    (wheel,) = folder.glob("*.whl")
    assert hashlib.sha256(wheel.read_bytes()).hexdigest() == EEE_SHA256
    with zipfile.ZipFile(wheel) as archive:
        return [
            Draft7Validator(json.loads(archive.read(f"every_eval_ever/schemas/{name}.schema.json")))
            for name in ("eval", "instance_level_eval")
        ]
