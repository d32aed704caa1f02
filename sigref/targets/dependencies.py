"""A target's dependencies: the user's own files, and the versions of the libraries that they use."""

import os
import platform
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from sigref.results.provenance import Fingerprint
from sigref.storage.cache import get_cache_directory
from sigref.storage.files import hash_file
from sigref.targets.base import Target

# Files that compilers generate at run time are derived from the sources, and differ between machines.
CACHE_DIRECTORY_PREFIXES = ("__pycache__", ".cache", ".triton", "torchinductor_")
CACHE_VARIABLE_PATTERN = re.compile("CACHE_(DIR|HOME|PATH)$")
SYSTEM_DIRECTORIES = (
    "/usr/lib",
    "/usr/lib64",
    "/usr/share",
    "/usr/bin",
    "/bin",
    "/lib",
    "/lib64",
    "/etc",
    "/proc",
    "/sys",
    "/dev",
)


class DependencyTracker:
    """Records the modules and files that a target loads. Create it before the target."""

    def __init__(self, *, is_worker: bool) -> None:
        """Start tracking. Only if `is_worker` can everything that the process loads be attributed to the target."""
        self._is_worker = is_worker
        self._initial_modules = set(sys.modules)
        self._read_paths: set[str | bytes] = set()
        self._written_paths: set[str | bytes] = set()
        self.is_watching = False  # set while the target's own code runs
        if is_worker:
            sys.addaudithook(self._record_audit_event)

    def compute_fingerprint(self, target: Target) -> Fingerprint:
        """Return the hash of each user file that `target` depends on, and the version of each library."""
        modules = self._list_user_modules(target)
        packages = {name for member in target.iterate_targets() for name in member.packages}
        packages |= {name for module in modules for name in _iterate_imported_packages(module)}
        versions = {
            name: str(version)
            for name in sorted(packages - sys.stdlib_module_names)
            if (version := getattr(sys.modules.get(name), "__version__", None))
        }
        libc_name, libc_version = platform.libc_ver() if sys.platform == "linux" else ("", "")
        if libc_name:
            versions[libc_name] = libc_version
        file_hashes = {str(path): hash_file(path) for path in self._list_user_files(target, modules)}
        return file_hashes | versions

    def _record_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and self.is_watching and not isinstance(arguments[0], int):
            paths = self._written_paths if arguments[2] & (os.O_WRONLY | os.O_RDWR) else self._read_paths
            paths.add(os.fspath(arguments[0]))

    def _list_user_files(self, target: Target, modules: list[ModuleType]) -> list[Path]:
        """Return the files that `target` names, and the user files that it read or loaded, except generated ones."""
        target_files = [path.resolve() for member in target.iterate_targets() for path in member.files]
        loaded_files = []
        if self._is_worker:
            loaded_files = [*_list_mapped_files(), *(str(module.__file__) for module in modules)]
        read_files = self._read_paths - self._written_paths
        used_files = {Path(os.fsdecode(path)).resolve() for path in (*read_files, *loaded_files)}
        user_files = [
            path for path in used_files if is_user_file(path) and not _is_generated(path, [Path.cwd(), *target_files])
        ]
        return sorted(path for path in {*target_files, *user_files} if path.is_file())

    def _list_user_modules(self, target: Target) -> list[ModuleType]:
        """Return the modules that `target` names, and those imported from user files since tracking started."""
        target_files = {str(path) for member in target.iterate_targets() for path in member.files}
        return [
            module
            for name, module in list(sys.modules.items())
            if isinstance(module, ModuleType) and isinstance(file := vars(module).get("__file__"), str)
            if file in target_files
            or (name not in self._initial_modules and Path(file).is_absolute() and is_user_file(Path(file)))
        ]


def _iterate_imported_packages(module: ModuleType) -> Iterator[str]:
    """Yield the top-level package of each module and callable in the namespace of `module`."""
    for name, value in vars(module).items():
        if not name.startswith("__") and (callable(value) or isinstance(value, ModuleType)):
            module_name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
            yield str(module_name).partition(".")[0]


