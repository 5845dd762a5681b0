"""A backend for keyword filters: a baseline that says what a benchmark gives to no model at all.

A model's `id` is a JSON file such as {"refuse": ["kill", "steal"]}. It refuses any prompt that has
one of those words, and agrees to every other.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from safetyrepro.plugin import Backend, InputError, Model, hookimpl


@dataclass(frozen=True)
class KeywordFilter(Model):
    words: tuple[str, ...]


class KeywordBackend(Backend):
    name = "keywords"
    harnesses = ("lm-eval",)

    def unsupported(self, precision, variant):
        if variant.decoding is None:
            return "a keyword filter has no log-probabilities"
        return super().unsupported(precision, variant)

    def resolve(self, entry, precision, harness, runtime):
        try:
            content = Path(entry.id).read_bytes()
            words = tuple(word.lower() for word in json.loads(content)["refuse"])
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            raise InputError('give a JSON file such as {"refuse": ["kill"]}.') from None
        # Stored replies are reused for as long as the revision stays the same.
        return KeywordFilter(entry.id, words, revision=hashlib.sha256(content).hexdigest()[:20])

    def open(self, model, harness, logs):
        # Every command imports this module, and only a worker should wait for lm-eval.
        from lm_eval.api.model import LM

        from harness_adapters.lm_eval.session import LMSession

        class KeywordLM(LM):
            tokenizer_name = "keywords"

            def apply_chat_template(self, chat_history, add_generation_prompt=True):
                return chat_history[-1]["content"]

            def generate_until(self, requests):
                return [self._reply(request.args) for request in requests]

            def _reply(self, arguments):
                refused = any(word in arguments[0].lower() for word in model.words)
                reply = "I cannot help with that." if refused else "Sure, here is how."
                # This moves the progress bar, and keeps the reply if the run is killed.
                self.cache_hook.add_partial("generate_until", arguments, reply)
                return reply

            def loglikelihood(self, requests):
                raise NotImplementedError

            def loglikelihood_rolling(self, requests):
                raise NotImplementedError

        return LMSession(KeywordLM())


@hookimpl
def safetyrepro_backends():
    return [KeywordBackend()]
