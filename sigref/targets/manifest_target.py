"""The entries of a target file, loaded as one target."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

from sigref.errors import UnsupportedError
from sigref.formats.registry import get_base_dtype_name
from sigref.functions.operation import Operation, Quantization
from sigref.targets.base import Kernel, Target, TargetSpec
from sigref.targets.manifest import Manifest, TargetEntry


class _LoadedEntry(NamedTuple):
    entry_index: int
    entry: TargetEntry
    dtype: str  # as written in the file
    target: Target


class ManifestTarget(Target):
    """One group of a target file's entries, which dispatches each operation to the entry that lists it."""

    def __init__(
        self, spec: TargetSpec, load_target: Callable[[TargetSpec, Sequence[str], Sequence[str]], Target]
    ) -> None:
        manifest = Manifest(spec)
        self.document = manifest.document
        self.files = [self.document.path]
        self.members = []
        self._entries: dict[tuple[str, str], _LoadedEntry] = {}  # by the names of the function and the input format
        for entry in manifest.get_selected_entries(spec.catalog):
            index = manifest.entries.index(entry)
            functions = entry.list_functions(spec.catalog)
            entry_spec = TargetSpec(
                entry.target,
                calls=entry.calls,
                signature=entry.signature,
                device=entry.device,
                grad=entry.grad,
                directory=manifest.directory,
                catalog=spec.catalog,
            )
            with self.document.locate_errors("targets", index, "target"):
                target = load_target(entry_spec, functions, entry.dtype)
                operations = list(product(target.list_functions(functions), entry.dtype))
            self.members = [*self.members, target]
            for function, dtype in operations:
                key = function, get_base_dtype_name(dtype)
                if self._entries.setdefault(key, _LoadedEntry(index, entry, dtype, target)).entry_index != index:
                    message = f"{function} {dtype} has a target already. Keep one."
                    raise self.document.make_error(("targets", index), message)

    def list_functions(self, requested_functions: Sequence[str]) -> Sequence[str]:
        """Return `requested_functions`, or else the functions of all entries."""
        return requested_functions or list(dict.fromkeys(function for function, _ in self._entries))

    def get_default_dtypes(self, function: str) -> Sequence[str]:
        """Return the types that the entries list for `function`."""
        return [loaded.dtype for (name, _), loaded in self._entries.items() if name == function] or self.dtypes

    def resolve_quantization(self, function: str, dtype: str, requested: Quantization) -> Quantization:
        """Return `requested`, overridden by the entry for `function` and `dtype`, and completed by its target."""
        loaded = self._entries.get((function, get_base_dtype_name(dtype)))
        if not loaded:
            return requested
        with self.document.locate_errors("targets", loaded.entry_index):
            return loaded.target.resolve_quantization(function, dtype, loaded.entry.resolve_quantization(requested))

    def has_entry(self, entry: str) -> bool:
        """Return True if any member target defines `entry`."""
        return any(target.has_entry(entry) for target in self.members)

    def declares_operation(self, operation: Operation) -> bool:
        """Return True if an entry lists the function and input type of `operation`."""
        return (operation.function.name, operation.input_format.name) in self._entries

    def get_kernel(self, operation: Operation, entry: str) -> Kernel:
        """Return the kernel of the member target that is listed for `operation`."""
        if not self.declares_operation(operation):
            raise UnsupportedError(f"{self.document.path} does not list it")
        loaded = self._entries[operation.function.name, operation.input_format.name]
        with self.document.locate_errors("targets", loaded.entry_index):
            return loaded.target.get_kernel(operation, entry)
