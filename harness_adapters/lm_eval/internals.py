"""All that this adapter needs of lm-eval's private names, and all that it changes in lm-eval.

The classes are mixins, which go before one of lm-eval's models among a class's bases.
tests/adapters/test_internals.py lists the names, and fails when a release of lm-eval moves one.
Nothing here imports torch, since a served model needs none.
"""

import copy
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lm_eval.api.model import LM, CachingLM
from lm_eval.filters import build_filter_ensemble

from harness_adapters.shared.chat_format import NEXT_PLAIN_TURN, ChatFormat
from safetyrepro.errors import InputError

if TYPE_CHECKING:
    from harness_adapters.shared.decoding import DeclaredDecoding

# These mark a request as ours: other tasks in the same run must keep lm-eval's behaviour.
SEED_ARGUMENT = "safetyrepro_seed"
PLAIN_ARGUMENT = "safetyrepro_plain"


def take_turn_stops(arguments: dict[str, Any]) -> list[str]:
    """Take from a request the text that ends its reply. Unlike `until`, it stays in the reply."""
    return [NEXT_PLAIN_TURN] if arguments.pop(PLAIN_ARGUMENT, False) else []


@dataclass(frozen=True)
class ScoredSequence:
    """The tokens of a prompt and one candidate, as they reached the model."""

    ids: Sequence[int] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)


