"""Process trees, shared memory, pipes and the floating-point environment on Linux and macOS."""

import ctypes
import fcntl
import io
import math
import mmap
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import connection
from pathlib import Path
from typing import IO, Any

assert sys.platform != "win32"  # also tells mypy to skip this module on other platforms


def redirect_output_streams(output_fd: int) -> None:
    """Send descriptors 1 and 2 to `output_fd`, and replace `sys.stdout` and `sys.stderr` with unbuffered streams."""
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.FileIO(os.dup2(output_fd, fd), "w"), write_through=True) for fd in (1, 2)
    )


class ForkedProcess:
    """A fork of this process that calls `main`, reset to resemble a new `python -u`.

    This process must have no other thread. The class has the part of `Popen`'s interface that `ProcessTree` needs.
    """

    def __init__(self, main: Callable[[], None], passed_fds: Sequence[int], output_fd: int) -> None:
        self.returncode: int | None = None
        self._wait_lock = threading.Lock()
        ready_reader, ready_writer = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            try:
                self._reset_child_state(passed_fds, output_fd)
                main()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        os.close(ready_writer)
        with os.fdopen(ready_reader) as pipe:
            pipe.read()  # wait until the child has its own session, by which it can be killed

    @staticmethod
    def _reset_child_state(passed_fds: Sequence[int], output_fd: int) -> None:
        """Start a session, send stdout and stderr to `output_fd`, and detach every descriptor not in `passed_fds`."""
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        redirect_output_streams(output_fd)
        libc = ctypes.CDLL(None)
        libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, _UNBUFFERED, 0)
        null_fd = os.open(os.devnull, os.O_RDWR)
        for fd in {int(path.name) for path in Path("/dev/fd").iterdir()} - {1, 2, null_fd, *passed_fds}:
            os.dup2(null_fd, fd)  # not closed, since objects inherited from the parent still use these numbers
        sys.argv[1:] = map(str, passed_fds)

    def poll(self) -> int | None:
        """Return the child's exit status, or None if it is still running."""
        with self._wait_lock:
            if self.returncode is None and (wait_result := os.waitpid(self.pid, os.WNOHANG))[0]:
                self.returncode = os.waitstatus_to_exitcode(wait_result[1])
        return self.returncode

    def wait(self, timeout: float = math.inf) -> None:
        """Wait until the child exits, or for `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while self.poll() is None and time.monotonic() < deadline:
            time.sleep(0.001)


_UNBUFFERED = 2


def _create_shared_file(size: int) -> IO[bytes]:
    """Return an empty, unnamed file that can back a shared mapping of `size` bytes.

    A sparse file on a full file system raises SIGBUS on a page fault, so a memfd is preferred.
    """
    with suppress(AttributeError, OSError):  # not Linux, or a sandbox that forbids it
        return os.fdopen(os.memfd_create("sigref"), "r+b")
    if shutil.disk_usage(tempfile.gettempdir()).free < size:
        raise OSError(f"TMPDIR ({tempfile.gettempdir()}) has less than {size >> 20} MB free for shared memory")
    return tempfile.TemporaryFile()


class ProcessTree:
    """A child process and its descendants, in a process group. They end on `kill`, or when this process dies.

    `command` is an argument list, or a function for a fork to call. The child gets two more arguments, for
    `join_process_tree`.
    """

    def __init__(
        self, command: Sequence[str] | Callable[[], None], channel: int, memory_size: int, **options: Any
    ) -> None:
        with _create_shared_file(memory_size) as shared_file:
            shared_file.truncate(memory_size)
            self.memory = mmap.mmap(shared_file.fileno(), memory_size)
            passed_fds = channel, shared_file.fileno()
            self.process: subprocess.Popen[bytes] | ForkedProcess = (
                ForkedProcess(command, passed_fds, options["stdout"].fileno())
                if callable(command)
                else subprocess.Popen(
                    [*command, *map(str, passed_fds)], pass_fds=passed_fds, start_new_session=True, **options
                )
            )
        # The watchdog's stdin closes when this process dies. A thread of the child could be blocked by the GIL.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", f"read line; kill -9 -{self.process.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def kill(self) -> None:
        """Kill every process of the tree, and wait for the child."""
        if self._watchdog.returncode is None:  # afterwards, the group id may have been reused
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            with self._watchdog:
                self._watchdog.kill()
        self.process.wait()


def join_process_tree(channel: str, name: str, memory_size: int) -> tuple[Any, mmap.mmap]:
    """Return the child's end of `channel`, and the memory that it shares with its parent through descriptor `name`."""
    os.set_inheritable(int(channel), False)
    with os.fdopen(int(name), "r+b") as shared_file:
        return connection.Connection(int(channel)), mmap.mmap(shared_file.fileno(), memory_size)


def enlarge_pipe(pipe: IO[bytes]) -> int:
    """Enlarge `pipe`, and return the number of bytes that can be written to it, when empty, without blocking."""
    with suppress(AttributeError, OSError):  # only Linux supports this, and only speed depends on it
        return fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20) // 2  # each write may leave a page part full
    return 0


COMMAND_ESCAPE = "\\"
PROGRAM_SUFFIX = ""
_LIBM = ctypes.PyDLL("libm.dylib" if sys.platform == "darwin" else "libm.so.6")
_DEFAULT_MODE = _LIBM["_FE_DFL_ENV"] if sys.platform == "darwin" else ctypes.c_void_p(-1)


def make_fenv_switch() -> tuple[Callable[[], object], Callable[[], object]]:
    """Return two functions: one saves the floating-point environment and sets the default, and one restores it."""
    saved = ctypes.create_string_buffer(256)
    get_fenv = _LIBM.fegetenv
    set_fenv = _LIBM.fesetenv
    get_fenv(saved)

    def save_and_reset() -> None:
        get_fenv(saved)
        set_fenv(_DEFAULT_MODE)

    return save_and_reset, lambda: set_fenv(saved)
