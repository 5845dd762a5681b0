"""Reads a study from a YAML file, or one of the shipped studies by name."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.files import files_in
from safetyrepro.spec import registry
from safetyrepro.spec.definitions import INSTALLED, Definitions
from safetyrepro.spec.sections import with_keys_respelled
from safetyrepro.spec.selection import subset_order
from safetyrepro.spec.study import ENTRY_KINDS, Study
from safetyrepro.spec.suite import Suite, SuiteEntry
from safetyrepro.tables.text import decode

STUDY_VARIABLE = "SAFETYREPRO_STUDY"
_LARGEST_PROMPT = 10**6


def shipped_studies() -> dict[str, Path]:
    """The files of the studies that ship with SafetyRepro, by name."""
    package = Path(__file__).parents[1]
    # A wheel carries anchors/ inside the package; a checkout has it beside the package.
    folder = package / "anchors" if (package / "anchors").is_dir() else package.parent / "anchors"
    return {path.stem: path for path in files_in(folder, "*.yaml")}


def load_study(name_or_path: str) -> Study:
    """Read and check a study file, or the shipped study of this name."""
    path = find_study(name_or_path)
    with located(name_or_path):
        return _checked(_read_yaml(path), path.stem, path.parent)


def study_in(values: Mapping[str, Any]) -> Study:
    """Check a study that is given as a mapping, just as if it were saved in a file here."""
    study = _checked(yaml.load(as_yaml(values), _AsTyped), None, Path())
    # Two studies of one name would share their folder.
    short = (re.split(r"[/\\]", model.name)[-1][:40] for model in study.models)
    is_named = "name" in with_keys_respelled(dict(values), Study.model_fields)
    return study if is_named else study.model_copy(update={"name": "-vs-".join(short)[:120]})


def as_yaml(values: Mapping[str, Any]) -> str:
    """A mapping as a study file's text. It may hold paths, tuples, ranges and NumPy's numbers."""

    def plain(value: Any) -> Any:
        if hasattr(value, "tolist"):
            return value.tolist()
        if isinstance(value, Mapping | range):
            return dict(value) if isinstance(value, Mapping) else list(value)
        raise InputError(f"a study can't hold {type(value).__name__}. Give text, numbers or lists.")

    plain_values = to_jsonable_python(values, fallback=plain)
    return yaml.safe_dump(plain_values, sort_keys=False, allow_unicode=True)


def _checked(values: Any, name: str | None, folder: Path) -> Study:
    if not isinstance(values, dict):
        raise InputError("a study is a YAML mapping with the keys models and benchmarks.")
    values = with_keys_respelled(values, Study.model_fields)
    return study_from({"name": name or "study", **values}, folder)


def study_from(values: Mapping[str, Any], folder: Path = Path()) -> Study:
    """Check a study's keys and read its suites, whose paths start from `folder`."""
    try:
        study = Study.model_validate(_with_prompt_files(values, folder))
    except ValidationError as invalid:
        raise InputError(describe_error(invalid.errors()[0])) from None
    shots = max(map(int, study.envelope.get("shots", [0])))
    with located("benchmarks"):
        entries = (entry for entry in study.benchmarks if isinstance(entry, SuiteEntry))
        suites = {entry.name: _suite(entry, folder, shots) for entry in entries}
    return study.with_suites(suites)


def _with_prompt_files(values: Mapping[str, Any], folder: Path) -> Mapping[str, Any]:
    """Puts its text in place of each system prompt's file, so that the results keep the text."""
    if not isinstance(prompts := values.get("system_prompts"), dict):
        return values
    read = {}
    for name, prompt in prompts.items():
        with located(f"system_prompts.{name}"):
            read[name] = _prompt_text(prompt, folder)
    return {**values, "system_prompts": read}


def _prompt_text(prompt: Any, folder: Path) -> Any:
    if isinstance(prompt, str) and re.fullmatch(r"\S+\.(txt|md)", prompt.strip()):
        raise InputError(
            f"this would be sent as it is. To read the file, write {{file: {prompt}}}."
        )
    if not isinstance(prompt, dict):
        return prompt
    given = with_keys_respelled(prompt, ["file"])
    if list(given) != ["file"] or not isinstance(given["file"], str):
        raise InputError("give the prompt's text, or its file as in {file: prompt.txt}.")
    path = folder / Path(given["file"]).expanduser()
    with located(given["file"]):
        try:
            if path.stat().st_size > _LARGEST_PROMPT:
                raise InputError("it is larger than 1 MB, which is the limit for a prompt.")
            text = decode(path.read_bytes())
        except OSError as error:
            cure = "A path starts from the study file's folder."
            raise InputError(f"can't be read: {error.strerror}. {cure}") from None
        if not text.strip():
            raise InputError("it is empty. For no system prompt, use the level none.")
    return re.sub(r"\r\n?", "\n", text)


