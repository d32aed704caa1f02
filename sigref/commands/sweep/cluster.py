"""Runs a sweep's work units on dask.distributed. Each dask thread keeps one sigref worker, as a local pool does."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from sigref.commands.sweep import work_units
from sigref.commands.sweep.plan import WorkUnit
from sigref.commands.sweep.work_units import WorkUnitResult
from sigref.config.settings import Settings
from sigref.errors import UsageError, import_optional
from sigref.isolation.invoker import TargetRequest
from sigref.isolation.pinned_build import PinnedBuild
from sigref.isolation.pool import Pool
from sigref.isolation.shrinker import Shrinker
from sigref.profiles.model import ProfileSet

CONNECT_TIMEOUT_SECONDS = 10
POLL_INTERVAL_SECONDS = 0.05
_thread_pools: dict[tuple[str, int], tuple[Pool, Shrinker]] = {}  # on a dask worker, by sweep id and thread id


class ClusterLostError(Exception):
    """The cluster cannot finish the sweep."""


@dataclass(frozen=True)
class SweepContext:
    """The settings that all work units of one sweep share."""

    sweep_id: str
    request: TargetRequest
    build: PinnedBuild
    profile_set: ProfileSet
    timeout: float


def run_on_cluster(settings: Settings, build: PinnedBuild, units: Sequence[WorkUnit]) -> Iterator[WorkUnitResult]:
    """Yield the results of `units` in order of completion. Raise `ClusterLostError` if some cannot complete."""
    distributed = import_optional("distributed", "'dask[distributed]'")
    request = settings.request
    address = settings.scheduler
    timeout = settings.timeout
    if not isinstance(request.target.source, str):
        raise UsageError("a cluster cannot load a callable. Name the target, as in module:function.")
    request = replace(request, target=replace(request.target, directory=request.target.directory.absolute()))
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot reach the dask scheduler at {address!r}: {error}") from None
    with _disable_event_loop_logging(), client:
        try:
            client.wait_for_workers(1, timeout)
        except TimeoutError:
            raise UsageError(f"no dask worker joined {address} in {timeout:g} s (--timeout). Start one.") from None
        context = SweepContext(uuid.uuid4().hex, request, build, settings.profile_set, timeout)
        futures = client.map(_run_remote_unit, units, pure=False, context=context)
        completed = distributed.as_completed(futures, with_results=True, raise_errors=False, loop=client.loop)
        try:
            for _ in units:
                _wait_for_completion(client, completed, timeout)
                yield _unwrap_result(distributed, *next(completed))
        finally:
            with suppress(OSError, RuntimeError):  # the scheduler is unreachable
                if client.status == "running":
                    client.cancel(futures)
                    client.run(_close_pools, context.sweep_id, on_error="ignore")


@contextmanager
def _disable_event_loop_logging() -> Iterator[None]:
    """Suppress the traceback that a client logs if it is closed while it awaits a lost worker's result.

    The report says what was lost.
    """
    logger = logging.getLogger("tornado.application")
    was_disabled = logger.disabled
    logger.disabled = True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def _wait_for_completion(client: Any, completed: Any, timeout: float) -> None:
    """Block until `completed` has a result. The cluster may have no workers for `timeout` seconds, as in a restart."""
    last_worker_time = time.monotonic()
    while not completed.has_ready():
        time.sleep(POLL_INTERVAL_SECONDS)
        try:
            if client.status != "running":
                raise OSError
            if client.nthreads():
                last_worker_time = time.monotonic()
        except (OSError, RuntimeError):
            raise ClusterLostError("The connection to the dask scheduler was lost.") from None
        if time.monotonic() - last_worker_time > timeout:
            raise ClusterLostError(f"The cluster lost its last worker, and none joined in {timeout:g} s (--timeout).")


def _unwrap_result(distributed: Any, future: Any, outcome: Any) -> WorkUnitResult:
    """Return the `outcome` of `future`. Raise the unit's own exception, or `ClusterLostError` if dask abandoned it."""
    if future.status == "error":
        outcome = outcome[1]  # of (type, exception, traceback)
        if not isinstance(outcome, distributed.KilledWorker):
            raise outcome
    if not isinstance(outcome, WorkUnitResult):
        raise ClusterLostError(f"The cluster abandoned part of the sweep ({type(outcome).__name__}).")
    return outcome


def _run_remote_unit(unit: WorkUnit, context: SweepContext) -> WorkUnitResult:
    """Run `unit` on a dask worker, in this thread's pool."""
    key = context.sweep_id, threading.get_ident()
    if key not in _thread_pools:
        pool = Pool(context.request, context.timeout, allow_threads=False)
        pool.pin_build(context.build)
        _thread_pools[key] = pool, Shrinker()
    pool, shrinker = _thread_pools[key]
    unit_result = work_units.run_unit(pool.get_runners()[0], unit, context.profile_set, shrinker)
    return unit_result._replace(call_records=pool.pop_call_records())


def _close_pools(sweep_id: str) -> None:
    """Close a dask worker's pools for the sweep `sweep_id`."""
    for key in list(_thread_pools):
        if key[0] == sweep_id:
            pool, _ = _thread_pools.pop(key)
            pool.close()
