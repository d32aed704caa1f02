"""LiteRT's own int8 LOGISTIC kernel as a sigref target. It needs `pip install ai-edge-litert`.

sigref sweep tools/litert.py:logistic --dtype int8 --input-scale 1/16
sigref sweep tools/litert.py:xnnpack_logistic --dtype int8 --input-scale 1/16
"""

from functools import cache
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

INPUT_SCALE = 1 / 16
TENSOR_LENGTH = 256


def _make_object(schema_class: Any, **fields: Any) -> Any:
    """Return an instance of `schema_class` with the attributes `fields`."""
    instance = schema_class()
    vars(instance).update(fields)
    return instance


def _make_tensor(length: int | None, scale: float, zero_point: int) -> Any:
    quantization = _make_object(schema.QuantizationParametersT, scale=[scale], zeroPoint=[zero_point])
    return _make_object(
        schema.TensorT,
        shape=[length or 1],
        shapeSignature=[length or -1],
        type=schema.TensorType.INT8,
        quantization=quantization,
    )


def build_model(length: int | None) -> bytes:
    """Return a .tflite file with one LOGISTIC operator on `length` elements, or on a dynamic length if None."""
    opcode = schema.BuiltinOperator.LOGISTIC
    graph = _make_object(
        schema.SubGraphT,
        tensors=[_make_tensor(length, INPUT_SCALE, 0), _make_tensor(length, 1 / 256, -128)],
        inputs=[0],
        outputs=[1],
        operators=[_make_object(schema.OperatorT, inputs=[0], outputs=[1])],
    )
    operator_code = _make_object(schema.OperatorCodeT, builtinCode=opcode, deprecatedBuiltinCode=opcode, version=2)
    schema_model = _make_object(
        schema.ModelT, version=3, subgraphs=[graph], operatorCodes=[operator_code], buffers=[schema.BufferT()]
    )
    builder = flatbuffers.Builder()
    builder.Finish(schema_model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


@cache
def _get_interpreter(resolver: Any) -> Any:
    interpreter = Interpreter(model_content=build_model(TENSOR_LENGTH), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    return interpreter


def _run_logistic(resolver: Any, codes: Any) -> Any:
    """Return the outputs for the int8 `codes`, which are padded to whole tensors of `TENSOR_LENGTH`."""
    interpreter = _get_interpreter(resolver)
    outputs = [np.empty(0, np.int8)]
    for row in np.resize(codes, (-(-codes.size // TENSOR_LENGTH), TENSOR_LENGTH)):
        interpreter.set_tensor(0, row)
        interpreter.invoke()
        outputs.append(interpreter.get_tensor(1))
    return np.concatenate(outputs)[: codes.size].reshape(codes.shape)


def logistic(codes: Any) -> Any:
    """Return the outputs of LiteRT's built-in kernel for the int8 `codes`."""
    return _run_logistic(OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, codes)


def xnnpack_logistic(codes: Any) -> Any:
    """Return the outputs of the XNNPACK delegate, LiteRT's default, for the int8 `codes`."""
    return _run_logistic(OpResolverType.AUTO, codes)
