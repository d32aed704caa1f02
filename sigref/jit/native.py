"""Runs the loops of `sigref.loops` as machine code.

Numba compiles each one once, and its object code goes into sigref's cache. Later processes link that with
llvmlite alone: Numba takes too long to import for a sweep, and its cache does not detect corrupt files.
"""

import atexit
import ctypes
import os
import pickle
import struct
import subprocess
import sys
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from sigref.loops.records import OracleValue, OracleValues
from sigref.storage.cache import get_or_build, hash_files, hash_packages, is_cached

COMPILER_ENVIRONMENT_VARIABLE = (
    "SIGREF_COMPILER"  # in the environment of the compiler process, which is not part of a target
)
_ORACLE_VALUES_TYPE_TREE = OracleValue, (np.dtype(np.float64),) * len(OracleValue._fields)
_COMPILER_SLOTS = threading.Semaphore(2)
_idle_compilers: "list[subprocess.Popen[bytes]]" = []
_precompiled_names: set[str] = set()
_engines: list[Any] = []  # an engine owns the memory of its code

if sys.platform != "win32":
    # A forked child that shared a compiler's pipes could receive the object code that its parent requested.
    os.register_at_fork(after_in_child=_idle_compilers.clear)


@dataclass(frozen=True)
class CompiledLoop:
    """A function of `sigref.loops`, by its `module.function` name.

    Its arguments are ints, floats, contiguous 1-D arrays, `OracleValues`, and named tuples of them.
    """

    name: str

    def __call__(self, *arguments: Any) -> int:
        """Run the loop on `arguments`, and return its result."""
        return self.bind_arguments(*arguments)()

    def bind_arguments(self, *arguments: Any) -> Callable[[], int]:
        """Return a call of the loop on `arguments` that is cheap to repeat. The caller keeps the arrays alive."""
        scalars: list[Any] = []
        loop, layout = _load_loop(self.name, _flatten_arguments(arguments, scalars))
        return partial(loop, layout.pack(*scalars))  # in one block, since ctypes is slow for each argument

    def precompile_for(self, *arguments: Any) -> None:
        """Start to compile the loop for the types of `arguments`, in the background. Ignore later calls for this loop.

        Other processes that need it meanwhile wait for it in the cache, and start no compiler of their own.
        """
        if self.name not in _precompiled_names and not self.is_compiled(*arguments):
            threading.Thread(
                target=_try_compiling, args=(self.name, _flatten_arguments(arguments, [])), daemon=True
            ).start()
        _precompiled_names.add(self.name)

    def is_compiled(self, *arguments: Any) -> bool:
        """Return True if the cache has the loop's object code for the types of `arguments`."""
        return is_cached(self.name, (_flatten_arguments(arguments, []), get_cache_key()))


def _try_compiling(name: str, type_tree: Hashable) -> None:
    with suppress(Exception):  # a caller of the loop gets the error; at exit there is no caller
        _get_object_code(name, type_tree)


def _flatten_arguments(value: Any, scalars: list[Any]) -> Any:
    """Append the scalars that `value` is passed as to `scalars`, and return its type tree.

    A type tree is a scalar type, the dtype of an array, or a tuple type paired with the type trees of its fields.
    """
    if isinstance(value, tuple):
        return type(value), tuple([_flatten_arguments(field, scalars) for field in value])
    if not isinstance(value, np.ndarray):
        scalars.append(value)
        return type(value)
    address = value.ctypes.data
    count = len(value)
    if isinstance(value, OracleValues):  # passed as an `OracleValue` of arrays
        assert value.flags.f_contiguous
        scalars += [
            scalar for column in range(len(OracleValue._fields)) for scalar in (address + 8 * count * column, count)
        ]
        return _ORACLE_VALUES_TYPE_TREE
    assert value.flags.c_contiguous
    scalars += address, count
    return value.dtype


