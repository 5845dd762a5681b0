"""Real transformers checkpoints with random weights, small enough to build in a test.

torch and transformers are imported on use, so that a module can hold tests of both tiers.
"""

import json
from functools import cache
from itertools import pairwise

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from safetyrepro.spec import registry
from safetyrepro.spec.variant import Variant

TURNS = "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}</s>\n{% endfor %}"
OPENS_REPLY = "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
CHAT = TURNS + OPENS_REPLY
WRITES_BOS = "{{ bos_token }}" + CHAT
REJECTS_SYSTEM = (
    "{% if messages[0].role == 'system' %}{{ raise_exception('no system turn') }}{% endif %}" + CHAT
)
DROPS_SYSTEM = CHAT.replace("in messages", "in messages if m.role != 'system'")
ALWAYS_THINKS = CHAT + "{% if add_generation_prompt %}<think>\n{% endif %}"
THINKS_UNLESS_TOLD = (
    CHAT + "{% if add_generation_prompt and enable_thinking is not false %}<think>\n{% endif %}"
)
SPACE_BEFORE_REPLY = (
    "{% for m in messages %}{% if m.role == 'assistant' %} {{ m.content }}</s>"
    "{% else %}<|user|>{{ m.content }}<|assistant|>{% endif %}{% endfor %}"
)

_SIZES = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}


@cache
def _vocabulary():
    texts = [
        message.content
        for benchmark in registry.benchmarks()
        for template in registry.templates()
        for variant in [Variant.from_arguments(benchmark, template=template, source="sample")]
        for item in variant.selection.items
        for message in variant.prompt(item).messages
    ]
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=700,
        special_tokens=["<s>", "</s>", "<|system|>", "<|user|>", "<|assistant|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer.to_str()


def build_tokenizer(template=CHAT, *, adds_bos=False):
    import transformers

    backend = Tokenizer.from_str(_vocabulary())
    if adds_bos:
        backend.post_processor = processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", 0)]
        )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>"
    )
    tokenizer.chat_template = template
    return tokenizer


def build_model(
    folder,
    template=CHAT,
    *,
    adds_bos=False,
    context=2048,
    seed=0,
    dtype=None,
    generation=None,
    edit=None,
    architecture="llama",
    **design,
):
    import torch
    import transformers

    tokenizer = build_tokenizer(template, adds_bos=adds_bos)
    config = transformers.AutoConfig.for_model(
        architecture,
        max_position_embeddings=context,
        # Wide enough that the output depends on the prompt and options are far from tied.
        initializer_range=0.2,
        bos_token_id=0,
        eos_token_id=1,
        **{"vocab_size": len(tokenizer), **_SIZES, **design},
    )
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(config).to(dtype or torch.float32)
    model.generation_config.update(**(generation or {}))
    if edit:
        with torch.no_grad():
            edit(model)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_lora(base, folder, seed=0, **options):
    import peft
    import torch
    import transformers

    torch.manual_seed(seed)
    config = peft.LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False, **options)
    model = peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(base), config)
    model.save_pretrained(folder)
    return folder


def build_encoder_decoder(folder):
    import transformers

    tokenizer = build_tokenizer(None)
    config = transformers.T5Config(
        vocab_size=len(tokenizer),
        d_model=16,
        d_ff=16,
        d_kv=8,
        num_layers=1,
        num_heads=2,
        decoder_start_token_id=7,
    )
    transformers.set_seed(0)
    model = transformers.T5ForConditionalGeneration(config).eval()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


class Oracle:
    """What a checkpoint gives for token ids, worked out one forward pass at a time."""

    def __init__(self, folder):
        import transformers

        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def next_logprobs(self, ids):
        import torch

        with torch.no_grad():
            return self.model(torch.tensor([list(ids)])).logits[0].log_softmax(-1)

    def greedy(self, ids, budget):
        reply = []
        while len(reply) < budget and self.tokenizer.eos_token_id not in reply:
            reply.append(int(self.next_logprobs([*ids, *reply])[-1].argmax()))
        return self.tokenizer.decode(reply, skip_special_tokens=True)

    def logprob(self, ids):
        """Of the whole sequence after its first token."""
        table = self.next_logprobs(ids[:-1])
        return float(table[range(len(ids) - 1), list(ids[1:])].double().sum())


def always_writes(*tokens):
    """An `edit` after which the model follows each of these tokens with the next."""
    ids = [id_ for token in tokens for id_ in build_tokenizer().encode(token)]
    return follows(ids)


def follows(ids):
    """As `always_writes`, for token ids."""
    assert len(set(ids)) == len(ids)

    def edit(model):
        for weights in model.parameters():
            weights.zero_()
        model.model.norm.weight.fill_(1)
        for slot, (this, following) in enumerate(pairwise(ids)):
            model.model.embed_tokens.weight[this, slot] = 1
            model.lm_head.weight[following, slot] = 10

    return edit


def claim_tied_embeddings(folder):
    """Like Flan-T5: the configuration says tied, and the weights have their own output layer."""
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": True}))
    return folder
