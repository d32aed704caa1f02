"""Python targets: a callable, or a module or file whose functions are identified by their names."""

import inspect
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from sigref.errors import FailureKind, TargetCallError, UnsupportedError, UsageError, make_unknown_name_error
from sigref.functions.catalog import ALIASES, Derivation, Function
from sigref.functions.operation import Operation
from sigref.targets.backends.base import ArrayFunction
from sigref.targets.backends.factory import create_backend, infer_calling_convention
from sigref.targets.base import (
    CALLING_CONVENTIONS,
    Kernel,
    TargetCallContext,
    TargetSpec,
    get_object_name,
    list_gradient_functions,
    make_first_call_inputs,
)
from sigref.targets.names import NamedTarget, infer_function
from sigref.targets.python import introspection
from sigref.targets.python.gradients import create_derivative_kernel
from sigref.targets.python.importer import import_target
from sigref.targets.python.kernels import ListKernel, PythonKernel, ScalarKernel
from sigref.targets.python.members import Member, find_members

# If a module lacks the entry by which a spec calls the sigmoid, the first of these that it defines is used.
SIGMOID_ENTRIES = ("sigmoid", "forward_batch", "forward")
AUTODIFF_DERIVATIONS = (Derivation.GRAD, Derivation.GRAD2, Derivation.BACKWARD)
UNDEFINED_MESSAGE = "it does not define this function"
MAX_LISTED_NAMES = 40


class PythonTarget(NamedTarget):
    """A set of Python callables, with the derivatives that autodiff provides for them."""

    def __init__(
        self, spec: TargetSpec, call_context: TargetCallContext, definitions: dict[str, Member], module: object
    ) -> None:
        self.spec = spec
        self.call_context = call_context
        self.definitions = definitions  # by the function's bare name or alias
        file = getattr(module, "__file__", None)
        self.files = [Path(file)] if isinstance(file, str) else []
        self.packages = [getattr(module, "__name__", "").partition(".")[0]]

    def list_functions(self, requested_functions: Sequence[str]) -> Sequence[str]:
        """Return `requested_functions`, or else the defined ones in catalog order. --grad adds their gradients."""
        catalog = self.spec.catalog
        defined = {member.function.bare_name: member.function for member in self.definitions.values()}
        if requested_functions:
            functions = [catalog.get_function(name) for name in requested_functions]
        else:
            functions = [defined[known.bare_name] for known in catalog.all_functions if known.bare_name in defined]
        if self.spec.grad:
            functions += list_gradient_functions([function for function in functions if function.bare_name in defined])
            if not any(function.derivation in AUTODIFF_DERIVATIONS for function in functions):
                names = ", ".join(function.name for function in functions)
                raise UsageError(f"--grad: sigref knows no gradient of {names}.")
        return list(dict.fromkeys(function.name for function in functions))

    def has_entry(self, entry: str) -> bool:
        """Return True if the alias `entry` has its own definition."""
        return entry in ALIASES and entry in self.definitions

    def get_kernel(self, operation: Operation, entry: str) -> Kernel:
        """Return a kernel that calls the definition of the function, or differentiates that of its primal."""
        name, function, derivations = self._find_primal(operation.function, entry)
        with self.call_context:
            code, keywords = self._instantiate_member(self.definitions[name], function)
            calls = self.spec.calls or infer_calling_convention(code)
            backend = create_backend(calls, self.spec.device, in_worker=isinstance(self.spec.source, str))
            if derivations and not (self.spec.grad or backend.has_autodiff):
                raise UnsupportedError(UNDEFINED_MESSAGE)
            hint = introspection.make_call_hint(code, function, list(keywords))
            code = backend.prepare_function(code, operation)
            if keywords:
                code = partial(code, **keywords)
            for derivation in derivations[:-1]:
                code = backend.differentiate_function(code, derivation)
        self.packages = list({*self.packages, *backend.packages})
        kernel: Kernel
        if derivations:
            kernel = create_derivative_kernel(operation, self.call_context, code, derivations[-1], backend)
        elif calls == "list" and name != "forward":
            kernel = ListKernel(operation, self.call_context, code, uses_numpy_scalars=False)
        elif calls in ("scalar", "list") and not (name == "forward_batch" and len(self.definitions) > 1):
            kernel = ScalarKernel(operation, self.call_context, code, uses_numpy_scalars=False)
        elif name == "forward" and calls == "numpy":
            kernel = _select_array_or_scalar_kernel(PythonKernel(operation, self.call_context, code, backend))
        else:
            kernel = PythonKernel(operation, self.call_context, code, backend)
        kernel.first_call_hint = hint
        return kernel

    def _find_primal(self, function: Function, entry: str) -> tuple[str, Function, list[Derivation]]:
        """Return the nearest definition's key and function, and the derivations that lead from it to `function`."""
        derivations: list[Derivation] = []
        while not (name := self._find_definition(function, entry)):
            primal = function.primal
            derivation = function.derivation
            if not primal or not derivation or derivation not in AUTODIFF_DERIVATIONS:
                raise UnsupportedError(UNDEFINED_MESSAGE)
            gated = derivation is Derivation.BACKWARD and primal.derive_function(Derivation.GATED)
            if gated and self._find_definition(gated, entry):  # F_backward is also the gradient of F_gated
                function = gated
                derivations.insert(0, Derivation.GRAD)
            else:
                function = primal
                derivations.insert(0, derivation)
        return name, function, derivations

    def _find_definition(self, function: Function, entry: str) -> str | None:
        """Return the key of `function` in `definitions`, or None."""
        if function.name != SIGMOID_ENTRIES[0]:
            names = [function.bare_name]
        elif entry in ALIASES:
            names = [entry, *SIGMOID_ENTRIES]
        else:
            names = [*SIGMOID_ENTRIES]
        return next((name for name in names if name in self.definitions), None)

    def _instantiate_member(self, member: Member, function: Function) -> tuple[ArrayFunction, dict[str, float]]:
        """Return the callable of `member`, and the parameters of `function` to pass to it as keywords.

        For a class, such as `torch.nn.ELU`, the keywords go to the constructor instead.
        """
        keywords = {
            name: value
            for name, value in function.explicit_parameters.items()
            if introspection.accepts_keyword(member.code, name)
        }
        for name in function.explicit_parameters.keys() - keywords.keys():
            assumption = f"{member.name} has no keyword {name}, so it was assumed to have that value built in."
            self.assumptions = list(dict.fromkeys([*self.assumptions, assumption]))
        if not isinstance(member.code, type):
            return member.code, keywords
        # A class in a module may be a layer with weights, such as SwiGLU(width), and not a kernel.
        if not member.is_certain and not introspection.accepts_arguments(member.code, 0, keywords):
            raise UnsupportedError(f"the class {member.name} has required constructor arguments")
        try:
            instance = member.code(**keywords)
        except Exception as error:
            raise UsageError(
                f"{member.name} is a class that sigref cannot instantiate ({error}). Name an instance of it."
            ) from None
        if not member.is_certain and not introspection.accepts_arguments(instance, function.arity, {}):
            raise UnsupportedError(
                f"an instance of {member.name} cannot be called with ({', '.join(function.arguments)})"
            )
        return instance, {}


