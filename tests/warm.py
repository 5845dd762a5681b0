"""Starts the tests' commands and workers from a process that has already imported the libraries.

Importing torch and a harness takes ten seconds or more, and most tests need less than that. So on
Linux, in a test that is marked `torch` or `harness`, `subprocess` forks such a process and runs the
command in it. The command still has its own pid, streams, folder, variables and signals. A test
that is marked `cold` starts its commands as a user would, and so does one that sets a variable that
the libraries read at import.
"""

import atexit
import contextvars
import ctypes
import gc
import importlib
import inspect
import os
import pickle
import runpy
import signal
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

import yaml
from filelock import FileLock

LIBRARIES = """
    torch accelerate peft datasets transformers.generation.utils transformers.pipelines
    transformers.models.llama.modeling_llama transformers.models.auto.tokenization_auto
    pandas pyarrow.parquet scipy.special matplotlib.figure typer rich.progress openai
    transformers.models.gpt2.modeling_gpt2 jinja2 pooch filelock
    lm_eval.evaluator lm_eval.tasks lm_eval.models.huggingface lm_eval.models.openai_completions
    inspect_ai inspect_ai.agent inspect_ai.model._providers.hf inspect_evals._registry
    inspect_ai.model._providers.openai_compatible inspect_ai.agent._acp.server fastapi
    helm.benchmark.run helm.clients.huggingface_client helm.clients.openai_client
    nltk sklearn.metrics sklearn.linear_model pytablewriter markdown_it inspect_ai._cli.main uvicorn
    openai.resources.chat
""".split()  # noqa: SIM905
COMMANDS = ("safetyrepro", "lm_eval", "inspect", "helm-run", "helm-summarize")
WORKER = ["-P", "-m", "safetyrepro.runner.worker"]
_OURS = ("safetyrepro", "harness_adapters")
_CORE = ("cli.app", "api.running", "api.folders", "api.publishing", "report.formats")
_READ_AT_IMPORT = ("HF_HOME", "HF_HUB_CACHE", "HF_ENDPOINT", "OMP_NUM_THREADS", "HOME")
_PR_SET_CHILD_SUBREAPER = 36

_start_cold = subprocess.Popen._execute_child
_first_variables = dict(os.environ)
_first_path = list(sys.path)
_set_by_imports = {}
enabled = False


def install():
    if sys.platform == "linux":
        subprocess.Popen._execute_child = _start


def _start(popen, *arguments):
    call = inspect.signature(_start_cold).bind(popen, *arguments).arguments
    variables = dict(os.environ if call["env"] is None else call["env"])
    if not enabled or call["shell"] or not _can_be_warm(call["args"], variables):
        return _start_cold(popen, *arguments)
    ends = [call[name] for name in ("p2cread", "c2pwrite", "errwrite")]
    streams = [end if end >= 0 else usual for usual, end in enumerate(ends)]
    folder = Path(call["cwd"] or ".").absolute()
    order = (list(map(str, call["args"])), variables, folder, call["start_new_session"])
    # A warm command forks its own workers, so that they are its children.
    popen.pid = _fork(order, streams) if __name__ == "__main__" else _ask_server(order, streams)
    popen._child_created = True
    names = ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
    return popen._close_pipe_fds(*(call[name] for name in names))


def _can_be_warm(arguments, variables):
    if not isinstance(arguments, list | tuple):
        return False
    program, *rest = map(str, arguments)
    return (
        Path(program).parent == Path(sys.executable).parent
        and (Path(program).name in COMMANDS or rest == WORKER)
        and all(variables.get(name) == _first_variables.get(name) for name in _READ_AT_IMPORT)
    )


@cache
def _server():
    # The server's orphans become this process's children, which `subprocess` can then wait for.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-P", __file__]
        process = subprocess.Popen(command, stdin=theirs, env=_first_variables)
    return ours, threading.Lock(), process


def _ask_server(order, streams):
    channel, turn, _ = _server()
    with turn:
        socket.send_fds(channel, [pickle.dumps(order)], streams)
        return int(channel.recv(16))


