"""Helpers for tests that wait for other processes."""

import signal
import time

import psutil


def is_running(pid):
    """Return True if the process `pid` exists and is not a zombie."""
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, timeout_seconds=600):
    """Poll until `condition()` is true, and fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_seconds} s"
        time.sleep(0.05)


def restore_sigint():
    """Reset SIGINT to its default action. As a `preexec_fn`, it lets a test that runs in the background send Ctrl-C.

    A shell starts a background job with SIGINT ignored, and subprocesses inherit that.
    """
    signal.signal(signal.SIGINT, signal.SIG_DFL)
