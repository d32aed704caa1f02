"""The JAX backend."""

import hashlib
import warnings
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sigref.errors import UnsupportedError, UsageError, import_optional
from sigref.formats.registry import Format
from sigref.functions.operation import Operation
from sigref.jit import native
from sigref.storage.cache import get_cache_directory, trim_cache
from sigref.targets.backends.base import ArrayBackend, ArrayFunction
from sigref.targets.dependencies import is_user_file
from sigref.targets.layouts import RANK_LAYOUTS

jax = import_optional("jax")

MAX_CACHED_PROGRAMS = 60  # JAX keeps one or two megabytes for each primitive or jitted function at each shape


class _ProgramCacheLimiter:
    """Counts JAX's compilations in this process, and clears its in-memory caches when there are too many."""

    def __init__(self) -> None:
        self._program_count = 0
        self._seen_shapes = set[object]()
        jax.monitoring.register_event_duration_secs_listener(self._count_compilation)

    def _count_compilation(self, event: str, *_: object, **__: object) -> None:
        if event.endswith("/backend_compile_duration"):
            self._program_count += 1

    def clear_if_full(self, shape_key: object) -> None:
        """Clear the caches only for a new `shape_key`, or a function of many programs would recompile at each call."""
        if shape_key not in self._seen_shapes and self._program_count > MAX_CACHED_PROGRAMS:
            self._program_count = 0
            self._seen_shapes = set()
            jax.clear_caches()
        self._seen_shapes.add(shape_key)


_get_cache_limiter = cache(_ProgramCacheLimiter)


class JaxBackend(ArrayBackend):
    """Passes JAX arrays on one device, and differentiates with `jax.vjp`."""

    packages = ("jax", "jaxlib")
    layouts = (*RANK_LAYOUTS, "threads")
    compiles_per_shape = True
    has_autodiff = True
    is_mutable = False  # also, a donated argument cannot be read again

    def __init__(self, device: str | None, manages_caches: bool) -> None:
        """Select `device`. `manages_caches` must be False in the user's own process."""
        self._manages_caches = manages_caches
        x64_module = jax if hasattr(jax, "enable_x64") else import_optional("jax.experimental", "jax")
        self._enable_x64 = x64_module.enable_x64
        platform, _, index = (device or "cpu").partition(":")
        try:
            self.device = jax.devices(platform)[int(index or 0)]
        except (RuntimeError, IndexError, ValueError) as error:
            raise UsageError(f"JAX cannot use --device {device}: {error}") from None
        if manages_caches:
            self._enable_disk_cache()

    @property
    def can_use_disk_cache(self) -> bool:
        """Whether programs may be cached on disk. A local build of JAX or XLA can change without a new version."""
        is_local_build = any(is_user_file(Path(import_optional(name).__file__)) for name in self.packages)
        return self.device.platform == "cpu" and not self.device.id and not is_local_build

    def _enable_disk_cache(self) -> None:
        """Enable JAX's own disk cache, whose key is a program's text, its options and JAX's version."""
        if jax.config.jax_compilation_cache_dir or not self.can_use_disk_cache:
            return
        trim_cache()  # JAX writes its entries without going through `get_or_build`
        jax.config.update("jax_compilation_cache_dir", str(get_cache_directory().absolute() / f"jax-{get_cpu_key()}"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        compilation_cache = import_optional("jax.experimental.compilation_cache.compilation_cache")
        compilation_cache.reset_cache()  # JAX may have initialized it without a directory
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")  # JAX then compiles

    def require_format(self, number_format: Format) -> None:
        """Raise `UnsupportedError` if JAX has no dtype for `number_format`."""
        if not hasattr(jax.numpy, number_format.native_dtype.name):
            raise UnsupportedError("JAX has no such type")

    def use_call_settings(self, operation: Operation) -> AbstractContextManager[Any]:
        """Return a context that enables 64-bit types, only if `operation` has one.

        Without them, float64 becomes float32. With them, a NumPy constant would widen any narrower type.
        """
        if 64 in (operation.input_format.bits, operation.output_format.bits):
            context: AbstractContextManager[Any] = self._enable_x64(True)
            return context
        return nullcontext()

    def wrap_array(self, buffer: NDArray[Any], view: NDArray[Any]) -> Any:
        """Return `view` as an array on the device."""
        if self._manages_caches:
            _get_cache_limiter().clear_if_full((self, view.shape))
        return self._to_device(view)

    def _to_device(self, array: NDArray[Any]) -> Any:
        return jax.device_put(array, self.device)

    def make_pullback(self, function: ArrayFunction) -> ArrayFunction:
        """Return the pullback of `function` with respect to its first argument, computed by `jax.vjp`."""

        def apply_pullback(dy: Any, x: Any, *other_arguments: Any) -> Any:
            y, vjp = jax.vjp(lambda primal: function(primal, *other_arguments), x)
            return vjp(self._make_ones_like(y) if dy is None else dy.astype(y.dtype))[0]

        return apply_pullback

    def _make_ones_like(self, y: Any) -> Any:
        """Create the array with NumPy, since `jax.numpy.ones_like` would compile a program."""
        return jax.device_put(np.ones(y.shape, y.dtype), self.device)


@cache
def get_cpu_key() -> str:
    """Return a short hash of the CPU model, its features and the target triple."""
    return hashlib.sha256(repr(native.get_cache_key()[:3]).encode()).hexdigest()[:24]