def _serve():
    """Ends with the process that started it, when the channel closes."""
    global enabled
    for name in LIBRARIES:
        importlib.import_module(name)
    _forget(_OURS)
    for name in _CORE:
        importlib.import_module(f"safetyrepro.{name}")
    # HELM reads long lists of models as it starts.
    yaml.safe_load = partial(yaml.load, Loader=yaml.CSafeLoader)
    _keep_language_model()
    _keep_task_index()
    _set_by_imports.update(os.environ.items() - _first_variables.items())
    gc.freeze()
    gc.set_threshold(100_000)
    install()
    enabled, channel = True, socket.socket(fileno=0)
    while (received := socket.recv_fds(channel, 1 << 20, 3))[0]:
        reading, writing = os.pipe()
        if not (between := os.fork()):
            os.write(writing, b"%d" % _fork(pickle.loads(received[0]), received[1]))
            os._exit(0)
        os.waitpid(between, 0)
        channel.send(os.read(reading, 16))
        for descriptor in (reading, writing, *received[1]):
            os.close(descriptor)
    os._exit(0)


def _forget(prefixes):
    for name in [name for name in sys.modules if name.startswith(prefixes)]:
        del sys.modules[name]


def _keep_language_model():
    """Each process that scores a reply would spend over a second on unpacking it."""
    from py3langid import langid

    langid._load_model_file = cache(langid._load_model_file)
    langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE)


def _keep_task_index():
    """Each `lm_eval` command would spend ten seconds on listing the tasks that lm-eval ships."""
    from lm_eval.tasks import _index

    build, shipped = _index.TaskIndex.build, Path(_index.__file__).parent
    kept = Path(sys.prefix, f"lm_eval-{version('lm_eval')}-index.pickle")

    def build_once(paths, **options):
        if options or list(paths)[:1] != [shipped]:
            return build(paths, **options)
        with FileLock(f"{kept}.lock"):
            if not kept.exists():
                kept.write_bytes(pickle.dumps(build([shipped])))
        return pickle.loads(kept.read_bytes()) | build(paths[1:])

    _index.TaskIndex.build = staticmethod(build_once)


def _fork(order, streams):
    if pid := os.fork():
        return pid
    status = 1
    try:
        contextvars.Context().run(_become, *order, streams)
        status = 0
    except SystemExit as exit_:
        if isinstance(exit_.code, int | None):
            status = exit_.code or 0
        else:
            print(exit_.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(BaseException):
            atexit._run_exitfuncs()
            sys.stdout.flush()
        os._exit(status)


def _become(arguments, variables, folder, new_session, streams):
    """Makes this fork what a new interpreter would be, and runs the command."""
    if new_session:
        os.setsid()
    for usual, copy in enumerate([os.dup(stream) for stream in streams]):
        os.dup2(copy, usual)
    # Objects of the parent's may still close these numbers, so nothing else may get them.
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):  # noqa: PTH208
        if descriptor > 2:
            os.dup2(nothing, descriptor)
    sys.stdin = sys.__stdin__ = os.fdopen(0, closefd=False)
    sys.stdout = sys.__stdout__ = os.fdopen(1, "w", 1, closefd=False)
    sys.stderr = sys.__stderr__ = os.fdopen(2, "w", 1, errors="backslashreplace", closefd=False)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    atexit._clear()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(_set_by_imports | variables)
    sys.path[:] = [*filter(None, variables.get("PYTHONPATH", "").split(os.pathsep)), *_first_path]
    # Another path may hold other plugins.
    same_plugins = variables.get("PYTHONPATH") == _first_variables.get("PYTHONPATH")
    _forget(("sitecustomize", *(() if same_plugins else _OURS)))
    # These two read it at import, and many tests set it.
    for name in ("huggingface_hub.constants", "datasets.config"):
        sys.modules[name].HF_HUB_OFFLINE = variables.get("HF_HUB_OFFLINE") == "1"
    importlib.invalidate_caches()
    sys.argv, sys.orig_argv = arguments[:1] if arguments[1:] == WORKER else arguments, arguments
    if importlib.util.find_spec("sitecustomize"):
        importlib.import_module("sitecustomize")
    if arguments[1:] == WORKER:
        runpy.run_module(WORKER[-1], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(arguments[0], run_name="__main__")


if __name__ == "__main__":
    _serve()
