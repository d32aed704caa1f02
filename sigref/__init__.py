"""sigref: the conformance suite for the sigmoid and its family.

Names are imported on first use, since pytest imports this package in every run.
"""

TYPE_CHECKING = False  # importing typing would delay the command's handling of Ctrl-C
if TYPE_CHECKING:
    from typing import Any

    from sigref import reference, strategies
    from sigref.api import assert_conforms, check, compare, sweep
    from sigref.errors import UsageError
    from sigref.oracle.array_api import correctly_rounded, ulp_error

__version__ = "0.3.0"
__all__ = [
    "UsageError",
    "assert_conforms",
    "check",
    "compare",
    "correctly_rounded",
    "reference",
    "strategies",
    "sweep",
    "ulp_error",
]


def __getattr__(name: str) -> "Any":
    from importlib import import_module

    if name in ("reference", "strategies"):
        return import_module(f"sigref.{name}")
    if name in ("correctly_rounded", "ulp_error"):
        return getattr(import_module("sigref.oracle.array_api"), name)
    if name in __all__:
        return getattr(import_module("sigref.api"), name)
    raise AttributeError(f"module 'sigref' has no attribute {name!r}")
