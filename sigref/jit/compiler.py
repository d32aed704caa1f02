"""The process that turns a loop into object code. Only it imports Numba."""

import importlib
import pickle
import re
import sys
import traceback
from contextlib import suppress
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.extending import intrinsic

from sigref.jit import ir_collector, native
from sigref.loops.floats import compile_loop
from sigref.loops.records import OracleValue


def serve_requests() -> None:
    """Read pickled requests from stdin until it closes, and reply to each with object code or a traceback."""
    requests = sys.stdin.buffer
    replies = sys.stdout.buffer
    sys.stdout = sys.stderr
    ir_collector.install_ir_collector()
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while True:
            name, type_tree = pickle.load(requests)
            try:
                pickle.dump((compile_object_code(name, type_tree), None), replies)
            except Exception:
                pickle.dump((None, traceback.format_exc()), replies)
            replies.flush()


def _define_array_view(_: Any, pointer: Any, size: Any) -> Any:
    """Define a 1-D array of `size` elements at `pointer`. `numba.carray` would need Numba's runtime."""
    array_type = numba.types.Array(pointer.dtype, 1, "C")

    def generate_code(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        array = context.make_array(array_type)(context, builder)
        item_size = context.get_constant(numba.intp, context.get_abi_sizeof(context.get_data_type(pointer.dtype)))
        context.populate_array(
            array, data=operands[0], shape=[operands[1]], strides=[item_size], itemsize=item_size, meminfo=None
        )
        return array._getvalue()

    return array_type(pointer, size), generate_code


def _format_entry_function(body_name: str, scalar_types: list[Any]) -> str:
    """Return the LLVM IR of `entry`, which loads arguments of `scalar_types` and calls `body_name`.

    A Numba function takes pointers for its result and for an exception, before its own arguments.
    """
    llvm_types = [
        "ptr" if isinstance(scalar, np.dtype) else "double" if scalar is float else "i64" for scalar in scalar_types
    ]
    loads = "".join(
        f"%address{i} = getelementptr i64, ptr %words, i64 {i}\n%word{i} = load {llvm_type}, ptr %address{i}\n"
        for i, llvm_type in enumerate(llvm_types)
    )
    arguments = "".join(f", {llvm_type} %word{i}" for i, llvm_type in enumerate(llvm_types))
    return f"""
        define i64 @entry(ptr %words) {{
            %result = alloca i64
            %exception = alloca ptr
            {loads}
            call i32 @"{body_name}"(ptr %result, ptr %exception{arguments}) noinline
            %value = load i64, ptr %result
            ret i64 %value
        }}"""


def _generate_llvm_ir(name: str, type_tree: Any) -> str:
    """Return the LLVM IR of the loop `name`, behind a function `entry` that takes its flattened arguments."""
    module_name, function_name = name.split(".")
    loop = getattr(importlib.import_module(f"sigref.loops.{module_name}"), function_name)
    namespace = {"array": intrinsic(_define_array_view), "body": loop}
    scalar_types = native.list_scalar_types(type_tree)
    parameters = [f"p{index}" for index in range(len(scalar_types))]
    remaining_parameters = iter(parameters)
    column_indices: list[str] = []  # of the parameters that point to the columns of `OracleValues`

    def format_argument(node: Any) -> str:
        """Return Python source that rebuilds an argument from the next parameters."""
        if isinstance(node, np.dtype):
            return f"array({next(remaining_parameters)}, {next(remaining_parameters)})"
        if not isinstance(node, tuple):
            return next(remaining_parameters)
        tuple_type, field_types = node
        namespace[tuple_type.__name__] = tuple_type
        fields = ", ".join(map(format_argument, field_types))
        if tuple_type is OracleValue:
            column_indices.extend(re.findall(r"\(p(\d+)", fields))
        return f"{tuple_type.__name__}({fields})"

    arguments = ", ".join(map(format_argument, type_tree[1]))
    exec(f"def entry({', '.join(parameters)}): return body({arguments})", namespace)
    numba_types = [
        numba.types.CPointer(numba.from_dtype(scalar)) if isinstance(scalar, np.dtype) else numba.typeof(scalar())
        for scalar in scalar_types
    ]
    entry = compile_loop(namespace["entry"])
    entry.compile(numba.int64(*numba_types))
    (compiled,) = entry.overloads.values()
    source: str = compiled.library.get_llvm_str()
    # Nothing aliases a column of oracle values. Without `noalias`, too many arrays may overlap for LLVM to vectorise.
    header = re.search(rf'(?m)^define [^\n]*@"?{compiled.fndesc.mangled_name}.*$', source)
    assert header
    noalias_header = re.sub(rf"(?= %arg\.p(?:{'|'.join(column_indices) or '_'})\b)", " noalias", header[0])
    return source.replace(header[0], noalias_header) + _format_entry_function(
        compiled.fndesc.mangled_name, scalar_types
    )


def compile_object_code(name: str, type_tree: Any) -> bytes:
    """Return the object code of the loop `name` for the argument types in `type_tree`.

    Its function `entry` takes the address of the flattened arguments, eight bytes each.
    """
    module = llvm.parse_assembly(_generate_llvm_ir(name, type_tree))
    for function in module.functions:
        if not function.is_declaration and function.name != "entry":
            function.linkage = "internal"
    builder = llvm.create_pass_builder(
        native.create_target_machine(), llvm.create_pipeline_tuning_options(speed_level=3)
    )
    builder.getModulePassManager().run(module, builder)
    undefined_symbols = [function.name for function in module.functions if function.is_declaration]
    assert not any(symbol.startswith(("numba", "NRT")) for symbol in undefined_symbols), undefined_symbols
    return bytes(native.create_target_machine().emit_object(module))
