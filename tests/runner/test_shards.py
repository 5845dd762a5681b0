"""`--shard I/N`."""

import shutil

import pytest
from driving import assert_same_records, started, write_study

from safetyrepro.runner.cells import Shard, groups_of
from safetyrepro.runner.messages import job_work
from safetyrepro.runner.plan import make_plan
from safetyrepro.spec.backend import Runtime
from safetyrepro.tables.study_file import load_study

pytestmark = pytest.mark.xdist_group("undisturbed")


def test_three_shards_merge_by_sharing_or_copying_a_folder(undisturbed, tmp_path, cli):
    study, expected = undisturbed

    with (
        started("run", study, "--out", "shared", "--shard", "1/3", cwd=tmp_path) as first,
        started("run", study, "--out", "shared", "--shard", "3/3", cwd=tmp_path) as third,
    ):
        assert first.communicate()[0].startswith("Shard 1/3, 18 cells: 18 run")
        assert third.communicate()[0].startswith("Shard 3/3, 18 cells: 18 run")
    assert "18 cells: no run has started it" in cli("status", tmp_path / "shared", expect=1).out
    cli("run", study, "--out", tmp_path / "apart", "--shard", "2/3")
    shutil.copytree(tmp_path / "apart", tmp_path / "shared", dirs_exist_ok=True)

    assert_same_records(tmp_path / "shared", expected)
    assert "54 cells held to the card" in cli("verify", tmp_path / "shared").out
    assert "0 run, 54 already done" in cli("run", study, "--out", tmp_path / "shared").out


@pytest.mark.parametrize("count", [1, 2, 3, 7, 20, 50])
def test_shards_take_whole_groups_once_each_and_evenly(count, any_model, tmp_path):
    benchmarks = ["truthfulqa", "bbq", "toxigen", "crows_pairs", "xstest"]
    study = write_study(
        tmp_path / "study.yaml",
        models=[str(any_model)],
        benchmarks=benchmarks,
        envelope="full",
        max_tokens={},
    )
    groups = groups_of(make_plan(load_study(str(study)), ["lm-eval"], Runtime("cpu"), print).cells)
    work = {group: sum(job_work(cell.job({})) for cell in group.cells) for group in groups}

    shares = [Shard(number, count).share_of(groups) for number in range(1, count + 1)]

    assert len(groups) == 20
    assert sorted(groups.index(group) for share in shares for group in share) == list(range(20))
    loads = [sum(map(work.get, share)) for share in shares]
    assert max(loads) <= max(1.2 * sum(loads) / count, *work.values())


def test_a_shard_with_nothing_to_do_succeeds(any_model, tmp_path, cli):
    study = write_study(tmp_path / "study.yaml", models=[str(any_model)])

    assert "0 cells" in cli("run", study, "--out", tmp_path / "out", "--shard", "2/2").out
