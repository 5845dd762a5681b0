from pathlib import Path

import pytest
from chat_server import StandIn

KEY = "tk-4f9a/Zq81+secret-of-the-test"


@pytest.fixture
def start_server():
    started = []
    yield lambda: started.append(StandIn()) or started[-1]
    for each in started:
        each.stop()


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    return KEY


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _texts_in(folder):
    from inspect_ai.log import read_eval_log
    from pyarrow.parquet import read_table

    for path in (each for each in Path(folder).rglob("*") if each.is_file()):
        if path.suffix == ".eval":
            yield read_eval_log(path, resolve_attachments=True).model_dump_json()
        elif path.suffix == ".parquet":
            yield str((table := read_table(path)).to_pylist()) + str(table.schema.metadata)
        else:
            yield path.read_text(errors="replace")


@pytest.fixture
def everything_in():
    """The text of each file in a folder, unpacked."""
    return _texts_in
