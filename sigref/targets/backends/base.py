"""The `ArrayBackend` interface: how a Python function receives arrays, and how it is differentiated."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sigref.formats.registry import Format
from sigref.functions.catalog import Derivation
from sigref.functions.operation import Operation
from sigref.results.layout_names import Layout
from sigref.targets.layouts import LAYOUTS

ArrayFunction = Callable[..., Any]


class ArrayBackend(ABC):
    """An array library, with conversions between its arrays and NumPy's."""

    packages: tuple[str, ...]  # the library's packages, the main one first
    layouts: tuple[Layout, ...] = LAYOUTS
    compiles_per_shape = False
    is_mutable = True  # a function can modify its arguments, and they can be read after the call
    has_autodiff = False

    @property
    def has_compiler(self) -> bool:
        """Whether a call may run torch.compile, which takes many seconds for each new shape."""
        return False

    @abstractmethod
    def require_format(self, number_format: Format) -> None:
        """Raise `UnsupportedError` if the library has no type for `number_format`."""

    def use_call_settings(self, operation: Operation) -> AbstractContextManager[Any]:
        """Return a context that applies the library's settings for `operation`, and then restores the user's."""
        return nullcontext()

    @abstractmethod
    def wrap_array(self, buffer: NDArray[Any], view: NDArray[Any]) -> Any:
        """Return the library's array for `view`, which is a view of `buffer`."""

    def unwrap_array(self, value: Any) -> NDArray[Any]:
        """Return the output `value` as a NumPy array. A masked array keeps its mask."""
        array: NDArray[Any] = np.asanyarray(value)
        return array

    def prepare_function(self, function: ArrayFunction, operation: Operation) -> ArrayFunction:
        """Return the callable that runs `function` in the types of `operation`."""
        return function

    @abstractmethod
    def make_pullback(self, function: ArrayFunction) -> ArrayFunction:
        """Return (dy, x, …) → f′(x) · dy for the `function` f(x, …). A dy of None means all ones."""

    def differentiate_function(self, function: ArrayFunction, derivation: Derivation) -> ArrayFunction:
        """Return the `derivation` (GRAD, GRAD2 or BACKWARD) of `function`, computed by autodiff."""
        if derivation is Derivation.GRAD2:
            function = self.differentiate_function(function, Derivation.GRAD)
        pullback = self.make_pullback(function)
        if derivation is Derivation.BACKWARD:
            return lambda x, dy: pullback(dy, x)
        return partial(pullback, None)
