"""The `onnxruntime` preset: a single-node model for each function that has an operator."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sigref.errors import UnsupportedError, UsageError
from sigref.formats.registry import COMMON_FLOATS
from sigref.functions.operation import Operation
from sigref.targets.base import Kernel, Target, TargetCallContext, TargetSpec, is_out_of_memory
from sigref.targets.models.onnx_model import ExecutionProvider, OnnxSession
from sigref.targets.presets.target import map_parameters


class Operator(NamedTuple):
    """The ONNX operator that implements a function."""

    name: str
    opset: int = 17  # old enough for every runtime that is still in use
    attributes: Mapping[str, str] = {}
    parameters: Mapping[str, str] = {}  # the attribute that takes each of the function's parameters
    domain: str = ""


OPERATORS = {
    "sigmoid": Operator("Sigmoid"),
    "softplus": Operator("Softplus"),
    "tanh": Operator("Tanh"),
    "silu": Operator("Swish", 24, parameters={"beta": "alpha"}),
    "gelu": Operator("Gelu", 20),
    "gelu_tanh": Operator("Gelu", 20, {"approximate": "tanh"}),
    "quick_gelu": Operator("QuickGelu", domain="com.microsoft"),
    "mish": Operator("Mish", 18),
    "softsign": Operator("Softsign"),
    "hard_sigmoid": Operator("HardSigmoid", parameters={"alpha": "alpha", "beta": "beta"}),
    "hard_swish": Operator("HardSwish"),
    "elu": Operator("Elu", parameters={"alpha": "alpha"}),
    "erf": Operator("Erf"),
    "exp": Operator("Exp"),
    "silu_gated": Operator("SwiGLU", 28, parameters={"beta": "alpha"}),
    "gelu_gated": Operator("GeGLU", 29),
    "gelu_tanh_gated": Operator("GeGLU", 29, {"approximate": "tanh"}),
}
# The names of ONNX Runtime's exceptions for an unsupported type, operator or opset.
UNSUPPORTED_ERROR_NAMES = ("NotImplemented", "InvalidGraph", "Fail")
BFLOAT16_OPSET = 22  # in which most operators gained bfloat16


class OnnxRuntimePreset(Target):
    """Every function that has an ONNX operator, on ONNX Runtime."""

    dtypes = tuple(COMMON_FLOATS)
    packages = ("onnxruntime",)
    is_preset = True

    def __init__(self, spec: TargetSpec, call_context: TargetCallContext) -> None:
        spec.reject_other_options("run by ONNX Runtime", "device")
        self.call_context = call_context
        self.provider = ExecutionProvider(spec.device, call_context)

    def list_functions(self, requested_functions: Sequence[str]) -> Sequence[str]:
        """Return `requested_functions`, or else every function that has an operator."""
        return requested_functions or list(OPERATORS)

    def get_kernel(self, operation: Operation, entry: str) -> Kernel:
        """Return a kernel that runs a single-node model of the operator for `operation`."""
        operator = OPERATORS.get(operation.function.bare_name)
        if not operator:
            raise UnsupportedError("the onnxruntime preset has no entry for it; name a model.onnx as the target")
        if operation.quantization:
            raise UnsupportedError("the onnxruntime preset has no quantized or mixed types")
        map_parameters(operation.function, operator.parameters, "ONNX")  # raises for a parameter with no attribute
        if operator.opset > self.provider.onnx.defs.onnx_opset_version():
            raise UnsupportedError("this release of ONNX has no such operator")
        opset = operator.opset
        if operation.input_format.native_dtype.isbuiltin != 1:
            opset = max(opset, BFLOAT16_OPSET)
        try:
            session = self._create_session(operator, operation, opset)
        except Exception as error:
            is_unsupported = type(error).__name__ in UNSUPPORTED_ERROR_NAMES
            if not is_unsupported and self._lacks_opset(opset):
                raise UnsupportedError(f"this release of ONNX Runtime does not support opset {opset}") from None
            if not is_unsupported or is_out_of_memory(error):
                raise UsageError(f"ONNX Runtime did not load its {operator.name}: {error}") from None
            raise UnsupportedError("ONNX Runtime has no kernel for it") from None
        return session.create_kernel(operation)

    def _lacks_opset(self, opset: int) -> bool:
        """Return True if the runtime loads a float32 Sigmoid model in its usual opset, but not in `opset`."""
        operator = OPERATORS["sigmoid"]

        def can_load_opset(version: int) -> bool:
            try:
                self._create_session(operator, Operation.from_names("sigmoid", "float32"), version)
            except Exception:
                return False
            return True

        return not can_load_opset(opset) and can_load_opset(operator.opset)

    def _create_session(self, operator: Operator, operation: Operation, opset: int) -> OnnxSession:
        helper = self.provider.onnx.helper
        input_names = ["x", "u"][: operation.function.arity]
        element_type = helper.np_dtype_to_tensor_dtype(operation.input_format.native_dtype)
        *inputs, output = (helper.make_tensor_value_info(name, element_type, ["n"]) for name in (*input_names, "y"))
        # Default parameter values are set too, since HardSigmoid's own default slope is 0.2.
        attributes = {attribute: operation.function.parameters[name] for name, attribute in operator.parameters.items()}
        node = helper.make_node(
            operator.name, input_names, ["y"], domain=operator.domain, **operator.attributes, **attributes
        )
        opsets = [helper.make_opsetid("", opset)]
        ir_version = helper.find_min_ir_version_for(opsets)
        if operator.domain:
            opsets.append(helper.make_opsetid(operator.domain, 1))
        graph = helper.make_graph([node], operator.name, inputs, [output])
        model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
        return OnnxSession(bytes(model.SerializeToString()), self.provider, self.call_context)
