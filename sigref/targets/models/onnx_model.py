"""ONNX models, on ONNX Runtime."""

import ctypes
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sigref.errors import UsageError, import_optional, make_unknown_name_error
from sigref.functions.operation import Operation
from sigref.targets.base import Kernel, TargetCallContext, TargetSpec
from sigref.targets.models.saved_model import SavedModel, TensorType, create_model_kernel

VALUE_PRESERVING_OPERATORS = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose")
PACKED_TYPE_PATTERN = re.compile(r"(u?int|float)[246](_\w+)?")  # ONNX stores several elements in one byte
INSERTED_CAST_PATTERN = rb"Inserted(PrecisionFree)?Cast"  # nodes that ONNX Runtime adds to compute in float32
FATAL_LOG_LEVEL = 4


class ExecutionProvider:
    """The execution provider that `--device` selects: `cpu`, `cuda:1`, or the name of any other."""

    def __init__(self, device: str | None, call_context: TargetCallContext) -> None:
        with call_context:
            self.runtime = import_optional("onnxruntime")
            self.onnx = import_optional("onnx")
        name, _, index = (device or "cpu").partition(":")
        short_name = _shorten_provider_name(name)
        available = {_shorten_provider_name(provider): provider for provider in self.runtime.get_available_providers()}
        if short_name not in available:
            error = make_unknown_name_error("provider", name, available)
            raise UsageError(f"this ONNX Runtime cannot use --device {device}: {error}")
        self.name = available[short_name]
        self.options = {"device_id": index} if index else {}
        self.is_cpu = short_name == "cpu"


def _shorten_provider_name(provider: str) -> str:
    return provider.lower().removesuffix("executionprovider")


class OnnxSession:
    """An inference session for a model, given as a path or as bytes, on exactly one execution provider."""

    def __init__(self, model: str | bytes, provider: ExecutionProvider, call_context: TargetCallContext) -> None:
        self.provider = provider
        self.call_context = call_context
        options = provider.runtime.SessionOptions()
        options.log_severity_level = FATAL_LOG_LEVEL
        options.enable_cpu_mem_arena = False  # each session would keep the memory of its longest batch
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Otherwise the CPU's kernels would silently replace those that the device lacks.
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "0" if provider.is_cpu else "1")
        with tempfile.TemporaryDirectory() as directory:
            optimized_path = Path(directory, "optimized.onnx")
            # Other providers may be unable to save the optimized model.
            options.optimized_model_filepath = str(optimized_path) if provider.is_cpu else ""
            with call_context:
                self.session = provider.runtime.InferenceSession(
                    model, options, [(provider.name, provider.options)], enable_fallback=0
                )
            self.is_widened = provider.is_cpu and bool(re.search(INSERTED_CAST_PATTERN, optimized_path.read_bytes()))
        if provider.name not in self.session.get_providers():
            raise UsageError(f"ONNX Runtime could not start its {provider.name}.")
        self.input_names = [tensor.name for tensor in self.session.get_inputs()]

    def create_kernel(self, operation: Operation) -> Kernel:
        """Return a kernel that runs this session for `operation`."""
        dimensions = [size if isinstance(size, int) else None for size in self.session.get_inputs()[0].shape]
        is_numpy = operation.input_format.native_dtype.isbuiltin == operation.output_format.native_dtype.isbuiltin == 1
        run_model = self._run_model if is_numpy else self._run_on_bits
        kernel = create_model_kernel(operation, self.call_context, run_model, dimensions)
        kernel.layouts += ("threads",)
        if self.is_widened:
            kernel.widening_note = (
                "ONNX Runtime's CPU provider computed it in float32, so no narrower arithmetic was checked."
            )
        return kernel

    def _run_model(self, *arrays: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self.session.run(None, dict(zip(self.input_names, arrays, strict=True)))[0])

    def _run_on_bits(self, *arrays: NDArray[Any]) -> NDArray[Any]:
        """Run the model on bit patterns, for the types that are not built into NumPy."""
        helper = self.provider.onnx.helper
        make_ort_value = self.provider.runtime.OrtValue.ortvalue_from_numpy_with_onnx_type
        inputs = {
            name: make_ort_value(array.view(f"u{array.itemsize}"), helper.np_dtype_to_tensor_dtype(array.dtype))
            for name, array in zip(self.input_names, arrays, strict=True)
        }
        output = self.session.run_with_ort_values(None, inputs)[0]
        dtype = np.dtype(helper.tensor_dtype_to_np_dtype(output.element_type()))
        byte_count = int(np.prod(output.shape())) * dtype.itemsize
        return np.frombuffer(ctypes.string_at(output.data_ptr(), byte_count) if byte_count else b"", dtype)


