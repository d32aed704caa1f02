"""The floating-point environment, which a target can change (`-ffast-math` enables flush to zero)."""

from collections.abc import Iterator
from contextlib import contextmanager

from sigref.system import make_fenv_switch


class FloatEnvironment:
    """A caller's or a target's floating-point environment. It applies inside `with`, and the default one after."""

    def __init__(self) -> None:
        self._save_and_reset, self._restore = make_fenv_switch()

    def __enter__(self) -> None:
        self._restore()

    def __exit__(self, *_: object) -> None:
        self._save_and_reset()


@contextmanager
def use_default_fenv() -> Iterator[FloatEnvironment]:
    """Run a block in the default environment. Yield the caller's, which is restored afterwards."""
    caller_fenv = FloatEnvironment()
    caller_fenv.__exit__()
    try:
        yield caller_fenv
    finally:
        caller_fenv.__enter__()
