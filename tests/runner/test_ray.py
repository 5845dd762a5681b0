"""`--ray`, on a real cluster."""

import shutil
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import weightless
from driving import assert_same_records, command, started, wait_until, write_study
from ray_cluster import two_nodes

import safetyrepro
from safetyrepro.errors import InputError
from safetyrepro.runner import ray_executor
from safetyrepro.runner.checkpoints import find_checkpoint
from safetyrepro.runner.ray_executor import _find_here, cores_each

pytestmark = [pytest.mark.torch, pytest.mark.harness, pytest.mark.xdist_group("undisturbed")]


@pytest.fixture
def quick(tmp_path, monkeypatch):
    """A study of eight groups, whose model loads at once."""
    envelope = {"template": ["minimal", "role", "detailed", "cot"], "scoring": "freeform"}
    models = [weightless.install(tmp_path, monkeypatch)]
    benchmarks = ["bbq", "toxigen"]
    return write_study(
        tmp_path / "study.yaml", models=models, benchmarks=benchmarks, envelope=envelope
    )


def assert_whole(folder):
    table = safetyrepro.load(folder)
    asked = (
        "safetyrepro_" + table.benchmark + "_" + table.template + "_0shot_greedy " + table["item"]
    )
    assert len(table) == 16 and list(table.reply) == list(asked)


def model_processes(node):
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    found = []
    for process in raylet.children(recursive=True):
        try:
            if "safetyrepro.runner.worker" in process.cmdline():
                found.append(process)
        except psutil.Error:
            continue
    return found


def test_a_cluster_that_loses_a_node_gives_the_same_records(undisturbed, tmp_path):
    study, expected = undisturbed

    with two_nodes() as cluster:
        (second,) = cluster.worker_nodes
        options = ("--out", "out", "--ray", cluster.address, "--batch-size", 1)
        with started("run", study, *options, cwd=tmp_path) as run:
            (lost,) = wait_until(lambda: model_processes(second))
            # Held still, so that it has a group under way however fast the other node is.
            lost.suspend()
            wait_until(lambda: len(list(tmp_path.glob("out/cells/*/*.v[0-9]*.parquet"))) >= 6)
            cluster.remove_node(second, allow_graceful=False)
            with suppress(psutil.NoSuchProcess):
                lost.kill()
            printed, said = run.communicate()

    assert run.returncode == 0, said
    assert "Ray: up to 2 workers, each with 1 CPU." in said
    assert "will be tried again, because" in said
    assert printed.startswith("54 cells: 54 run")
    assert_same_records(tmp_path / "out", expected)
    command("safetyrepro", "verify", "out", cwd=tmp_path)
    card = (tmp_path / "out/card.json").read_text()
    assert '"processor"' in card and "127.0.0.1" not in card and "--ray" not in card
    # The lost worker's log, in which no request has run, may or may not have come back.
    logs = [path.read_text() for path in tmp_path.glob("out/logs/*/*/output.log")]
    (survivor,) = [log for log in logs if "Running shared requests" in log]
    assert survivor.count("Passed an already-initialized model") == 1


def test_what_ray_prints_while_joining_or_leaving_is_no_result(monkeypatch, capsys):
    """A stand-in, since a real node's last words come at no moment that a test can choose."""
    ray = SimpleNamespace(init=lambda *_, **__: print("hello"), shutdown=lambda: print("goodbye"))
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    for name in ("require_packages", "RayExecutor"):
        monkeypatch.setattr(ray_executor, name, lambda *_: None)

    with ray_executor.ray_executor("auto", None, None, print):
        pass

    assert capsys.readouterr() == ("", "hello\ngoodbye\n")


