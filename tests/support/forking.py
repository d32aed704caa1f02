"""Start sigref's workers from a fork server that has preloaded their imports, which take longer than most tests.

A forked worker runs the same `main` in a new session, with the same environment, directory and channels, so it may
crash or hang like any other. Tests that request the fixture `fresh_workers` get new interpreters.

`sigref.system.posix.ForkedProcess` does not serve here: it forks its caller, which must have no other thread, and
pytest's process has threads, loaded frameworks and monkeypatched modules.
"""

import gc
import multiprocessing
import os
import subprocess
import sys
import threading
from multiprocessing.connection import Connection, wait
from types import SimpleNamespace

from sigref.isolation import spawn

PRELOADED_MODULES = [
    "sigref.isolation.worker_main",
    "sigref.commands.check.runner",
    "sigref.commands.sweep.work_units",
    "sigref.diagnosis",
    "sigref.targets.presets.target",
    "sigref.targets.c.library",
    "sigref.oracle.tables.fitter",
    "sigref.reference",
    "ml_dtypes",
    "numpy.ma",
    "numpy.random",
    "psutil",
    "pkgutil",
    __name__,
]
_POLL_LOCK = threading.Lock()  # an exit status can be read once, and starting a process polls all the others


def _select_startup_variables(environment):
    """Return the variables of `environment` that are read at process startup, which a fork cannot change."""
    return {name: value for name, value in environment.items() if name.startswith(("PYTHON", "LD_", "MALLOC_"))}


def start_server():
    """Start the fork server, and return a replacement for the `subprocess` module that `ProcessTree` uses."""
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(PRELOADED_MODULES)
    forkserver.ensure_running()
    server_variables = _select_startup_variables(os.environ)

    def start_process(command, **options):
        if spawn.WORKER_SCRIPT in command and _select_startup_variables(options["env"]) == server_variables:
            return ForkedWorker(options["pass_fds"], options["stdout"], options["env"])
        return subprocess.Popen(command, **options)

    return SimpleNamespace(**vars(subprocess) | {"Popen": start_process})


class ForkedWorker:
    """A worker from the fork server, with the subset of `Popen`'s interface that sigref uses."""

    def __init__(self, pass_fds, output, environment):
        context = multiprocessing.get_context("forkserver")
        parent_pipe, child_pipe = context.Pipe()
        # Unlike a bare descriptor, a Connection can be sent to another process.
        connections = [Connection(os.dup(descriptor)) for descriptor in (output.fileno(), *pass_fds)]
        self._process = context.Process(target=_run_worker, args=(child_pipe, connections, environment))
        with _POLL_LOCK, child_pipe:
            self._process.start()
        self.pid = parent_pipe.recv()

    def poll(self):
        with _POLL_LOCK:
            return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        if not wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired("a worker", timeout)
        return self.poll()


def _run_worker(pid_pipe, connections, environment):
    """Set up the session, environment and standard streams of a worker, and run its `main`."""
    from sigref.isolation.worker_main import main
    from sigref.system.posix import redirect_output_streams  # Windows cannot import this module

    gc.freeze()
    os.setsid()
    pid_pipe.send(os.getpid())
    os.environ.clear()
    os.environ.update(environment)
    output, channel, shared_memory = (connection.fileno() for connection in connections)
    redirect_output_streams(output)
    sys.argv = ["-c", str(channel), str(shared_memory)]
    main()
