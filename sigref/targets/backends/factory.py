"""Selection of an array backend. torch and JAX are imported only when they are selected."""

from sigref.errors import UsageError
from sigref.targets.backends.base import ArrayBackend
from sigref.targets.backends.numpy_backend import NumpyBackend

CALLING_CONVENTION_BY_PACKAGE = {"torch": "torch", "jax": "jax", "jaxlib": "jax", "math": "scalar"}


def create_backend(calls: str, device: str | None, *, in_worker: bool = False) -> ArrayBackend:
    """Return the backend for the calling convention `calls` on `device`. NumPy serves all but `torch` and `jax`."""
    if calls == "torch":
        from sigref.targets.backends.torch_backend import TorchBackend

        return TorchBackend(device)
    if calls == "jax":
        from sigref.targets.backends.jax_backend import JaxBackend

        return JaxBackend(device, manages_caches=in_worker)
    if device:
        raise UsageError("--device needs a torch or JAX target. Add --calls torch or --calls jax.")
    return NumpyBackend()


def infer_calling_convention(function: object) -> str:
    """Return the value of --calls for the library that defines or compiled `function`, or else `numpy`."""
    instances = function, getattr(function, "__self__", None)
    module_names = [
        getattr(function, "__module__", None),
        *(base.__module__ for instance in instances for base in type(instance).__mro__),
        getattr(function, "__globals__", {}).get("__name__"),
    ]
    packages = {str(name).partition(".")[0] for name in module_names}
    return next((calls for package, calls in CALLING_CONVENTION_BY_PACKAGE.items() if package in packages), "numpy")
