"""The NumPy backend."""

from typing import Any

from numpy.typing import NDArray

from sigref.errors import UsageError
from sigref.formats.registry import Format
from sigref.targets.backends.base import ArrayBackend, ArrayFunction


class NumpyBackend(ArrayBackend):
    """Passes NumPy arrays unchanged. It has no autodiff."""

    packages = ("numpy",)

    def require_format(self, number_format: Format) -> None:
        """Accept every format, since each has a NumPy dtype."""

    def wrap_array(self, buffer: NDArray[Any], view: NDArray[Any]) -> Any:
        """Return `view` itself."""
        return view

    def make_pullback(self, function: ArrayFunction) -> ArrayFunction:
        """Raise `UsageError`, since NumPy cannot differentiate `function`."""
        raise UsageError("--grad needs a torch or JAX target. Add --calls torch or --calls jax.")
