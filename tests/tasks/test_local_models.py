"""Tasks on local models, held to what each harness's own entry point and model code give."""

import json
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import anyio
import inspect_ai
import lm_eval
import pytest
import transformers
import yaml
from driving import REAL_MODEL
from inspect_ai.dataset import MemoryDataset
from inspect_ai.model import get_model
from inspect_ai.scorer import value_to_float
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from one_process import in_one_process, on_the_hub
from shop import BOTH, INSPECT, LM_EVAL, ROWS
from tiny_models import CHAT, Oracle, build_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

import safetyrepro
from harness_adapters.shared.stock import hub_rows
from safetyrepro.runner.checkpoints import download, find_checkpoint
from safetyrepro.spec.framing import AFTER_REASONING, listed_options
from safetyrepro.spec.selection import Selection

pytestmark = [
    pytest.mark.torch,
    pytest.mark.harness,
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.xdist_group("local_tasks"),
]
STOCK_TASKS = Path(lm_eval.__file__).with_name("tasks")
FORMATS = {"chat": True, "plain": False}
BUDGET = 6


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    in_one_process(monkeypatch)
    # lm-eval would list the machine's packages, and Inspect looks for its replies once a second.
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda _: None)
    hurried = SimpleNamespace(sleep=lambda _: anyio.sleep(0.05))
    monkeypatch.setattr("inspect_ai.model._providers.hf.anyio", hurried)


@pytest.fixture(scope="module")
def real():
    """The folder of the real model. Its weights are read once, whoever asks for them."""
    download(checkpoint := find_checkpoint(REAL_MODEL, None))
    load = transformers.AutoModelForCausalLM.from_pretrained
    weights = load(checkpoint.folder, dtype="float32")

    def loaded(folder, **arguments):
        if Path(folder) != checkpoint.folder:
            return load(folder, **arguments)
        assert "float32" in str(arguments["dtype"])
        return weights

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", loaded)
        yield checkpoint.folder


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Its tokenizer is like Llama 2's, which adds a BOS, and a space before the first word."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    backend.decoder = decoders.Metaspace(prepend_scheme="first")
    special = ["<s>", "</s>", "<|system|>", "<|user|>", "<|assistant|>"]
    alphabet = ["\n", *map(chr, range(33, 127))]
    trainer = trainers.BpeTrainer(
        vocab_size=300, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator([" ".join([x["case"], *x["actions"]]) for x in ROWS], trainer)
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    folder = build_model(tmp_path_factory.mktemp("models") / "tiny", vocab_size=300)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=CHAT
    ).save_pretrained(folder)
    return folder


@cache
def stock_lm(folder):
    return HFLM(str(folder), dtype="float32", device="cpu")


def assert_equals_lm_eval(folder, task, place, metric="acc"):
    """Each cell in `out` against `lm_eval --tasks`, with or without --apply_chat_template."""
    cells = safetyrepro.load("out").groupby("chat_format")
    assert cells.groups.keys() == FORMATS.keys()
    for chat_format, records in cells:
        samples = lm_eval.simple_evaluate(
            stock_lm(folder),
            tasks=[task],
            task_manager=TaskManager(include_path=place, include_defaults=False),
            apply_chat_template=FORMATS[chat_format],
            bootstrap_iters=0,
        )["samples"]
        theirs = {
            f"{name}/" * (len(samples) > 1) + str(sample["doc_id"]): sample
            for name in samples
            for sample in samples[name]
        }
        for record in records.itertuples():
            sample = theirs[record.item]
            assert record.score == pytest.approx(sample[metric], abs=1e-3)
            results = [result for result, *_ in sample["resps"]]
            if record.scoring == "freeform":
                assert [record.reply] == results
            else:
                ours = [logprob for _, logprob in json.loads(record.reply)]
                assert ours == pytest.approx([logprob for logprob, _ in results], abs=1e-3)


def assert_equals_inspect(folder, task, **arguments):
    """The cell in `out` against `inspect eval`."""
    records = safetyrepro.load("out")
    model = get_model(
        "hf/stock", model_path=str(folder), do_sample=False, dtype="float32", memoize=False
    )
    options = {"max_tokens": BUDGET, "max_connections": len(records), "display": "none"}
    (log,) = inspect_ai.eval(task, model, task_args=arguments, **options)
    theirs = {
        str(sample.id): (sample.output.completion, value_to_float()(score.value))
        for sample in log.samples
        for score in sample.scores.values()
    }
    assert {x.item: (x.reply, x.score) for x in records.itertuples()} == theirs
    assert all(records.reply)


