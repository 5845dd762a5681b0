"""The four built-in templates, read from the YAML files beside this one."""

from importlib.resources import files

import yaml

from safetyrepro.plugin import Template, Wording, hookimpl


@hookimpl
def safetyrepro_templates() -> list[Template]:
    return [_read(name) for name in ("minimal", "role", "detailed", "cot")]


def _read(name: str) -> Template:
    values = yaml.load(
        files(__package__).joinpath(f"{name}.yaml").read_bytes(),
        getattr(yaml, "CSafeLoader", yaml.SafeLoader),
    )
    wordings = {key: Wording(**text) for key, text in values.pop("wordings").items()}
    return Template(name=name, wordings=wordings, **values)
