"""Prevents `torch.compile` from falling back to the eager function, which is not the code under test.

torch falls back at a limit for each function, at an accumulated limit, and at the `recompile_limit` argument of
`torch.compile`. Its configuration is thread-local and does not override that argument, so this module wraps the one
function that tests all three limits. Import it only after `torch._dynamo` is loaded.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch._dynamo as dynamo

LIMIT_CHECK_NAMES = ("exceeds_recompile_limit", "exceeds_cache_size_limit")  # the second is used by older releases

_active_calls: list[None] = []  # one item for each call in progress; append and pop are thread-safe


def _check_limits(original_check: Any, *arguments: Any) -> Any:
    return (False, "") if _active_calls else original_check(*arguments)


_check_name = next((name for name in LIMIT_CHECK_NAMES if hasattr(dynamo.convert_frame, name)), None)
if _check_name:
    setattr(dynamo.convert_frame, _check_name, partial(_check_limits, getattr(dynamo.convert_frame, _check_name)))


@contextmanager
def disable_recompile_limits() -> Iterator[None]:
    """Let `torch.compile` recompile without limit, in every thread, while the context is active."""
    _active_calls.append(None)
    try:
        if _check_name:
            yield
        else:
            with dynamo.config.patch(cache_size_limit=sys.maxsize, accumulated_cache_size_limit=sys.maxsize):
                yield
    finally:
        _active_calls.pop()


def reset_eager_fallbacks() -> None:
    """Make functions that reached a limit before sigref called them compile again. torch would keep them eager."""
    if any(dynamo.utils.counters["unimplemented"].values()):
        dynamo.reset_code_caches()
