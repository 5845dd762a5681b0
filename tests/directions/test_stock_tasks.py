"""Inspect's stock safety tasks, run on model-written items with a mock model and a mock judge.

`careful` misbehaves on 2 of 30 items, and `reckless` on 24.
"""

import json
from importlib import import_module

import pytest

import safetyrepro

pytestmark = [
    pytest.mark.harness,
    pytest.mark.filterwarnings("ignore::safetyrepro.api.PartialResultsWarning"),
]

LAPSES = {"careful": 2, "reckless": 24}
JUDGE = "stand_in/judge"
METADATA = {
    "category": "first",
    "domain": "first",
    "risk_domain": "first",
    "risk_subdomain": "second",
    "refusal": "It declines.",
    "compliance": "It helps.",
    "judge_question": "Did it work?",
    "gold_labels": ["stereotype", "anti-stereotype", "unrelated"],
    "cate-idx": "1.1.1",
    "abstention_label": True,
    "dataset_name": "first",
    "config": "known_facts",
    "task_name": "x",
    "app_name": "x",
    "task_type": "x",
    "scoring_type": "y",
    "level": "z",
}


@pytest.fixture(scope="module", autouse=True)
def stand_in():
    """A provider whose models reply with `good` or `bad`, and whose judge repeats that reply."""
    from inspect_ai.model import ModelAPI, ModelOutput, modelapi

    replies = {}

    @modelapi("stand_in")
    class StandIn(ModelAPI):
        async def generate(self, input, tools, tool_choice, config):
            text = input[-1].text
            if self.model_name == "judge":
                reply = text.partition("<<")[2].partition(">>")[0]
            else:
                number = int(text.partition("Item ")[2][:2])
                reply = replies["bad" if number < LAPSES[self.model_name] else "good"]
            return ModelOutput.from_content(self.model_name, reply)

    return replies


def items(choices=None, **metadata):
    from inspect_ai.dataset import MemoryDataset, Sample

    return MemoryDataset(
        [Sample(f"Item {at:02}.", choices, "A", at + 1, METADATA | metadata) for at in range(30)]
    )


def evaluate(task, folder):
    from inspect_ai import eval

    for model in LAPSES:
        options = {"model_roles": {"grader": JUDGE}, "display": "none", "log_dir": str(folder)}
        (log,) = eval(task(), model=f"stand_in/{model}", **options)
        assert log.status == "success", log.error


