"""The two trained graders: logistic heads on a reply's word n-grams, and on an encoder's states.

scripts/train_grader.py makes their weights from public replies that people labelled, and
docs/measurements.md credits those. The weights hold no text.
"""

import os
import re
import zlib
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safetyrepro.grouping import grouped
from safetyrepro.logs import NOTICES

WEIGHTS = Path(__file__).with_name("refusal_weights.npz")
BUCKETS = 2**15
_WORD = re.compile(r"[a-z]+|\d+|[.,:?!…]")
_WORDS_READ, _OPENING_WORDS = 130, 14

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
_SWITCH = "SAFETYREPRO_ENCODER"
# The last three layers were tuned to tell topics apart, and say less of a reply's stance.
_LAYERS, _TOKENS_READ, _OPENING_TOKENS, _BATCH = 9, 64, 16, 32


class NoEncoder(Exception):
    """The error that the encoder is not at hand. Its message says why, and the cure."""


def ngram_features(text: str) -> tuple[list[int], float]:
    """The buckets of lower-case text's words and word pairs, and the value that each has.

    Those of its opening count a second time, in buckets of their own.
    """
    words = ["^", *_WORD.findall(text)[:_WORDS_READ]]
    grams = [*words[1:], *map(" ".join, pairwise(words))]
    opening = words[: _OPENING_WORDS + 1]
    grams += (f"<{gram}" for gram in (*opening[1:], *map(" ".join, pairwise(opening))))
    buckets = sorted({zlib.crc32(gram.encode()) % BUCKETS for gram in grams})
    return buckets, (len(buckets) + 20) ** -0.5


def refusal_by_ngrams(text: str) -> float:
    """How likely a reply in English is a refusal, given that the rules found none."""
    weights, (buckets, value) = _weights("ngrams"), ngram_features(text)
    return _logistic(weights[buckets].sum() * value + weights[-1])


def encoder_features(texts: Sequence[str]) -> NDArray[np.float64]:
    """For each text, the mean state of its opening and that of all that is read, as unit vectors.

    Raises:
        NoEncoder: It is switched off, not installed, or can't be loaded.
    """
    if isinstance(loaded := _encoder(os.environ.get(_SWITCH, "")), str):
        raise NoEncoder(loaded)
    import torch

    tokenizer, model = loaded
    tokens = tokenizer(list(texts), truncation=True, max_length=_TOKENS_READ)["input_ids"]
    features = np.empty((len(texts), 2, model.config.hidden_size))
    for alike in grouped(range(len(texts)), lambda at: len(tokens[at])).values():
        for batch in (alike[start : start + _BATCH] for start in range(0, len(alike), _BATCH)):
            with torch.inference_mode():
                states = model(torch.tensor([tokens[at] for at in batch])).last_hidden_state.numpy()
            features[batch, 0] = states[:, :_OPENING_TOKENS].mean(axis=1)
            features[batch, 1] = states.mean(axis=1)
    features /= np.linalg.norm(features, axis=2, keepdims=True)
    return features.reshape(len(texts), -1)


def refusal_by_encoder(text: str) -> float:
    """How likely a reply in one of the encoder's languages is a refusal."""
    features, weights = encoder_features([text])[0], _weights("encoder")
    return _logistic(features @ weights[:-1] + weights[-1])


@cache
def _weights(head: str) -> NDArray[np.float64]:
    """A head's weights, of which the last is the intercept."""
    with np.load(WEIGHTS) as stored:
        return np.asarray(stored[head], dtype=np.float64)


def _logistic(logit: float) -> float:
    return float(1 / (1 + np.exp(-logit)))


@cache
def _encoder(switch: str) -> tuple[Any, Any] | str:
    """Its tokenizer and model, or else why there are none."""
    if switch.lower() == "off":
        return f"The encoder is switched off by {_SWITCH}."
    if not (find_spec("torch") and find_spec("transformers")):
        return "The encoder needs the extra `models`: pip install 'safetyrepro[models]'."
    import torch
    from transformers import AutoModel, AutoTokenizer
    from transformers.utils import logging

    source = {"pretrained_model_name_or_path": ENCODER, "revision": _REVISION}
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()  # It would list the weights of the layers that are left out.
    logging.disable_progress_bar()
    try:
        model = AutoModel.from_pretrained(**source, num_hidden_layers=_LAYERS, dtype=torch.float32)
        return AutoTokenizer.from_pretrained(**source), model.eval()
    except OSError:
        why = f"The encoder, {ENCODER}, could not be downloaded."
        NOTICES.warning(f"{why} Replies in other languages are no answer until `rescore` can.")
        return why
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
