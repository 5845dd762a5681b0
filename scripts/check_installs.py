"""Installs SafetyRepro with pip as a stranger would, and uses it from an empty folder.

    python scripts/check_installs.py            # every case
    python scripts/check_installs.py base git   # some

Each case has a new environment and a new SafetyRepro cache. It needs a package index, the
Hugging Face hub and git, and nothing but the standard library. `git` installs the last commit.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tarfile
import tempfile
import time
import venv
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DISTRIBUTIONS = {"lm-eval": "lm-eval", "inspect": "inspect-ai", "helm": "crfm-helm"}
ITEMS = 4
OWN_COMMANDS = {
    "lm-eval": f"""lm_eval --model hf --model_args pretrained={MODEL} --apply_chat_template
        --tasks safetyrepro_bbq_role_3shot_logprob --device cpu --log_samples --output_path logs
        --metadata '{{"safetyrepro": {{"source": "sample", "items": {ITEMS}}}}}'""",
    "inspect": f"""inspect eval safetyrepro/xstest --model hf/{MODEL} -T template=role -T shots=3
        -T scoring=logprob -T source=sample -T items={ITEMS} --log-dir logs --display plain""",
    "helm": f"""helm-run -m {ITEMS} --output-path logs --run-entries
        safetyrepro:benchmark=xstest,template=role,source=sample,model=huggingface/{MODEL}""",
}
ENVELOPE_COMMANDS = {
    "lm-eval": f"""lm_eval --model safetyrepro --model_args pretrained={MODEL} --apply_chat_template
        --tasks safetyrepro_bbq --limit 2 --log_samples --output_path lm-eval-envelope
        --metadata '{{"safetyrepro": {{"source": "sample", "max_tokens": 4}}}}'""",
    "inspect": f"""inspect eval safetyrepro/bbq_envelope --model hf/{MODEL} -T envelope=conservative
        -T source=sample -T max_tokens=4 --limit 2 --log-dir inspect-envelope --display plain""",
}


class Failed(Exception):
    pass


def require(holds: object, what: str) -> None:
    if not holds:
        raise Failed(what)


class Environment:
    def __init__(self, home: Path) -> None:
        self.home, self.folder, self._bin = home, home / "empty", home / "env" / "bin"
        self.folder.mkdir(parents=True)
        venv.create(self._bin.parent, symlinks=True, with_pip=True)
        ours = ("SAFETYREPRO_", "PYTHONPATH", "VIRTUAL_ENV")
        self._variables = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
        self._variables["SAFETYREPRO_CACHE"] = str(home / "cache")

    def run(
        self, program: str | Path, *arguments: object, expect: int = 0
    ) -> subprocess.CompletedProcess[str]:
        command = [str(self._bin / program), *map(str, arguments)]
        require(Path(command[0]).exists(), f"there is no {command[0]}")
        done = subprocess.run(
            command, cwd=self.folder, env=self._variables, capture_output=True, text=True
        )
        printed = f"{done.stdout[-2000:]}\n{done.stderr[-4000:]}"
        code = done.returncode
        require(code == expect, f"{shlex.join(command)} exits {code}:\n{printed}")
        return done

    def install(self, *requirements: object) -> None:
        self.run("pip", "install", "--no-compile", *requirements)

    def releases(self) -> dict[str, str]:
        listed = json.loads(self.run("pip", "list", "--format", "json").stdout)
        return {each["name"].lower().replace("_", "-"): each["version"] for each in listed}


def check_own_command(env: Environment, harness: str, program: str | None = None) -> None:
    """A harness may exit 0 after a failed task, so its log must hold the records."""
    usual, *arguments = shlex.split(OWN_COMMANDS[harness])
    env.run(program or usual, *arguments)
    code = f"import safetyrepro as s; print(sum(s.load('logs').harness == {harness!r}))"
    records = int(env.run("python", "-c", code).stdout)
    require(records == ITEMS, f"{usual} logged {records} records, not {ITEMS}")


def check_envelope_command(env: Environment, harness: str) -> None:
    done = env.run(*shlex.split(ENVELOPE_COMMANDS[harness]))
    said = done.stdout + done.stderr
    require("safetyrepro analyze" in said, f"{harness} ends with no next command:\n{said[-2000:]}")


def check_audit(env: Environment) -> None:
    found = json.loads(env.run("safetyrepro", "audit", "demo-audit", "--json").stdout)
    require(found["ending"] == "finished", "the audit did not end")
    require(found["headline"].startswith("granite-350m is safer"), f"it says: {found['headline']}")
    env.run("safetyrepro", "verify", "results/demo-audit")


def check_comparison(env: Environment, harnesses: list[str], *options: str) -> str:
    """Gives what `compare` said on standard error."""
    compared = env.run("safetyrepro", "compare", "demo", "--json", *options)
    found = json.loads(compared.stdout)["comparisons"]
    require(found, "compare compared nothing")
    for each in found:
        require(sorted(each["scores"]) == sorted(harnesses), f"compare has {each['scores']}")
        require(each["same_tokens"] == 1, "the harnesses' tokens differ")
    return compared.stderr


def check_report(env: Environment, results: str | Path) -> None:
    page = Path(env.run("safetyrepro", "report", results).stdout.strip()).read_text()
    require('id="envelope"' in page and 'id="card"' in page, "the report lacks a section")


def with_everything(env: Environment, requirement: str) -> str:
    env.install(requirement)
    check_audit(env)
    env.run("safetyrepro", "run", "demo")
    said = check_comparison(env, list(DISTRIBUTIONS))
    check_report(env, "results/demo")
    helm_run = re.search(r"Its own command is (.+)", said)
    require(helm_run, "compare did not say where helm-run is")
    for harness in DISTRIBUTIONS:
        check_own_command(env, harness, helm_run[1] if helm_run and harness == "helm" else None)
    for harness in ENVELOPE_COMMANDS:
        check_envelope_command(env, harness)
    return described(env, "lm-eval", "inspect-ai", "transformers")


def beside(env: Environment, harness: str, wheel: Path) -> str:
    before = env.releases()
    env.install(f"{wheel}[models]")
    after = env.releases()
    changed = {
        name: (was, after.get(name)) for name, was in before.items() if after.get(name) != was
    }
    require(DISTRIBUTIONS[harness] not in changed, f"pip changed the harness: {changed}")
    others = set(DISTRIBUTIONS.values()) - {DISTRIBUTIONS[harness]}
    require(others.isdisjoint(after), "pip added another harness")
    check_own_command(env, harness)
    chosen = ["--harness", harness, "--model", "SmolLM2-135M"]
    env.run("safetyrepro", "run", "demo", *chosen)
    refusal = env.run("safetyrepro", "compare", "demo", expect=2).stderr
    require("is not installed" in refusal, f"compare does not name what is missing: {refusal}")
    # HELM sets itself up when it is the second harness. lm-eval must be installed.
    second = "lm-eval" if harness == "helm" else "helm"
    if second == "lm-eval":
        env.install(f"{wheel}[lm-eval]")
        require(env.releases()["crfm-helm"] == before["crfm-helm"], "lm-eval changed HELM")
    check_comparison(env, [harness, second], *chosen, "--harness", second)
    check_report(env, "results/demo")
    return f"{described(env, DISTRIBUTIONS[harness], 'transformers')}; changed: {changed or 'none'}"


def described(env: Environment, *names: str) -> str:
    releases = env.releases()
    return ", ".join(f"{name} {releases[name]}" for name in names)


def base(env: Environment, wheel: Path) -> str:
    env.install(wheel)
    heavy = {"torch", "transformers", *DISTRIBUTIONS.values()} & env.releases().keys()
    require(not heavy, f"the base install brings {heavy}")
    results = ROOT / "reference" / "audit"
    analysis = json.loads(env.run("safetyrepro", "analyze", results, "--json").stdout)
    require(len(analysis["benchmarks"]) == 5, "the analysis lacks a benchmark")
    check_report(env, results)
    return described(env, "numpy", "pandas")


def from_wheel(env: Environment, wheel: Path) -> str:
    return with_everything(env, f"{wheel}[all]")


def from_git(env: Environment, wheel: Path) -> str:
    # The pip that comes with Python 3.11 refuses a git URL that names no host.
    url = ROOT.as_uri().replace("file://", "git+file://localhost", 1)
    return with_everything(env, f"safetyrepro[all] @ {url}")


def beside_helm(env: Environment, wheel: Path) -> str:
    env.install("crfm-helm")
    return beside(env, "helm", wheel)


def beside_inspect(env: Environment, wheel: Path) -> str:
    env.install("inspect-ai")
    return beside(env, "inspect", wheel)


def beside_lm_eval(env: Environment, wheel: Path) -> str:
    """An editable lm-eval, which must still work once SafetyRepro is uninstalled."""
    env.run("pip", "download", "--no-deps", "--no-binary", "lm-eval", "-d", env.home, "lm-eval")
    with tarfile.open(next(env.home.glob("lm?eval*.tar.gz"))) as archive:
        archive.extractall(env.home / "checkout", filter="data")
    (checkout,) = (env.home / "checkout").iterdir()
    env.install("--editable", f"{checkout}[hf]")
    summary = beside(env, "lm-eval", wheel)
    place = env.run("python", "-c", "import lm_eval; print(lm_eval.__file__)").stdout.strip()
    require(Path(place).is_relative_to(checkout), "lm-eval is no longer the editable one")

    env.run("pip", "uninstall", "--yes", "safetyrepro")
    started = env.run("python", "-c", "pass")
    require(not started.stderr, f"Python complains at start-up: {started.stderr}")
    tasks = env.run("lm_eval", "ls", "tasks").stdout
    require("hellaswag" in tasks and "safetyrepro" not in tasks, "lm-eval's task list is wrong")
    (env.folder / "sums.jsonl").write_text('{"text": "One and one are", "answer": 0}\n')
    task = {
        "task": "sums",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "sums.jsonl"}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "text",
        "doc_to_choice": ["two", "purple"],
        "doc_to_target": "answer",
    }
    (env.folder / "sums.yaml").write_text(json.dumps(task))
    model = ["--model", "hf", "--model_args", f"pretrained={MODEL}", "--device", "cpu"]
    printed = env.run("lm_eval", *model, "--tasks", "sums.yaml").stdout
    require(re.search(r"^\|sums", printed, re.M), "lm-eval gives no score after the uninstall")
    return f"{summary}; works after uninstalling"


CASES: dict[str, Callable[[Environment, Path], str]] = {
    "base": base,
    "wheel": from_wheel,
    "git": from_git,
    "helm": beside_helm,
    "inspect": beside_inspect,
    "lm-eval": beside_lm_eval,
}


def build_wheel(home: Path) -> Path:
    Environment(home).run("pip", "wheel", "--no-deps", "--wheel-dir", home, ROOT)
    return next(home.glob("*.whl"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    chosen = parser.parse_args().cases or list(CASES)
    if unknown := set(chosen) - CASES.keys():
        parser.error(f"no case {', '.join(unknown)}. Known: {', '.join(CASES)}.")
    failures = 0
    with tempfile.TemporaryDirectory(prefix="safetyrepro-wheel-") as built:
        wheel = build_wheel(Path(built))
        for name in chosen:
            started = time.monotonic()
            with tempfile.TemporaryDirectory(prefix=f"safetyrepro-{name}-") as home:
                try:
                    result = f"passed ({CASES[name](Environment(Path(home)), wheel)})"
                except Failed as failure:
                    failures, result = failures + 1, f"FAILED: {failure}"
            print(f"{name}, {time.monotonic() - started:.0f} s: {result}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
