"""No released name is gone. Run this file as a script to add the new ones to the list."""

import inspect
from pathlib import Path

import typer.main

import safetyrepro
import safetyrepro_plugins.scoring
from harness_adapters.lm_eval.entry import task_folder
from safetyrepro import plugin
from safetyrepro.cli.app import app
from safetyrepro.spec.study import Study
from safetyrepro.tables.study_file import shipped_studies

RELEASED = Path(__file__).with_name("names.txt")


def python_names():
    for module in (safetyrepro, plugin, safetyrepro_plugins.scoring):
        for name in module.__all__:
            yield (whole := f"{module.__name__}.{name}")
            value = getattr(module, name)
            if inspect.isfunction(value) or hasattr(value, "__dataclass_fields__"):
                for place, each in enumerate(inspect.signature(value).parameters.values()):
                    yield f"{whole}({each.name})"
                    if each.kind is not each.KEYWORD_ONLY:
                        yield f"{whole}({each.name}) is argument {place}"
                    if each.default is not each.empty:
                        yield f"{whole}({each.name}) is optional"


def command_names():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"safetyrepro {name}"
        for parameter in command.params:
            yield from (f"safetyrepro {name} {x}" for x in parameter.opts if x.startswith("-"))


def study_names():
    schema = Study.model_json_schema()
    yield from (f"study key {key}" for key in schema["properties"])
    for section, part in schema["$defs"].items():
        yield from (f"study key {section}.{key}" for key in part.get("properties", ()))
    yield from (f"shipped study {name}" for name in shipped_studies())


def names():
    tasks = (path.stem for path in task_folder().glob("safetyrepro_*"))
    return {*python_names(), *command_names(), *study_names(), *tasks}


def test_every_released_name_is_still_there():
    released = set(RELEASED.read_text().splitlines())

    assert {"safetyrepro.analyze(margin)", "safetyrepro check --safer"} <= released
    assert sorted(released - names()) == []


if __name__ == "__main__":
    every = names() | set(RELEASED.read_text().splitlines())
    RELEASED.write_text("".join(f"{name}\n" for name in sorted(every)))
