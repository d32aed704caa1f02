"""Generation of an array loop around a scalar C function.

The loop is compiled with LLVM, since ctypes has a high cost per call and cannot pass a half-precision float.
"""

import ctypes
from collections.abc import Sequence

from llvmlite import ir

from sigref.formats.registry import Format
from sigref.functions.operation import Operation
from sigref.jit import native
from sigref.targets.c.signatures import Constant, Parameter, list_input_names

INT64 = ir.IntType(64)
IR_TYPE_BY_CTYPE = {ctypes.c_int64: INT64, ctypes.c_float: ir.FloatType(), ctypes.c_double: ir.DoubleType()}


def compile_scalar_loop(
    address: int, parameters: Sequence[Parameter], operation: Operation, uses_native_half: bool
) -> tuple[int, list[Parameter]]:
    """Return the address and parameters of a loop that applies the scalar function at `address` to arrays."""
    input_names = list_input_names(operation)
    input_type = _get_scalar_type(operation.input_format, uses_native_half)
    output_type = _get_scalar_type(operation.output_format, uses_native_half)
    module = ir.Module()
    argument_types = [*(input_type.as_pointer() for _ in input_names), output_type.as_pointer(), INT64]
    loop = ir.Function(module, ir.FunctionType(ir.VoidType(), argument_types), "entry")
    *input_arrays, y, size = loop.args
    entry_block, body_block, exit_block = (loop.append_basic_block() for _ in range(3))
    builder = ir.IRBuilder(entry_block)
    builder.cbranch(builder.icmp_unsigned("==", size, INT64(0)), exit_block, body_block)
    builder.position_at_end(body_block)
    index = builder.phi(INT64)

    def emit_argument(parameter: Parameter) -> ir.Value:
        if isinstance(parameter, Constant):
            return IR_TYPE_BY_CTYPE[parameter.ctype](parameter.value)
        value = builder.load(builder.gep(input_arrays[input_names.index(parameter)], [index]))
        if isinstance(input_type, ir.IntType):  # some compilers assume that the caller extends a narrow argument
            extend = builder.sext if operation.input_format.native_dtype.kind == "i" else builder.zext
            return extend(value, INT64)
        return value

    arguments = [emit_argument(parameter) for parameter in parameters]
    callee_type = ir.FunctionType(output_type, [argument.type for argument in arguments])
    callee = builder.inttoptr(INT64(address), callee_type.as_pointer())
    builder.store(builder.call(callee, arguments), builder.gep(y, [index]))
    next_index = builder.add(index, INT64(1))
    index.add_incoming(INT64(0), entry_block)
    index.add_incoming(next_index, body_block)
    builder.cbranch(builder.icmp_unsigned("==", next_index, size), exit_block, body_block)
    ir.IRBuilder(exit_block).ret_void()
    return native.link_entry_point(str(module)), [*input_names, "y", "n"]


def _get_scalar_type(number_format: Format, uses_native_half: bool) -> ir.Type:
    """Return the LLVM type in which a value of `number_format` is passed and returned."""
    if number_format.as_float and number_format.bits > 16:
        return ir.DoubleType() if number_format.bits == 64 else ir.FloatType()
    if number_format.as_float and number_format.bits == 16 and uses_native_half:
        return ir.HalfType()  # `__bf16` is passed like `_Float16`, in the low bits of a floating-point register
    return ir.IntType(8 * number_format.storage_dtype.itemsize)
