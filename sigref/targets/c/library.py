"""C functions in shared libraries."""

import ctypes
from collections.abc import Sequence
from functools import partial

import numpy as np

from sigref.errors import FailureKind, TargetCallError, UsageError
from sigref.formats.buffers import allocate_aligned
from sigref.formats.registry import Codes
from sigref.formats.storage_words import from_storage_words, to_storage_words
from sigref.functions.operation import Inputs, Operation
from sigref.results.layout_names import Layout
from sigref.targets.base import BoundFunction, Kernel, TargetCallContext, TargetSpec
from sigref.targets.c.signatures import LENGTH_PARAMETERS, Constant, get_default_signature, parse_signature
from sigref.targets.dependencies import find_mapped_library
from sigref.targets.layouts import GUARD_SIZE, get_poison_value, require_outputs_written
from sigref.targets.names import SingleFunctionTarget


class CKernel(Kernel):
    """Calls the C function at an address, with the parameters that a --signature string describes."""

    first_call_hint = (
        "Say how it is called with --signature: x,y,n (the default), another order, x,n (in place) or x (scalar)."
    )

    def __init__(
        self,
        operation: Operation,
        call_context: TargetCallContext,
        address: int,
        signature: str,
        uses_native_half: bool,
    ) -> None:
        """Bind the function. If `uses_native_half`, 16-bit scalars are passed as floats, not as bit patterns."""
        super().__init__(operation, call_context)
        self.address = address
        self.signature = signature
        self.uses_native_half = uses_native_half
        self.parameters = parse_signature(signature, operation)
        is_same_width = operation.input_format.storage_dtype == operation.output_format.storage_dtype
        if not any(parameter in LENGTH_PARAMETERS for parameter in self.parameters):
            from sigref.targets.c.scalar_loop import compile_scalar_loop

            address, self.parameters = compile_scalar_loop(address, self.parameters, operation, uses_native_half)
            self.layouts = ("plain", "threads")
        elif is_same_width:
            self.layouts = ("plain", "threads", "offset", "in_place")
        elif "y" in self.parameters:
            self.layouts = ("plain", "threads", "offset")
        else:
            raise UsageError("a function that works in place needs inputs and outputs of one width.")
        argument_types = [
            parameter.ctype if isinstance(parameter, Constant) else ctypes.c_size_t for parameter in self.parameters
        ]
        self.function = ctypes.CFUNCTYPE(None, *argument_types)(address)

    def call_batch(self, inputs: Inputs, layout: Layout) -> Codes:
        """Return the output codes for `inputs` in `layout`, after checking for overruns and unwritten outputs."""

        def record_outputs(words: Codes) -> None:
            self.extra_calls.append((layout, inputs, from_storage_words(self.operation.output_format, words)))

        call_once = partial(self._call_once, inputs, layout)
        if "y" in self.parameters and layout != "in_place":
            y = require_outputs_written(call_once, record_outputs)
        else:
            y = call_once(0)
        return from_storage_words(self.operation.output_format, y)

    def bind_buffers(self, x: Codes, y: Codes, x2: Codes | None = None) -> tuple[Codes, BoundFunction]:
        """Return the input buffer (`y` for an in-place function), and a function that passes the buffers directly."""
        if not (self.operation.input_format.fills_storage and self.operation.output_format.fills_storage):
            return super().bind_buffers(x, y, x2)
        if "y" not in self.parameters:
            x = y
        return x, self._bind_arguments({"x": x, "x2": x if x2 is None else x2, "y": y}, len(y))

    def _bind_arguments(self, arrays: dict[str, Codes], size: int) -> BoundFunction:
        """Return a function that calls the kernel on the first `size` elements of `arrays`, by parameter name."""
        values = {name: array.ctypes.data for name, array in arrays.items()}
        values |= {"n": size, "bytes": size * arrays["x"].itemsize}
        arguments = [
            parameter.value if isinstance(parameter, Constant) else values[parameter] for parameter in self.parameters
        ]
        overwritable_indices = () if "y" in self.parameters else (0,)

        def call_kernel() -> tuple[int, ...]:
            try:
                with self.call_context:
                    self.function(*arguments)
            except OSError as error:  # how ctypes reports a crash on Windows
                raise TargetCallError(FailureKind.CRASH, f"it crashed ({error})") from None
            return overwritable_indices

        return call_kernel

    def _call_once(self, inputs: Inputs, layout: Layout, poison_index: int) -> Codes:
        """Call the function on buffers with poisoned guard regions, and return the storage words of its output."""
        size = len(inputs[0])
        input_format = self.operation.input_format
        input_words = {
            name: to_storage_words(input_format, column) for name, column in zip(("x", "x2"), inputs, strict=False)
        }
        output_name = "y" if "y" in self.parameters and layout != "in_place" else "x"
        dtypes = dict.fromkeys(input_words, input_format.storage_dtype)
        dtypes[output_name] = self.operation.output_format.storage_dtype
        # The inputs' guards have a different poison from the output's, so that an out-of-bounds copy is detected too.
        poisons = {
            name: get_poison_value(dtype, poison_index if name == output_name else 1 - poison_index)
            for name, dtype in dtypes.items()
        }
        leading_guards = {}
        arrays = {}  # each is followed by its trailing guard
        for name, dtype in dtypes.items():
            start = GUARD_SIZE
            if layout == "offset":
                start += {"x": 1 + size % 15, "x2": size % 7, "y": size // 2 % 16}[name]
            buffer = allocate_aligned(start + size + GUARD_SIZE, dtype)
            buffer[:start] = poisons[name]
            buffer[start : start + size] = input_words.get(name, poisons[name])
            buffer[start + size :] = poisons[name]
            leading_guards[name] = buffer[:start]
            arrays[name] = buffer[start:]
        self._bind_arguments({"y": arrays[output_name]} | arrays, size)()
        for name, leading_guard in leading_guards.items():
            for guard, first_index in ((leading_guard, -len(leading_guard)), (arrays[name][size:], size)):
                is_modified = guard != poisons[name]
                if is_modified.any():
                    index = first_index + is_modified.argmax()
                    raise TargetCallError(FailureKind.OVERRUN, f"it wrote to {name}[{index}] when n was {size}")
            if name != output_name and not np.array_equal(arrays[name][:size], input_words[name]):
                raise TargetCallError(FailureKind.INPUT_CHANGED, f"it changed its input {name}")
        return arrays[output_name][:size]


class CTarget(SingleFunctionTarget):
    """A `LIBRARY:SYMBOL` target."""

    def __init__(
        self,
        spec: TargetSpec,
        call_context: TargetCallContext,
        requested_functions: Sequence[str],
        dtypes: Sequence[str],
    ) -> None:
        allowed_options = ("signature", "calls") if spec.calls == "native" else ("signature",)
        spec.reject_other_options("a C function", *allowed_options)
        file, _, symbol = str(spec).rpartition(":")
        super().__init__(spec, call_context, symbol, requested_functions)
        if len(dtypes) > 1:
            raise UsageError(f"{spec} has one type. To check several, list their symbols in a *.target.yaml file.")
        path = spec.directory / file
        is_path = path.exists() or path.name != file  # a bare name that is not in the directory may be a system library
        try:
            with call_context:
                library = ctypes.CDLL(str(path.resolve()) if is_path else file)
        except OSError as error:
            raise UsageError(
                f"{file} did not load: {error}. Check the path, and build it with -shared -fPIC."
            ) from None
        try:
            self.address = ctypes.cast(library[symbol], ctypes.c_void_p).value or 0
        except AttributeError:
            raise UsageError(
                f'{file} has no symbol {symbol!r}. `nm -D` lists its symbols; in C++, declare it extern "C".'
            ) from None
        self.files = [path] if is_path else find_mapped_library(file)

    def get_kernel(self, operation: Operation, entry: str) -> Kernel:
        """Return a kernel that calls the symbol with the user's signature, or the default one for `operation`."""
        signature = self.spec.signature or get_default_signature(operation)
        return CKernel(
            operation, self.call_context, self.address, signature, uses_native_half=self.spec.calls == "native"
        )
