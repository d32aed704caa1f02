"""Starts worker processes. It imports little, so that a command can start them before its own slow imports."""

import gc
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Pipe
from pathlib import Path

from sigref import system
from sigref.errors import UsageError

SHARED_MEMORY_BYTES = 97 << 20  # for each worker's `SharedCallState`; only the pages that are used take memory
MIN_FREE_TEMP_BYTES = 8 << 20
MAX_TAIL_BYTES = 2000  # of a worker's output, in a failure
MAX_TAIL_LINES = 10
# Workers share the cores, so their libraries' idle threads must not spin.
WORKER_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}
# glibc would raise these thresholds dynamically, and then keep the arrays of a long batch after they are freed.
WORKER_ENVIRONMENT |= {"MALLOC_MMAP_THRESHOLD_": "4000000", "MALLOC_TRIM_THRESHOLD_": "16000000"}
WORKER_MODULE = "sigref.isolation.worker_main"
DEFAULT_GC_THRESHOLDS = 700, 10, 10
# The worker's script. It imports this copy of sigref, even if none or another is installed.
# Garbage collection is disabled meanwhile, since it would only slow the imports down.
WORKER_SCRIPT = f"""import gc, sys; gc.disable(); sys.path.insert(0, {str(Path(__file__).parents[2])!r})
import sigref; sys.path.append(sys.path.pop(0))
from {WORKER_MODULE} import main; gc.freeze(); gc.enable(); main()"""


def require_temp_space() -> None:
    """Raise `UsageError` if the temporary directory is so full that a correct target could fail for lack of space.

    That directory holds what workers print and what a target's compiler writes.
    """
    directory = tempfile.gettempdir()
    try:
        free_bytes = shutil.disk_usage(directory).free
    except OSError:  # the directory was removed, and the next attempt to create a file in it reports that
        return
    if free_bytes < MIN_FREE_TEMP_BYTES:
        raise UsageError(
            f"the temporary directory {directory} has {free_bytes / 2**20:.1f} MB free, and sigref needs "
            f"{MIN_FREE_TEMP_BYTES >> 20} MB. Free some space, or set TMPDIR to another directory."
        )


class CapturedOutput:
    """A worker's stdout and stderr. A file never blocks the writer, and needs no thread to drain it."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    @property
    def size(self) -> int:
        """The number of bytes printed since the last `clear`."""
        return os.fstat(self.file.fileno()).st_size

    def clear(self) -> None:
        """Discard the output so far."""
        if self.size:
            self.file.seek(0)  # the worker shares this position
            self.file.truncate(0)

    def read_last_lines(self) -> str:
        """Return the end of the output, as at most `MAX_TAIL_LINES` lines."""
        self.file.seek(max(self.size - MAX_TAIL_BYTES, 0))
        return "\n".join(self.file.read(MAX_TAIL_BYTES).decode(errors="replace").splitlines()[-MAX_TAIL_LINES:])


class SpawnedWorker:
    """A worker process that has not yet received its `TargetRequest`."""

    def __init__(self, *, forked: bool = False) -> None:
        try:
            require_temp_space()
            self._spawn_process(forked)
        except OSError as error:
            raise UsageError(f"cannot start a worker process: {error}") from None

    def _spawn_process(self, forked: bool) -> None:
        self.channel, worker_channel = Pipe()
        self.output = CapturedOutput()
        with worker_channel:
            self.process_tree = system.ProcessTree(
                _run_forked if forked else [sys.executable, "-P", "-u", "-c", WORKER_SCRIPT],
                worker_channel.fileno(),
                SHARED_MEMORY_BYTES,
                stdin=subprocess.DEVNULL,
                stdout=self.output.file,
                stderr=self.output.file,
                env=WORKER_ENVIRONMENT | dict(os.environ),
            )


def _run_forked() -> None:
    """Run the worker in a forked process, with the same state that `START` sets up in a new one."""
    if not sys.flags.safe_path:
        del sys.path[0]  # the script's directory, which -P omits; `main` appends it again
    gc.freeze()
    gc.set_threshold(*DEFAULT_GC_THRESHOLDS)
    importlib.import_module(WORKER_MODULE).main()


_prespawned_workers: list[SpawnedWorker] = []


def prespawn_workers(count: int, sharing: Sequence[str] = ()) -> None:
    """Start up to `count` workers for `acquire_worker`. Those that are never acquired end with this process.

    Call it only in a new process whose working directory and environment will not change. If `sharing` names modules
    and the platform can fork, this process imports them once, and the workers are forked from it.
    """
    forked = bool(sharing) and system.CAN_FORK
    if forked:
        os.environ.update(WORKER_ENVIRONMENT | dict(os.environ))
        for name in (WORKER_MODULE, *sharing):
            importlib.import_module(name)
    with suppress(UsageError):  # `acquire_worker` raises it again, after the command has invalidated its old results
        _prespawned_workers.extend(SpawnedWorker(forked=forked) for _ in range(min(count, system.count_cpus())))


def acquire_worker() -> SpawnedWorker:
    """Return a prespawned worker, or start one if none is left."""
    try:
        return _prespawned_workers.pop(0)
    except IndexError:
        return SpawnedWorker()
