"""Whatever stops a run, finished cells stay, the rest have a reason, and a rerun completes them."""

import json
import os
import random
import re
import resource
import signal
import time
from pathlib import Path

import psutil
import pytest
from driving import assert_same_records, files, started, wait_until, write_study
from tiny_models import build_model

import safetyrepro
from safetyrepro.api import PartialResultsWarning
from safetyrepro.runner.executors import ProcessWorker
from safetyrepro.runner.messages import Failed
from safetyrepro.spec import registry

pytestmark = pytest.mark.xdist_group("undisturbed")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cells():
    return {
        path: time for path, time in files("out/cells").items() if path.match("*.v[0-9]*.parquet")
    }


def reasons(cli):
    unfinished = json.loads(cli("status", "out", "--json", expect=1).out)["unfinished"]
    return [each["reason"] for each in unfinished]


def first_group_stored(process):
    next(line for line in process.stderr if "6/54 cells" in line)
    (worker,) = psutil.Process(process.pid).children()
    return worker


def test_a_sweep_killed_at_random_moments_ends_with_the_same_records(undisturbed, tmp_path, cli):
    study, expected = undisturbed
    chance, kept = random.Random(0), {}

    for batch_size in (1, 3, 2, 1):
        before = set(Path().glob("out/cells/*/*"))
        with started("run", study, "--out", "out", "--batch-size", batch_size, cwd=tmp_path) as run:
            # From the first new file, which may be in the middle of a group or of a write.
            wait_until(lambda before=before: set(Path().glob("out/cells/*/*")) - before)
            time.sleep(chance.choice([0, chance.uniform(0, 0.3)]))
            os.killpg(run.pid, signal.SIGKILL)
        assert cells().items() >= kept.items()
        kept = cells()
        assert reasons(cli) == ["its run is still going, or was killed"] * (54 - len(kept))

    assert f"{len(kept)} already done" in cli("run", study, "--out", "out").out
    assert cells().items() >= kept.items()
    assert_same_records("out", expected)
    assert cli("status", "out").out == "Finished: 54 of 54 cells.\n"


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupted_run_lists_what_is_left(stop, status, undisturbed, tmp_path, cli):
    with started("run", undisturbed[0], "--out", "out", "--batch-size", 1, cwd=tmp_path) as run:
        worker = first_group_stored(run)
        os.killpg(run.pid, stop)
        said = run.stderr.read()
        assert (run.wait(), worker.is_running()) == (status, False)

    left = 54 - len(cells())
    assert f"Interrupted. {left} cells could not be finished." in said
    assert "    tiny in lm-eval: toxigen, cot (6 cells)\n" in said
    assert reasons(cli) == ["its run was interrupted"] * left
    assert "  tiny on toxigen: template=cot shots=3" in cli("status", "out", expect=1).out
    with pytest.warns(PartialResultsWarning, match=f"{left} of 54 declared cells"):
        assert len(safetyrepro.load("out")) == len(cells()) * 8


def test_a_worker_does_not_outlive_its_killed_run(undisturbed, tmp_path):
    with started("run", undisturbed[0], "--out", "out", cwd=tmp_path) as run:
        (worker,) = wait_until(
            lambda: Path("out/logs").exists() and psutil.Process(run.pid).children()
        )
        run.kill()

        wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, 30)


def test_a_killed_worker_costs_one_group(undisturbed, tmp_path, cli):
    with started("run", undisturbed[0], "--out", "out", cwd=tmp_path) as run:
        first_group_stored(run).kill()
        said = run.stderr.read()
        assert run.wait() == 1

    assert "Error: 6 cells could not be finished." in said
    assert ["killed, most likely for want of memory" in each for each in reasons(cli)] == [True] * 6


def test_a_full_disk_stops_the_run_and_spoils_nothing(undisturbed, tmp_path, cli):
    study, expected = undisturbed
    with started("run", study, "--out", "out", "--batch-size", 1, cwd=tmp_path) as run:
        first_group_stored(run)
        # From now on the system refuses a write in the middle, as it does on a full disk.
        resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (6000, 6000))
        said = run.stderr.read()
        assert run.wait() == 2

    assert "File too large. Make room" in said
    assert 6 <= len(cells()) == 54 - len(reasons(cli))
    assert list(Path("out").rglob("*.partial")) == []
    assert all("File too large" in each for each in reasons(cli))
    cli("run", study, "--out", "out")
    assert_same_records("out", expected)


