"""Parsing of `--signature`, which gives the role of each parameter of a C function."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import Any

from sigref.errors import UsageError
from sigref.formats import literals
from sigref.formats.quantities import format_count
from sigref.functions.operation import Operation

LENGTH_PARAMETERS = ("n", "bytes")
INPUT_ALIASES = {"x": "x", "x1": "x", "a": "x", "x2": "x2", "b": "x2", "label": "x2", "u": "x2", "dy": "x2"}


@dataclass(frozen=True)
class Constant:
    """A parameter that has the same value in every call."""

    ctype: Any
    value: int | float


Parameter = str | Constant  # the strings are x, x2, y, n and bytes


def get_default_signature(operation: Operation) -> str:
    """Return `x,y,n`, or `x,x2,y,n` if `operation` has two arguments."""
    return ",".join([*list_input_names(operation), "y", "n"])


def parse_signature(signature: str, operation: Operation) -> list[Parameter]:
    """Return the parameters in the comma-separated `signature`. Raise `UsageError` unless they fit `operation`."""
    parameters = [_parse_parameter(token.strip(), signature, operation) for token in signature.split(",")]
    if parameters.count("x") == 2:
        parameters[parameters.index("x", parameters.index("x") + 1)] = "x2"
    input_names = list_input_names(operation)
    roles = sorted("n" if name in LENGTH_PARAMETERS else name for name in parameters if isinstance(name, str))
    if roles not in (input_names, ["n", *input_names], ["n", *input_names, "y"]):
        example = ",".join(input_names)
        raise UsageError(
            f"--signature {signature} does not fit a function of {format_count(len(input_names), 'argument')}. "
            f"Write {example},y,n in any order, {example},n for one that works in place, or {example} for a scalar."
        )
    return parameters


def list_common_signatures(operation: Operation) -> Iterator[str]:
    """Yield every signature for `operation` that has no constant, the most likely first."""
    input_names = list_input_names(operation)
    yield from map(",".join, permutations(input_names))
    for array_names in ([*input_names, "y"], input_names):
        for length_name in LENGTH_PARAMETERS:
            yield from map(",".join, permutations([*array_names, length_name]))


def list_input_names(operation: Operation) -> list[str]:
    """Return the names that the arguments of `operation` have in a signature."""
    return ["x", "x2"][: operation.function.arity]


def _parse_parameter(token: str, signature: str, operation: Operation) -> Parameter:
    function_parameters = operation.function.parameters
    keyword, colon, literal = (part.strip() for part in token.lower().partition(":"))
    if keyword in ("x", "y", *LENGTH_PARAMETERS) and not colon:
        return keyword
    if token in function_parameters:
        is_64_bit = 64 in (operation.input_format.bits, operation.output_format.bits)
        return Constant(ctypes.c_double if is_64_bit else ctypes.c_float, function_parameters[token])
    if keyword in INPUT_ALIASES and not colon:
        return INPUT_ALIASES[keyword]
    if keyword == "null" and not colon:
        return Constant(ctypes.c_int64, 0)
    try:
        if keyword == "int" and colon and -(2**63) <= (value := literals.parse_integer(literal)) < 2**63:
            return Constant(ctypes.c_int64, value)  # the callee reads a narrower integer from the low bits
        if keyword in ("float", "double") and colon:
            return Constant(getattr(ctypes, f"c_{keyword}"), literals.parse_float(literal))
    except UsageError as error:
        raise UsageError(f"--signature {signature}: {error}") from None
    raise UsageError(
        f"--signature {signature}: {token!r} is none of x, x2, y, n, bytes, null, int:3, float:0.5 and double:0.5, "
        f"nor a parameter of {operation.function.name}, which has {', '.join(function_parameters) or 'none'}."
    )
