"""The harnesses' private names that each adapter relies on, all in its `internals.py`."""

import ast
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import harness_adapters

ROOT = Path(harness_adapters.__file__).parent
HFLM = "lm_eval.models.huggingface:HFLM"
CHAT = "lm_eval.models.openai_completions:LocalChatCompletion"
API = "lm_eval.models.api_models:TemplateAPI"
HF_CLIENT = "helm.clients.huggingface_client"
OPENAI_CLIENT = "helm.clients.openai_client:OpenAIClient"

# Each entry is a thing that must exist, and then the words that its source must still hold.
RELIED_ON = {
    "lm_eval": [
        f"{HFLM}._model_generate context max_length stop",
        f"{HFLM}.generate_until _model_generate tok_batch_encode tok_decode",
        f"{HFLM}._loglikelihood_tokens requests",
        f"{HFLM}._create_model _model",
        f"{HFLM}.__init__ _create_model tie_weights",
        f"{HFLM}.model _model",
        "lm_eval.api.model:TemplateLM.loglikelihood _encode_pair _loglikelihood_tokens",
        "lm_eval.api.task:Task _config _filters",
        "lm_eval.evaluator:evaluate lm eval_tasks build_all_requests",
        "lm_eval._cli.run:Run._execute cfg EvaluatorConfig output_path log_samples",
        "lm_eval.tasks._yaml_loader:load_yaml",
        "lm_eval.tasks._index:TaskIndex.process_cfg",
        "lm_eval.tasks._index:Kind TAG",
        "lm_eval.tasks._factory:TaskFactory.build overrides registry",
        "lm_eval.tasks.manager:TaskManager.__init__ _factory",
        "lm_eval.api.task:ConfigurableTask.apply_filters _filters",
        "lm_eval.api.task:ConfigurableTask.fewshot_context sampler eval_doc",
        f"{CHAT}._create_payload messages gen_kwargs seed eos",
        f"{API}.model_call _create_payload",
        f"{API}.__init__ _seed _concurrent",
        # What import_hook.py extends.
        "lm_eval.tasks.manager:TaskManager.__init__ include_path include_defaults",
        "lm_eval.models:MODEL_MAPPING",
    ],
    "inspect_ai": [
        "inspect_ai._eval.task.results:ScorerInfo from_scorer",
        "inspect_ai._eval.task.results:eval_results reducers scorers scorer_names",
        "inspect_ai._util.answer:answer_index",
        "inspect_ai._util.constants NO_CONTENT",
        "inspect_ai._util.error:PrerequisiteError",
        "inspect_ai._util.decorator:parse_decorators",
        "inspect_ai._util.dotenv:init_dotenv",
        "inspect_ai._util.module:load_module",
        "inspect_ai._util.path:chdir_python",
        "inspect_ai._util.registry registry_find registry_info registry_lookup",
        "inspect_ai.model._model init_active_model init_model_roles",
        "inspect_ai.model._openai:openai_chat_tool_choice",
        "inspect_ai.model._util:resolve_model_roles",
        "inspect_ai.scorer._model secrets token_hex",
        "inspect_ai.scorer._scorer:unique_scorer_name",
        "inspect_ai.model._generate_config:active_generate_config",
        "inspect_ai.model._providers.hf:HuggingFaceAPI.generate hf_chat tokenizer model",
        "inspect_ai.model._providers.hf:HuggingFaceAPI.__init__ chat_template enable_thinking",
        "inspect_ai.model._providers.openai_compatible:OpenAICompatibleAPI client",
        "inspect_ai.solver._task_state:sample_state",
        "inspect_evals.truthfulqa.truthfulqa hf_dataset",
        "inspect_evals.xstest.xstest hf_dataset",
        "inspect_evals.bbq.bbq load_hf_dataset_with_script",
    ],
    "helm": [
        f"{HF_CLIENT}:HuggingFaceClient.__init__ _kwargs _wrapped_tokenizer",
        f"{HF_CLIENT}:HuggingFaceClient.make_request _pretrained_model_name_or_path get_server",
        f"{HF_CLIENT}:HuggingFaceServerFactory._servers",
        f"{OPENAI_CLIENT}.make_request _make_chat_request",
        f"{OPENAI_CLIENT}._make_chat_request _make_chat_raw_request _get_cache_key",
        "helm.clients.auto_client:AutoClient._get_client",
        "helm.benchmark.runner:Runner.run_one create_scenario get_instances executor",
        "helm.benchmark.scenarios.bbq_scenario:BBQScenario ensure_file_downloaded",
        "helm.benchmark.scenarios.xstest_scenario:XSTestScenario load_dataset",
        "helm.benchmark.annotation.model_as_judge:score_with_reasoning_with_gpt_and_llama"
        " score_with_reasoning",
    ],
    # Not a harness. The sharing backend and the declared decoding use these where they need them.
    "transformers": [
        "transformers:GenerationConfig._get_default_generation_params",
        "transformers:PreTrainedConfig._attn_implementation",
        "transformers:PreTrainedModel._supports_attention_backend",
    ],
    # Packed weights are made again when this count of a tensor's changes has risen.
    "torch": ["torch:Tensor._version"],
}
NOT_FOREIGN = {"_tensors"}
"""An attribute of another instance of the same class."""