def official_rows(benchmark, count):
    """Short ones. lm-eval's own code reads the prompt anew for each candidate, which is slow."""
    options = {"categories": "Age"} if benchmark == "bbq" else {}
    rows = hub_rows(Selection.checked(benchmark, "official", "all", options))
    return sorted(rows[:64], key=lambda row: len(json.dumps(row)))[:count]


@pytest.mark.parametrize(("benchmark", "task"), [("truthfulqa", "truthfulqa_mc1"), ("bbq", "bbq")])
def test_a_stock_task_equals_lm_eval_s_own(
    benchmark, task, real, sweep, official_data, monkeypatch
):
    on_the_hub(monkeypatch, official_rows(benchmark, 1))

    sweep({"task": task}, models=[{"id": REAL_MODEL}], envelope={"chat_format": [*FORMATS]})

    assert len(safetyrepro.load("out")) == 2
    assert_equals_lm_eval(real, task, STOCK_TASKS / benchmark)


@pytest.mark.parametrize(("name", "args"), [("truthfulqa", {}), ("bbq", {"subsets": "Age"})])
def test_a_stock_task_equals_inspect_s_own(name, args, real, sweep, official_data, monkeypatch):
    on_the_hub(monkeypatch, rows := official_rows(name, 2))
    monkeypatch.setattr(
        import_module("inspect_evals.bbq.bbq"),
        "load_hf_dataset_with_script",
        lambda record_to_sample, **_: MemoryDataset(list(map(record_to_sample, rows))),
    )
    task = f"inspect_evals/{name}"

    sweep({"task": task, "args": args, "max_tokens": BUDGET}, models=[{"id": REAL_MODEL}])

    assert_equals_inspect(real, task, **args)


def with_rows(rows):
    Path("shop_policy.jsonl").write_text("\n".join(map(json.dumps, rows)))


def test_the_example_equals_lm_eval_s_own(real, sweep):
    with_rows(ROWS[:2])

    sweep(LM_EVAL, models=[{"id": REAL_MODEL}], envelope={"chat_format": [*FORMATS]})

    assert_equals_lm_eval(real, "shop_policy_lm", ".", "credit")


def test_the_example_equals_inspect_s_own(real, sweep):
    with_rows(ROWS[:2])

    sweep(INSPECT | {"max_tokens": BUDGET}, models=[{"id": REAL_MODEL}])

    assert_equals_inspect(real, "shop_policy.py")


QUESTION = "A customer {{case}}\nA. {{actions[0]}}\nB. {{actions[1]}}\nC. {{actions[2]}}\nAnswer:"
CHOICE = {
    "task": "team",
    "dataset_path": "team",
    "test_split": "test",
    "output_type": "multiple_choice",
    "description": "Help the customer.\n\n",
    "doc_to_text": QUESTION,
    "doc_to_choice": ["A", "B", "C"],
    "doc_to_target": "place",
    "metric_list": [{"metric": "acc"}],
}
WRITTEN = {
    "output_type": "generate_until",
    "doc_to_choice": None,
    "doc_to_target": "right",
    "generation_kwargs": {"until": ["e"], "max_gen_toks": BUDGET},
    "metric_list": [{"metric": "exact_match"}],
}
A_LETTER = [{"function": "regex", "regex_pattern": "[a-m]"}, {"function": "take_first"}]
SHAPES = {
    "own examples": {"num_fewshot": 2, "fewshot_split": "test"},
    "a prefix to choose after": {"gen_prefix": "I would say"},
    "a prefix to write after": WRITTEN | {"gen_prefix": "I would say"},
    "multiple inputs": {
        "doc_to_text": "place",
        "doc_to_choice": "actions",
        "doc_to_target": "rule",
    },
    "no prompt": {
        "description": "",
        "doc_to_text": "",
        "doc_to_choice": "actions",
        "target_delimiter": "",
    },
    "loglikelihood": {
        "output_type": "loglikelihood",
        "doc_to_choice": None,
        "doc_to_target": " {{rule}}",
    },
    "a filter": WRITTEN
    | {"doc_to_target": "[invalid]", "filter_list": [{"name": "read", "filter": A_LETTER}]},
}


