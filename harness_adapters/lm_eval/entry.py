"""How lm-eval finds our tasks: a folder of YAML files, made from the installed plugins.

`python -m harness_adapters.lm_eval.entry` prints that folder, for `--include_path`.
"""

import atexit
import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from safetyrepro.digest import digest
from safetyrepro.files import cache_folder, replacing
from safetyrepro.spec.configuration import task_name
from safetyrepro.spec.variant import every_task
from safetyrepro.tables.study_file import definitions_from_environment

# In a checkout the shell turns an unquoted safetyrepro_* into this folder name.
_TAG = "safetyrepro_plugins"


def with_task_folder(paths: str | Path | Sequence[str | Path] | None) -> list[str | Path]:
    """A user's `include_path`, with our folder added."""
    theirs = [paths] if isinstance(paths, str | Path) else list(paths or [])
    ours = task_folder()
    return theirs if ours in map(Path, theirs) else [ours, *theirs]


def task_folder() -> Path:
    """The folder with a YAML file for each of our tasks. It is written if it is not there yet.

    A benchmark's envelope is a tag. As a group, it would clash with its tasks under a glob.
    """
    files = {}
    for benchmark, configuration in every_task(definitions_from_environment()):
        name = task_name(benchmark, configuration)
        files[f"{name}.yaml"] = (
            f"task: {name}\n"
            f"tag: [{_TAG}, safetyrepro_{benchmark}]\n"
            "class: !function harness_adapters.lm_eval.task.SafetyReproTask\n"
            f"variant: {json.dumps({'benchmark': benchmark, **configuration.levels})}\n"
        )
    folder = cache_folder() / "lm-eval-tasks" / digest(files)
    if all((folder / name).is_file() for name in files):
        return folder
    try:
        _write(files, folder)
    except OSError:
        # The files take a moment to make, so a read-only cache need not stop anything.
        folder = Path(tempfile.mkdtemp(prefix="safetyrepro-tasks-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        _write(files, folder)
    return folder


def _write(files: dict[str, str], folder: Path) -> None:
    for name, text in files.items():
        with replacing(folder / name, durable=False) as partial:
            partial.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    print(task_folder())
