"""The parent's handle on one worker process, which it monitors for crashes, hangs and excessive output."""

import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

from sigref.errors import FailureKind, TargetCallError, describe_exit_status
from sigref.isolation import spawn
from sigref.isolation.call_state import COMPILING, LABEL_SIZE, SEQUENCE_NUMBER, SharedCallState
from sigref.isolation.invoker import TargetRequest, Task

MIN_LOAD_TIMEOUT_SECONDS = 60  # for imports, however short the timeout for a call is
COMPILING_TIMEOUT_FACTOR = 10  # for a call that may have to compile
EXIT_TIMEOUT_SECONDS = 5  # for a worker that has closed its channel
MAX_OUTPUT_BYTES = 64 * 2**20  # printed in one call
POLL_INTERVAL_SECONDS = 0.02


class WorkerProcess:
    """A worker that loads the target of `request`, with `default_variables` added to its environment."""

    def __init__(self, request: TargetRequest, default_variables: dict[str, str]) -> None:
        spawned = spawn.acquire_worker()
        self._channel = spawned.channel
        self._process_tree = spawned.process_tree
        self.output = spawned.output
        self.call_state = SharedCallState(spawned.process_tree.memory)
        self._is_first_task = True
        # Two messages, since unpickling `request` may need `sys.path`.
        self._send_messages((sys.path, default_variables), request)

    def run_task(self, task: Task[Any], timeout: float) -> Any:
        """Send `task`, and return the reply of `worker_main.main`: its result, its error and its call records.

        Raise `TargetCallError` if the worker dies, prints too much, or spends over `timeout` seconds in one call.
        """
        if not self._is_first_task:  # until then, the output may say why the target did not load
            self.output.clear()
        self._is_first_task = False
        self.call_state.clear()
        self._send_messages(task)
        try:
            self._wait_for_reply(timeout)
            return self._channel.recv()
        except (EOFError, OSError):
            process = self._process_tree.process
            with suppress(subprocess.TimeoutExpired):
                process.wait(EXIT_TIMEOUT_SECONDS)
            exit_status = process.returncode  # None if it closed the channel and kept running
            self.kill()
            message = f"it {describe_exit_status(process.returncode or 0)}"
            raise TargetCallError(FailureKind.CRASH, message, exit_status) from None

    def kill(self) -> None:
        """Kill the worker and its descendants."""
        self._process_tree.kill()

    def close(self) -> None:
        """Kill the worker, and free its descriptors and shared memory. No thread may be in `run_task`."""
        self.kill()
        self._channel.close()
        self.output.file.close()
        self.call_state.close()

    def _send_messages(self, *messages: object) -> None:
        with suppress(OSError):  # a dead worker is detected when its reply is read
            for message in messages:
                self._channel.send(message)

    def _wait_for_reply(self, timeout: float) -> None:
        """Block until a reply is ready. Only time spent in the target's code counts toward `timeout`."""
        header = self.call_state.header
        sequence_number = header[SEQUENCE_NUMBER]
        call_start_time = time.monotonic()
        initial_output_size = 0
        while not self._channel.poll(POLL_INTERVAL_SECONDS):
            if header[SEQUENCE_NUMBER] != sequence_number or sequence_number % 2 == 0:  # another call, or none
                if self.output.size > MAX_OUTPUT_BYTES:
                    self.output.clear()
                sequence_number = header[SEQUENCE_NUMBER]
                call_start_time = time.monotonic()
                initial_output_size = self.output.size
            time_limit = timeout * COMPILING_TIMEOUT_FACTOR if header[COMPILING] else timeout
            if not header[LABEL_SIZE]:  # the target is loading
                time_limit = max(time_limit, MIN_LOAD_TIMEOUT_SECONDS)
            if self.output.size - initial_output_size > MAX_OUTPUT_BYTES:
                message = f"it printed more than {MAX_OUTPUT_BYTES >> 20} MB in one call"
                raise TargetCallError(FailureKind.FLOOD, message)
            if time.monotonic() - call_start_time > time_limit:
                raise TargetCallError(FailureKind.HANG, f"it did not return within {time_limit:g} s (--timeout)")
            if self._process_tree.process.poll() is not None:  # a process that it forked may hold the channel open
                raise EOFError
