"""Identifies the build that a run checked, and the software and processor that checked it."""

import platform
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import PureWindowsPath

import sigref

# The path of each file with its SHA-256, and the name of each installed library with its version.
Fingerprint = dict[str, str]


def list_missing_entries(full: Fingerprint, partial: Fingerprint) -> list[str]:
    """Return the names of the files and libraries of `partial` that `full` lacks, or has in another version.

    A file may have moved, so it is matched by hash. A worker that has made few calls may have loaded only some files.
    """
    digests = set(full.values())
    missing_names = []
    for name, digest in partial.items():
        is_path = "/" in name or "\\" in name
        is_present = digest in digests if is_path else digest == full.get(name)
        if not is_present:
            missing_names.append(PureWindowsPath(name).name)  # which splits at either kind of slash
    return missing_names


def list_fingerprint_differences(a: Fingerprint, b: Fingerprint) -> list[str]:
    """Return the names of the files and libraries in which the builds `a` and `b` differ."""
    return list(dict.fromkeys(list_missing_entries(a, b) + list_missing_entries(b, a)))


@dataclass
class Provenance:
    """The build that was checked, what sigref assumed about it, and the software and processor of the run."""

    # The path of each file that the target resolved to, with its SHA-256; or the name of a package, with its version.
    identity: dict[str, str] = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)  # sentences: what sigref assumed or inferred
    widenings: list[str] = field(default_factory=list)  # sentences: where the arithmetic was wider than the type
    versions: dict[str, str] = field(default_factory=dict)  # of sigref, Python and the libraries in use
    cpu: str = ""

    def with_host_details(self) -> "Provenance":
        """Return a copy with the versions of sigref's dependencies and the processor, where they are not set."""
        versions, cpu = _get_host_details()
        return replace(self, versions=versions | self.versions, cpu=self.cpu or cpu)


@cache
def _get_host_details() -> tuple[dict[str, str], str]:
    """Return the versions of sigref, Python and the numerical libraries, and the name of the processor."""
    import llvmlite.binding
    import mpmath
    import numpy

    versions = {"sigref": sigref.__version__, "python": platform.python_version()}
    versions |= {module.__name__: module.__version__ for module in (numpy, mpmath, llvmlite)}
    return versions, f"{platform.machine()} {llvmlite.binding.get_host_cpu_name()}"
