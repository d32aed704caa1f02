"""The `Target` and `Kernel` interfaces, which every kind of target implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sigref.errors import TargetCallError, UsageError
from sigref.formats.registry import Codes
from sigref.functions.catalog import BUILT_IN, Catalog, Derivation, Function
from sigref.functions.operation import Inputs, Operation, Quantization
from sigref.results.layout_names import Layout

TargetCallContext = AbstractContextManager[None]  # entered around the target's own code, and nothing else

CALLING_CONVENTIONS = ("numpy", "torch", "jax", "scalar", "list", "native")  # the values of --calls
FIRST_CALL_LENGTH = 64

# Returns the indices of the arguments that the kernel was allowed to overwrite, since they were its output.
BoundFunction = Callable[[], tuple[int, ...]]


@dataclass(frozen=True)
class TargetSpec:
    """A target and its options, as the user specified them."""

    source: str | Callable[..., Any]
    calls: str | None = None
    signature: str | None = None
    device: str | None = None
    grad: bool = False
    directory: Path = Path()  # the base of its relative paths
    catalog: Catalog = BUILT_IN  # the functions that its names may refer to

    def __str__(self) -> str:
        return self.source if isinstance(self.source, str) else get_object_name(self.source)

    def reject_other_options(self, target_kind: str, *allowed_options: str) -> None:
        """Raise `UsageError` if an option outside `allowed_options` is set. `target_kind` goes in the message."""
        for option in ("calls", "signature", "device", "grad"):
            if getattr(self, option) and option not in allowed_options:
                raise UsageError(f"--{option} does not apply to {self}, which is {target_kind}.")


class UnsupportedInputError(TargetCallError):
    """A Python target raised or returned a flat array, which may mean that it does not support the layout."""


class TargetInternalError(TargetCallError):
    """An exception that cannot indicate an unsupported input, such as a NameError or a MemoryError."""


class Kernel(ABC):
    """A target's code for one operation."""

    layouts: tuple[Layout, ...] = ("plain",)  # the layouts that it may support
    is_scalar = False  # it processes one value at a time, so it is given fewer inputs
    compiles_per_shape = False  # it recompiles for each shape, so it is given fewer batch lengths
    widening_note: str | None = None  # set if it computes in a wider type than the one under test
    first_call_hint = ""  # shown to the user if the first call fails
    skip_reason: str | None = None  # if set, an exception in the first call means "not covered", for this reason
    rejects_wider_output = False  # if set, a wider output type means that the library has no kernel for this type

    def __init__(self, operation: Operation, call_context: TargetCallContext) -> None:
        self.operation = operation
        self.call_context = call_context
        # The layout, inputs and outcome of each call that `call_batch` did not return. `TargetInvoker` records them.
        self.extra_calls: list[tuple[Layout, Inputs, Codes | TargetCallError]] = []

    @property
    def is_slow_to_compile(self) -> bool:
        """Whether any call may start a compiler that needs more than the usual timeout."""
        return False

    @property
    def declares_out(self) -> bool:
        """Whether the signature has an `out` parameter, so that an error on passing one is worth reporting."""
        return False

    @abstractmethod
    def call_batch(self, inputs: Inputs, layout: Layout) -> Codes:
        """Return the output codes for `inputs`, passed in `layout`. `inputs` are not modified.

        Raises `TargetCallError` if the call produces no output that can be checked.
        """

    def bind_buffers(self, x: Codes, y: Codes, x2: Codes | None = None) -> tuple[Codes, BoundFunction]:
        """Return the input buffer of a sweep, and a function that runs the kernel on it and writes to `y`.

        A call may overwrite its inputs, so the caller refills that buffer, and `x2`, before each one.
        """

        def call_kernel() -> tuple[int, ...]:
            y[:] = self.call_batch((x,) if x2 is None else (x, x2), "plain")
            return ()

        return x, call_kernel


class Target(ABC):
    """An implementation under test, which provides a kernel for each operation that it supports."""

    dtypes: Sequence[str] = ("float32",)  # the default, if none is requested
    is_preset = False
    files: Sequence[Path] = ()  # the files that its name resolved to
    packages: Sequence[str] = ()  # the installed libraries that it runs on
    members: Sequence["Target"] = ()  # the targets that a target file lists
    guessed_function: str | None = None  # the assumed function, if neither the user nor the target's name gives one
    assumptions: Sequence[str] = ()  # sigref's other assumptions, as sentences for the report

    @abstractmethod
    def list_functions(self, requested_functions: Sequence[str]) -> Sequence[str]:
        """Return the names of the functions to try. An empty `requested_functions` selects the target's own."""

    @abstractmethod
    def get_kernel(self, operation: Operation, entry: str) -> Kernel:
        """Return the kernel for `operation`, or raise `UnsupportedError`.

        `entry` is the name by which a spec calls the kernel, such as `forward`.
        """

    def get_default_dtypes(self, function: str) -> Sequence[str]:
        """Return the types in which to check `function` if none is requested."""
        return self.dtypes

    def resolve_quantization(self, function: str, dtype: str, requested: Quantization) -> Quantization:
        """Return `requested`, combined with the scales, zero points and output type that the target declares."""
        return requested

    def iterate_targets(self) -> Iterator["Target"]:
        """Yield this target and, recursively, its members."""
        yield self
        for member in self.members:
            yield from member.iterate_targets()

    def has_entry(self, entry: str) -> bool:
        """Return True if the target defines `entry` (`forward` or `forward_batch`) separately from `sigmoid`."""
        return False

    def declares_operation(self, operation: Operation) -> bool:
        """Return True if the user listed `operation` for this target, so that its absence is an error."""
        return False


def make_first_call_inputs(operation: Operation, size: int = FIRST_CALL_LENGTH) -> Inputs:
    """Return `size` well-conditioned inputs inside the function's domain and the bounds of `operation`."""
    fractions = np.linspace(0.31, 0.43, FIRST_CALL_LENGTH)
    low, high = operation.function.domain
    start = min(max(low, 0), high - 1) if high - low >= 1 else low
    columns = start + fractions * min(high - low, 1), fractions[::-1] + 0.3
    inputs = operation.confine_inputs(tuple(map(operation.input_format.encode, columns[: operation.function.arity])))
    return tuple(np.resize(column, size) for column in inputs)


def list_gradient_functions(functions: Sequence[Function]) -> list[Function]:
    """Return the gradient functions that --grad adds to `functions`."""
    primals = (function for function in functions if function.derivation in (None, Derivation.GATED))
    return [
        primal.derive_function(Derivation.GRAD) for primal in primals if primal.supports_derivation(Derivation.GRAD)
    ]


def is_out_of_memory(error: BaseException) -> bool:
    """Return True if `error` reports exhausted memory. Device runtimes have no common exception type for that."""
    return isinstance(error, MemoryError) or "out of memory" in str(error).lower()


def get_object_name(obj: object) -> str:
    """Return the `__name__` of `obj`, or that of its type if it has none."""
    return str(getattr(obj, "__name__", type(obj).__name__))
