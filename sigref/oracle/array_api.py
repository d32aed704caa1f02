"""The oracle's public functions on NumPy arrays: `correctly_rounded` and `ulp_error`."""

import os
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sigref.errors import UsageError
from sigref.formats.registry import ALL_FLOATS, Codes, Format
from sigref.functions.catalog import Catalog, Function
from sigref.functions.operation import Operation
from sigref.oracle.evaluator import compute_ulp_errors, round_correctly
from sigref.system import fenv

DefinitionPaths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def correctly_rounded(function: str, *arrays: ArrayLike, define: DefinitionPaths = ()) -> Any:
    """Return the exact values of `function` at `arrays`, rounded to nearest (ties to even) in the arrays' dtype.

    `function` is a name or a formula, and `define` names files of function definitions.
    NaN gives NaN, as does an argument outside the domain; ±inf give the limits.
    """
    with fenv.use_default_fenv():
        operation, columns, shape = _encode_arguments(_resolve_function(function, define), arrays)
        return round_correctly(operation, columns).view(operation.output_format.native_dtype).reshape(shape)[()]


def ulp_error(function: str, *arrays: ArrayLike, got: ArrayLike, define: DefinitionPaths = ()) -> Any:
    """Return |`got` − exact value| as float64, in ULP of the exact value of `function` at `arrays`.

    `got` is first rounded to the arrays' dtype. `function` and `define` are as in `correctly_rounded`.
    Where either value is NaN or infinite, the error is 0 if they agree and infinite if they do not.
    """
    with fenv.use_default_fenv():
        operation, columns, shape = _encode_arguments(_resolve_function(function, define), arrays, got)
        errors = compute_ulp_errors(operation, columns[:-1], columns[-1])
        return np.abs(errors, out=errors).reshape(shape)[()]


def _resolve_function(text: str, define: DefinitionPaths) -> Function:
    paths = [define] if isinstance(define, str | os.PathLike) else define
    return Catalog.from_sources(paths, [text]).get_function(text) if paths else _resolve_without_definitions(text)


@lru_cache(maxsize=64)
def _resolve_without_definitions(text: str) -> Function:
    return Catalog.from_sources((), [text]).get_function(text)


def _encode_arguments(
    function: Function, arrays: tuple[Any, ...], *outputs: Any
) -> tuple[Operation, tuple[Codes, ...], tuple[int, ...]]:
    """Return the operation for the dtype of `arrays`, the flat codes of `arrays` and `outputs`, and their common shape.

    Python numbers take the dtype of the other arrays, or float64 if there are none.
    """
    dtypes = {np.asarray(array).dtype.name for array in arrays if hasattr(array, "dtype")}
    if len(dtypes) > 1 or dtypes - ALL_FLOATS.keys():
        raise UsageError(
            f"the arguments must have one of the float types, not {' and '.join(sorted(dtypes))}. Convert them."
        )
    operation = Operation.from_names(function, dtypes.pop() if dtypes else "float64")
    function.require_argument_count(len(arrays))
    codes = [_encode_array(operation.input_format, np.asarray(array)) for array in (*arrays, *outputs)]
    columns = np.broadcast_arrays(*codes)
    return operation, tuple(np.ravel(column) for column in columns), columns[0].shape


def _encode_array(float_format: Format, array: NDArray[Any]) -> Codes:
    if array.dtype == float_format.native_dtype:
        return array.view(float_format.storage_dtype)
    return float_format.encode(array.astype(np.float64))
