"""Process trees, shared memory, pipes and the floating-point environment on Windows."""

import _winapi
import ctypes
import mmap
import os
import subprocess
import sys
import weakref
from collections.abc import Callable, Sequence
from multiprocessing import connection
from typing import IO, Any

assert sys.platform == "win32"  # also tells mypy to skip this module on other platforms

_KERNEL32 = ctypes.WinDLL("kernel32", use_last_error=True)
_KERNEL32.CreateJobObjectW.restype = _KERNEL32.OpenJobObjectW.restype = ctypes.c_void_p
# JOBOBJECT_EXTENDED_LIMIT_INFORMATION
_LIMITS_CLASS = 9
_LIMITS_SIZE = 144
_LIMIT_FLAGS_OFFSET = 16

_LIMIT_KILL_ON_JOB_CLOSE = 0x2000
_JOB_OBJECT_ASSIGN_PROCESS = 1
_NO_ERROR_DIALOGS = 0x8003


class ProcessTree:
    """A child process and its descendants, in a job object. They end on `kill`, or when this process dies.

    The child gets two more arguments, for `join_process_tree`.
    """

    def __init__(
        self, command: Sequence[str] | Callable[[], None], channel: int, memory_size: int, **options: Any
    ) -> None:
        assert not callable(command)
        name = f"sigref-{os.urandom(8).hex()}"
        self.memory = mmap.mmap(-1, memory_size, f"{name}-memory")
        self._job = _require_success(_KERNEL32.CreateJobObjectW(None, name))
        weakref.finalize(self, _winapi.CloseHandle, self._job)
        limits = ctypes.create_string_buffer(_LIMITS_SIZE)
        ctypes.c_uint32.from_buffer(limits, _LIMIT_FLAGS_OFFSET).value = _LIMIT_KILL_ON_JOB_CLOSE
        _require_success(
            _KERNEL32.SetInformationJobObject(ctypes.c_void_p(self._job), _LIMITS_CLASS, limits, _LIMITS_SIZE)
        )
        os.set_handle_inheritable(channel, True)
        self.process = subprocess.Popen(
            [*command, str(channel), name],
            startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": [channel]}),
            creationflags=subprocess.CREATE_NEW_PROCESS_GROUP,  # Ctrl-C is for this process to handle
            **options,
        )

    def kill(self) -> None:
        """Kill every process of the tree, and wait for the child."""
        self.process.kill()
        _KERNEL32.TerminateJobObject(ctypes.c_void_p(self._job), 1)
        self.process.wait()


def join_process_tree(channel: str, name: str, memory_size: int) -> tuple[Any, mmap.mmap]:
    """Join the job `name`. Return the child's end of `channel`, and the memory that it shares with its parent."""
    # The child assigns itself to the job, since in a virtual environment the started process is only a launcher.
    job = _require_success(_KERNEL32.OpenJobObjectW(_JOB_OBJECT_ASSIGN_PROCESS, False, name))
    _require_success(
        _KERNEL32.AssignProcessToJobObject(ctypes.c_void_p(job), ctypes.c_void_p(_winapi.GetCurrentProcess()))
    )
    _winapi.CloseHandle(job)
    _KERNEL32.SetErrorMode(_NO_ERROR_DIALOGS)
    os.set_handle_inheritable(int(channel), False)
    return connection.PipeConnection(int(channel)), mmap.mmap(-1, memory_size, f"{name}-memory")


def _require_success(result: int | None) -> int:
    """Return the `result` of a Win32 call, or raise its last error if that is 0."""
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def enlarge_pipe(pipe: IO[bytes]) -> int:
    """Return 0, the number of bytes that are guaranteed to fit in `pipe`: Windows cannot resize it."""
    return 0


COMMAND_ESCAPE = ""  # a backslash is part of a path
PROGRAM_SUFFIX = ".exe"
_control87 = ctypes.PyDLL("ucrtbase")._control87
_MODE_BITS = 0x0308031F  # flush to zero, the rounding mode and the traps
_DEFAULT_MODE = 0x0008001F  # no flushing, round to nearest, no traps


def make_fenv_switch() -> tuple[Callable[[], object], Callable[[], object]]:
    """Return two functions: one saves the floating-point environment and sets the default, and one restores it."""
    saved = _control87(0, 0)

    def save_and_reset() -> None:
        nonlocal saved
        saved = _control87(0, 0)
        _control87(_DEFAULT_MODE, _MODE_BITS)

    return save_and_reset, lambda: _control87(saved, _MODE_BITS)
