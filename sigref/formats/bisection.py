"""Binary search over integers."""

from collections.abc import Callable


def bisect_predicate(false_at: int, true_at: int, predicate: Callable[[int], object]) -> tuple[int, int]:
    """Return two adjacent integers for which `predicate` is false and true, in that order.

    `predicate` is assumed to be false at `false_at` and true at `true_at`, either of which may be the larger.
    """
    while abs(true_at - false_at) > 1:
        middle = (false_at + true_at) // 2
        if predicate(middle):
            true_at = middle
        else:
            false_at = middle
    return false_at, true_at
