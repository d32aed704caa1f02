"""The base of saved models, which have a fixed input rank, and their own types and quantization."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sigref.errors import UnsupportedError, UsageError
from sigref.formats.quantities import format_count
from sigref.formats.registry import normalize_dtype_name, parse_q_notation
from sigref.functions.operation import Operation, Quantization
from sigref.targets.backends.numpy_backend import NumpyBackend
from sigref.targets.base import Kernel, TargetCallContext, TargetSpec
from sigref.targets.names import SingleFunctionTarget
from sigref.targets.python.kernels import PythonKernel

ModelFunction = Callable[..., NDArray[Any]]  # takes one array for each input, in the model's shape

MIN_BATCHED_SIZE = 256  # a model with a smaller fixed size is given as few inputs as a scalar kernel


class TensorType(NamedTuple):
    """The element type of a model's input or output, and its quantization if it has one."""

    dtype: str
    scale: float | None = None
    zero_point: int | None = None


def create_model_kernel(
    operation: Operation, call_context: TargetCallContext, run_model: ModelFunction, dimensions: Sequence[int | None]
) -> Kernel:
    """Return a kernel that reshapes each batch to `dimensions`, in which None is dynamic, and calls `run_model`.

    A batch grows along the first dynamic dimension. It is padded or split to fit the fixed ones.
    """
    dynamic_axis = dimensions.index(None) if None in dimensions else None
    shape = [1 if size is None else size for size in dimensions]
    row_size = math.prod(shape)
    if dynamic_axis is not None:
        shape[dynamic_axis] = -1

    def run_batch(*arrays: NDArray[Any]) -> NDArray[Any]:
        size = len(arrays[0])
        row_count = -(-size // row_size)
        padded_size = row_count * row_size
        padded_arrays = [array if size == padded_size else np.resize(array, padded_size) for array in arrays]
        chunk_shape = (row_count, row_size) if dynamic_axis is None else (1, padded_size)
        calls = zip(*(array.reshape(chunk_shape) for array in padded_arrays), strict=True)
        outputs = [run_model(*(chunk.reshape(shape) for chunk in chunks)).ravel() for chunks in calls]
        y = np.concatenate(outputs) if outputs else np.empty(0, operation.output_format.native_dtype)
        return y[:size] if len(y) == padded_size else y

    kernel = PythonKernel(operation, call_context, run_batch, NumpyBackend())
    kernel.layouts = ("plain", "offset")
    kernel.is_scalar = dynamic_axis is None and row_size < MIN_BATCHED_SIZE
    return kernel


class SavedModel(SingleFunctionTarget):
    """A model file that computes one function. A subclass loads it and calls `set_tensor_types`."""

    input_types: Sequence[TensorType]
    output_type: TensorType

    def __init__(self, spec: TargetSpec, call_context: TargetCallContext, requested_functions: Sequence[str]) -> None:
        self.path = spec.directory / str(spec)
        if not self.path.is_file():
            raise UsageError(f"there is no file {self.path}. Check the path.")
        super().__init__(spec, call_context, self.path.stem, requested_functions)
        self.files = [self.path]

    def set_tensor_types(self, inputs: Sequence[TensorType], outputs: Sequence[TensorType]) -> None:
        """Record the model's types. Raise `UsageError` unless it has `inputs` of one type and one of `outputs`."""
        if len(outputs) != 1 or not inputs:
            raise UsageError(f"{self.path} must have an input and exactly one output.")
        try:
            *self.input_types, self.output_type = (
                tensor._replace(dtype=normalize_dtype_name(tensor.dtype)) for tensor in (*inputs, *outputs)
            )
        except UsageError as error:
            raise UsageError(f"{self.path} has an {error}") from None
        if len(set(self.input_types)) > 1:
            raise UsageError(f"the inputs of {self.path} must have one type.")
        self.dtypes = [self.input_types[0].dtype]

    def resolve_quantization(self, function: str, dtype: str, requested: Quantization) -> Quantization:
        """Return `requested`, completed from the model. The user's values win, since the model's scale may be wrong."""
        input_type = self.input_types[0]
        output_type = self.output_type
        resolved = requested
        if input_type.scale and requested.input_scale is None and not parse_q_notation(dtype):
            input_zero_point = requested.input_zero_point or input_type.zero_point or 0
            resolved = replace(resolved, input_scale=input_type.scale, input_zero_point=input_zero_point)
        output_dtype = requested.output_dtype
        if output_type.scale and not (output_dtype and parse_q_notation(normalize_dtype_name(output_dtype))):
            scale = requested.output_scale or output_type.scale
            zero_point = output_type.zero_point if requested.output_zero_point is None else requested.output_zero_point
            resolved = replace(resolved, output_scale=scale, output_zero_point=zero_point)
        if not output_dtype and output_type.dtype != input_type.dtype:
            resolved = replace(resolved, output_dtype=output_type.dtype)
        return resolved

    def require_operation(self, operation: Operation) -> None:
        """Raise unless the model has the input type and the argument count of `operation`."""
        if operation.input_format.native_dtype.name != self.input_types[0].dtype:
            raise UnsupportedError(f"the model takes {self.input_types[0].dtype}")
        if len(self.input_types) != operation.function.arity:
            raise UsageError(
                f"the model has {format_count(len(self.input_types), 'input')}, "
                f"but {self.function} takes {operation.function.arity}."
            )