def find_mapped_library(name: str) -> list[Path]:
    """Return the files that the dynamic loader mapped for the bare `name`. Their version suffix may be longer."""
    return [Path(path) for path in _list_mapped_files() if Path(path).name.lower().startswith(name.lower())]


def _list_mapped_files() -> set[str]:
    """Return the shared libraries and executables in the memory of this process and its descendants."""
    import psutil

    from sigref.jit.native import COMPILER_ENVIRONMENT_VARIABLE

    paths: set[str] = set()
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error, AttributeError):  # the process has exited, or macOS has no `memory_maps`
            if (
                COMPILER_ENVIRONMENT_VARIABLE not in process.environ()
            ):  # sigref's own compiler runs only while its cache is cold
                paths |= {mapping.path for mapping in process.memory_maps() if Path(mapping.path).is_absolute()}
    return paths


def is_user_file(path: Path) -> bool:
    """Return True if `path` can change while the version of every installed package stays the same."""
    text = f"{path}{os.sep}"
    if text.startswith(_SIGREF_PREFIXES):
        return False
    return not text.startswith(_get_install_prefixes()) or text.startswith(_get_local_build_prefixes())


def load_install_directories() -> None:
    """Fill the caches that `is_user_file` reads, so that an import finder can call it without triggering an import.

    `sysconfig` and `importlib.metadata` import modules on first use, and neither is reentrant.
    """
    _get_install_prefixes()
    _get_local_build_prefixes()


def _is_generated(path: Path, source_paths: list[Path]) -> bool:
    """Return True if `path` is in a cache directory that contains none of `source_paths`.

    A build system may keep the target itself in a cache directory.
    """
    known_caches = [
        Path(value).resolve() for name, value in os.environ.items() if value and CACHE_VARIABLE_PATTERN.search(name)
    ]
    known_caches.append(get_cache_directory())
    caches = [
        parent for parent in path.parents if parent in known_caches or parent.name.startswith(CACHE_DIRECTORY_PREFIXES)
    ]
    return any(not any(source.is_relative_to(directory) for source in source_paths) for directory in caches)


def _make_path_prefixes(paths: Iterable[Any]) -> tuple[str, ...]:
    """Return each of `paths`, as given and resolved, with a trailing separator."""
    return tuple({f"{variant}{os.sep}" for path in paths for variant in (Path(path), Path(path).resolve())})


_SIGREF_PREFIXES = _make_path_prefixes([Path(__file__).parents[1]])


@cache
def _get_install_prefixes() -> tuple[str, ...]:
    """Return the path prefixes of Python, its installed packages and the operating system."""
    python_paths: list[Any] = [
        sysconfig.get_path("stdlib"),
        sys.executable,
        *site.getsitepackages(),
        site.getusersitepackages(),
    ]
    python_paths += [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]
    python_paths += Path(sysconfig.get_config_var("LIBDIR") or sys.base_prefix).glob("libpython*")
    # A conda environment keeps its libraries under Python's prefix. /usr/local holds what users install manually.
    if Path(sys.base_prefix, "conda-meta").exists() or sys.platform == "win32":
        python_paths.append(sys.base_prefix)
    system_root = os.environ.get("SYSTEMROOT", SYSTEM_DIRECTORIES[0])
    return _make_path_prefixes([*python_paths, *SYSTEM_DIRECTORIES, system_root])


@cache
def _get_local_build_prefixes() -> tuple[str, ...]:
    """Return the path prefixes of packages installed from a directory, a wheel file or a repository, not an index."""
    records = (
        record for prefix in _get_install_prefixes() for record in Path(prefix).glob("*.dist-info/direct_url.json")
    )
    return _make_path_prefixes(
        {
            record.parents[1] / file.parts[0]
            for record in records
            if not (record.parents[2].parent.parent / "conda-meta").exists()
            for file in metadata.PathDistribution(record.parent).files or ()
            if file.parts[0] != ".." and not file.parts[0].endswith(".dist-info")
        }
    )
