"""The torch backend."""

import copy
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sigref.errors import UnsupportedError, UsageError, import_optional
from sigref.formats.buffers import ALIGNMENT
from sigref.formats.registry import ALL_FLOATS, Format
from sigref.functions.operation import Operation
from sigref.targets.backends.base import ArrayBackend, ArrayFunction
from sigref.targets.layouts import LAYOUTS

torch = import_optional("torch")


class _SurrogateLoss(torch.autograd.Function):  # type: ignore[misc, name-defined]
    """A scalar whose gradient with respect to y is dy. Passing dy to `autograd.grad` would import SymPy (35 MB)."""

    @staticmethod
    def forward(context: Any, y: Any, dy: Any) -> Any:
        context.dy = dy
        return torch.zeros((), device=y.device)

    @staticmethod
    def backward(context: Any, _: Any) -> Any:
        return context.dy, None


class TorchBackend(ArrayBackend):
    """Passes tensors on one device, and differentiates with autograd."""

    packages = ("torch",)
    has_autodiff = True
    layouts = tuple(layout for layout in LAYOUTS if layout != "reversed")  # torch has no negative strides

    def __init__(self, device: str | None) -> None:
        try:
            self.device = torch.zeros(1, device=device or "cpu").cpu().to(device or "cpu").device
        except (RuntimeError, AssertionError, NotImplementedError, ImportError) as error:
            raise UsageError(f"torch cannot use --device {device}: {str(error).splitlines()[0]}") from None
        if self.has_compiler:
            from sigref.targets.backends.torch_recompilation import reset_eager_fallbacks

            reset_eager_fallbacks()

    @property
    def has_compiler(self) -> bool:
        """Whether torch.compile has been loaded in this process."""
        return "torch._dynamo" in sys.modules

    def require_format(self, number_format: Format) -> None:
        """Raise `UnsupportedError` if torch has no dtype for `number_format`."""
        if not hasattr(torch, number_format.native_dtype.name):
            raise UnsupportedError("torch has no such type")

    def use_call_settings(self, operation: Operation) -> AbstractContextManager[Any]:
        """Return a context in which torch.compile never falls back to the eager function."""
        if not self.has_compiler:
            return nullcontext()
        from sigref.targets.backends.torch_recompilation import disable_recompile_limits

        return disable_recompile_limits()

    def wrap_array(self, buffer: NDArray[Any], view: NDArray[Any]) -> Any:
        """Return a tensor on the device, with the shape, strides and offset that `view` has in `buffer`."""
        itemsize = buffer.itemsize
        storage = torch.from_numpy(buffer.view(f"i{itemsize}")).view(getattr(torch, buffer.dtype.name))
        offset = (view.ctypes.data - buffer.ctypes.data) // itemsize
        strides = [stride // itemsize for stride in view.strides]
        return storage.to(self.device).as_strided(view.shape, strides, offset).detach()

    def unwrap_array(self, value: Any) -> NDArray[Any]:
        """Return the output `value` as a NumPy array of the same type."""
        if not isinstance(value, torch.Tensor):
            return super().unwrap_array(value)
        tensor = value.detach().cpu().resolve_neg()
        float_format = ALL_FLOATS.get(str(value.dtype).removeprefix("torch."))
        if float_format:  # convert as integers, since `numpy()` supports neither bfloat16 nor float8
            bits = tensor.view(getattr(torch, f"int{float_format.bits}"))
            return np.asarray(bits.numpy()).view(float_format.native_dtype)
        return np.asarray(tensor.numpy())

    def prepare_function(self, function: ArrayFunction, operation: Operation) -> ArrayFunction:
        """Return `function`, or for a module with state, a copy of it in the type of `operation`.

        Float32 parameters would widen the arithmetic.
        """
        module = getattr(function, "__self__", function)
        if not isinstance(module, torch.nn.Module) or not [*module.parameters(), *module.buffers()]:
            return function
        self.require_format(operation.input_format)
        try:
            module_copy = copy.deepcopy(module).to(self.device)
        except Exception as error:
            raise UsageError(f"sigref cannot copy the module ({error}). Name a function that calls it.") from None
        if operation.input_format == operation.output_format and operation.input_format.as_float:
            module_copy = module_copy.to(getattr(torch, operation.input_format.name))
        function_copy: ArrayFunction = module_copy if module is function else getattr(module_copy, function.__name__)
        return function_copy

    def make_pullback(self, function: ArrayFunction) -> ArrayFunction:
        """Return the pullback of `function` with respect to its first argument, computed by autograd."""

        def apply_pullback(dy: Any, x: Any, *other_arguments: Any) -> Any:
            is_nested = x.requires_grad  # this gradient is itself being differentiated
            with torch.enable_grad():
                x_copy = _copy_with_layout(x, x.requires_grad_())  # `function` may overwrite it
                y = function(x_copy, *other_arguments)
                loss = _SurrogateLoss.apply(y, _copy_with_layout(y, 1) if dy is None else dy)
                return torch.autograd.grad(loss, x, retain_graph=is_nested, create_graph=is_nested)[0]

        return apply_pullback


def _copy_with_layout(template: Any, values: Any) -> Any:
    """Return a new tensor of `values` with the strides and offset of `template`, which `clone` would discard."""
    is_tensor = isinstance(values, torch.Tensor)
    if not template.numel() or (template.is_contiguous() and not template.data_ptr() % ALIGNMENT):
        return values.clone() if is_tensor else torch.full_like(template, values)
    storage = template.detach().new_zeros(template.untyped_storage().nbytes() // template.element_size())
    tensor = storage.as_strided(template.shape, template.stride(), template.storage_offset())
    return tensor.copy_(values) if is_tensor else tensor.fill_(values)