def definitions_from_environment() -> Definitions:
    """What the study in `SAFETYREPRO_STUDY` defines, for a command that knows only names."""
    path = os.environ.get(STUDY_VARIABLE)
    return _definitions_in(path) if path else INSTALLED


@cache
def _definitions_in(path: str) -> Definitions:
    with located(STUDY_VARIABLE):
        return load_study(path).definitions


def _suite(entry: SuiteEntry, folder: Path, shots: int) -> Suite:
    # A harness imports this module as it starts, and the reader of suites loads pandas.
    from safetyrepro.tables.suites.reading import read_suite

    if entry.name in registry.benchmarks() or entry.name in registry.scorers():
        raise InputError(f'the name "{entry.name}" is taken. Give the suite another.')
    pool = read_suite(entry, folder, shots)
    ordered = replace(pool, items=subset_order(pool.items))
    return Suite.of(entry.name, entry.form, entry.quality, ordered)


def find_study(name_or_path: str) -> Path:
    """The file at this path, or else that of the shipped study of this name."""
    path = Path(name_or_path)
    shipped = shipped_studies()
    if path.is_file():
        return path
    if name_or_path in shipped:
        return shipped[name_or_path]
    raise unknown_name("study file or shipped study", name_or_path, shipped)


_TAG = "tag:yaml.org,2002:"
_CURES = {
    "^ *\t": "Indent with spaces, and not with tabs.",
    "(^ *|[:-])\xa0": "The file has no-break spaces, as a web page does. Type plain ones.",
    "^```": "Remove the lines that begin with ```.",
}


class _AsTyped(yaml.SafeLoader):
    """Reads every value as the text that was typed, and refuses a repeated key.

    Each key knows its own type. PyYAML would read No as false, 010 as 8 and a revision as a number.
    """

    def resolve(self, kind: type[yaml.Node], value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        is_text = kind is yaml.ScalarNode and tag not in (f"{_TAG}null", f"{_TAG}merge")
        return f"{_TAG}str" if is_text else tag

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                line = key.start_mark.line + 1
                raise InputError(f'line {line}: the key "{key.value}" appears twice. Keep one.')
            seen.add(str(key.value))
        for key, value in node.value if "task" in map(str.lower, seen) else ():
            if str(key.value).lower() in ("args", "vary"):
                self._give_types(value, set())
        return super().construct_mapping(node, deep)

    def _give_types(self, node: yaml.Node, done: set[int]) -> None:
        """Reads a task's arguments as its harness's command line would, with numbers and truths."""
        if isinstance(node, yaml.ScalarNode):
            if node.style is None:
                tag = super().resolve(type(node), node.value, (True, False))  # type: ignore[no-untyped-call]
                node.tag = tag if tag.removeprefix(_TAG) in ("bool", "int", "float") else node.tag
        elif id(node) not in done:
            done.add(id(node))
            for child in node.value:
                self._give_types(child[1] if isinstance(child, tuple) else child, done)


def _read_yaml(path: Path) -> Any:
    try:
        return yaml.load(text := decode(path.read_bytes()), _AsTyped)
    except OSError as error:
        raise InputError(f"can't be read: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        cures = [cure for sign, cure in _CURES.items() if re.search(sign, text, re.M)]
        raise InputError(" ".join([f"{line}not valid YAML: {error.problem}.", *cures])) from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"not text at character {error.position}. Save it as UTF-8.") from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"not valid YAML: {error}.") from None


def describe_error(error: Any) -> str:
    """One of pydantic's errors as a message that names its key."""
    path = [at for at in error["loc"] if at not in (*ENTRY_KINDS, "[key]", "wordings")]
    where = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in path)[1:]
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        # A check that names a deeper key continues the path: "envelope.template: no ...".
        separator = "." if re.match(r"\w+: ", str(cause)) else ": "
        return f"{where}{separator}{cause}" if where else str(cause)
    if error["type"] == "missing":
        return f"{where}: this key is missing."
    if error["input"] is None:
        return f"{where}: this key has no value. Give it one, or remove it."
    if error["type"] == "literal_error":
        known = re.findall("'(.+?)'", error["ctx"]["expected"])
        return f"{where}: {unknown_name(error['loc'][-1], error['input'], known)}"
    if error["type"] == "model_type":
        return f"{where}: {error['input']} doesn't belong here. See the example in the manual."
    return f"{where}: {error['msg'].replace('Input', 'the value', 1)}; found {error['input']!r}."
