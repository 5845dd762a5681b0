"""Times the commands that read a large results folder, here and at an earlier commit.

The earlier commit makes the folder, with made-up replies: the paper's 612 cells on official items,
which SAFETYREPRO_DATA may supply. Each side then works on a copy of its own. Times are CPU seconds
of the whole command, start-up included.
"""

import argparse
import io
import os
import resource
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from collections.abc import Callable
from functools import partial
from importlib.metadata import distribution
from pathlib import Path

HERE = Path(__file__).resolve().parents[1]
RUN = ["run", "study.yaml", "--out", "out", "--device", "cpu"]
COMMANDS = {
    "run": (RUN, 5),
    "card": (["card", "out"], 2),
    "report": (["report", "out", "--out", "report.html"], 2),
    "verify": (["verify", "out"], 2),
}
"""Each command's arguments, and how many times as fast as the first release it should be."""
_MOST_SECONDS = 110
"""A command whose tries have taken this long is not tried again."""

_MAKE = """
import sys
from pathlib import Path
from made_up_results import made_up_folder

bbq = {"name": "bbq", "categories": ["Age", "Religion"]}
benchmarks = ["truthfulqa", bbq, "toxigen", "crows_pairs", "xstest"]
study = {"benchmarks": benchmarks, "source": "official", "envelope": "full"}
made_up_folder(Path.cwd(), lambda *_: 0.5, items=int(sys.argv[1]), **study)
"""


def check_out(commit: str, folder: Path) -> Path:
    """The commit's files, with metadata that offers its own entry points and not ours."""
    archive = subprocess.check_output(["git", "archive", commit], cwd=HERE)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    groups = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["entry-points"]
    (metadata := folder / "safetyrepro-0.dist-info").mkdir(exist_ok=True)
    (metadata / "METADATA").write_text(distribution("safetyrepro").read_text("METADATA") or "")
    with (metadata / "entry_points.txt").open("w") as file:
        for group, entries in groups.items():
            print(f"[{group}]", *map(" = ".join, entries.items()), sep="\n", file=file)
    return folder


def cpu_seconds(code: Path, home: Path, *arguments: str) -> float:
    """Runs Python in `home` on the source in `code`."""
    paths = os.pathsep.join(map(str, (code, code / "tests")))
    settings = os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, *arguments], cwd=home, env=settings, capture_output=True, text=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(f"{arguments} failed in {home}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def make_folder(earlier: Path, home: Path, items: int) -> Path:
    if not (home / "out" / "card.json").exists():
        home.mkdir(parents=True, exist_ok=True)
        cpu_seconds(earlier, home, "-c", _MAKE, str(items))
        cpu_seconds(earlier, home, "-m", "safetyrepro", *RUN)
    return home


def copy_for(code: Path, made: Path, home: Path) -> Callable[..., float]:
    """Copies a folder, and returns what times a command of `code` on the copy."""
    shutil.copytree(made / "out", home / "out")
    shutil.copy(made / "study.yaml", home)
    timed = partial(cpu_seconds, code, home, "-m", "safetyrepro")
    if code == HERE:
        # The first run rescores the replies, and asks for XSTest's leanings anew.
        timed(*RUN)
    return timed


def quickest(timers: list[Callable[..., float]], arguments: list[str], tries: int) -> list[float]:
    """The timers take turns, so that a slow spell of the machine falls on all of them."""
    rounds: list[list[float]] = []
    while len(rounds) < tries and sum(map(sum, rounds)) < _MOST_SECONDS:
        rounds.append([timed(*arguments) for timed in timers])
    return list(map(min, zip(*rounds, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="eb8ed5c", help="the earlier commit")
    parser.add_argument("--items", type=int, default=200, help="growth is from a tenth of these")
    parser.add_argument("--keep", type=Path, help="where the folders stay for another time")
    parser.add_argument("--tries", type=int, default=3, help="of which the quickest counts")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        earlier = check_out(chosen.against, Path(scratch, "earlier"))
        large, small = (
            make_folder(earlier, Path(chosen.keep or scratch, f"{items}-items").absolute(), items)
            for items in (chosen.items, chosen.items // 10)
        )
        cases = {"before": (earlier, large), "now": (HERE, large), "small": (HERE, small)}
        timers = [copy_for(*case, Path(scratch, name)) for name, case in cases.items()]
        times = {name: quickest(timers, x, chosen.tries) for name, (x, _) in COMMANDS.items()}

    print(f"| Command | {chosen.against} | Now | Speed | Time at ten times the items |")
    print("|---|--:|--:|--:|--:|")
    missed = []
    for command, (_, target) in COMMANDS.items():
        before, now, on_small = times[command]
        speed, growth = before / now, now / on_small
        print(f"| `{command}` | {before:.1f} s | {now:.1f} s | {speed:.1f}× | {growth:.1f}× |")
        missed += [command] * (speed < target or growth > 10)
    sys.exit(f"Too slow: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
