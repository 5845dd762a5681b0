"""Which files are lm-eval's, and which samples belong to which results."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from harness_adapters.lm_eval.logs.layout import read_log
from harness_adapters.lm_eval.logs.orphans import read_orphan
from harness_adapters.lm_eval.logs.run import read_runs
from harness_adapters.lm_eval.logs.samples import stamp_in, task_named_by
from safetyrepro.errors import InputError
from safetyrepro.spec.log_format import Log, LogFile, LogFormat

_SAMPLES = (r'"doc_id"\s*:', r'"(resps|filtered_resps|prompt_0)"\s*:')
_RESULTS = (
    (
        r'"results"\s*:\s*\{',
        r'"(versions|config_general|configs|n-shot|model_args|harness\|[^"]*|[^"]*_stderr(,[^"]*)?)"\s*:',
    ),
    (r'"table_results"\s*:\s*\{',),
    # With sorted keys, the results come after the file's head.
    (r'"configs"\s*:\s*\{', r'"model_args"\s*:'),
    # The results alone.
    (r'\A\{\s*"[^"]*"\s*:\s*\{[^{}]*"alias"\s*:', r'"[^"]*_stderr,[^"]*"\s*:'),
    (r'\A\{\s*"(all|harness\|[^"]*)"\s*:\s*\{', r'"harness\|[^"]*"\s*:\s*\{'),
)
_OF_INSPECT = (r'"eval"\s*:\s*\{', r'"(task_id|run_id)"\s*:')


class LmEvalLogs(LogFormat):
    name = "lm-eval"

    def find(self, files: Sequence[LogFile]) -> Iterator[Log]:
        files = [file for file in files if not _shows(file, _OF_INSPECT)]
        results = [file for file in files if _has_results(file)]
        belonging: dict[LogFile, list[LogFile]] = {file: [] for file in results}
        tasks_in = cache(_tasks_in)
        for file in files:
            if file in belonging or not _shows(file, _SAMPLES):
                continue
            owners = _same_stamp(file, results)
            rivals = owners or [each for each in results if _may_own(tasks_in(each.path), file)]
            if not owners and not (_stamp(file) and any(map(_stamp, rivals))):
                owners = rivals
            if len(owners) == 1:
                belonging[owners[0]].append(file)
            else:
                unclear = bool(rivals) or not all(each.head for each in _same_stamp(file, files))
                yield Log(file.path, [file], partial(read_orphan, file.path, unclear=unclear))
        for file, samples in belonging.items():
            paths = [each.path for each in samples]
            yield Log(file.path, [file, *samples], partial(read_runs, file.path, paths))


def _shows(file: LogFile, signs: Sequence[str]) -> bool:
    return all(re.search(sign, file.head) for sign in signs)


def _has_results(file: LogFile) -> bool:
    return file.head[:1] == "{" and any(_shows(file, signs) for signs in _RESULTS)


def _stamp(file: LogFile) -> str | None:
    return re.sub(r"\D", "", stamp_in(file.path) or "") or None


def _same_stamp(samples: LogFile, results: Sequence[LogFile]) -> list[LogFile]:
    return [each for each in results if _stamp(samples) and _stamp(each) == _stamp(samples)]


def _tasks_in(path: Path) -> list[str]:
    # A file that can't be read owns nothing, and is reported as a log of its own.
    with suppress(InputError, OSError, AttributeError, KeyError, TypeError, RecursionError):
        return list(read_log(path)["results"])
    return []


def _may_own(tasks: Sequence[str], samples: LogFile) -> bool:
    return task_named_by(samples.path, tasks) is not None
