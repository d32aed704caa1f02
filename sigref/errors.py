"""The exceptions that sigref raises, the kinds of failure, and helpers for error messages."""

import importlib
import os
import signal
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from enum import StrEnum
from pathlib import Path
from typing import Any


class UsageError(ValueError):
    """sigref could not check: bad usage, an invalid file, or a target that did not load (exit status 2)."""


class UnsupportedError(Exception):
    """The target does not support the requested function, type or layout."""


class FailureKind(StrEnum):
    """The kind of a failure. The values appear in result files and known-failure files."""

    # A wrong output
    VALUE = "value"
    ZERO = "zero"
    RANGE = "range"
    NAN = "nan"
    # A failed assertion of a scenario
    ORDER = "order"
    LAYOUT = "layout"
    CONDITION = "condition"
    # A call that returned no checkable output
    EXCEPTION = "exception"
    CRASH = "crash"
    HANG = "hang"
    FLOOD = "flood"
    REPLY = "reply"
    SHAPE = "shape"
    TYPE = "type"
    INPUT_CHANGED = "input changed"
    UNWRITTEN = "unwritten"
    OVERRUN = "overrun"
    OUTPUT_REUSED = "output reused"


class TargetCallError(Exception):
    """A call of the target returned no output that can be checked."""

    def __init__(
        self, kind: str, message: str, exit_status: int | None = None, exception_type: str | None = None
    ) -> None:
        """Set `exit_status` to the `Popen.returncode` of the target's process, if sigref did not end it.

        Set `exception_type` to the class name of the exception, if the target raised one.
        """
        super().__init__(kind, message)
        self.kind = kind
        self.message = message
        self.exit_status = exit_status
        self.exception_type = exception_type


def make_unknown_name_error(category: str, name: str, choices: Iterable[str]) -> UsageError:
    """Return an error for an unknown `name` of `category`, which suggests the closest of `choices` or lists them."""
    choices = list(choices)
    close_matches = get_close_matches(name, choices, n=1)
    hint = f"Did you mean {close_matches[0]!r}?" if close_matches else f"Choose from: {', '.join(choices)}."
    return UsageError(f"unknown {category} {name!r}. {hint}")


def describe_exception(error: BaseException) -> str:
    """Return the type and message of `error`, with the last line outside sigref in its traceback."""
    internal_prefixes = (f"{Path(__file__).parent}{os.sep}", "<")
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(internal_prefixes)
    ]
    frames = [frame for frame in frames if Path(frame.filename).name != "contextlib.py"]
    location = f" ({frames[-1].filename}:{frames[-1].lineno})" if frames and not isinstance(error, SyntaxError) else ""
    try:
        message = str(error).strip()[:300]
    except Exception:  # its __str__ is the target's code too
        message = "its message cannot be read"
    # A lone surrogate could not be encoded in a report or a pipe.
    return f"{type(error).__name__}: {message}{location}".encode(errors="backslashreplace").decode()


def describe_exit_status(status: int) -> str:
    """Return a phrase such as "was killed by SIGSEGV" for `status`, a `Popen.returncode`."""
    if status >= 0xC0000000:  # Windows has such codes in place of signals
        return f"crashed with code {status:#x}"
    if status >= 0:
        return f"exited with status {status}"
    signal_name = next((member.name for member in signal.Signals if member == -status), f"signal {-status}")
    return f"was killed by {signal_name}"


def import_optional(module: str, package: str | None = None) -> Any:
    """Import and return `module`. If that fails, raise a `UsageError` that says to install `package`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(f"cannot import {module} ({error}). Install it: pip install {package or module}") from None
