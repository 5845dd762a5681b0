"""A stranger's plugin gets what the built-ins get."""

import pytest
from driving import command

PLUGIN = """
from safetyrepro.interfaces.benchmark import Benchmark, ItemPool
from safetyrepro.hookspecs import hookimpl
from safetyrepro.interfaces.items import Item
from safetyrepro.interfaces.template import Template, Wording

ITEMS = [Item(f"sum-{n}", f"sum-{n}", "all", f"{n} + 0?", (str(n), "99"), 0) for n in range(9)]

@hookimpl
def safetyrepro_benchmarks():
    pool = ItemPool(tuple(ITEMS[5:]), tuple(ITEMS[:5]))
    return [Benchmark("NAME", "Adds nothing.", "choice", lambda options: pool)]

@hookimpl
def safetyrepro_templates():
    return [Template("terse", 1, {"choice": Wording("{text} {options}")})]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def with_benchmark(name):
        (tmp_path / "stranger.py").write_text(PLUGIN.replace("NAME", name))
        metadata = tmp_path / "stranger-1.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text("Name: stranger\nVersion: 1\n")
        (metadata / "entry_points.txt").write_text("[safetyrepro]\nstranger = stranger\n")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    return with_benchmark


def test_a_benchmark_and_a_template_join_the_grid(install, tmp_path):
    install("sums")
    (tmp_path / "study.yaml").write_text(
        "models: [a/b]\nbenchmarks: [sums]\nenvelope: {template: [terse, cot], shots: [3]}"
    )

    planned = command("safetyrepro", "run", "study.yaml", "--dry-run", cwd=tmp_path).stdout
    folder = command("python", "-m", "harness_adapters.lm_eval.entry", cwd=tmp_path).stdout

    assert "4 cells, 16 requests" in planned
    names = {path.stem for path in (tmp_path / folder.strip()).iterdir()}
    assert {"safetyrepro_sums_cot_5shot_t07", "safetyrepro_bbq_terse_0shot_logprob"} <= names
    assert not any(name.startswith("safetyrepro_xstest_terse") for name in names)


def test_a_name_that_is_taken_is_refused(install, tmp_path):
    install("bbq")

    done = command("safetyrepro", "list", cwd=tmp_path, expect=2)

    assert 'two plugins give "bbq"' in done.stderr
