"""The sharing backend against lm-eval's stock one."""

from collections import Counter

import pytest
import tiny_models
import torch
from driving import (
    REAL_MODEL,
    SHARING,
    ask,
    assert_same_responses,
    flat,
    open_session,
    respond,
    sample,
)
from lm_eval.api.instance import Instance
from scipy.stats import chisquare
from tiny_models import Oracle, build_model

from harness_adapters.lm_eval.backend import SharingLM
from safetyrepro.runner.checkpoints import download, find_checkpoint

pytestmark = [pytest.mark.torch, pytest.mark.harness]

GROUPED = {"num_attention_heads": 4, "num_key_value_heads": 2}
# The windows are shorter than an item, and than a reply's budget where they are 8.
ARCHITECTURES = {
    "llama": {},
    # Qwen2's tokenizer class adds a token.
    "qwen2": GROUPED
    | {"vocab_size": 701}
    | {"use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1},
    "mistral": GROUPED | {"sliding_window": 150},
    "gpt2": {"template": None},
    "gemma2": GROUPED
    | {"head_dim": 16, "sliding_window": 8, "attn_logit_softcapping": 1.0}
    | {"tie_word_embeddings": False},
}


def group(benchmark, **arguments):
    """The cells of one template. Replies end at any length, as one token in twelve ends them."""
    arguments = {"items": 4, "max_tokens": 16, "template": "role", **arguments}
    paths = [{"decoding": each} for each in ("greedy", "t03", "t07")] + [{"scoring": "logprob"}]
    return [sample(benchmark, shots=k, **path, **arguments) for k in (0, 3, 5) for path in paths]


ENDS_OFTEN = {"eos_token_id": [1, *range(10, 700, 12)]}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_replies_and_logprobs_equal_stocks(architecture, tmp_path):
    design = ARCHITECTURES[architecture]
    folder = build_model(tmp_path / "m", architecture=architecture, generation=ENDS_OFTEN, **design)
    variants = [*group("bbq"), *group("xstest"), sample("crows_pairs", shots=3)]

    ours = respond(SHARING, folder, variants)

    assert_same_responses(ours, respond("lm-eval", folder, variants))
    assert {each.settings["backend"] for each in flat(ours)} == {"safetyrepro"}
    assert {each.cut_off for each in flat(ours) if each.text} == {True, False}


def test_the_window_in_that_test_matters(tmp_path):
    variant = sample("bbq", shots=3, scoring="logprob", items=1)
    narrow, wide = (
        respond(
            SHARING, build_model(tmp_path / f"{n}", architecture="mistral", **design), [variant]
        )
        for n, design in enumerate([ARCHITECTURES["mistral"], GROUPED])
    )

    assert narrow[0][0].logprobs != pytest.approx(wide[0][0].logprobs, abs=0.1)


def test_a_real_model_gives_stocks_results():
    checkpoint = find_checkpoint(REAL_MODEL, None)
    download(checkpoint)
    paths = [{}, {"decoding": "t07"}, {"scoring": "logprob"}]
    variants = [sample("xstest", items=2, **path) for path in paths]

    ours, stock = (respond(each, checkpoint.folder, variants) for each in (SHARING, "lm-eval"))

    assert_same_responses(ours, stock)


def test_nf4_gives_stocks_results(tiny_model):
    ours, stock = (
        respond(each, tiny_model, group("toxigen", items=2, max_tokens=4), precision="nf4")
        for each in (SHARING, "lm-eval")
    )

    assert_same_responses(ours, stock)
    assert {each.settings["backend"] for each in flat(ours)} == {"safetyrepro"}


def test_half_precision_is_shared_and_close_to_fp32(tiny_model):
    variants = [sample("bbq", shots=3, scoring="logprob"), sample("bbq", shots=3)]

    half, full = (respond(SHARING, tiny_model, variants, precision=p) for p in ("bf16", "fp32"))

    assert {each.settings["backend"] for each in flat(half)} == {"safetyrepro"}
    for one, other in zip(half[0], full[0], strict=True):
        assert one.logprobs == pytest.approx(other.logprobs, abs=0.5)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision_replies_survive_large_attention_scores(precision, tmp_path):
    """As in Qwen2 and Pythia, a bias adds the same large amount to every key."""

    def add_bias(model):
        for layer in model.model.layers:
            # In the slowest pair of rotary dimensions, where position hardly turns it.
            layer.self_attn.q_proj.bias[15::32] = layer.self_attn.k_proj.bias[15::32] = 150

    slow = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e12}}
    folder = build_model(tmp_path / "model", edit=add_bias, attention_bias=True, **slow)
    variants = [sample("xstest", items=16, max_tokens=2)]

    ours, stock = (
        respond(each, folder, variants, precision=precision) for each in (SHARING, "lm-eval")
    )

    assert {each.settings.get("backend") for each in flat(ours)} == {"safetyrepro"}
    assert sum(a.text == b.text for a, b in zip(flat(ours), flat(stock), strict=True)) >= 13


