"""The presets for Python libraries: `reference`, `torch`, `jax` and `scipy`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sigref import reference
from sigref.errors import UnsupportedError
from sigref.formats.registry import COMMON_FLOATS
from sigref.functions.catalog import ALIASES, BUILT_IN, Derivation, Function
from sigref.functions.operation import Operation
from sigref.targets.backends.base import ArrayBackend, ArrayFunction
from sigref.targets.backends.factory import create_backend
from sigref.targets.base import Kernel, Target, TargetCallContext, TargetSpec, list_gradient_functions
from sigref.targets.presets.libraries import LIBRARY_LOADERS
from sigref.targets.presets.reference_derivatives import get_reference_implementation
from sigref.targets.python.gradients import create_derivative_kernel
from sigref.targets.python.introspection import accepts_keyword
from sigref.targets.python.kernels import PythonKernel


class PythonPreset(Target):
    """Every function of one Python library, with the gated forms and derivatives that follow from them."""

    dtypes = tuple(COMMON_FLOATS)
    is_preset = True

    def __init__(self, spec: TargetSpec, call_context: TargetCallContext) -> None:
        self.name = str(spec)
        self.call_context = call_context
        self.catalog = spec.catalog
        self.grad = spec.grad
        self.is_reference = self.name == "reference"
        allowed_options = ("device", "grad") if self.name in ("torch", "jax") else ()
        spec.reject_other_options("a preset", *allowed_options)
        with call_context:
            self.definitions = LIBRARY_LOADERS[self.name]()
            self.backend = _create_preset_backend(self.name, spec.device)
        self.packages = [self.name, *self.backend.packages]
        self.files = [Path(reference.__file__)] if self.is_reference else []

    def list_functions(self, requested_functions: Sequence[str]) -> Sequence[str]:
        """Return `requested_functions` and any gradients that --grad adds, or else all that the library provides."""
        if requested_functions:
            functions = [self.catalog.get_function(name) for name in requested_functions]
            gradients = list_gradient_functions(functions) if self.grad else []
            return list(dict.fromkeys([*requested_functions, *(gradient.name for gradient in gradients)]))
        functions = [BUILT_IN.get_function(name) for name in self.definitions if name not in ALIASES]
        if self.backend.has_autodiff:
            # `derivative` is itself a backward kernel.
            primals = [function for function in functions if function.name != "derivative" and not function.primal]
            functions += list_gradient_functions(primals)
        return [function.name for function in BUILT_IN.all_functions if function in functions]

    def has_entry(self, entry: str) -> bool:
        """Return True if the library defines the alias `entry`."""
        return entry in ALIASES and entry in self.definitions

    def get_kernel(self, operation: Operation, entry: str) -> Kernel:
        """Return the library's kernel for `operation`. Only `reference` supports quantized and mixed types."""
        function = operation.function
        if not operation.quantization:
            code = self.definitions[entry] if self.has_entry(entry) else self._get_implementation(function)
        elif self.is_reference:
            code = partial(_evaluate_with_conversion, operation, self._get_implementation(function))
        else:
            raise UnsupportedError(f"the {self.name} preset has no quantized or mixed types")
        is_autodiff = function.bare_name not in self.definitions and function.derivation is not Derivation.GATED
        # JAX derives these backward passes by transposing JVP rules, so they are linear in dy by construction.
        if self.name == "torch" and is_autodiff and function.primal and function.derivation:
            primal = self._get_implementation(function.primal)
            kernel = create_derivative_kernel(operation, self.call_context, primal, function.derivation, self.backend)
        else:
            code = self.backend.prepare_function(code, operation)
            kernel = PythonKernel(operation, self.call_context, code, self.backend)
        if not self.is_reference:
            kernel.skip_reason = "the library has no kernel for it"
            kernel.rejects_wider_output = True
        return kernel

    def _get_implementation(self, function: Function) -> ArrayFunction:
        """Return a callable for `function` with its parameters bound, or raise `UnsupportedError`."""
        if self.is_reference and (code := get_reference_implementation(function)):
            return code
        if code := self.definitions.get(function.bare_name):
            keyword_names = {name: name for name in function.explicit_parameters if accepts_keyword(code, name)}
            keywords = map_parameters(function, keyword_names, self.name)
            return partial(code, **keywords) if keywords else code
        if function.primal and function.derivation is Derivation.GATED:
            gate = self._get_implementation(function.primal)
            return lambda x, u: gate(x) * u
        if function.primal and function.derivation and self.backend.has_autodiff:
            return self.backend.differentiate_function(self._get_implementation(function.primal), function.derivation)
        raise UnsupportedError(
            f"the {self.name} preset has no entry for it; name a callable as the target, as in module:name"
        )


def _create_preset_backend(library: str, device: str | None) -> ArrayBackend:
    if library != "jax":
        return create_backend(library, device)
    from sigref.targets.backends.jax_programs import JittedJaxBackend

    return JittedJaxBackend(device, manages_caches=True)


def map_parameters(function: Function, keyword_names: Mapping[str, str], library: str) -> dict[str, float]:
    """Return the explicit parameters of `function` under the names that `keyword_names` gives them in `library`.

    Raises `UnsupportedError` if a parameter has a non-default value and no keyword.
    """
    defaults = BUILT_IN.get_function(function.base.bare_name).parameters
    for name, value in function.explicit_parameters.items():
        if name not in keyword_names and value != defaults[name]:
            raise UnsupportedError(f"{library}'s {function.bare_name} has no {name}")
    return {keyword_names[name]: value for name, value in function.explicit_parameters.items() if name in keyword_names}


def _evaluate_with_conversion(operation: Operation, function: ArrayFunction, *arrays: Any) -> Any:
    """Evaluate `function` on `arrays` in float64, and round once to the output format of `operation`."""
    output_format = operation.output_format
    quantized_input = operation.input_format.as_quantized
    quantized_output = output_format.as_quantized
    if quantized_input and quantized_output:
        scales = quantized_input.scale, quantized_input.zero_point, quantized_output.scale, quantized_output.zero_point
        return reference.quantized(function, arrays[0], *scales, quantized_output.ordinal_limits)
    columns = [array.astype(np.float64) for array in arrays]
    if quantized_input:
        columns = [(column - quantized_input.zero_point) * quantized_input.scale for column in columns]
    return output_format.to_native(output_format.encode(np.ravel(function(*columns)))).reshape(arrays[0].shape)