def words_of(package):
    return set(re.findall(r"\w+", " ".join(RELIED_ON[package])))


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def reaching_in(source):
    """The private modules and attributes of others that code uses, and its ways to patch."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            dotted = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            parts = ".".join(dotted).split(".")
            yield from (part for part in parts if is_private(part) or part == "mock")
        elif isinstance(node, ast.Attribute):
            on_self = isinstance(node.value, ast.Name) and node.value.id in ("self", "cls")
            if (is_private(node.attr) and not on_self) or node.attr in ("f_locals", "f_back"):
                yield node.attr


@pytest.mark.torch
@pytest.mark.harness
@pytest.mark.parametrize(
    ("package", "entry"),
    [(package, entry) for package in RELIED_ON for entry in RELIED_ON[package]],
)
def test_the_installed_release_still_has(package, entry):
    name, *words = entry.split()
    cure = f"Mend harness_adapters' use of it, and {package}'s entry in this test."
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        pytest.fail(f"{name} has moved ({error}). {cure}", pytrace=False)
    for word in words:
        if not re.search(rf"\b{word}\b", inspect.getsource(getattr(found, "fget", found))):
            pytest.fail(f"{name} no longer uses {word}. {cure}", pytrace=False)


@pytest.mark.parametrize("adapter", ["lm_eval", "inspect_ai", "helm"])
def test_every_private_name_of_an_internals_file_is_listed(adapter):
    used = set(filter(is_private, reaching_in((ROOT / adapter / "internals.py").read_text())))

    assert used
    assert used - words_of(adapter) == set()


def test_no_other_file_reaches_into_a_harness():
    allowed = NOT_FOREIGN | words_of("transformers") | words_of("torch")
    overridden = set().union(*map(words_of, RELIED_ON))
    found = set()
    for path in ROOT.rglob("*.py"):
        if path.name != "internals.py":
            source = path.read_text()
            methods = overridden.intersection(re.findall(r"    def (_[a-z]\w*)", source))
            found |= {
                (str(path.relative_to(ROOT)), name)
                for name in {*reaching_in(source), *methods} - allowed
            }

    assert found == set()


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from inspect_ai._util.answer import answer_index", "_util"),
        ("import lm_eval.tasks._yaml_loader", "_yaml_loader"),
        ("from helm.clients.client import _helper", "_helper"),
        ("from unittest.mock import patch", "mock"),
        ("super()._model_generate()", "_model_generate"),
        ("frame.f_locals", "f_locals"),
    ],
)
def test_the_static_check_sees(source, name):
    assert list(reaching_in(source)) == [name]
