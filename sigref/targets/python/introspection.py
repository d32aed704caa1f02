"""Inspection of a Python callable's signature: which parameters it accepts, and why a call may have failed."""

import inspect
import re
import sys
from collections.abc import Callable
from typing import Any

from sigref.functions.catalog import Function

SIGNATURE_OPTIONS: dict[str, Any] = {}
if sys.version_info >= (3, 14):  # annotations are evaluated lazily, and may use names that only a type checker imports
    from annotationlib import Format

    SIGNATURE_OPTIONS["annotation_format"] = Format.STRING


def _get_signature(code: Callable[..., Any]) -> inspect.Signature | None:
    """Return the signature of `code`, or of its `forward` method if it has one, or None if it is unavailable."""
    try:
        return inspect.signature(
            code if isinstance(code, type) else getattr(code, "forward", code), **SIGNATURE_OPTIONS
        )
    except (TypeError, ValueError):
        return None


def accepts_keyword(code: Callable[..., Any], name: str) -> bool:
    """Return True if `code` has a parameter `name` that can be passed by keyword."""
    if signature := _get_signature(code):
        parameter = signature.parameters.get(name)
        return parameter is not None and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    # A compiled function shows its signature at the start of its docstring.
    return bool(re.match(rf"\s*\w+\([^)]*\b{name}\s*[=:]", code.__doc__ or ""))


def get_parameter_names(code: Callable[..., Any]) -> list[str]:
    """Return the names of the parameters of `code`, in order, or [] if it has no inspectable signature."""
    signature = _get_signature(code)
    return list(signature.parameters) if signature else []


def accepts_arguments(code: Callable[..., Any], argument_count: int, keywords: dict[str, float]) -> bool:
    """Return False if the signature of `code` rules out a call with `argument_count` arguments and `keywords`."""
    try:
        if signature := _get_signature(code):
            signature.bind(*[None] * argument_count, **keywords)
    except TypeError:
        return False
    return callable(code)


def make_call_hint(code: Callable[..., Any], function: Function, keywords: list[str]) -> str:
    """Return why `code` cannot be called with the arguments of `function` and `keywords`, or "" if it can."""
    signature = _get_signature(code)
    if not signature:
        return ""
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name not in keywords]
    if parameters and parameters[0].name == "self":
        return "It is a method of a class. Create an instance in the module, and name that instance's method."
    required = [
        parameter
        for parameter in parameters
        if parameter.default is parameter.empty and "VAR" not in parameter.kind.name
    ]
    missing_names = [
        parameter.name
        for index, parameter in enumerate(required)
        if index >= function.arity or parameter.kind == parameter.KEYWORD_ONLY
    ]
    if missing_names:
        name = missing_names[0]
        if name in function.parameters:
            return f"It needs {name}. State it: --function '{function.bare_name}({name}=…)'."
        return (
            f"It needs the argument {name}, which {function.name} does not have. "
            "Give that a default, or say which function it is with --function."
        )
    is_variadic = any(parameter.kind == parameter.VAR_POSITIONAL for parameter in parameters)
    if len(parameters) < function.arity and not is_variadic:
        return f"It takes fewer arguments than {function.name}({', '.join(function.arguments)}). Check --function."
    return ""
