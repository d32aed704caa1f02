"""Import of a user's module as their own program would import it, but always from its source."""

import importlib
import re
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from sigref.errors import UsageError, describe_exception
from sigref.targets.base import TargetCallContext
from sigref.targets.dependencies import is_user_file, load_install_directories

RELATIVE_IMPORT_PATTERN = rb"(?m)^(?:\xef\xbb\xbf)?\s*from\s+(\.+)"  # captures the dots, after an optional BOM


class _SourceOnlyLoader(SourceFileLoader):
    """A finder and loader that ignores cached bytecode, which is stale if an edit keeps a file's size and mtime."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        finders = (finder for finder in sys.meta_path if finder is not cls and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and is_user_file(Path(spec.origin)):
            spec.loader = cls(name, spec.origin)
        return spec


def import_target(location: str, directory: Path, call_context: TargetCallContext) -> ModuleType:
    """Import `location`, which is a module name or a file path relative to `directory`.

    This modifies the import system, so it must run in a worker.
    """
    path = directory / location
    is_file = location.lower().endswith(".py")
    if is_file and not path.is_file():
        raise UsageError(f"there is no file {path}. Check the path.")
    if _SourceOnlyLoader not in sys.meta_path:
        load_install_directories()
        sys.meta_path.insert(0, _SourceOnlyLoader)
    try:
        with call_context:
            if is_file:
                return _import_file(path.parent.resolve() / path.name)
            _prepend_search_path(directory.resolve())
            return importlib.import_module(location)
    except (Exception, SystemExit) as error:
        if not is_file and isinstance(error, ModuleNotFoundError) and f"{location}.".startswith(f"{error.name}."):
            raise UsageError(
                f"{location!r} is not a preset, a file or an importable module. "
                "`sigref list` shows the presets; other targets look like file.py:name, lib.so:symbol or exec:COMMAND."
            ) from None
        raise UsageError(f"{location} did not load: {describe_exception(error)}") from None


def _import_file(path: Path) -> ModuleType:
    """Import `path` under its usual qualified name, which caches and pickles record."""
    root = path.parent
    name_parts = [] if path.stem == "__init__" else [path.stem]
    relative_import_depth = max(map(len, re.findall(RELATIVE_IMPORT_PATTERN, path.read_bytes())), default=0)
    while ((root / "__init__.py").exists() or relative_import_depth > 0) and root != root.parent:
        name_parts.insert(0, root.name)
        root = root.parent
        relative_import_depth -= 1
    _prepend_search_path(root)
    sys.path.append(str(path.parent))  # as a script, it could import its siblings by their unqualified names
    if "." not in "".join(name_parts) and _is_importable_from(name_parts[0], root):
        return importlib.import_module(".".join(name_parts))
    # It cannot be imported by name: the name has dots, or belongs to a library, as in signal.py.
    name = f"sigref_target_{path.stem}"
    spec = spec_from_file_location(name, path, loader=_SourceOnlyLoader(name, str(path)))
    assert spec and spec.loader
    module = module_from_spec(spec)
    sys.modules[name] = module
    spec.loader.exec_module(module)
    return module


def _is_importable_from(name: str, root: Path) -> bool:
    """Return True if `import name` resolves to the module or package in `root`."""
    expected = PathFinder.find_spec(name, [str(root)])
    actual = sys.modules[name].__spec__ if name in sys.modules else _SourceOnlyLoader.find_spec(name, None)
    source_file = root / f"{name}.py"
    is_shadowed = source_file.exists() and expected and expected.origin != str(source_file)
    return bool(expected and actual and actual.origin == expected.origin and not is_shadowed)


def _prepend_search_path(directory: Path) -> None:
    """Put `directory` first in `sys.path`, and unload the user modules that it shadows.

    Two targets in different directories may each have a helper.py, and each must import its own.
    """
    sys.path.insert(0, str(directory))
    for package in {name.partition(".")[0] for name in list(sys.modules)}:
        spec = getattr(sys.modules.get(package), "__spec__", None)
        if not spec:
            continue
        origin = spec.origin or next(iter(spec.submodule_search_locations or ()), None)
        if origin and Path(origin).is_absolute() and is_user_file(Path(origin)):
            local_spec = PathFinder.find_spec(package, [str(directory)])
            if local_spec and not Path(origin).is_relative_to(directory / package) and local_spec.origin != origin:
                for name in [name for name in sys.modules if name.partition(".")[0] == package]:
                    del sys.modules[name]
