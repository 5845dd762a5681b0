"""Runs lm-eval's evaluator as its command line does."""

import lm_eval
from lm_eval.api.model import LM
from lm_eval.tasks import TaskManager

from harness_adapters.lm_eval.entry import task_folder

SAMPLE = {"safetyrepro": {"source": "sample", "max_tokens": 6}}
FREEFORM = "safetyrepro_bbq_role_3shot_greedy"
LOGPROB = "safetyrepro_bbq_role_3shot_logprob"


def evaluate(model, tasks, *, metadata=SAMPLE, model_args=None, backend="hf", **options):
    """Like the command line, less the indexing of lm-eval's own 14,000 tasks."""
    arguments = (
        {"pretrained": str(model), **(model_args or {})} if not isinstance(model, LM) else {}
    )
    manager = TaskManager(
        include_path=task_folder(), include_defaults=False, metadata=arguments | metadata
    )
    return lm_eval.simple_evaluate(
        backend if arguments else model,
        arguments,
        tasks,
        task_manager=manager,
        **{"limit": 2, "device": "cpu", "apply_chat_template": True, **options},
    )


def in_force(results, task):
    return results["configs"][task]["metadata"]["in_force"]