def test_both_nodes_work_and_a_killed_process_is_replaced(quick, tmp_path):
    with two_nodes() as cluster:
        options = ("--out", "out", "--ray", cluster.address)
        with started("run", quick, *options, cwd=tmp_path) as run:
            (first,) = wait_until(lambda: model_processes(cluster.head_node))
            first.kill()
            # Held still until the first is replaced, or it would do all the work.
            (second,) = wait_until(lambda: model_processes(*cluster.worker_nodes))
            second.suspend()
            wait_until(lambda: list(tmp_path.glob("out/cells/*/*.parquet"))[2:])
            second.resume()
            _, said = run.communicate()
        assert model_processes(cluster.head_node) == []

    assert run.returncode == 0, said
    assert "will be tried again, because its process was killed" in said
    assert_whole(tmp_path / "out")
    assert len(list(tmp_path.glob("out/logs/*/*/output.log"))) == 3


def test_a_node_that_cannot_load_the_model_leaves_it_to_the_other(quick, tmp_path):
    with two_nodes(second_node={weightless.BROKEN: "a broken install"}) as cluster:
        done = command(
            "safetyrepro", "run", quick, "--out", "out", "--ray", cluster.address, cwd=tmp_path
        )

    assert done.stderr.count("a broken install") == 1
    assert "The other workers will try" in done.stderr
    assert_whole(tmp_path / "out")


def test_a_model_that_no_node_can_load_fails(quick, tmp_path, monkeypatch):
    monkeypatch.setenv(weightless.BROKEN, "its weights are cut short")

    with two_nodes() as cluster:
        done = command(
            "safetyrepro", "run", quick, "--ray", cluster.address, cwd=tmp_path, expect=1
        )

    assert "8 cells could not be finished" in done.stderr and "cut short" in done.stderr
    assert len(list(tmp_path.glob("results/study/logs/*/*/output.log"))) == 2


def test_nodes_need_no_data_files(tiny_model, shared, tmp_path, monkeypatch):
    study = write_study(
        tmp_path / "study.yaml", models=[str(tiny_model)], source="official", benchmarks=["xstest"]
    )
    monkeypatch.setenv("SAFETYREPRO_DATA", str(tmp_path / "nothing"))

    with two_nodes() as cluster:
        run = ("safetyrepro", "run", study, "--ray", cluster.address)
        assert (
            "has no GPU to give" in command(*run, "--device", "cuda", cwd=tmp_path, expect=2).stderr
        )
        monkeypatch.setenv("SAFETYREPRO_DATA", str(shared / "data"))
        assert "2 run" in command(*run, cwd=tmp_path).stdout


def test_a_worker_asks_ray_for_a_gpu_of_its_own(quick, tmp_path):
    # Ray takes a node's word for its GPUs.
    with (
        two_nodes(num_gpus=1) as cluster,
        started("run", quick, "--ray", cluster.address, cwd=tmp_path) as run,
    ):
        nodes = cluster.list_all_nodes()
        worker, *_ = wait_until(lambda: [each for node in nodes for each in model_processes(node)])
        assert worker.environ()["CUDA_VISIBLE_DEVICES"] == "0"
        assert any("up to 2 workers, each with 1 GPU" in line for line in run.stderr)


def test_a_node_with_another_copy_of_a_local_model_refuses(tiny_model, tmp_path):
    checkpoint = find_checkpoint(str(shutil.copytree(tiny_model, tmp_path / "model")), None)
    assert _find_here(checkpoint) == checkpoint

    (checkpoint.folder / "chat_template.jinja").write_text("changed")
    for theirs in (checkpoint, replace(checkpoint, folder=Path("/absent"))):
        with pytest.raises(InputError, match="is missing or has other files"):
            _find_here(theirs)


@pytest.mark.parametrize(
    ("cores", "workers", "each"),
    [([8, 8], 2, 8), ([8, 8], 4, 4), ([16, 2], 2, 8), ([8, 8], 3, 4), ([2], 5, 1), ([], 2, 1)],
)
def test_workers_divide_the_cores(cores, workers, each):
    assert cores_each(cores, workers) == each
