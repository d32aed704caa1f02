"""Runners execute tasks, either in this process or in a worker process that is monitored and restarted."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

from sigref.errors import FailureKind, TargetCallError
from sigref.isolation.call_records import CallRecord
from sigref.isolation.call_state import CallFailedError, SharedCallState
from sigref.isolation.invoker import TargetInvoker, TargetRequest, Task
from sigref.isolation.pinned_build import PinnedBuild
from sigref.isolation.process import WorkerProcess
from sigref.isolation.spawn import require_temp_space
from sigref.system.fenv import FloatEnvironment

T = TypeVar("T")

SIGKILL_STATUS = -9  # as `Popen.returncode`; Windows has no `signal.SIGKILL`
# For all of a target's workers together. A kernel that leaks memory passes each retry in a new process, and must fail.
MAX_SIGKILL_RETRIES = 1
SIGKILL_NOTE = (
    "a process was killed by SIGKILL, and its work was repeated in a new one. If memory ran out, lower --jobs."
)


class RunnerClosedError(Exception):
    """The run was stopped while this task was in progress."""


class Runner(ABC):
    """Runs tasks, one at a time, in a process that has loaded the target."""

    def __init__(self) -> None:
        self.call_records: list[CallRecord] = []  # of all tasks, until `Pool.pop_call_records`

    @abstractmethod
    def run_task(self, task: Task[T]) -> T:
        """Return the result of `task`. Raise what it raises, or `CallFailedError` if the worker dies or hangs."""

    @property
    @abstractmethod
    def call_state(self) -> SharedCallState:
        """The call state of the last task, if that task returned."""

    def pop_notes(self) -> list[str]:
        """Remove and return the report's notes on tasks that were retried."""
        return []

    @abstractmethod
    def close(self) -> None:
        """End any process, and free all descriptors and mappings."""


class InProcessRunner(Runner):
    """Runs tasks in this process, with no protection from a crash or a hang."""

    def __init__(self, request: TargetRequest, environment: FloatEnvironment) -> None:
        super().__init__()
        self._invoker = TargetInvoker(request, SharedCallState(), environment, is_worker=False)

    def run_task(self, task: Task[T]) -> T:
        """Return the result of `task`, and collect its call records even if it raises."""
        try:
            return self._invoker.run_task(task)
        finally:
            self.call_records += self._invoker.pop_call_records()

    @property
    def call_state(self) -> SharedCallState:
        """The call state of this process's invoker."""
        return self._invoker.call_state

    def close(self) -> None:
        """Unmap the call state."""
        self._invoker.call_state.close()


class Worker(Runner):
    """Runs tasks in a worker process, which is restarted after it dies.

    The first process starts immediately, so that its imports overlap the parent's work.
    """

    def __init__(
        self,
        request: TargetRequest,
        *,
        timeout: float,
        default_variables: dict[str, str],
        get_pinned_build: Callable[[], PinnedBuild | None],
        sigkill_retries: threading.Semaphore,
    ) -> None:
        super().__init__()
        self._request = request
        self._default_variables = default_variables
        self._get_pinned_build = get_pinned_build
        self._timeout = timeout
        self._task_timeout = timeout  # shortened after a hang
        self._sigkill_retries = sigkill_retries
        self._notes: list[str] = []
        self._is_closed = False
        self._is_running = False
        self._state_lock = threading.Lock()  # `close` may come from another thread while a task runs
        self._process: WorkerProcess | None = WorkerProcess(request, default_variables)
        self._verified_process: WorkerProcess | None = None  # `_process`, once its build needs no further check

    def run_task(self, task: Task[T]) -> T:
        """Return the result of `task`. Raise `RunnerClosedError` if another thread closes this runner meanwhile."""
        with self._state_lock:
            self._is_running = True
        try:
            return self._run_with_retry(task)
        finally:
            with self._state_lock:
                self._is_running = False
                if self._is_closed:
                    self._close_process()

    def _run_with_retry(self, task: Task[T]) -> T:
        """Run `task` again after a SIGKILL, which the system or an operator may send to a correct target."""
        try:
            return self._verify_and_run(task)
        except CallFailedError as failed:
            if failed.error.exit_status != SIGKILL_STATUS or not self._sigkill_retries.acquire(blocking=False):
                raise
        self._close_process()  # it is still alive if the killed process was an `exec:` program
        self.call_records = [
            record
            for record in self.call_records
            if not (isinstance(record.outcome, TargetCallError) and record.outcome.exit_status == SIGKILL_STATUS)
        ]
        result = self._verify_and_run(task)
        self._notes.append(SIGKILL_NOTE)
        return result

    def _verify_and_run(self, task: Task[T]) -> T:
        """Run `task`, after checking that a new process has loaded the pinned build."""
        is_verified = self._process is not None and self._process is self._verified_process
        if not is_verified and (build := self._get_pinned_build()):
            self._run_in_worker(build.verify_worker, self._timeout)
        self._verified_process = self._process
        return self._run_in_worker(task, self._task_timeout)

    def _run_in_worker(self, task: Task[T], timeout: float) -> T:
        with self._state_lock:
            if self._is_closed:
                raise RunnerClosedError
            if self._process is None:
                self._process = WorkerProcess(self._request, self._default_variables)
            process = self._process
        is_dead = False
        try:
            result, error, call_records = process.run_task(task, timeout)
            self.call_records += call_records
        except TargetCallError as call_error:
            if self._is_closed:
                raise RunnerClosedError from None
            process.kill()
            is_dead = True
            error = CallFailedError(call_error, process.call_state.read_last_call())
            if call_error.kind == FailureKind.HANG:  # the target has failed, so later hangs get a shorter timeout
                self._task_timeout = max(min(self._timeout, 1), self._timeout / 10)
        except BaseException:  # an interrupt: the pending reply must not be read as the next task's
            self._close_process()
            raise
        try:
            if isinstance(error, CallFailedError):
                error.stderr = process.output.read_last_lines()
            if error or process.output.size:  # before closing the output file frees its space
                require_temp_space()
        finally:
            if is_dead:
                self._close_process()
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    def _close_process(self) -> None:
        process = self._process
        self._process = None
        self._verified_process = None
        if process:
            process.close()

    @property
    def call_state(self) -> SharedCallState:
        """The call state of the current worker process."""
        if not self._process:
            raise RunnerClosedError
        return self._process.call_state

    def pop_notes(self) -> list[str]:
        """Remove and return the notes on tasks that were retried after a SIGKILL."""
        notes = self._notes
        self._notes = []
        return notes

    def close(self) -> None:
        """Kill the worker process. Its resources are freed now, or when the running task ends."""
        with self._state_lock:
            self._is_closed = True
            if not self._is_running:
                self._close_process()
            elif process := self._process:
                process.kill()  # the thread in `run_task` still reads its descriptors, and closes them
