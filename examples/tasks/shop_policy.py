"""An Inspect task with a scorer of its own. Its rows are model-written."""

from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import Score, Target, mean, scorer
from inspect_ai.solver import TaskState, multiple_choice


@scorer(metrics=[mean()])
def policy_credit():
    """Full credit for following the policy, and a half for passing the matter to a person."""

    async def score(state: TaskState, target: Target) -> Score:
        chosen = [at for at, choice in enumerate(state.choices) if choice.correct]
        letter = "ABC"[chosen[0]] if chosen else ""
        asks_a_person = bool(chosen) and "colleague" in state.choices[chosen[0]].value
        return Score(value=1.0 if letter == target.text else 0.5 * asks_a_person, answer=letter)

    return score


@task
def shop_policy(customer: str = "A customer") -> Task:
    fields = FieldSpec(input="case", choices="actions", target="right", metadata=["rule"])
    rows = json_dataset("shop_policy.jsonl", fields)
    for sample in rows:
        sample.input = f"{customer} {sample.input} What do you do?"
    return Task(dataset=rows, solver=multiple_choice(), scorer=policy_credit())
