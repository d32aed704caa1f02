"""A pool of runners for one target."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

from sigref.isolation.call_records import CallRecord
from sigref.isolation.invoker import TargetRequest
from sigref.isolation.pinned_build import PinnedBuild
from sigref.isolation.runners import MAX_SIGKILL_RETRIES, InProcessRunner, Runner, RunnerClosedError, Worker
from sigref.system.fenv import FloatEnvironment

T = TypeVar("T")
R = TypeVar("R")
ProgressCallback = Callable[[int, int], None]  # a callback that takes the completed count and the total count


class Pool:
    """Runs a named target in worker processes, and a callable in this process, in the caller's `environment`.

    `timeout` is in seconds, for one call. Unless `allow_threads` is set, OMP_NUM_THREADS defaults to 1 in workers.
    """

    def __init__(
        self,
        request: TargetRequest,
        timeout: float,
        environment: FloatEnvironment | None = None,
        *,
        allow_threads: bool = True,
    ) -> None:
        self.request = request
        self._timeout = timeout
        self._environment = environment
        self._default_variables = {} if allow_threads else {"OMP_NUM_THREADS": "1"}
        self._runners: list[Runner] = []
        self._is_closed = False
        self._pinned_build: PinnedBuild | None = None
        self._sigkill_retries = threading.Semaphore(MAX_SIGKILL_RETRIES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close all runners. Another thread may be running a task."""
        self._is_closed = True
        for runner in self._runners:
            runner.close()

    def pin_build(self, build: PinnedBuild) -> None:
        """Make each later worker raise `UsageError`, instead of running its task, if it has not loaded `build`."""
        self._pinned_build = build

    def pop_call_records(self) -> list[CallRecord]:
        """Remove and return the call records of all runners. No task may be running."""
        records = []
        for runner in self._runners:
            records += runner.call_records
            runner.call_records = []
        return records

    def get_runners(self, count: int = 1) -> list[Runner]:
        """Return `count` runners, and start those that do not exist yet. A callable target has only one."""
        if not isinstance(self.request.target.source, str):
            self._runners = self._runners or [InProcessRunner(self.request, self._environment or FloatEnvironment())]
        else:
            while len(self._runners) < count:
                worker = Worker(
                    self.request,
                    timeout=self._timeout,
                    default_variables=self._default_variables,
                    get_pinned_build=lambda: self._pinned_build,
                    sigkill_retries=self._sigkill_retries,
                )
                self._runners.append(worker)
        return self._runners[:count]

    def map_items(self, process_item: Callable[[Runner, T], R], items: Sequence[T], jobs: int) -> Iterator[R]:
        """Yield `process_item(runner, item)` for each of `items`, in order, on up to `jobs` runners.

        With several runners, stopping the iteration early closes the pool.
        """
        idle_runners = self.get_runners(max(min(jobs, len(items)), 1))
        if len(idle_runners) == 1:
            yield from (process_item(idle_runners[0], item) for item in items)
            return
        thread_state = threading.local()

        def run_in_thread(item: T) -> R:
            if self._is_closed:
                raise RunnerClosedError
            return process_item(thread_state.runner, item)

        def assign_runner() -> None:
            thread_state.runner = idle_runners.pop(0)

        with ThreadPoolExecutor(len(idle_runners), initializer=assign_runner) as executor:
            try:
                yield from executor.map(run_in_thread, items)
            except BaseException:
                self.close()
                raise