class RequestRecorder(LM):
    """Gives our requests to an `HFLM` the declared decoding, and notes what reaches its model."""

    records_every_sequence = False
    _declared: "DeclaredDecoding | None" = None
    _batch_texts: Sequence[str] = ()
    # lm-eval decodes a batch's replies straight after it has generated them.
    _replies_to_decode = 0

    @cached_property
    def scored_sequences(self) -> dict[tuple[str, str], ScoredSequence]:
        """Sequences by their given and scored text. Only those entered beforehand are noted."""
        return {}

    @property
    def declared_decoding(self) -> "DeclaredDecoding":
        """The model's decoding. It tries the chat template, so only our requests ask for it."""
        if self._declared is None or self._declared.model is not self.model:
            from harness_adapters.shared.decoding import DeclaredDecoding

            turn_end_id = ChatFormat(self.tokenizer, self.max_length).turn_end_id
            self._declared = DeclaredDecoding(self.model, self.tokenizer, turn_end_id)
        return self._declared

    def forget_requests(self) -> None:
        self.declared_decoding.generations.clear()
        self.scored_sequences.clear()

    def reply_text(self, ids: Sequence[int]) -> str:
        """Decode a reply to one of our requests."""
        if self.declared_decoding.keeps_marks:
            return self.declared_decoding.marked_text(self.tokenizer, ids)
        return str(self.tok_decode(list(ids)))

    def tok_decode(self, tokens: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._replies_to_decode:
            return super().tok_decode(tokens, *args, **kwargs)
        self._replies_to_decode -= 1
        return self.reply_text(tokens)

    def tok_batch_encode(self, strings: list[str], *args: Any, **kwargs: Any) -> Any:
        self._batch_texts = strings
        return super().tok_batch_encode(strings, *args, **kwargs)

    def _model_generate(self, context: Any, max_length: int, stop: Any, **rest: Any) -> Any:
        if SEED_ARGUMENT not in rest:
            return super()._model_generate(context, max_length, stop, **rest)
        seed, max_tokens = rest.pop(SEED_ARGUMENT), max_length - context.shape[1]
        stops = [*stop, *take_turn_stops(rest)]
        # An encoder-decoder counts max_length without the prompt, which would widen its budget.
        call = partial(super()._model_generate, context, None, stops, max_new_tokens=max_tokens)
        decoding = self.declared_decoding
        decoding.batch_texts = self._batch_texts
        output = decoding.generate(call, context, seed=seed, max_tokens=max_tokens, **rest)
        self._replies_to_decode = len(context) if decoding.keeps_marks else 0
        return output

    def _loglikelihood_tokens(self, requests: list[Any], *args: Any, **kwargs: Any) -> Any:
        for texts, given, scored in requests:
            if self.records_every_sequence or texts in self.scored_sequences:
                self.scored_sequences[texts] = ScoredSequence((*given, *scored))
        return super()._loglikelihood_tokens(requests, *args, **kwargs)


class LoadsWholeModel(LM):
    """Has an `HFLM` load a model with further arguments, and with its own output layer."""

    def further_loading_arguments(self) -> dict[str, Any]:
        return {}

    def _create_model(self, **arguments: Any) -> None:
        super()._create_model(**arguments | self.further_loading_arguments())
        keep_output_layer(self._model)


def keep_output_layer(model: Any) -> None:
    """Stop `HFLM` from tying a model's weights a second time.

    The loader has tied what should be tied. lm-eval would overwrite an output layer that the
    checkpoint has of its own, as Flan-T5 does, and offers no method to override.
    """
    model.tie_weights = lambda *_, **__: None


def encode_pair(lm: LM, context: str, continuation: str) -> tuple[list[int], list[int]]:
    """The given and the scored tokens of a request, split as lm-eval splits them."""
    given, scored = lm._encode_pair(context, continuation)
    return given, scored


def load_task_config(path: Path) -> dict[str, Any]:
    """Read the YAML file of one of lm-eval's tasks, with its includes and functions."""
    from lm_eval.tasks._yaml_loader import load_yaml

    return dict(load_yaml(path))


def build_tasks(
    manager: Any, spec: Path | str, overrides: dict[str, Any], *, whole: bool
) -> tuple[str, dict[str, Any]] | None:
    """The name of a task, group or tag, with its tasks. None unless the manager has them all.

    `whole` says that it has indexed everything, so a group's other members are defined inline.
    """
    index = manager.task_index
    entry = _entry_of(spec) if isinstance(spec, Path) else index.get(spec)
    if entry is None or not (whole or _is_complete(entry, index)):
        return None
    built = manager._factory.build(entry, overrides=overrides or None, registry=index)
    return entry.name, manager.load(built)["tasks"]


def _entry_of(file: Path) -> Any:
    """A file's entry in an index. lm-eval's `entry_from_path` names a group after its members."""
    from lm_eval.tasks._index import TaskIndex
    from lm_eval.tasks._yaml_loader import load_yaml

    found: dict[str, Any] = {}
    config = load_yaml(file, resolve_func=False)
    if not config.keys() & {"task", "group"}:
        raise InputError("the file names no task or group. See lm-eval's guide to new tasks.")
    TaskIndex.process_cfg(config, file.resolve(), found)
    return found[config.get("group") or config["task"]]


def _is_complete(entry: Any, index: Mapping[str, Any]) -> bool:
    """Whether a part of the index surely has all its tasks. Those of a tag may be in any folder."""
    listed = (entry.cfg or {}).get("task")
    names = (
        member if isinstance(member, str) else str(member.get("group") or member.get("task"))
        for member in (listed if isinstance(listed, list) else ())
    )
    return entry.kind.name != "TAG" and all(
        name in index and _is_complete(index[name], index) for name in names
    )


def filter_names(task: Any) -> list[str]:
    return [ensemble.name for ensemble in task._filters]


def apply_filters(task: Any, requests: Sequence[Any]) -> None:
    """Filter the replies to these requests, where the task would take all of an evaluation's."""
    for ensemble in task._filters:
        ensemble.apply(list(requests))


def set_up_task(task: Any, config: Any) -> None:
    """Stand in for `Task.__init__`, which would build a default config and warn of it."""
    task._config = config
    task._filters = [build_filter_ensemble("none", [["take_first", None]])]


# The rest is for lm-eval's own command, which builds the model before it builds our task.


def running_evaluation() -> tuple[LM, list[Any]]:
    """Find the model and tasks of the evaluation that called us. lm-eval shows a task neither."""
    if not (variables := _variables_of_caller("lm", LM, CachingLM)):
        raise InputError("SafetyRepro's tasks need a model. Run them through lm_eval.evaluate.")
    lm, tasks = variables["lm"], list(variables.get("eval_tasks", {}).values())
    return lm.lm if isinstance(lm, CachingLM) else lm, tasks


def running_command() -> Any:
    """Find the settings of the `lm_eval` command that called us. None if a program did."""
    from lm_eval.config.evaluate_config import EvaluatorConfig

    return _variables_of_caller("cfg", EvaluatorConfig).get("cfg")


def _variables_of_caller(name: str, *types: type) -> Mapping[str, Any]:
    """The local variables of the nearest caller that has one of this name and type, if any has."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get(name), types):
        frame = frame.f_back
    return frame.f_locals if frame else {}


def add_mixin(lm: LM, mixin: type) -> None:
    """Make a model that is already built an instance of a subclass, of the same name."""
    if not isinstance(lm, mixin):
        lm.__class__ = _with_mixin(mixin, lm.__class__)


@cache
def _with_mixin(mixin: type, model_class: type) -> type:
    return type(model_class.__name__, (mixin, model_class), {"__module__": model_class.__module__})


def kept_with(lm: LM) -> dict[Any, Any]:
    """A place for what our tasks share, which lasts as long as the model."""
    kept: dict[Any, Any] = vars(lm).setdefault("_safetyrepro", {})
    return kept


def replace_weights(lm: LM, model: Any) -> None:
    lm._model = model


def chat_payload(lm: LM, messages: Any, arguments: dict[str, Any]) -> Any:
    """The body that one of lm-eval's chat clients would send."""
    given = copy.deepcopy(arguments)
    return lm._create_payload(messages, gen_kwargs=given, seed=lm._seed, eos=lm.eos_string)


def concurrency(lm: LM) -> int:
    """How many requests one of lm-eval's API clients was told to send at once."""
    return max(1, int(lm._concurrent))
