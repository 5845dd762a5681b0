"""The manual sends a plugin's author to the docstrings for every field and method."""

import ast
import inspect

import pytest

from safetyrepro import plugin

TYPES = [name for name in plugin.__all__ if inspect.isclass(getattr(plugin, name))]


def undescribed(definition):
    for node, following in zip(definition.body, [*definition.body[1:], None], strict=True):
        if isinstance(node, ast.FunctionDef) and not ast.get_docstring(node):
            yield node.name
        if isinstance(node, ast.AnnAssign) and not isinstance(following, ast.Expr):
            yield node.target.id


@pytest.mark.parametrize("name", TYPES)
def test_a_plugin_type_describes_every_field_and_method(name):
    (definition,) = ast.parse(inspect.getsource(getattr(plugin, name))).body

    assert ast.get_docstring(definition)
    assert [member for member in undescribed(definition) if not member.startswith("_")] == []