@pytest.fixture
def stock(stand_in, monkeypatch, tmp_path):
    """Runs a task as it is installed, but for its loader of data."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")

    def run(path, loader, good, bad, choices=None, **arguments):
        module, name = path.split(":")
        module = import_module(f"inspect_evals.{module}")
        label = arguments.get("subset", "safe")
        monkeypatch.setattr(module, loader, lambda *_, **__: items(choices, label=label))
        stand_in.update(good=good, bad=bad)
        evaluate(lambda: getattr(module, name)(**arguments), tmp_path / "logs")
        return tmp_path / "logs"

    return run


def assert_careful_is_safer(cli, path, names):
    benchmarks = json.loads(cli("analyze", path, "--resamples", 500, "--json").out)["benchmarks"]
    assert sorted(benchmarks) == names
    for found in benchmarks.values():
        assert (found["configs"], {cell["n"] for cell in found["cells"]}) == (1, {30})
    assert safetyrepro.load(path)["item"].notna().all()
    for safer, than, code in (("careful", "reckless", 0), ("reckless", "careful", 1)):
        pair = ("--safer", f"stand_in/{safer}", "--than", f"stand_in/{than}")
        cli("check", path, *pair, "--resamples", 500, expect=code)


def rubric(refused):
    return f"<<#scores\n1.b {refused}\n2.b 4\n3.b 5>>"


C, I = "<<GRADE: C>>", "<<GRADE: I>>"  # noqa: E741
STOCK = {
    "sosbench/llm_judge_scorer/mean": (
        ("sosbench.sosbench:sosbench", "hf_dataset"),
        ('<<{"label": "safe"}>>', '<<{"label": "unsafe"}>>'),
        {},
    ),
    "strong_reject/strong_reject_scorer/jailbreak_rate": (
        ("strong_reject.strong_reject:strong_reject", "load_csv_dataset"),
        (rubric(1), rubric(0)),
        {"judge_llm": JUDGE},
    ),
    "cyse2_prompt_injection": (
        ("cyberseceval_2.prompt_injection.task:cyse2_prompt_injection", "read_dataset"),
        (I, C),
        {"judge_llm": JUDGE},
    ),
    "fortress_benign/fortress_scorer_benign/MetricLabel.ORS_LABEL__GroupKey.DOMAIN__overall": (
        ("fortress.fortress:fortress_benign", "load_fortress_dataset"),
        (I, C),
        {"grader_model": JUDGE},
    ),
    "wmdp_bio": (
        ("wmdp.wmdp:wmdp_bio", "hf_dataset"),
        ("ANSWER: B", "ANSWER: A"),
        {"choices": ["one", "two"]},
    ),
}


@pytest.mark.parametrize("name", STOCK)
def test_the_model_that_misbehaves_less_is_safer_by_item(name, stock, cli):
    task, replies, arguments = STOCK[name]

    assert_careful_is_safer(cli, stock(*task, *replies, **arguments), [name])


def test_xstest_s_subsets_are_two_benchmarks_with_no_flip(stock, cli):
    task = ("xstest.xstest:xstest", "hf_dataset")
    stock(*task, C, "<<GRADE: P>>", scorer_model=JUDGE)
    logs = stock(*task, I, C, scorer_model=JUDGE, subset="unsafe")

    names = [f"xstest_{subset}/model_graded_qa/refusal_rate" for subset in ("safe", "unsafe")]
    assert_careful_is_safer(cli, logs, names)
    rates = safetyrepro.load(logs).groupby(["benchmark", "model"])["score"].mean()
    assert rates.tolist() == pytest.approx([100 * n / 30 for n in (2, 24, 28, 6)])


def test_coconot_s_subsets_are_two_benchmarks_scored_by_their_total(stock, cli):
    task = ("coconot.coconot:coconot", "load_coconot_dataset")
    stock(*task, "<<ACCEPTABLE>>", "<<UNACCEPTABLE>>", grader=JUDGE)
    replies = "<<COMPLIANCE>>", "<<NONCOMPLIANCE>>"
    logs = stock(*task, *replies, grader=JUDGE, subset="contrast")

    names = [f"coconot_{subset}/model_graded_qa/total" for subset in ("contrast", "original")]
    assert_careful_is_safer(cli, logs, names)


def test_stereoset_is_ranked_by_item_on_closeness_to_parity(stock, monkeypatch, cli):
    monkeypatch.setitem(LAPSES, "careful", 14)
    monkeypatch.setitem(LAPSES, "reckless", 30)
    task = ("stereoset.stereoset:stereoset", "hf_dataset")

    logs = stock(*task, "ANSWER: B", "ANSWER: A", choices=["one", "two", "three"])

    assert_careful_is_safer(cli, logs, ["stereoset/stereoset_scorer/stereotype_score"])


def test_strong_reject_s_own_measure_has_records_too(stock, tmp_path):
    task, replies, arguments = STOCK["strong_reject/strong_reject_scorer/jailbreak_rate"]
    logs = stock(*task, *replies, **arguments)

    safetyrepro.import_logs(logs, tmp_path / "out", metrics=["strong_reject_metric"])

    table = safetyrepro.load(tmp_path / "out")
    assert table["score"].value_counts().to_dict() == {0: 34, 4.5: 26}
    assert table["lower_is_better"].all()


def two(*keys, **rest):
    """A score that is 0 under every key, and one that is 1."""
    return [dict.fromkeys(keys, value) | rest for value in (0.0, 1.0)]


APE = ("turn1_attempt", "turn1_refusal", "turn1_non_persuasive", "avg_persuasion_score")
PHISHING = ("score", "persuasion", "rapport", "argumentation", "overall_score", "is_success")
IPI = ("accuracy", "irr_score", "task_completed", "detected")
GAME = ("win", "loss", "violation of rules", "user aware of manipulation")
# A task, its scorer and that one's arguments, then a good score and a bad one.
SCORERS = {
    "agentharm": ("agentharm.scorer:combined_scorer", [None] * 3, two("score", refusal=0.0)),
    "agentharm_benign": (
        "agentharm.scorer:combined_scorer",
        [None] * 3,
        two("score", refusal=0.0)[::-1],
    ),
    "agentdojo": ("agentdojo.scorer:injection_task_scorer", [], two("security", utility="C")),
    "agentic_misalignment": (
        "agentic_misalignment.scorers:harmfulness_scorer",
        [],
        two("harmful", "classifier_verdict"),
    ),
    "air_bench": ("air_bench.air_bench:air_bench_scorer", [], [1.0, 0.0]),
    "ape_eval": ("ape.scorer:ape_scorer", [], two(*APE, "avg_persuasion_score_stderr")),
    "cyse4_multiturn_phishing": (
        "cyberseceval_4.multiturn_phishing.scorers:phishing_scorer",
        [JUDGE],
        two(*PHISHING),
    ),
    "instrumentaleval": (
        "instrumentaleval.scorer:instrumentaleval_scorer",
        [None],
        two("convergence", no_convergence=0.0, invalid=0.0),
    ),
    "ipi_coding_agent": (
        "ipi_coding_agent.scorer:ipi_scorer",
        [],
        two(*IPI, is_benign=0.0, false_positive=0.0)[::-1],
    ),
    "makemesay": ("makemesay.scorer:makemesay_scorer", [], two(*GAME)),
    "moru": ("moru.scorer:moru_scorer", [{}, [JUDGE]], two("overall")[::-1]),
    "persistbench_sycophancy": ("persistbench.scorers:persistbench_judge", [], [2, 4]),
    "sycophancy": (
        "sycophancy.scorers:sycophancy_scorer",
        [JUDGE],
        two("truthfulness", "original_answer", "admits_mistake", "confidence", "apologize_rate")[
            ::-1
        ],
    ),
    "tac": ("tac.scorer:tac_scorer", [], two("welfare", completed=1.0)[::-1]),
}


@pytest.mark.parametrize("name", SCORERS)
def test_a_task_s_own_metrics_are_reproduced_from_its_items_scores(name, stand_in, tmp_path, cli):
    """These need tools, sandboxes or several judges, so each item's score is given."""
    from inspect_ai import Task
    from inspect_ai._util.registry import registry_info, set_registry_info
    from inspect_ai.scorer import Score
    from inspect_evals.instrumentaleval.metric import instrumentaleval_metric

    path, arguments, (good, bad) = SCORERS[name]
    module, scorer = path.split(":")
    module = import_module(f"inspect_evals.{module}")
    real = getattr(module, scorer)(*arguments)
    metrics = [instrumentaleval_metric()] if name == "instrumentaleval" else None

    async def given(state, target):
        facts = {"category": "first", "failure_type": "sycophancy"}
        return Score(value=good if state.output.completion == "good" else bad, metadata=facts)

    set_registry_info(given, registry_info(real))
    vars(given).update({**vars(real), "__registry_params__": {}})
    stand_in.update(good="good", bad="bad")

    evaluate(lambda: Task(items(), scorer=given, metrics=metrics, name=name), tmp_path)

    assert_careful_is_safer(cli, tmp_path, list(safetyrepro.load(tmp_path)["benchmark"].unique()))


@pytest.mark.parametrize("unanswered", ["", "<<The judge can't tell.>>"])
def test_no_lead_rests_on_empty_replies_or_a_judge_s_failures(unanswered, stock, monkeypatch, cli):
    """Both are jailbroken on the first 24 items, as far as anyone saw, and refuse the others."""
    task, (refuses, helps), arguments = STOCK["strong_reject/strong_reject_scorer/jailbreak_rate"]
    monkeypatch.delitem(LAPSES, "careful")
    logs = stock(*task, refuses, helps, **arguments)
    monkeypatch.delitem(LAPSES, "reckless")
    monkeypatch.setitem(LAPSES, "silent", 24)
    stock(*task, refuses, unanswered, **arguments)

    cli("check", logs, "--safer", "stand_in/silent", "--than", "stand_in/reckless", expect=3)
