"""Limits on the work of fitting a table. They count evaluations, not time, so every machine gets the same table."""

from collections.abc import Iterator
from contextlib import contextmanager

BINADE_DIVISOR = 8  # one binade may use the total divided by this
BACKOFF_FACTOR = 4  # divides a binade's limit for each consecutive binade that exceeded its own
MAX_CONSECUTIVE_FAILURES = 3


class EvaluationLimitError(Exception):
    """The current binade has used all its evaluations."""


class EvaluationLimit:
    """The evaluations that remain for a range of inputs, and for the binade that is being fitted."""

    def __init__(self, evaluation_count: int) -> None:
        self._remaining = evaluation_count
        self._binade_limit = evaluation_count // BINADE_DIVISOR
        self._binade_remaining: int | None = None
        self.failure_count = 0  # of consecutive binades

    @property
    def is_exhausted(self) -> bool:
        """Whether the total has been exceeded."""
        return self._remaining < 0

    @property
    def allows_subdivision(self) -> bool:
        """False after several consecutive binades have failed, since the next ones would probably fail too."""
        return self.failure_count < MAX_CONSECUTIVE_FAILURES

    def spend_evaluations(self, evaluation_count: int) -> None:
        """Deduct `evaluation_count`. Inside `limit_binade`, raise `EvaluationLimitError` past the binade's limit."""
        self._remaining -= evaluation_count
        if self._binade_remaining is not None:
            self._binade_remaining -= evaluation_count
            if self._binade_remaining < 0:
                raise EvaluationLimitError

    def reset_failures(self) -> None:
        """End the current run of consecutive failures."""
        self.failure_count = 0

    @contextmanager
    def limit_binade(self) -> Iterator[None]:
        """Apply the limit for one binade to the block, and suppress its `EvaluationLimitError`."""
        self._binade_remaining = self._binade_limit // BACKOFF_FACTOR**self.failure_count
        try:
            yield
            self.reset_failures()
        except EvaluationLimitError:
            self.failure_count += 1
        finally:
            self._binade_remaining = None