class OnnxModel(SavedModel):
    """An `.onnx` file. Its scales and zero points are read from the graph."""

    packages = ("onnxruntime",)

    def __init__(self, spec: TargetSpec, call_context: TargetCallContext, requested_functions: Sequence[str]) -> None:
        spec.reject_other_options("run by ONNX Runtime", "device")
        super().__init__(spec, call_context, requested_functions)
        provider = ExecutionProvider(spec.device, call_context)
        try:
            self.session = OnnxSession(str(self.path), provider, call_context)
            with call_context:  # so that files of external weights are recorded as dependencies
                self.graph = provider.onnx.load(self.path, "protobuf").graph
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(f"ONNX Runtime did not load {self.path}: {error}") from None
        self.onnx = provider.onnx
        input_types = [
            self._get_tensor_type(tensor, self._find_input_quantizations(tensor.name))
            for tensor in self.graph.input
            if tensor.name in self.session.input_names
        ]
        output_types = [
            self._get_tensor_type(tensor, self._find_output_quantizations(tensor.name)) for tensor in self.graph.output
        ]
        self.set_tensor_types(input_types, output_types)

    def get_kernel(self, operation: Operation, entry: str) -> Kernel:
        """Return a kernel that runs the model for `operation`."""
        self.require_operation(operation)
        return self.session.create_kernel(operation)

    def _find_input_quantizations(self, tensor_name: str) -> Iterator[Sequence[str]]:
        """Yield the names of each scale and zero point with which the graph reads the tensor."""
        for node in self.graph.node:
            if node.input[:1] != [tensor_name]:
                continue
            if node.op_type in VALUE_PRESERVING_OPERATORS:
                yield from self._find_input_quantizations(node.output[0])
            elif node.op_type == "DequantizeLinear" or node.op_type.startswith("QLinear"):
                yield node.input[1:3]

    def _find_output_quantizations(self, tensor_name: str) -> Iterator[Sequence[str]]:
        """Yield the names of each scale and zero point with which the graph writes the tensor."""
        for node in self.graph.node:
            if tensor_name not in node.output:
                continue
            if node.op_type in VALUE_PRESERVING_OPERATORS:
                yield from self._find_output_quantizations(node.input[0])
            elif node.op_type == "QuantizeLinear":
                yield node.input[1:3]
            elif node.op_type.startswith("QLinear"):
                yield node.input[-2:]

    def _get_tensor_type(self, tensor: Any, quantizations: Iterator[Sequence[str]]) -> TensorType:
        """Return the type of the graph input or output `tensor`, with the first of `quantizations`."""
        if not tensor.type.tensor_type.elem_type:
            raise UsageError(f"{self.path}: {tensor.name} must be a tensor.")
        dtype = np.dtype(self.onnx.helper.tensor_dtype_to_np_dtype(tensor.type.tensor_type.elem_type))
        if PACKED_TYPE_PATTERN.fullmatch(dtype.name):
            raise UsageError(
                f"{self.path}: {tensor.name} has type {dtype.name}, and sigref cannot pass ONNX's packed tensors. "
                "Give the model inputs and outputs of at least 8 bits, with Cast nodes."
            )
        constants = [self._get_scalar_constant(name) for name in next(quantizations, ()) if name]
        if not constants or (dtype.kind not in "iu" and constants[0] == 1):
            return TensorType(dtype.name)
        if dtype.kind not in "iu":
            raise UsageError(
                f"{self.path}: {tensor.name} has type {dtype.name} and a scale other than the constant 1. "
                "sigref supports scales only for integer types."
            )
        if None in constants:
            raise UsageError(
                f"{self.path}: the scale or zero point of {tensor.name} is not one constant for the whole tensor. "
                "sigref does not support dynamic, per-axis or per-block quantization."
            )
        zero_point = constants[1] if len(constants) > 1 else None
        return TensorType(dtype.name, scale=constants[0], zero_point=int(zero_point or 0))

    def _get_scalar_constant(self, name: str) -> float | None:
        """Return the value of the tensor `name`, or None unless it is a constant whose elements are all equal."""
        constants = [tensor for tensor in self.graph.initializer if tensor.name == name]
        constants += [
            self.onnx.helper.get_attribute_value(node.attribute[0])
            for node in self.graph.node
            if node.op_type == "Constant" and name in node.output
        ]
        arrays = [self.onnx.numpy_helper.to_array(value) if hasattr(value, "dims") else value for value in constants]
        distinct_values = np.unique(np.array(arrays, np.float64))
        return float(distinct_values[0]) if len(distinct_values) == 1 else None