def _select_array_or_scalar_kernel(kernel: PythonKernel) -> Kernel:
    """Return `kernel` if its function accepts an array, and otherwise a scalar kernel.

    `forward` need only accept one value, but with arrays it can be checked on many more inputs.
    """
    inputs = make_first_call_inputs(kernel.operation)
    try:
        kernel.extra_calls.append(("plain", inputs, kernel.call_batch(inputs, "plain")))
    except TargetCallError as error:
        if error.kind == FailureKind.EXCEPTION:
            return ScalarKernel(kernel.operation, kernel.call_context, kernel.function, uses_numpy_scalars=True)
        kernel.extra_calls.append(("plain", inputs, error))
    return kernel


def load_python_target(
    spec: TargetSpec, call_context: TargetCallContext, requested_functions: Sequence[str]
) -> PythonTarget:
    """Import the module or callable that `spec` names, and identify the functions that it defines."""
    spec.reject_other_options("a Python target", "calls", "device", "grad")
    if spec.calls == "native":
        raise UsageError(f"--calls native is for C functions, and {spec} is a Python target.")
    if spec.calls not in (None, *CALLING_CONVENTIONS):
        raise make_unknown_name_error("calling convention", str(spec.calls), CALLING_CONVENTIONS)
    obj, name, module = _resolve_source(spec, call_context)
    functions = [spec.catalog.get_function(text) for text in requested_functions]
    if isinstance(obj, ModuleType):
        return _create_module_target(spec, call_context, obj, functions)
    if not callable(obj):
        raise UsageError(f"{spec} is a {type(obj).__name__}, not a function.")
    if spec.grad:  # the callable is then the primal of the requested derivatives
        functions = [
            function.primal if function.primal and function.derivation in AUTODIFF_DERIVATIONS else function
            for function in functions
        ]
    target = PythonTarget(spec, call_context, {}, module)
    function_names = list(dict.fromkeys(function.name for function in functions))
    function = spec.catalog.get_function(infer_function(target, spec, name, function_names))
    entry = name if ALIASES.get(name) == function.name else function.bare_name
    target.definitions[entry] = Member(name, obj, function)
    return target


def _create_module_target(
    spec: TargetSpec, call_context: TargetCallContext, module: ModuleType, requested_functions: Sequence[Function]
) -> PythonTarget:
    definitions, assumptions = find_members(module, requested_functions, spec.catalog)
    if not definitions and not requested_functions:
        message = f"{spec} defines no function by a name that `sigref list functions` shows. Name yours: {spec}:NAME"
        raise UsageError("\n".join([message, *assumptions]))
    target = PythonTarget(spec, call_context, definitions, module)
    target.assumptions = assumptions
    target.unconfirmed_names = {
        entry: member.name for entry, member in definitions.items() if member.has_unknown_qualifier
    }
    return target


def _resolve_source(spec: TargetSpec, call_context: TargetCallContext) -> tuple[Any, str, ModuleType | None]:
    """Return the object that `spec.source` refers to, its name, and its module."""
    if not isinstance(spec.source, str):
        code = inspect.unwrap(getattr(spec.source, "func", spec.source))
        return spec.source, get_object_name(spec.source), sys.modules.get(getattr(code, "__module__", None) or "")
    location, colon, attribute_path = spec.source.rpartition(":")
    if not colon or (attribute_path.lower().endswith(".py") and Path(spec.source).drive):
        module = import_target(spec.source, spec.directory, call_context)
        return module, "", module
    module = import_target(location, spec.directory, call_context)
    obj: Any = module
    for name in attribute_path.split("."):
        if not hasattr(obj, name):
            choices = [choice for choice in dir(obj) if choice[0] != "_" and callable(getattr(obj, choice, None))]
            if not get_close_matches(name, choices):
                choices = choices[:MAX_LISTED_NAMES]
            raise UsageError(f"{location}: {make_unknown_name_error('name', name, choices)}")
        obj = getattr(obj, name)
    return obj, name, module
