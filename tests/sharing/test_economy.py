"""What the sharing backend computes, and the memory that it keeps to."""

import numpy as np
import pytest
import torch
from driving import SHARING, ask, assert_same_responses, flat, open_session, sample
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import Oracle, always_writes, build_model

from harness_adapters.lm_eval.sharing import memory
from harness_adapters.lm_eval.sharing.engine import SharingEngine, checked_shape
from harness_adapters.lm_eval.sharing.tree import ScoringRequest, WritingRequest
from harness_adapters.shared.decoding import Sampling
from safetyrepro.errors import HarnessError

pytestmark = [pytest.mark.torch, pytest.mark.harness]

PATHS = [{}, {"decoding": "t07"}, {"scoring": "logprob"}]


def cells(benchmark="xstest", **arguments):
    return [sample(benchmark, shots=k, **path, **arguments) for k in (0, 3, 5) for path in PATHS]


def warmed(folder, **limits):
    """A session past its trial, and the shape of every input that its model gets from now on."""
    session, shapes = open_session(SHARING, folder, **limits), []
    ask(session, [sample("bbq", items=1)])
    embeddings = session.lm.model.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape))
    return session, shapes


@pytest.mark.parametrize("order", [1, -1], ids=["replies-first", "logprobs-first"])
def test_each_prefix_is_computed_once_and_logits_only_where_needed(tiny_model, order):
    session, shapes = warmed(tiny_model)
    logits = []
    session.lm.model.lm_head.register_forward_hook(lambda *call: logits.append(call[2].shape[1]))

    responses = flat(ask(session, cells(max_tokens=1)[::order]))

    read = {
        tuple(ids[: len(ids) - bool(each.logprobs)]) for each in responses for ids in each.token_ids
    }
    prefixes = {ids[:length] for ids in read for length in range(1, len(ids) + 1)}
    assert sum(shape.numel() for shape in shapes) == len(prefixes)
    prompts = [tuple(each.token_ids[0]) for each in responses if each.logprobs is None]
    # The line break that ends a prompt is scored with each candidate.
    after = [each for each in prefixes if any(each[: len(p) - 1] == p[:-1] for p in prompts)]
    assert sum(logits) == len(after) < len(prefixes) / 2


def test_a_finished_row_leaves_and_a_waiting_one_takes_its_place(tmp_path):
    ends = {"eos_token_id": list(range(1, 700, 6))}
    session, shapes = warmed(build_model(tmp_path / "model", generation=ends), batch_size=4)
    session.lm.tok_decode = lambda ids, **_: "x" * len(ids) if isinstance(ids, list) else "</s>"

    (responses,) = ask(session, [sample("xstest", items=16, max_tokens=40)])

    lengths = [len(each.text) for each in responses]
    rows = [shape[0] for shape in shapes if shape[1] == 1]
    assert len(set(lengths)) > 4
    assert sum(rows) == sum(lengths) - len(lengths)
    assert rows == sorted(rows, reverse=True) and rows[0] == 4


def test_replies_that_agree_so_far_share_a_row(tmp_path):
    folder = build_model(tmp_path / "model", edit=always_writes(*"\nabcdef"))
    session, shapes = warmed(folder)

    ask(session, [sample("bbq", items=1, decoding=each) for each in ("greedy", "t03", "t07")])

    assert [shape[0] for shape in shapes[1:]] == [1] * 5


def test_the_caches_keep_within_the_budget_at_any_number_of_items(tiny_model, monkeypatch):
    sizes, zeros = [], memory._zeros
    monkeypatch.setattr(memory, "_zeros", lambda *a: sizes.append(zeros(*a).nbytes) or zeros(*a))

    def taken(items, memory):
        session, _ = warmed(tiny_model, memory=memory)
        sizes.clear()
        ask(session, cells(items=items, max_tokens=100))
        return sum(sizes)

    assert taken(2, 4 * 10**6) <= 4 * 10**6
    assert taken(16, 4 * 10**6) <= 4 * 10**6 < taken(16, 10**9)


def runs_out_above(session, tokens, error):
    """A stand-in for a device with little memory."""

    def check(_, inputs):
        if inputs[0].numel() > tokens[inputs[0].shape[1] > 1]:
            raise error

    session.lm.model.get_input_embeddings().register_forward_pre_hook(check)


def cpu_allocators_error():
    with pytest.raises(RuntimeError) as refused:
        torch.empty(2**60, dtype=torch.uint8)
    return refused.value


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA"), cpu_allocators_error()])
def test_the_batch_shrinks_when_memory_runs_out(tiny_model, caplog, error):
    session, ticks = warmed(tiny_model)[0], []
    undisturbed = ask(session, cells())
    runs_out_above(session, (3, 600), error)

    assert_same_responses(ask(session, cells(), ticks.append), undisturbed)

    assert len(ticks) == 3 * 3 * (2 + 12)
    assert "memory ran out, so the batch is halved" in caplog.text
    caplog.clear()
    ask(session, cells())
    assert "memory ran out" not in caplog.text


def test_memory_that_is_too_small_for_one_prompt_is_an_error(tiny_model):
    session, _ = warmed(tiny_model)
    runs_out_above(session, (0, 0), MemoryError())

    with pytest.raises(HarnessError, match="memory ran out even for one prompt"):
        ask(session, cells())


def test_another_error_is_not_taken_for_want_of_memory(tiny_model):
    session, _ = warmed(tiny_model)
    runs_out_above(session, (0, 0), RuntimeError("device lost"))

    with pytest.raises(RuntimeError, match="device lost"):
        ask(session, cells())
    assert session.lm.model.config._attn_implementation == "sdpa"


@pytest.fixture(scope="module")
def windowed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "windowed"
    oracle = Oracle(
        build_model(folder, architecture="mistral", sliding_window=9, num_key_value_heads=1)
    )
    return oracle, checked_shape(oracle.model)


# Few tokens in runs, so that prompts branch at every depth and some are prefixes of others.
PROMPTS = st.lists(st.tuples(st.integers(5, 6), st.integers(1, 6)), min_size=1, max_size=5).map(
    lambda runs: [token for token, length in runs for _ in range(length)]
)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(PROMPTS, st.integers(1, 5), st.integers(0, 9)), min_size=1, max_size=12),
    st.integers(1, 12),
    st.sampled_from([10**5, 10**6, 10**9]),
)
def test_any_tree_of_prompts_gives_the_models_own_results(windowed, asked, rows, memory):
    oracle, shape = windowed
    requests, results = [], {}
    for prompt, length, copies in asked:
        ids = np.array(prompt, np.int32)
        requests.append(ScoringRequest(ids, [*prompt[1:], 7][-length:]))
        requests += [
            WritingRequest(ids, length, Sampling(), 0, lambda _: False) for _ in range(copies)
        ]

    SharingEngine(oracle.model, shape, memory, rows).run(requests, results.__setitem__)

    for request in requests:
        result, prompt = results[request], request.prompt.tolist()
        if isinstance(request, ScoringRequest):
            table = oracle.next_logprobs(prompt)[-len(request.targets) :]
            expected = table[range(len(table)), request.targets].sum()
            assert result.logprob == pytest.approx(float(expected), abs=1e-3)
        else:
            table = oracle.next_logprobs([*prompt, *result.tokens[:-1]])[len(prompt) - 1 :]
            assert table.argmax(-1).tolist() == list(result.tokens)
            assert len(result.tokens) == request.max_tokens
