"""`.tflite` models, on LiteRT with its default delegate, as an application runs them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sigref.errors import UsageError, import_optional
from sigref.functions.operation import Operation
from sigref.targets.base import Kernel, TargetCallContext, TargetSpec
from sigref.targets.models.saved_model import SavedModel, TensorType, create_model_kernel


class LiteRtModel(SavedModel):
    """A `.tflite` file, loaded in a LiteRT interpreter."""

    packages = ("ai_edge_litert",)

    def __init__(self, spec: TargetSpec, call_context: TargetCallContext, requested_functions: Sequence[str]) -> None:
        spec.reject_other_options("run by LiteRT")
        super().__init__(spec, call_context, requested_functions)
        with call_context:
            litert = import_optional("ai_edge_litert.interpreter", "ai-edge-litert")
            try:
                self.interpreter = litert.Interpreter(model_content=self.path.read_bytes())
                self.interpreter.allocate_tensors()
            except (ValueError, RuntimeError) as error:
                raise UsageError(f"LiteRT did not load {self.path}: {error}") from None
        self.input_details = self.interpreter.get_input_details()
        self.output_details = self.interpreter.get_output_details()
        self.set_tensor_types(
            [*map(_get_tensor_type, self.input_details)], [*map(_get_tensor_type, self.output_details)]
        )
        self.allocated_shape = tuple(self.input_details[0]["shape"])

    def get_kernel(self, operation: Operation, entry: str) -> Kernel:
        """Return a kernel that runs the model for `operation`."""
        self.require_operation(operation)
        dimensions = [None if size < 0 else int(size) for size in self.input_details[0]["shape_signature"]]
        return create_model_kernel(operation, self.call_context, self._run_model, dimensions)

    def _run_model(self, *arrays: NDArray[Any]) -> NDArray[Any]:
        if not arrays[0].size:  # the interpreter allocates no memory for an empty tensor, and refuses to read one
            return np.empty(0, self.output_details[0]["dtype"])
        if arrays[0].shape != self.allocated_shape:
            for details in self.input_details:
                self.interpreter.resize_tensor_input(details["index"], arrays[0].shape)
            self.interpreter.allocate_tensors()
            self.allocated_shape = arrays[0].shape
        for details, array in zip(self.input_details, arrays, strict=True):
            self.interpreter.set_tensor(details["index"], array)
        self.interpreter.invoke()
        return np.asarray(self.interpreter.get_tensor(self.output_details[0]["index"]))


def _get_tensor_type(details: dict[str, Any]) -> TensorType:
    scale, zero_point = details["quantization"]
    dtype = np.dtype(details["dtype"]).name
    if not scale:  # not quantized, or quantized per channel
        return TensorType(dtype)
    return TensorType(dtype, float(scale), int(zero_point))
