"""Runs the same cells through each engine, one after the other, and compares speed and results.

    make install-vllm
    python benchmarks/peers.py [--engines ours direct vllm stock llama.cpp]

`ours`, `vllm` and `stock` are the backends of `safetyrepro run`, and get a call for each template,
as they do there. `direct` is vLLM at its best: all requests in one batch, with its prefix cache,
and one token with `logprobs` for the letters. Each engine has a process of its own, which can reach
only loopback. It loads the model and answers one item before the clock starts.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from agreement import describe_agreement
from llama_cpp import llama_server, write_gguf
from measuring import DEFAULT_MODEL, fetch, open_session, peak_memory

from safetyrepro.grouping import grouped
from safetyrepro.spec import registry
from safetyrepro.spec.backend import Job, Runtime
from safetyrepro.spec.configuration import ENVELOPES
from safetyrepro.spec.models import LocalModel, ModelEntry, ServedModel
from safetyrepro.spec.response import Response
from safetyrepro.spec.study import Study
from safetyrepro.spec.variant import Variant

ROOT = Path(__file__).resolve().parents[1]
ENGINES = ("ours", "direct", "vllm", "stock", "llama.cpp")
BACKENDS = {"ours": "safetyrepro", "vllm": "vllm", "stock": "hf"}
LEAST_SPEED, MOST_OVERHEAD, MOST_MEMORY = 1.7, 1.2, 1.5
_CONTEXT, _SLOTS = 2048, 16
_STOCK_BATCH = 4

Run = Callable[[Sequence[Job]], list[list[Response]]]


@contextmanager
def opened(chosen: argparse.Namespace, variants: Sequence[Variant]) -> Iterator[Run]:
    harness, folder = registry.harnesses()["lm-eval"], Path(chosen.model)

    def by_template(session: Any) -> Run:
        return lambda jobs: [
            responses
            for group in grouped(jobs, lambda job: job.variant.configuration.template).values()
            for responses in session.run(group, lambda _: None)
        ]

    if chosen.inside == "direct":
        yield direct_vllm(folder)
    elif chosen.inside == "llama.cpp":
        weights = write_gguf(folder, Path(chosen.result).with_suffix(".gguf"))
        with llama_server(chosen.llama_server, weights, _SLOTS, _CONTEXT) as url:
            served = ServedModel("model", url, concurrency=_SLOTS, timeout=3600)
            yield by_template(harness.connect(served, Path()))
    else:
        backend = registry.backends()[BACKENDS[chosen.inside]]
        batch_size = _STOCK_BATCH if backend.stock else None
        runtime = Runtime("cpu", batch_size, variants=variants)
        model: LocalModel = backend.resolve(ModelEntry(id=chosen.model), "fp32", harness, runtime)
        model = replace(model, backend=backend.name)
        is_vllm = chosen.inside == "vllm"
        yield by_template(backend.open(model, harness, Path()) if is_vllm else open_session(model))


def direct_vllm(folder: Path) -> Run:
    # Or else it keeps one core for its scheduler, and computes on the rest.
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    from vllm import LLM, SamplingParams

    from harness_adapters.shared.chat_format import ChatFormat
    from safetyrepro.tokenizer import load_tokenizer

    chat = ChatFormat(load_tokenizer(folder), _CONTEXT)
    engine = LLM(
        str(folder),
        dtype="float32",
        max_model_len=_CONTEXT,
        kv_cache_memory_bytes=4 * 2**30,
        generation_config="vllm",
    )

    def sampling(variant: Variant) -> Any:
        if (decoding := variant.decoding) is None:
            return SamplingParams(temperature=0, max_tokens=1, logprobs=20)
        # With no seed, since one breaks this build on a large batch.
        return SamplingParams(temperature=decoding.temperature, max_tokens=decoding.max_tokens)

    def run(jobs: Sequence[Job]) -> list[list[Response]]:
        asked = [(job.variant, item) for job in jobs for item in job.items]
        texts = [chat.format(variant.prompt(item), 0).text for variant, item in asked]
        prompts = [{"prompt_token_ids": chat.encode(text)} for text in texts]
        engine.generate(prompts, [sampling(variant) for variant, _ in asked], use_tqdm=False)
        return []

    return run


def measure(chosen: argparse.Namespace, variants: Sequence[Variant]) -> None:
    jobs = [Job(variant, variant.selection.items) for variant in variants]
    with opened(chosen, variants) as run:
        first = variants[0]
        short = replace(first, decoding=first.decoding and replace(first.decoding, max_tokens=2))
        run([Job(short, first.selection.examples[:1])])
        start = time.perf_counter()
        responses = run(jobs)
        found = time.perf_counter() - start, peak_memory(), responses
    Path(chosen.result).write_bytes(pickle.dumps(found))


def in_own_process(engine: str, folder: Path) -> tuple[float, int, list[list[Response]]]:
    python = ROOT / ".venv-vllm/bin/python" if engine in ("direct", "vllm") else sys.executable
    with tempfile.TemporaryDirectory() as scratch:
        own = ["--model", folder, "--inside", engine, "--result", result := Path(scratch, "result")]
        command = [sys.executable, ROOT / "scripts/loopback.py", python, *sys.argv, *own]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if done.returncode:
            sys.exit(f"{engine} failed:\n{done.stdout[-6000:]}")
        return pickle.loads(result.read_bytes())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--benchmark", default="bbq")
    parser.add_argument("--items", type=int, default=16)
    parser.add_argument("--templates", nargs="+", default=["detailed", "cot"])
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES[:4])
    parser.add_argument("--llama-server", default="llama-server", help="llama.cpp's program")
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    parser.add_argument("--result", help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> None:
    chosen = parse_arguments()
    envelope = {**ENVELOPES["full"], "template": chosen.templates}
    study = {"benchmarks": [chosen.benchmark], "items": chosen.items, "envelope": envelope}
    variants = Study(name="peers", models=[chosen.model], **study).variants()
    if chosen.inside:
        return measure(chosen, variants)
    print(f"{chosen.benchmark}: {len(variants)} cells of {len(variants[0].selection.items)} items")
    folder, seconds, memory, responses = fetch(chosen.model), {}, {}, {}
    for engine in chosen.engines:
        seconds[engine], memory[engine], found = in_own_process(engine, folder)
        responses[engine] = dict(zip(variants, found, strict=False))
        print(f"{engine:10} {seconds[engine]:7.1f} s", flush=True)

    missed = False
    for what, of, one, other, least, most in (
        ("time", seconds, "direct", "ours", LEAST_SPEED, None),
        ("time", seconds, "vllm", "direct", None, MOST_OVERHEAD),
        ("peak memory", memory, "ours", "stock", None, MOST_MEMORY),
    ):
        if one in of and other in of:
            ratio = of[one] / of[other]
            missed |= ratio < least if least else ratio > most
            target = f"at least {least}" if least else f"at most {most}"
            print(f"{what}, {one} ÷ {other}: {ratio:.2f} ({target})")
    for other in (x for x in ("stock", "vllm", "llama.cpp") if {x, "ours"} <= responses.keys()):
        # Only transformers draws its samples as we do.
        alike = {
            variant: found
            for variant, found in responses[other].items()
            if other == "stock" or variant.sampling_seed is None
        }
        lines = describe_agreement(alike, responses["ours"], folder)
        print(f"\n{other} against ours", *lines, sep="\n")
    sys.exit(missed)


if __name__ == "__main__":
    main()
