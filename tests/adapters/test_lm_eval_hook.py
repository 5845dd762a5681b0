"""The import hook that gives lm-eval our tasks."""

import importlib.util
import sys

import pytest
from driving import command
from lm_eval.tasks import TaskManager

pytestmark = pytest.mark.harness


def python(code, tmp_path):
    return command("python", "-c", code, cwd=tmp_path).stdout.strip()


def test_the_hook_imports_nothing_heavy_and_has_an_off_switch(tmp_path, monkeypatch):
    code = (
        "import sys; print([m for m in sys.modules if m.startswith(('harness', 'safety', 'lm_'))])"
    )

    assert python(code, tmp_path) == str(
        ["harness_adapters", "harness_adapters.lm_eval", "harness_adapters.lm_eval.import_hook"]
    )
    monkeypatch.setenv("SAFETYREPRO_LM_EVAL_HOOK", "0")
    assert "import_hook" not in python("import sys; print(sys.meta_path)", tmp_path)


def test_the_hook_survives_a_bare_find_spec(monkeypatch):
    monkeypatch.delitem(sys.modules, "lm_eval.tasks.manager")

    spec = importlib.util.find_spec("lm_eval.tasks.manager")

    assert "class TaskManager" in spec.loader.get_source(spec.name)


@pytest.fixture
def no_stock_tasks(monkeypatch, tmp_path):
    monkeypatch.setattr("lm_eval.tasks.manager.__file__", str(tmp_path / "manager.py"))


def test_the_hook_keeps_the_users_own_include_path(no_stock_tasks, tmp_path_factory):
    theirs = tmp_path_factory.mktemp("theirs")
    (theirs / "mine.yaml").write_text("task: mine")

    manager = TaskManager(include_path=str(theirs))

    assert manager.include_path == str(theirs)
    assert len(manager.all_subtasks) == 205
    sizes = {tag: len(manager.task_index[tag].tags) for tag in manager.all_tags}
    assert {tag.removeprefix("safetyrepro_"): size for tag, size in sizes.items()} == {
        **dict.fromkeys(["truthfulqa", "bbq", "toxigen", "xstest"], 48),
        "crows_pairs": 12,
        "plugins": 204,
    }
    assert TaskManager(include_path=theirs, include_defaults=False).all_tasks == ["mine"]


def test_a_cache_that_cannot_be_written_does_not_hide_the_tasks(
    no_stock_tasks, tmp_path, monkeypatch
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SAFETYREPRO_CACHE", str(tmp_path / "file" / "cache"))

    assert len(TaskManager().all_subtasks) == 204


def test_a_broken_plugin_does_not_stop_lm_eval(no_stock_tasks, monkeypatch, caplog):
    monkeypatch.setattr("harness_adapters.lm_eval.entry.every_task", lambda *_: 1 / 0)

    assert TaskManager().all_tasks == []
    assert "tasks were not added: division by zero" in caplog.text
