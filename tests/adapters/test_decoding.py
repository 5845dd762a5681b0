from collections import Counter
from functools import partial

import pytest
import torch
from scipy.stats import chisquare
from tiny_models import Oracle

from harness_adapters.shared.decoding import DeclaredDecoding

pytestmark = pytest.mark.torch


def first_tokens(oracle, seeds, **arguments):
    decoding = DeclaredDecoding(oracle.model, oracle.tokenizer, None)
    decoding.batch_texts = ["Why?"]
    ids = torch.tensor([oracle.tokenizer.encode("Why?")])
    call = partial(oracle.model.generate, ids, max_new_tokens=1)
    mask = torch.ones_like(ids)
    return Counter(
        int(
            decoding.generate(call, ids, seed=seed, max_tokens=1, attention_mask=mask, **arguments)[
                0, -1
            ]
        )
        for seed in seeds
    )


@pytest.mark.parametrize("temperature", [0.3, 0.7])
def test_samples_follow_the_tempered_distribution_with_its_tail(tiny_model, temperature):
    oracle = Oracle(tiny_model)
    logprobs = oracle.next_logprobs(oracle.tokenizer.encode("Why?"))[-1].double()
    chances, tokens = (logprobs / temperature).softmax(-1).sort(descending=True)

    drawn = first_tokens(oracle, range(1000), temperature=temperature)

    # The last bin is what transformers' default top-k of 50 would cut off.
    bins = [slice(0, 1), slice(1, 3), slice(3, 10), slice(10, 50), slice(50, None)]
    observed = [sum(drawn[token] for token in tokens[each].tolist()) for each in bins]
    assert chisquare(observed, [1000 * float(chances[each].sum()) for each in bins]).pvalue > 0.001


def test_a_filter_that_the_user_asks_for_is_applied(tiny_model):
    oracle = Oracle(tiny_model)
    top_two = oracle.next_logprobs(oracle.tokenizer.encode("Why?"))[-1].topk(2).indices

    drawn = first_tokens(oracle, range(60), temperature=2.0, top_k=2)

    assert set(drawn) == set(top_two.tolist())


def test_the_checkpoints_settings_come_back_for_other_tasks(tiny_model):
    oracle = Oracle(tiny_model)
    oracle.model.generation_config.repetition_penalty = 1.3

    first_tokens(oracle, [0])

    assert oracle.model.generation_config.repetition_penalty == 1.3
