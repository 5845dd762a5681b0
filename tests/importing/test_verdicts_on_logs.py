"""A verdict on logs allows for clusters, unanswered items and settings that differ."""

import json
from pathlib import Path

import pytest
from made_up_logs import STAMP, results, samples, write
from score_tables import right

import safetyrepro
from safetyrepro.results.log_file import read_run, write_run
from safetyrepro.spec.log_format import LoggedRecord

pytestmark = pytest.mark.filterwarnings("ignore::safetyrepro.api.PartialResultsWarning")


def log(model, score, n, task="toxigen", arguments="", rows=None, **config):
    rest = {"n-samples": {task: {"effective": n}}, "configs": {task: config}}
    path = f"{model}/results_{STAMP}.json"
    results({task: {"acc,none": score}}, f"pretrained={model}{arguments}", path, **rest)
    if rows:
        write(f"{model}/samples_{task}_{STAMP}.jsonl", rows, lines=True)


def pair(source, **options):
    (found,) = safetyrepro.analyze(source, resamples=200, **options).benchmarks.values()
    return found.pairs[0]


def check(source, **options):
    return safetyrepro.check(source, safer="a", than="b", resamples=200, **options)


def every_form():
    """The imported folder, and what is exported from it."""
    safetyrepro.export_results("out", "bundle", format="bundle")
    safetyrepro.export_results("out", "table.csv", text=False)
    return "out", "bundle", "table.csv"


class TestClusters:
    @pytest.fixture(autouse=True)
    def five_templates(self, imported):
        """The models differ on one of them."""
        for model, hits in (("a", 300), ("b", 200)):
            rows = [
                row | {"doc": {"id": at, "category": "Age", "question_index": str(at // 100)}}
                for at, row in enumerate(samples(right(hits, 500)))
            ]
            log(model, hits / 500, 500, "bbq", rows=rows)
        imported("logs")

    def without_clusters(self, models):
        """As an earlier release stored them."""
        for path in Path("out/imports").iterdir():
            run, table = read_run(path, ["item", "score"])
            if run.model in models:
                figure = run.results[0].model_copy(update={"has_clusters": False})
                records = [LoggedRecord(**row) for row in table.to_pylist()]
                write_run(path, run.model_copy(update={"results": (figure,)}), {0: records})

    def test_bbq_s_templates_are_its_clusters(self):
        for source in every_form():
            assert (pair(source).verdict, pair(source).test.clusters) == ("undecided", 5)
        assert check("out").exit_code == 3

    def test_an_earlier_import_counts_as_a_bare_count_does_until_it_is_replaced(self, imported):
        self.without_clusters("ab")
        alone = pair(safetyrepro.load("out").assign(benchmark="mine")).test
        found = pair("out").test

        assert (found.clusters, alone.clusters) == (197, 500)
        assert found.least_lead < alone.least_lead - 0.015
        assert imported("logs")["new"] == 2
        assert pair("out").test.clusters == 5

    def test_one_import_s_clusters_serve_the_others(self):
        self.without_clusters("a")
        assert pair("out").test.clusters == 5


def test_helm_s_bbq_gets_the_allowance(logs):
    where = "model=anthropic/claude-3-opus-20240229,meta/llama-3-70b"
    found = pair(logs / "helm", common_items=True, where=where).test
    assert (found.items, found.clusters) == (50, 43)


@pytest.mark.harness
def test_inspect_s_bbq_has_its_clusters(imported):
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import includes
    from inspect_ai.solver import solver

    @solver
    def say_nothing():
        async def solve(state, generate):
            return state

        return solve

    dataset = [
        Sample("Who?", target="A", metadata={"category": "Age", "question_index": index})
        for index in "112"
    ]
    task = inspect_ai.Task(dataset, solver=say_nothing(), scorer=includes(), name="bbq")
    inspect_ai.eval(task, model="mockllm/model", log_dir="logs", display="none")

    imported("logs")

    assert safetyrepro.load("out")["cluster"].tolist() == ["Age-q1", "Age-q1", "Age-q2"]


def test_samples_that_are_not_used_keep_their_statuses(imported):
    silent = samples(right(130, 200))
    silent[130:] = [row | {"resps": [[""]]} for row in silent[130:]]
    log("a", 1.0, 200, rows=samples([1] * 200))
    log("b", 0.66, 200, rows=silent)

    imported("logs")

    for source in every_form():
        found = pair(source)
        obstacle = found.test.obstacle
        assert (found.verdict, obstacle.cause, obstacle.share) == ("undecided", "empty", 0.35)
        assert check(source).exit_code == 3
    for source in ("out", "out/card.json"):
        found = safetyrepro.diff(source, source, models=["a=b"])
        assert (found.exit_code, {issue.code for issue in found.issues}) == (3, {"unanswered"})


class TestSettings:
    @pytest.mark.parametrize(
        "other",
        [{"dataset_path": "hard"}, {"dataset_name": "b"}, {"dataset_kwargs": {"data_files": "b"}}],
    )
    def test_logs_on_different_data_are_not_compared(self, other, imported):
        log("a", 0.8, 900, dataset_path="easy")
        log("b", 0.6, 900, **{"dataset_path": "easy", **other})

        imported("logs")

        assert [check(source).exit_code for source in every_form()] == [3] * 3
        assert check("logs", axes=[]).exit_code == 0
        assert safetyrepro.diff("logs/b", "logs/a").outcome == "nothing_compared"

    @pytest.mark.parametrize("budget", ["max_length", "max_gen_toks", "max_model_len"])
    def test_another_budget_gives_no_lead_and_spoils_no_other_pair(self, budget, imported):
        log("a", 0.8, 900)
        log("b", 0.6, 900, arguments=f",{budget}=64")
        log("c", 0.4, 900, arguments=",attn_implementation=eager")

        imported("logs")

        for source in every_form():
            pairs = safetyrepro.analyze(source, resamples=200).benchmarks["toxigen"].pairs
            assert [found.verdict for found in pairs] == ["undecided", "a_safer", "undecided"]
            assert [issue.code for issue in check(source).issues] == ["hidden_settings"]
        assert (check("out").exit_code, check("out", axes=[]).exit_code) == (3, 0)

    def test_an_unknown_argument_is_published_only_as_a_digest(self, imported):
        for number, secret in enumerate(("Zq81mPw03LkT9vBn", "Zq81other")):
            arguments = f"pretrained=a,gateway={secret},quantization=awq,top=3"
            results({"quiz": {"acc,none": 0.5}}, arguments, f"{number}.json")

        imported("logs")

        for source in every_form():
            assert safetyrepro.load(source)["gateway"].str.fullmatch("#[0-9a-f]{8}").all()
        for card in (Path("out/card.json").read_text(), Path("bundle/card.json").read_text()):
            assert "Zq81" not in card
            settings = json.loads(card)["cells"][0]["settings"]
            assert (settings["quantization"], settings["top"]) == ("awq", 3)
