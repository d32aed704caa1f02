"""The operations that Numba lacks, as LLVM intrinsics."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic


def _define_fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    return numba.float64(a, b, c), lambda context, builder, signature, operands: builder.fma(*operands)


def _define_copy_to_stack(_: Any, record: Any) -> Any:
    """Define a copy of `record` that nothing aliases, so that a vectorised loop can keep its fields in registers."""

    def generate_code(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        copy = cgutils.alloca_once(builder, context.get_data_type(record))
        cgutils.raw_memcpy(builder, copy, operands[0], context.get_constant(numba.intp, record.size), 1)
        return builder.bitcast(copy, operands[0].type)

    return record(record), generate_code


def _define_degree7_polynomial(_: Any, coefficients: Any, u: Any) -> Any:
    """Define the polynomial with eight `coefficients` at `u`, by halving a vector three times (Estrin's scheme).

    Term k goes through at most 3 + k roundings, which a piece's error bound allows for.
    """

    def generate_code(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        def select_lanes(vector: Any, indices: Any) -> Any:
            return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(indices))(list(indices)))

        address = context.make_array(coefficients)(context, builder, operands[0]).data
        vector = builder.load(builder.bitcast(address, ir.VectorType(ir.DoubleType(), 8).as_pointer()), align=8)
        u_vector = builder.bitcast(operands[1], ir.VectorType(ir.DoubleType(), 1))
        square = builder.fmul(u_vector, u_vector)
        for width, power in ((4, builder.fmul(square, square)), (2, square), (1, u_vector)):
            fma_operands = (
                select_lanes(vector, range(width, 2 * width)),
                select_lanes(power, [0] * width),
                select_lanes(vector, range(width)),
            )
            function_type = ir.FunctionType(fma_operands[0].type, [fma_operands[0].type] * 3)
            vector = builder.call(
                cgutils.get_or_insert_function(builder.module, function_type, f"llvm.fma.v{width}f64"), fma_operands
            )
        return builder.bitcast(vector, ir.DoubleType())

    return numba.float64(coefficients, u), generate_code


fma: Callable[[float, float, float], float] = intrinsic(_define_fma)
copy_to_stack: Callable[[Any], Any] = intrinsic(_define_copy_to_stack)
evaluate_degree7_polynomial: Callable[[Any, float], float] = intrinsic(_define_degree7_polynomial)