def list_scalar_types(type_tree: Any) -> list[Any]:
    """Return the type of each flattened scalar of `type_tree`: int, float, or the dtype that an address points to."""
    if isinstance(type_tree, tuple):
        return [scalar for field_tree in type_tree[1] for scalar in list_scalar_types(field_tree)]
    return [type_tree, int] if isinstance(type_tree, np.dtype) else [type_tree]


@cache
def get_cache_key() -> tuple[Any, ...]:
    """Return everything that the object code depends on, starting with the CPU's name, features and triple."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    numba = find_spec("numba")
    assert numba and numba.origin
    return (
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
        llvm.get_process_triple(),
        llvmlite.__version__,
        hash_files([Path(numba.origin).with_name("_version.py")]),
        hash_packages("jit", "loops"),
    )


def create_target_machine() -> Any:
    """Return an LLVM target machine for this CPU."""
    cpu, features, *_ = get_cache_key()
    triple = llvm.get_process_triple()
    if os.name == "nt":
        triple += "-elf"  # the only object format that MCJIT links on Windows
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=3, jit=True)


def link_entry_point(source: str = "", code: bytes = b"") -> int:
    """Link the LLVM IR `source` and the object `code`, and return the address of their function `entry`."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(source), create_target_machine())
    if code:
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return int(engine.get_function_address("entry"))


@cache
def _load_loop(name: str, type_tree: Hashable) -> tuple[Callable[[bytes], int], struct.Struct]:
    """Return the linked loop `name` for `type_tree`, and the layout of its argument block."""
    loop = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)(link_entry_point(code=_get_object_code(name, type_tree)))
    return loop, struct.Struct("".join("d" if scalar is float else "q" for scalar in list_scalar_types(type_tree)))


def _get_object_code(name: str, type_tree: Hashable) -> bytes:
    """Return the object code of the loop `name` from the cache, and compile it on a miss."""
    return get_or_build(name, (type_tree, get_cache_key()), partial(_compile_in_subprocess, name, type_tree))


def _compile_in_subprocess(name: str, type_tree: Any) -> bytes:
    """Compile the loop `name` in a separate process, which neither reads nor changes the user's Numba settings."""
    with _COMPILER_SLOTS:
        try:
            compiler = _idle_compilers.pop()
        except IndexError:
            compiler = _start_compiler()
        assert compiler.stdin and compiler.stdout
        pickle.dump((name, type_tree), compiler.stdin)
        compiler.stdin.flush()
        code, error_traceback = pickle.load(compiler.stdout)
        _idle_compilers.append(compiler)  # not after an interrupt: its pending reply would answer the next request
    if error_traceback:
        raise RuntimeError(f"cannot compile {name}:\n{error_traceback}")
    return bytes(code)


def _start_compiler() -> "subprocess.Popen[bytes]":
    """Start a compiler process. It exits when its stdin closes, and ignores SIGINT, which this process handles."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    search_path = [str(Path(directory).absolute()) for directory in (*sys.path, str(Path(__file__).parents[2]))]
    script = f"""import gc, signal, sys
gc.disable()
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path += {search_path!r}
sys.modules['scipy'] = None  # Numba would import it, for its BLAS
from sigref.jit.compiler import serve_requests
serve_requests()"""
    compiler = subprocess.Popen(
        [sys.executable, "-P", "-c", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=Path(__file__).parent,  # where there is no .numba_config.yaml
        env=environment | {"OPENBLAS_NUM_THREADS": "1", COMPILER_ENVIRONMENT_VARIABLE: "1"},
    )
    atexit.register(_stop_compiler, compiler, os.getpid())
    return compiler


def _stop_compiler(compiler: "subprocess.Popen[bytes]", parent_pid: int) -> None:
    """Kill and reap `compiler`. Do nothing in a forked child of the process `parent_pid`."""
    if os.getpid() == parent_pid:
        compiler.kill()
        compiler.wait()
