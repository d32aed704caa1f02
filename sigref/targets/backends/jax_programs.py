"""The jitted functions of the `jax` preset.

XLA recompiles a function for each shape, which dominates the time of a check. So the programs are cached, and shapes
that a check always uses together are compiled together. A program for several shapes has an input and an output for
each. On the CPU, XLA gives each shape of an elementwise function its own loop, with the same machine code as it would
have in a program of its own.
"""

import os
import pickle
import zlib
from functools import cached_property, lru_cache
from importlib.metadata import version
from typing import Any

import jax
import numpy as np
from jax.experimental import serialize_executable
from numpy.typing import NDArray

from sigref import system
from sigref.functions.operation import Operation
from sigref.storage.cache import get_or_build
from sigref.targets.backends.base import ArrayFunction
from sigref.targets.backends.jax_backend import JaxBackend, get_cpu_key
from sigref.targets.layouts import arrange_in_layout

Shape = tuple[int, ...]

MAX_LOADED_PROGRAMS = 24  # about as many as one function and type needs
# The groups affect only speed. The lengths 1 and 64 are omitted, since a run may use no others.
_LAYOUT_BATCHES = [np.zeros(size) for size in (1, 6, 16, 35, 64, 120, 127, 4104)]
SHAPE_GROUPS: list[tuple[Shape, ...]] = [
    tuple((length,) for length in (2, 3, 4, 5, 6, 7, 8, 9)),
    tuple((length,) for length in (15, 16, 17, 31, 32, 33, 63, 65, 127, 128, 129, 256)),
    tuple((length,) for length in (255, 257, 513, 1001, 1025, 2051, 4099, 4223, 8197, 16411, 32771)),
    (*(arrange_in_layout(batch, "matrix")[1].shape for batch in _LAYOUT_BATCHES), (35,), (120,), (4104,)),
    (*(arrange_in_layout(batch, "rank_4")[1].shape for batch in _LAYOUT_BATCHES), ()),
]
_GROUP_BY_SHAPE = {shape: group for group in SHAPE_GROUPS for shape in group}


class JittedJaxBackend(JaxBackend):
    """A JAX backend that compiles each function as a whole, not primitive by primitive."""

    def prepare_function(self, function: ArrayFunction, operation: Operation) -> ArrayFunction:
        """Return `function`, jitted for the input type of `operation`."""
        return JittedFunction(function, operation, self.device, self.can_use_disk_cache)

    def _enable_disk_cache(self) -> None:
        """Do nothing: `JittedFunction` caches its programs, and finds them without tracing at each shape."""

    def _to_device(self, array: NDArray[Any]) -> Any:
        return array  # a compiled program transfers its own arguments

    def _make_ones_like(self, y: Any) -> Any:
        return jax.numpy.ones_like(y)


class JittedFunction:
    """A function that is compiled ahead of time, once for each group of shapes."""

    def __init__(self, function: ArrayFunction, operation: Operation, device: Any, uses_disk_cache: bool) -> None:
        self.function = function
        self.device = device
        self.uses_disk_cache = uses_disk_cache
        self.dtype = operation.input_format.native_dtype
        self.arity = operation.function.arity
        # A GPU's compiler would fuse the loops. Some functions of two arguments have sums, which would share constants.
        self.group_by_shape = _GROUP_BY_SHAPE if device.platform == "cpu" and self.arity == 1 else {}

    def __call__(self, *arrays: NDArray[Any]) -> Any:
        """Return the output for `arrays`, passing zeros for the other shapes of their group."""
        shape = arrays[0].shape
        shapes = self.group_by_shape.get(shape, (shape,))
        program, zeros = _load_program(self, shapes)
        index = shapes.index(shape)
        return program(*zeros[:index], arrays, *zeros[index + 1 :])[index]

    def compile_program(self, shapes: tuple[Shape, ...]) -> Any:
        """Return the executable for `shapes`, from sigref's disk cache if possible."""
        # A program that comes from JAX's own disk cache loses its machine code if it is serialized again.
        if not self.uses_disk_cache or jax.config.jax_compilation_cache_dir:
            return self._lower_program(shapes).compile()
        new_program = None

        def build_cache_entry() -> bytes:
            nonlocal new_program
            new_program = self._lower_program(shapes).compile()
            return zlib.compress(pickle.dumps(serialize_executable.serialize(new_program)), 1)

        cache_entry = get_or_build("jax", (*self._cache_key, shapes), build_cache_entry)
        if new_program:
            return new_program
        return serialize_executable.deserialize_and_load(*pickle.loads(zlib.decompress(cache_entry)), backend="cpu")

    def _lower_program(self, shapes: tuple[Shape, ...]) -> Any:
        sharding = jax.sharding.SingleDeviceSharding(self.device)
        calls = [(jax.ShapeDtypeStruct(shape, self.dtype, sharding=sharding),) * self.arity for shape in shapes]
        # Jit a new function each time, since JAX keeps every program for the lifetime of its function.
        return jax.jit(lambda *calls: [self.function(*arrays) for arrays in calls]).lower(*calls)

    @cached_property
    def _cache_key(self) -> tuple[object, ...]:
        """Everything but the shapes that a program depends on. Its text at one length identifies the function."""
        settings = sorted((name, value) for name, value in os.environ.items() if name.startswith(("JAX_", "XLA_")))
        return self._lower_program(((2,),)).as_text(), settings, jax.__version__, version("jaxlib"), get_cpu_key()


@lru_cache(MAX_LOADED_PROGRAMS)
def _load_program(function: JittedFunction, shapes: tuple[Shape, ...]) -> tuple[Any, list[Any]]:
    """Return the program for `shapes`, and placeholder arguments for the shapes that a call does not use."""
    if len(shapes) == 1:
        return function.compile_program(shapes), []
    jax.clear_caches()  # the cached traces are all for shapes that are already compiled
    system.release_memory()  # XLA's threads need much memory, and cannot reuse what other threads have freed
    zeros = [(np.zeros(shape, function.dtype),) for shape in shapes]
    return function.compile_program(shapes), jax.device_put(zeros, function.device)
