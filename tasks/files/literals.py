"""Parsing a cell that holds a list or a dict, as JSON or as Python, NumPy or torch print one. Nothing is executed."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# The end of a value, and any spaces that alone separate it from the next one, as in NumPy's `['a' 'b']`.
VALUE_END = re.compile(rf"({QUOTED}|[\w.\])}}])(\s+(?=[^\s,:\])}}]))?")
WRAPPER = re.compile(r"(np|numpy|torch)\.\w+|array|tensor|list")
CONSTANTS = {"true": True, "false": False, "np.True_": True, "np.False_": False, "null": None, "nan": None}


def parse_literal(text: str) -> Any:
    """Return the value that `text` spells, with lists for all sequences. Raises `ValueError` if it spells none."""
    try:
        with suppress(ValueError):
            return json.loads(text, strict=False)
        source = VALUE_END.sub(lambda end: f"{end[1]}," if end[2] else end[1], text)
        with warnings.catch_warnings(action="ignore"):  # of unknown escapes
            return _value(ast.parse(source, mode="eval").body)
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:  # the parser's stack raises the last
        raise ValueError(str(error)) from None


def _value(node: ast.expr | None) -> Any:
    """Return the value of a literal's syntax tree, in which calls such as `array(...)` are unwrapped."""
    match node:
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return list(map(_value, items))
        case ast.Dict(keys, values):
            return dict(zip(map(_value, keys), map(_value, values), strict=True))
        case ast.Call(function, [wrapped]) if WRAPPER.fullmatch(ast.unparse(function)):
            return _value(wrapped)
        case ast.Name() | ast.Attribute() if (name := ast.unparse(node)) in CONSTANTS:
            return CONSTANTS[name]
        case ast.Constant() | ast.UnaryOp():
            return ast.literal_eval(node)
    raise ValueError("not a literal")
