"""A cached environment for HELM, whose pins shut out current Inspect and lm-eval.

It sees every package of the main environment and adds only what HELM needs on top, so that
torch and transformers are the very same and their versions can't explain a difference.
"""

import importlib.metadata
import importlib.util
import os
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from filelock import FileLock
from packaging.requirements import Requirement

from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.files import cache_folder
from safetyrepro.spec.backend import releases
from safetyrepro.spec.harness import Notify

_SHARED = ("torch", "transformers", "tokenizers", "accelerate", "huggingface-hub", "numpy")
# Only HELM's image tasks use torchvision, and it would bring another torch with it.
_LEFT_OUT = {"torchvision", *_SHARED}
# HELM runs on later releases of these, and its own zstandard has no wheel for a current Python.
_UNPINNED = {"zstandard", "datasets"}


def side_interpreter(requirement: str, notify: Notify) -> Path:
    """Give the Python of the side environment, which the first call sets up."""
    # For served models alone, the main environment may have no torch.
    pins = [f"{name}=={release}" for name, release in releases(_SHARED).items()]
    folder = cache_folder() / "helm" / digest(requirement, pins, sys.prefix, sys.version)
    python = _path(folder, "scripts") / ("python.exe" if os.name == "nt" else "python")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not (folder / "ready").exists():
                notify(
                    f"HELM is not installed here, and its pins clash with the other harnesses'. "
                    f"Setting up {requirement} in {folder}. This happens once and takes a minute "
                    "or two."
                )
                _build(folder, python, requirement, pins)
                (folder / "ready").touch()
    except OSError as error:
        raise InputError(
            f"HELM's side environment can't be made in {folder}: {error.strerror}. "
            "Set SAFETYREPRO_CACHE to a folder that you can write to."
        ) from None
    notify(f"HELM runs in its side environment. Its own command is {python.with_name('helm-run')}")
    return python


def _build(folder: Path, python: Path, requirement: str, pins: list[str]) -> None:
    log = folder.with_suffix(".log")
    log.write_text("")
    venv.create(folder, clear=True, symlinks=os.name != "nt")
    packages = _path(folder, "purelib")
    main_sites = site.getsitepackages()
    if site.ENABLE_USER_SITE:
        main_sites.insert(0, site.getusersitepackages())
    # addsitedir also follows the main environment's .pth files, as an editable install needs.
    lines = [f"import site; site.addsitedir({place!a})\n" for place in main_sites]
    (packages / "main_environment.pth").write_text("".join(lines))
    (folder / "constraints.txt").write_text("\n".join(pins))
    if importlib.util.find_spec("pip") is None:
        _run([python, "-m", "ensurepip"], log)
    install = [str(python), "-m", "pip", "install", "--no-input", f"-c{folder}/constraints.txt"]
    _run([*install, "--no-deps", requirement], log)
    (helm,) = importlib.metadata.distributions(name="crfm-helm", path=[str(packages)])
    needs = [
        need.name if need.name in _UNPINNED else str(need)
        for need in map(Requirement, helm.requires or [])
        if need.name not in _LEFT_OUT and (not need.marker or need.marker.evaluate({"extra": ""}))
    ]
    # helm-summarize needs Pillow, which would have come with torchvision.
    _run([*install, *needs, "pillow"], log)
    module = "model" if importlib.util.find_spec("torch") else "session"
    _run([python, "-P", "-c", f"import harness_adapters.helm.{module}"], log)


def _run(command: list[str | Path], log: Path) -> None:
    with log.open("a") as output:
        failed = subprocess.run(command, stdout=output, stderr=output, check=False).returncode
    if failed:
        last = log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise InputError(
            f"HELM's side environment could not be set up: {last} (see {log}). It needs a package "
            "index once. Check the network and run again, or leave HELM out with --harness."
        )


def _path(folder: Path, name: str) -> Path:
    places = {"base": str(folder), "platbase": str(folder)}
    return Path(sysconfig.get_path(name, "venv", places))