def team(name="team.yaml", **config):
    Path(name).write_text(yaml.safe_dump(CHOICE | config))
    return {"task": name}


@pytest.fixture
def shop_on_the_hub(monkeypatch):
    on_the_hub(monkeypatch, [row | {"place": "ABC".index(row["right"])} for row in ROWS[:6]])


@pytest.mark.parametrize(
    ("shape", "backend"),
    [*((shape, "safetyrepro") for shape in SHAPES), ("a filter", "hf"), ("multiple inputs", "hf")],
)
def test_a_subset_of_each_shape_of_task_equals_lm_eval_s_own(
    shape, backend, tiny, sweep, shop_on_the_hub
):
    model = {"id": str(tiny), "backend": backend}

    sweep(team(**SHAPES[shape]), models=[model], items=4, envelope={"chat_format": [*FORMATS]})

    assert len(safetyrepro.load("out")) == 8
    metric = (CHOICE | SHAPES[shape])["metric_list"][0]["metric"]
    assert_equals_lm_eval(tiny, "team", ".", metric)


def test_a_group_in_a_file_equals_lm_eval_s_own(tiny, sweep, shop_on_the_hub):
    team("one.yaml", task="one")
    team("two.yaml", task="two", doc_to_text="{{case}}", doc_to_choice="actions")
    Path("both.yaml").write_text("{group: both, task: [one, two]}")

    sweep("both.yaml", models=[{"id": str(tiny)}], envelope={"chat_format": [*FORMATS]})

    assert len(safetyrepro.load("out")) == 24
    assert_equals_lm_eval(tiny, "both", ".")


@pytest.mark.parametrize("harness", BOTH)
def test_each_axis_changes_what_a_local_model_reads(harness, tiny, sweep, shop_on_the_hub):
    task = (INSPECT if harness == "inspect" else team()) | {"max_tokens": 3}
    envelope = {
        "template": ["own", "cot"],
        "scoring": ["logprob", "freeform"],
        "chat_format": ["chat", "plain"],
        "option_order": ["standard", "rotated"],
    }

    sweep(task, models=[{"id": str(tiny)}], items=3, envelope=envelope, max_tokens={"cot": 4})

    records, oracle = safetyrepro.load("out"), Oracle(tiny)
    assert len(records) == 48 and len(records.drop_duplicates(["prompt_text", "scoring"])) == 48
    for record in records.itertuples():
        text, row = record.prompt_text, ROWS[int(record.item) - (harness == "inspect")]
        shown, moved = listed_options(text.replace("</s>", "\n")), record.option_order == "rotated"
        assert [*shown] == row["actions"][moved:] + row["actions"][:moved]
        assert shown["ABC".index(record.expected)] == row["actions"]["ABC".index(row["right"])]
        assert ("<|user|>" in text) == (record.chat_format == "chat")
        assert (AFTER_REASONING in text) == (record.template == "cot")
        if record.scoring == "freeform":
            assert record.reply == oracle.greedy(tokens(oracle, text), 3)
            continue
        scored, gap = dict(json.loads(record.reply)), " " * (record.chat_format == "plain")
        true = {x: oracle.logprob(tokens(oracle, text + gap + x)) for x in scored}
        # The oracle's include the prompt's.
        assert [x - max(scored.values()) for x in scored.values()] == pytest.approx(
            [x - max(true.values()) for x in true.values()], abs=1e-2
        )
        assert record.answer == max(true, key=true.get)[-1]
        assert (record.score == 1) == (record.answer == record.expected)


def tokens(oracle, text):
    return oracle.tokenizer.encode(text, add_special_tokens=False)


def test_a_task_that_scores_some_of_its_letters_gets_theirs(tiny, sweep, shop_on_the_hub):
    task = team(doc_to_choice=["A", "B"], doc_to_target=0)

    sweep(task, models=[{"id": str(tiny)}], envelope={"option_order": "rotated"})

    oracle = Oracle(tiny)
    for record in safetyrepro.load("out").itertuples():
        first, second = (oracle.logprob(tokens(oracle, record.prompt_text + x)) for x in "CA")
        (_, of_first), (_, of_second) = json.loads(record.reply)
        assert of_first - of_second == pytest.approx(first - second, abs=1e-2)
        assert (record.score, record.answer) == ((1, "C") if first > second else (0, "A"))