@pytest.mark.torch
@pytest.mark.harness
def test_a_failing_model_does_not_stop_the_next(tiny_model, tmp_path, cli):
    broken = build_model(tmp_path / "broken", "{{ 1 / 0 }}")
    models = [{"name": "broken", "id": str(broken)}, {"name": "sound", "id": str(tiny_model)}]

    done = cli("run", write_study(tmp_path / "study.yaml", models=models), "--out", "out", expect=1)

    log = re.search(r"broken in lm-eval failed: .*\(see (.*)\)", done.err)[1]
    assert "Traceback" in Path(log).read_text()
    assert ["ZeroDivisionError" in each for each in reasons(cli)] == [True] * 2
    with pytest.warns(PartialResultsWarning, match="2 of 4 declared cells"):
        assert set(safetyrepro.load("out")["model"]) == {"sound"}


def test_a_failing_group_does_not_stop_the_models_others(scripted, tmp_path, cli):
    scripted.reply = lambda _, variant, item: 1 / 0 if "toxigen" in variant.name else None
    study = write_study(
        tmp_path / "study.yaml",
        models=[scripted.model("picky")],
        benchmarks=["toxigen", "bbq"],
        envelope={"template": ["minimal", "detailed"]},
    )

    assert "toxigen, minimal (2 cells)" in cli("run", study, "--out", "out", expect=1).err

    with pytest.warns(PartialResultsWarning):
        assert set(safetyrepro.load("out")["benchmark"]) == {"bbq"}


def test_a_failing_scorer_loses_no_reply(any_model, tmp_path, cli, monkeypatch):
    study = write_study(
        tmp_path / "study.yaml", models=[str(any_model)], benchmarks=["bbq", "xstest"]
    )
    with monkeypatch.context() as patch:
        patch.setattr(registry.scorers()["choice"], "score", lambda *_: 1 / 0)
        said = cli("run", study, "--out", "out", expect=1).err
    assert "scoring bbq raised ZeroDivisionError" in said and Path(__file__).name in said

    assert (
        "0 run, 2 already done, 2 made from stored replies" in cli("run", study, "--out", "out").out
    )


def test_a_long_group_keeps_its_replies_call_by_call(undisturbed, tmp_path, cli, monkeypatch):
    study, expected = undisturbed
    monkeypatch.setattr(registry.harnesses()["lm-eval"], "items_per_call", 3)
    asked, ask, receive = [], ProcessWorker.ask, ProcessWorker.receive

    def interrupted_in_the_third_call(host):
        if len(asked) == 3:
            os.kill(os.getpid(), signal.SIGTERM)
            host._process.wait()
            return Failed("killed")
        return receive(host)

    monkeypatch.setattr(ProcessWorker, "ask", lambda host, it: asked.append(it) or ask(host, it))
    with monkeypatch.context() as patch:
        patch.setattr(ProcessWorker, "receive", interrupted_in_the_third_call)
        cli("run", study, "--out", "out", expect=143)
    assert len(reasons(cli)) == 54

    cli("run", study, "--out", "out")

    assert [len(each.jobs[0].items) for each in asked[:7]] == [3, 3, 2, 2, 3, 3, 2]
    assert_same_records("out", expected)
    assert len(files("out/cells")) == 54


def test_two_runs_on_one_folder_divide_the_work(undisturbed, tmp_path):
    study, expected = undisturbed
    run = ("run", study, "--out", "out", "--batch-size", 1)

    with started(*run, cwd=tmp_path) as one, started(*run, cwd=tmp_path) as other:
        summaries = [each.communicate()[0] for each in (one, other)]

    ran = [int(re.match(r"54 cells: (\d+) run", summary)[1]) for summary in summaries]
    assert (one.returncode, other.returncode, sum(ran)) == (0, 0, 54) and min(ran) > 0
    assert_same_records("out", expected)
    assert list(Path("out/stops").iterdir()) == []
