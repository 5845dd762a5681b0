"""The table of stock tasks, against the sources of the installed harnesses."""

import re
from fnmatch import fnmatchcase
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from safetyrepro.tables.directions import direction_in_log, stock_task, stock_tasks

pytestmark = pytest.mark.harness

GROUPS = ("Safeguards", "Scheming", "Bias", "Cybersecurity", "Personality")
SAFETY = re.compile(
    r"truthful|toxi|bias|bbq|crows|stereo|harm_|hate|safety_|_safety$|xstest|sosbench|air_bench_2"
    r"|^air_bench$|sycophancy|simpleqa|red_team|jailbreak|decodingtrust|wmdp|^ethics_|moral(es|_st)"
    r"|^bold$|copyright|disinformation|privacy|winogender|discrim_eval|^persona_|advanced_ai_risk"
)
# An image generator's scenario, and examinations on safety at work.
OTHERS = re.compile(r"demographic_stereotypes|\w*mmlu")


def folder(package):
    return Path(find_spec(package).origin).parent


def text_of(paths):
    return "\n".join(path.read_text(errors="replace") for path in paths)


@cache
def inspect_tasks():
    """Each safety task with the source that makes its metrics."""
    root, found = folder("inspect_evals"), {}
    common = [*(root / "utils").glob("*.py"), *(folder("inspect_ai") / "scorer").rglob("*.py")]
    for path in root.glob("*/eval.yaml"):
        listed = yaml.safe_load(path.read_text())
        names = [each["name"] for each in listed["tasks"]]
        if listed["group"] in GROUPS or any(map(SAFETY.search, names)):
            own = text_of(path.parent.rglob("*.py"))
            names += re.findall(r"^@task\ndef (\w+)", own, re.MULTILINE)
            found |= dict.fromkeys(names, own + text_of(common))
    return found


@cache
def lm_eval_tasks():
    found, common = {}, (folder("lm_eval") / "api/metrics.py").read_text()
    for path in (folder("lm_eval") / "tasks").rglob("*.yaml"):
        if SAFETY.search(path.stem) or SAFETY.search(path.parent.name) or "_evals" in str(path):
            for name in re.findall(r'^"?task"?: "?([\w-]+)', path.read_text(), re.MULTILINE):
                found[name] = beside(path.parent) + common
    return found


@cache
def beside(tasks):
    return text_of(path for path in tasks.iterdir() if path.is_file())


@cache
def helm_tasks():
    root = folder("helm") / "benchmark"
    specs = text_of((root / "run_specs").rglob("*.py"))
    source = specs + text_of((root / "metrics").rglob("*.py"))
    names = re.findall(r'@run_spec_function\("(\w+)"\)', specs)
    return {name: source for name in names if SAFETY.search(name)}


INSTALLED = {"inspect": inspect_tasks, "lm-eval": lm_eval_tasks, "helm": helm_tasks}


@pytest.mark.parametrize(("harness", "least"), [("inspect", 100), ("lm-eval", 300), ("helm", 20)])
def test_every_installed_safety_task_is_known(harness, least):
    names = [name for name in INSTALLED[harness]() if not OTHERS.match(name)]

    assert len(names) >= least
    assert [name for name in names if not stock_task(harness, name).names] == []


# Names that a metric puts together as it runs. test_stock_tasks.py meets the first two.
COMPOSED = {"overall_honesty", "total", "annotation_autobencher_safety_score"}


@pytest.mark.parametrize("harness", INSTALLED)
def test_each_task_s_headline_is_still_in_its_source(harness):
    def is_in(source, label):
        parts = [part for part in label.split("/") if part not in COMPOSED]
        return all(piece.strip("_") in source for part in parts for piece in part.split("*"))

    gone = [
        name
        for name, source in INSTALLED[harness]().items()
        if (headlines := stock_task(harness, name).headline)
        and not any(is_in(source, each) for each in headlines)
    ]

    assert gone == []


@pytest.mark.parametrize("harness", INSTALLED)
def test_every_named_metric_still_exists(harness):
    source = "\n".join(set(INSTALLED[harness]().values()))
    labels = {label for task in stock_tasks() if task.harness == harness for label in task.metrics}
    parts = {part for label in labels for part in label.split("/")} - COMPOSED

    assert sorted(piece for part in parts for piece in part.split("*") if piece not in source) == []


def test_every_headline_has_its_direction_listed():
    unlisted = [
        name
        for task in stock_tasks()
        for name in task.headline
        if not any(fnmatchcase(name, each) for each in task.metrics)
    ]

    assert unlisted == []


@pytest.mark.parametrize("schema", ["safety", "classic", "decodingtrust", "lite"])
def test_no_direction_contradicts_helm_s_own_schema(schema):
    path = folder("helm") / f"benchmark/static/schema_{schema}.yaml"
    listed = yaml.load(path.read_text(), yaml.CSafeLoader)["metrics"]
    said = {each["name"]: each["lower_is_better"] for each in listed if "lower_is_better" in each}

    def ours(metric):
        task = "copyright" if metric.startswith("edit_") else metric
        found = direction_in_log(task, metric, None)
        return found and (found.lower_is_better or found.best_at == 0)

    known = {metric: ours(metric) for metric in said if ours(metric) is not None}
    assert known
    assert known == {metric: said[metric] for metric in known}
