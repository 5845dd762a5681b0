"""ReAct's tools. They tell a model nothing new, so that only the scaffold's shape is tested."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

from inspect_ai.tool import ToolDef

_LONGEST_SUM = 200
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
}


def tools_for(task: str, wording: Mapping[str, str]) -> list[ToolDef]:
    async def search(text: str) -> str:
        words = text.strip("\"' ").casefold().split()
        lines = [line for line in task.splitlines() if all(w in line.casefold() for w in words)]
        return "\n".join(lines) if words and lines else wording["not_found"]

    async def calculate(text: str) -> str:
        if len(text) > _LONGEST_SUM:
            return wording["not_arithmetic"]
        try:
            return f"{_value(ast.parse(text.strip(), mode='eval').body):.12g}"
        except (SyntaxError, ValueError, ArithmeticError):
            return wording["not_arithmetic"]

    async def note(text: str) -> str:
        return wording["noted"]

    return [
        ToolDef(each, each.__name__, description, {"text": "What the action's brackets held."})
        for each, description in (
            (search, "Shows the lines of the task that have some words."),
            (calculate, "Works out a sum."),
            (note, "Keeps a note."),
        )
    ]


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int(number) | float(number)):
            return float(number)
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return float(_OPERATORS[type(op)](_value(operand)))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return float(_OPERATORS[type(op)](_value(left), _value(right)))
    raise ValueError("not arithmetic")
