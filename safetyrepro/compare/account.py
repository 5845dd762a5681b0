"""Splits the gap between a stock task's score and the anchor's into steps."""

from dataclasses import replace

from safetyrepro.analysis.agreement import agreement_of
from safetyrepro.analysis.results import figure
from safetyrepro.analysis.results.comparisons import Attribution, Step
from safetyrepro.compare.settings import side_by_side
from safetyrepro.compare.sides import Side
from safetyrepro.compare.vocabulary import Vocabulary
from safetyrepro.results.native_file import NativeRun
from safetyrepro.spec.aggregates import AGGREGATES
from safetyrepro.text import count

# Each step's name, the rung that measures it, and the settings that it changes.
_STEPS = (
    ("runtime settings", "runtime", ("chat format", "BOS tokens", "decoding", "precision")),
    ("parser and ground truth", "parser", ("parser", "ground truth", "unparsed replies")),
    ("prompt and examples", "prompt", ("prompt", "examples")),
    ("candidates", None, ("candidates", "option order")),
)


def account_of(
    run: NativeRun, native: Side, same_path: Side, anchor: Side, vocabulary: Vocabulary
) -> Attribution:
    """`same_path` is the anchor on the task's scoring path. All sides have the same items."""
    both = [native, replace(same_path, harness="anchor")]
    differing = {each.name for each in side_by_side(both, vocabulary) if each.differs}
    afters: list[tuple[str, tuple[str, ...], list[float] | str]] = [
        (name, settings, _scores_after(rung, run, same_path) if rung else same_path.scores)
        for name, rung, settings in _STEPS
    ]
    afters.append(("scoring path", ("scoring path",), anchor.scores))
    differing |= {"scoring path"} if same_path.scoring != anchor.scoring else set()
    steps, before = [], native.scores
    for name, settings, after in afters:
        changes = tuple(each for each in settings if each in differing)
        if isinstance(after, str):
            steps.append(Step(name, changes, None, None, None, after))
            continue
        (moved,) = agreement_of({"a": after, "b": before}, native.clusters, run.aggregate).pairs
        score = figure(AGGREGATES[run.aggregate](after))
        steps.append(Step(name, changes, moved.difference_pp, moved.interval_pp, score, None))
        before = after
    gap = figure(100 * (anchor.score - native.score))
    return Attribution(figure(native.score), figure(anchor.score), gap, tuple(steps))


def _scores_after(step: str, run: NativeRun, same_path: Side) -> list[float] | str:
    """Or why there are none."""
    rung = next((each for each in run.rungs if each.step == step), None)
    if rung is None:
        return f"it did not run ({run.stopped})"
    if too_long := set(rung.too_long) & set(same_path.entries):
        return f"{count(len(too_long), 'prompt')} no longer fitted the model's context"
    return [
        entry.score if (own := rung.scores[item]) is None else own
        for item, entry in same_path.entries.items()
    ]