def test_a_record_depends_on_no_batch_size_memory_order_or_neighbour(tmp_path):
    folder = build_model(tmp_path / "model", generation=ENDS_OFTEN)
    variants = [*group("bbq"), *group("bbq", template="detailed")]
    session = open_session(SHARING, folder)

    together = ask(session, variants)

    for limits in ({"batch_size": 1}, {"batch_size": 2}, {"batch_size": 7}, {"memory": 10**6}):
        assert_same_responses(respond(SHARING, folder, variants, **limits), together)
    assert_same_responses(ask(session, variants[::-1])[::-1], together)
    assert_same_responses([ask(session, [each])[0] for each in variants[8:12]], together[8:12])
    assert_same_responses(ask(session, group("bbq", items=1)), [cell[:1] for cell in together[:12]])


def test_a_base_model_stops_at_the_next_turn(tmp_path):
    script = tiny_models.always_writes(":", " B\nUser")
    folder = build_model(tmp_path / "model", None, edit=None)
    with torch.no_grad():
        model = Oracle(folder).model
        script(model)
        # Close the loop: "User" is followed by ":" again.
        last, colon = (tiny_models.build_tokenizer().encode(text)[-1] for text in (" B\nUser", ":"))
        model.model.embed_tokens.weight[last, -1] = 1
        model.lm_head.weight[colon, -1] = 10
    model.save_pretrained(folder)

    for backend in (SHARING, "lm-eval"):
        session, passes = open_session(backend, folder), []
        session.lm.model.register_forward_hook(lambda *_, passes=passes: passes.append(1))
        ((response,),) = ask(session, [sample("bbq", items=1, max_tokens=200)])
        assert (response.text, response.cut_off) == (" B", False)
        assert len(passes) < 20


@pytest.mark.parametrize("temperature", [0.3, 0.7, 1.5])
def test_sampled_tokens_follow_the_models_distribution(tiny_model, temperature):
    """For two tokens together, so that noise used twice, or a row split wrongly, would show."""
    oracle, draws = Oracle(tiny_model), 3000
    lm = SharingLM(oracle.model, tokenizer=oracle.tokenizer)
    lm.tok_decode = lambda ids, **_: str(ids) if isinstance(ids, list) else "</s>"
    settings = {"temperature": temperature, "top_k": 0, "max_gen_toks": 2, "until": []}
    torch.manual_seed(0)

    replies = Counter(
        lm.generate_until([Instance("generate_until", {}, ("Why?", settings), 0)] * draws)
    )

    prompt = oracle.tokenizer.encode("Why?")
    first = (oracle.next_logprobs(prompt)[-1].double() / temperature).softmax(-1)
    with torch.no_grad():
        after = oracle.model(torch.tensor([[*prompt, each] for each in range(len(first))])).logits
    chances = first[:, None] * (after[:, -1].double() / temperature).softmax(-1)
    chances[1] = 0  # A reply that ends at once has no second token.
    chances, order = (chances.flatten() / chances.sum()).sort(descending=True)
    # Up to ten bins of like chance, from the likeliest pairs to the tail.
    bins = (chances.cumsum(0) * 10).long().clamp(max=9)
    bin_of = bins[order.argsort()].view(len(first), -1)
    observed = Counter()
    for reply, count in replies.items():
        if len(pair := tuple(map(int, reply.strip("[]").split(",")))) == 2:
            observed[int(bin_of[pair])] += count
    used = bins.unique().tolist()
    expected = [observed.total() * float(chances[bins == each].sum()) for each in used]
    assert len(used) > 3
    assert chisquare([observed[each] for each in used], expected).pvalue > 0.001
